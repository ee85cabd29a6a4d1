"""PyTorch, in an environment of its own: two OpenMP runtimes in one process slow each other."""

from __future__ import annotations

import sys
from pathlib import Path

from tools import environment
from tools.shell import VENV


def torch_python() -> Path:
    """Of our own minor version, so that import times compare."""
    prefix = VENV / "pytorch"
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    environment.install_conda_packages(prefix, "pytorch-cpu", "numpy", f"python {version}.*")
    return prefix / "bin/python"
