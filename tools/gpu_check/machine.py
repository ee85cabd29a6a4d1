"""What this machine and the running interpreter have, and what they lack."""

from __future__ import annotations

import importlib.util
import os
import shutil
import sys
import sysconfig
from pathlib import Path

from tools.build import compiler
from tools.shell import DevError, cores, run

_NEEDED_PACKAGES = {
    "numpy": "numpy",
    "ml_dtypes": "ml_dtypes",
    "PIL": "pillow",
    "tqdm": "tqdm",
    "pybind11": "pybind11",
}
_WITHOUT = {
    "pytest": "pytest, so the tests cannot run",
    "xdist": "pytest-xdist, so the tests run one at a time",
    "torch": "torch, so the benchmark cannot run, and its interchange is not tested",
    "cupy": "cupy, so its interchange is not tested",
}


def has_package(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def search_path() -> str:
    """pip puts cmake and ninja beside the interpreter, and the toolkit is often not on PATH."""
    folders = [Path(sys.executable).parent, os.environ.get("PATH", os.defpath)]
    return os.pathsep.join(map(str, [*folders, "/usr/local/cuda/bin"]))


def _has_program(name: str) -> bool:
    return shutil.which(name, path=search_path()) is not None


def cards() -> list[str]:
    query = ("--query-gpu=name,memory.total,driver_version", "--format=csv,noheader")
    try:
        rows = run("nvidia-smi", *query, env={**os.environ, "PATH": search_path()}).splitlines()
    except (DevError, OSError):
        return []
    return [", driver ".join(row.rsplit(", ", 1)) for row in rows]


def description() -> str:
    return f"{cores()} cores, Python {sys.version.split()[0]} at {sys.executable}"


def missing_for_the_build() -> list[str]:
    missing = [
        f"the Python package {package}"
        for module, package in _NEEDED_PACKAGES.items()
        if not has_package(module)
    ]
    programs = ("cmake", "ninja", os.environ.get("CUDACXX") or "nvcc")
    missing += [f"the program {name}" for name in programs if not _has_program(name)]
    header = Path(sysconfig.get_path("include"), "Python.h")
    if not header.exists():
        missing.append(f"the header {header}")
    try:
        compiler()
    except DevError as error:
        missing.append(f"a compiler: {error}")
    return missing


def missing_for_some_stages() -> list[str]:
    return [text for module, text in _WITHOUT.items() if not has_package(module)]
