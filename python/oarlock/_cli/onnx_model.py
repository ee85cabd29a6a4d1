"""What the commands do with an .onnx file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oarlock._places import Place
from oarlock.errors import InvalidValueError, StateError

if TYPE_CHECKING:
    from oarlock.onnx import LoadedModel


def is_onnx(path: Path | str) -> bool:
    return Path(path).suffix.lower() == ".onnx"


def load(path: Path, place: Place) -> LoadedModel:
    try:
        from oarlock import onnx
    except ImportError as error:
        raise StateError(f"{path}: {error}") from None
    return onnx.load(path, place)


def zeros_for(
    model: LoadedModel, free_size: int, shapes: Mapping[str, Sequence[int]]
) -> dict[str, Any]:
    from oarlock._cli.saved_model import zeros

    feeds = {}
    for name, declared in model._inputs.items():
        if declared.is_sequence or (declared.dims is None and name not in shapes):
            raise InvalidValueError(
                f"expected a tensor with a shape as the input '{name}', but got {declared}"
            )
        shape = shapes.get(name, [free_size if size < 0 else size for size in declared.sizes])
        feeds[name] = zeros(name, shape, declared.dtype)
    return feeds
