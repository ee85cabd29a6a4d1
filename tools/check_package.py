"""`./dev package`: installs oarlock in each supported way, and tries it outside the checkout."""

from __future__ import annotations

import argparse
import os
import shlex
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from tools import environment
from tools.build import compiler
from tools.shell import PYTHON, ROOT, DevError, run, say

_PIP = (PYTHON, "-m", "pip")
_CPU_ONLY = "-Ccmake.define.OARLOCK_CUDA=OFF"
_MOST_BYTES = 60e6


def _wheel(scratch: Path, env: dict[str, str]) -> str:
    run(*_PIP, "wheel", _CPU_ONLY, "--no-deps", "--wheel-dir", scratch, ROOT, env=env)
    (wheel,) = scratch.glob("*.whl")
    (ROOT / "dist").mkdir(exist_ok=True)
    shutil.copy(wheel, ROOT / "dist")
    say(f"built dist/{wheel.name}, {wheel.stat().st_size / 1e6:.0f} MB")
    if wheel.stat().st_size >= _MOST_BYTES:
        raise DevError(f"the wheel must stay under {_MOST_BYTES / 1e6:.0f} MB")
    return str(wheel)


# What to hand to `pip install`.
WAYS: dict[str, Callable[[Path, dict[str, str]], str]] = {
    "wheel": _wheel,
    "folder": lambda _scratch, _env: str(ROOT),
    "git": lambda _scratch, _env: f"git+{ROOT.as_uri()}",
}


def _check(way: str, scratch: Path, reuse_deps: bool) -> None:
    leaks = ("PYTHONPATH", "LD_LIBRARY_PATH", "OARLOCK_DEPS")
    env = {name: value for name, value in os.environ.items() if name not in leaks}
    cache = scratch / "cache"
    build_env = dict(env)
    if reuse_deps:
        build_env["OARLOCK_DEPS"] = str(environment.DEPS)
        # ccache keys on the compiler's name, and pip would take the one that built Python.
        build_env["CXX"] = shlex.join(compiler())
    else:
        build_env["XDG_CACHE_HOME"] = str(cache)

    venv = scratch / "venv"
    run(PYTHON, "-m", "venv", "--without-pip", venv)
    target = WAYS[way](scratch, build_env)
    install = (*_PIP, "--python", venv / "bin/python", "install", _CPU_ONLY)
    run(*install, target, cwd=scratch, env=build_env)
    shutil.rmtree(cache, ignore_errors=True)

    probe = shutil.copy(ROOT / "tools/probe_installation.py", scratch)
    print(run(venv / "bin/python", probe, ROOT, cwd=scratch, env=env), end="", flush=True)


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev package", description="Each way is a full build.")
    parser.add_argument("--only", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument(
        "--reuse-deps",
        action="store_true",
        help="take the C++ dependencies from .venv, which also lets ccache reuse objects",
    )
    options = parser.parse_args(arguments)
    compiler()
    environment.set_up()
    for way in options.only:
        say(f"installing from the {way}" if way != "git" else "installing the last commit")
        with tempfile.TemporaryDirectory(prefix="oarlock-package-") as scratch:
            _check(way, Path(scratch), options.reuse_deps)
    say("the package works")
    return 0
