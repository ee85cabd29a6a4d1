"""Sets up `.venv`. A step leaves its stamp when it ends, so an interrupted one runs again."""

from __future__ import annotations

import fcntl
import hashlib
import runpy
import shutil
import sys
import tempfile
import venv
from collections.abc import Callable
from pathlib import Path

from tools.shell import BIN, BUILD, PYTHON, ROOT, VENV, DevError, run, say, succeeds

DEPS = VENV / "deps"
MPI = VENV / "mpi"
STAMPS = VENV / "stamps"
PIP = (PYTHON, "-m", "pip", "install", "--disable-pip-version-check")


def once(stamp: Path, recipe: str, message: str, action: Callable[[], object]) -> None:
    """Runs the action unless it has already run to its end with this recipe."""
    digest = hashlib.sha256(recipe.encode()).hexdigest()
    stamp.parent.mkdir(parents=True, exist_ok=True)
    with stamp.open("a+") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if stamp.read_text() != digest:
            say(message)
            lock.truncate(0)
            action()
            lock.write(digest)


def _make_venv() -> None:
    location = STAMPS / "location"
    if location.exists() and location.read_text() not in ("", str(ROOT)):
        say("the checkout has moved, and .venv and build/ hold its old path: making them again")
        shutil.rmtree(VENV)
        shutil.rmtree(BUILD, ignore_errors=True)
    if not (PYTHON.exists() and (VENV / "pyvenv.cfg").exists()):
        # What is left may belong to an interpreter that is gone.
        shutil.rmtree(BUILD, ignore_errors=True)
        venv.create(VENV, clear=True, symlinks=True)
    STAMPS.mkdir(exist_ok=True)
    location.write_text(str(ROOT))


def _install_pip() -> None:
    newer = "pip>=25.1"  # The first to read dependency groups.
    if succeeds(PYTHON, "-m", "pip", "--version") or succeeds(PYTHON, "-m", "ensurepip"):
        run(*PIP, newer)
    elif not succeeds(sys.executable, "-m", "pip", "--python", PYTHON, "install", newer):
        # Debian and Ubuntu leave both out of their Python. The package cannot be imported yet.
        debian = runpy.run_path(str(ROOT / "python/oarlock/dataset/_debian.py"))
        with tempfile.TemporaryDirectory() as folder:
            try:
                debian["unpack_package"]("python3-pip-whl", Path(folder))
            except OSError as error:
                raise DevError(
                    f"{sys.executable} has neither ensurepip nor pip, and Debian's pip could not "
                    f"be fetched ({error}). Install pip for it, and try again."
                ) from error
            run(PYTHON, next(Path(folder).rglob("pip-*.whl")) / "pip", "install", newer)


def _install_package() -> None:
    # Metadata, the `oarlock` script and a path to python/. The extension comes from build/.
    settings = ("-Cwheel.cmake=false", "-Ceditable.mode=inplace")
    run(*PIP, "--no-build-isolation", *settings, "--editable", ROOT)


def install_group(group: str) -> None:
    once(
        STAMPS / group,
        (ROOT / "pyproject.toml").read_text(),
        f"installing the {group} tools",
        lambda: run(*PIP, "--group", group),
    )


def install_conda_packages(prefix: Path, *specs: str) -> None:
    once(
        prefix / "oarlock-stamp",
        repr(specs),
        f"installing {', '.join(specs)} from conda-forge into {prefix.relative_to(ROOT)}",
        lambda: run(PYTHON, "-m", "tools.conda", prefix, *specs),
    )


def install_mpi() -> None:
    install_conda_packages(MPI, "openmpi >=5,<6")


def set_up() -> None:
    _make_venv()
    once(STAMPS / "pip", "", "installing pip into .venv", _install_pip)
    install_group("build")
    if not (BIN / "oarlock").exists():
        (STAMPS / "package").unlink(missing_ok=True)
    project = (ROOT / "pyproject.toml").read_text()
    once(STAMPS / "package", project, "installing the Python dependencies", _install_package)
    script = ROOT / "cmake/dependencies.py"
    once(
        DEPS / "oarlock-stamp",
        script.read_text(),
        "installing the C++ dependencies from conda-forge",
        lambda: run(PYTHON, script, DEPS),
    )
