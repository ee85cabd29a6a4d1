"""ONNX models as Functions. A model that cannot be imported raises RuntimeError."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from oarlock.ngraph.impl._function import Function, as_runtime_errors

if TYPE_CHECKING:
    from oarlock.onnx._source import ModelLike

__all__ = ["import_onnx_model", "import_onnx_model_file"]


def import_onnx_model(model: ModelLike) -> Function:
    """Takes a ModelProto or its bytes."""
    # The package onnx is optional.
    from oarlock.onnx import load

    with as_runtime_errors():
        return Function._of(load(model))


def import_onnx_model_file(path: str | os.PathLike[str]) -> Function:
    return import_onnx_model(os.fspath(path))
