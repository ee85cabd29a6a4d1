"""The peers, each in its own environment: two OpenMP runtimes in a process slow each other."""

from __future__ import annotations

import sys
import venv
from pathlib import Path

from tools import environment
from tools.shell import PYTHON, VENV, run


def torch_python() -> Path:
    """Of our own minor version, so that import times compare."""
    prefix = VENV / "pytorch"
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    environment.install_conda_packages(prefix, "pytorch-cpu", "numpy", f"python {version}.*")
    return prefix / "bin/python"


def _python_with(folder: str, title: str, packages: tuple[str, ...], bare: str = "") -> Path:
    """`bare` is one more package, which comes without its dependencies."""
    prefix = VENV / folder
    python = prefix / "bin/python"

    def install() -> None:
        venv.create(prefix, symlinks=True)
        run(PYTHON, "-m", "pip", "--python", python, "install", *packages)
        if bare:
            run(PYTHON, "-m", "pip", "--python", python, "install", "--no-deps", bare)

    environment.once(prefix / "oarlock-stamp", repr(packages), f"installing {title}", install)
    return python


def paddle_python() -> Path:
    return _python_with("paddle", "PaddlePaddle", ("paddlepaddle", "setuptools"))


def inference_python() -> Path:
    """Without OpenVINO's dependency that reports its use."""
    packages = ("onnxruntime", "huggingface_hub")
    return _python_with("inference", "ONNX Runtime and OpenVINO", packages, bare="openvino")
