from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from oarlock.errors import Error, StateError

if TYPE_CHECKING:
    from oarlock.onnx import LoadedModel


@contextlib.contextmanager
def as_runtime_errors() -> Iterator[None]:
    try:
        yield
    except (Error, OSError) as error:
        raise StateError(str(error)) from error


class Function:
    """A graph, as `onnx_import` gives it."""

    _model: LoadedModel

    def __init__(self) -> None:
        raise TypeError("a Function comes from onnx_import.import_onnx_model")

    @classmethod
    def _of(cls, model: LoadedModel) -> Function:
        function = cls.__new__(cls)
        function._model = model
        return function

    def get_name(self) -> str:
        return str(self._model._source.graph.name)

    def get_output_size(self) -> int:
        return len(self._model.output_names)

    def __repr__(self) -> str:
        return f"<Function: '{self.get_name()}'>"
