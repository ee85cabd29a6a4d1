"""Configures and builds the C++ code for development."""

from __future__ import annotations

import os
import shlex
import shutil
from pathlib import Path

from tools import environment
from tools.shell import BIN, BUILD, PYTHON, ROOT, VENV, DevError, cores, run, say, status, succeeds

_PYTHON_FACTS = "import sysconfig as s; print(s.get_python_version(), s.get_path('include'))"


def compiler() -> list[str]:
    chosen = os.environ.get("CXX", "").strip()
    candidates = [chosen] if chosen else ["c++", "g++", "clang++"]
    for command in map(shlex.split, candidates):
        if shutil.which(command[0]):
            return command
    raise DevError(
        f"no C++ compiler was found (looked for {', '.join(candidates)}). Install one that knows "
        "C++20, such as g++ 12 or later, or name yours in CXX."
    )


def _python_header_options() -> list[str]:
    """Distributions ship Python.h apart from Python. Any build of that minor version's will do."""
    version, folder = run(PYTHON, "-c", _PYTHON_FACTS).strip().split(" ", 1)
    if (Path(folder) / "Python.h").exists():
        return []
    prefix = VENV / "python-headers"
    with_gil = f"python_abi {version}.* *_cp{version.replace('.', '')}"
    environment.install_conda_packages(prefix, f"python {version}.*", with_gil)
    return [f"-DPython_INCLUDE_DIR={prefix}/include/python{version}"]


def configure(source: Path, tree: Path, *options: str) -> None:
    run(
        BIN / "cmake",
        *("-S", source, "-B", tree, "-G", "Ninja"),
        "-DOARLOCK_DEVELOP=ON",
        f"-DOARLOCK_DEPS={environment.DEPS}",
        f"-DPython_EXECUTABLE={PYTHON}",
        *_python_header_options(),
        *options,
    )


def build(*targets: str) -> None:
    compiler()
    environment.set_up()
    if not (BUILD / "build.ninja").exists():
        say("configuring; the first build takes a few minutes")
        # An attempt that failed may have cached the compiler that made it fail.
        configure(ROOT, BUILD, "--fresh")
    build_in(BUILD, *targets)


def build_in(tree: Path, *targets: str) -> None:
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(cores())
    if status(BIN / "ninja", "-C", tree, "-j", jobs, *targets) != 0:
        raise DevError("the build failed")


def has_target(name: str) -> bool:
    """Of the configured build. Some are there only where nvcc is."""
    return succeeds(BIN / "ninja", "-C", BUILD, "-t", "query", name)
