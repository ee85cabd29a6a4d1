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


def paddle_python() -> Path:
    prefix, packages = VENV / "paddle", ("paddlepaddle", "setuptools")
    python = prefix / "bin/python"

    def install() -> None:
        venv.create(prefix, symlinks=True)
        run(PYTHON, "-m", "pip", "--python", python, "install", *packages)

    environment.once(prefix / "oarlock-stamp", repr(packages), "installing PaddlePaddle", install)
    return python


def inference_python() -> Path:
    """Without OpenVINO's dependency that reports its use."""
    prefix, packages = VENV / "inference", ("onnxruntime", "huggingface_hub")
    python = prefix / "bin/python"

    def install() -> None:
        venv.create(prefix, symlinks=True)
        run(PYTHON, "-m", "pip", "--python", python, "install", *packages)
        run(PYTHON, "-m", "pip", "--python", python, "install", "--no-deps", "openvino")

    message = "installing ONNX Runtime and OpenVINO"
    environment.once(prefix / "oarlock-stamp", repr(packages), message, install)
    return python
