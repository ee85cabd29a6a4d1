"""ONNX models as Functions. A model that cannot be imported raises RuntimeError."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from oarlock._graph.tensor import NotStatic, Tensor
from oarlock.errors import Error, InvalidTypeError, StateError
from oarlock.ngraph.impl._function import Function, as_result
from oarlock.ngraph.impl._node import Parameter, make
from oarlock.ngraph.impl._shapes import PartialShape

if TYPE_CHECKING:
    from oarlock.onnx._source import ModelLike, Source

__all__ = ["import_onnx_model", "import_onnx_model_file"]


@contextlib.contextmanager
def _as_runtime_errors(label: str) -> Iterator[None]:
    try:
        yield
    except (Error, OSError) as error:
        raise StateError(f"{label}: {error}") from error


def _convert(source: Source, tensors: tuple[Tensor, ...], unrolls: bool) -> list[Tensor]:
    from oarlock.onnx._importer import Importer
    from oarlock.onnx._node import tensor_in

    builder = tensors[0].builder
    values: dict[str, Any] = {n: builder.constant(*each) for n, each in source.initializers.items()}
    values.update(zip((each.name for each in source.inputs), tensors))
    Importer(source, builder, unrolls).convert(values)
    return [tensor_in(values[o.name], f"the output '{o.name}'") for o in source.graph.output]


def import_onnx_model(model: ModelLike) -> Function:
    """Takes a ModelProto or its bytes. The graph is one node of the Function."""
    # The package onnx is optional.
    from oarlock.onnx._feeds import Input
    from oarlock.onnx._source import Source, label_of
    from oarlock.onnx._survey import survey
    from oarlock.onnx._tensors import dtype_of

    def lower(*tensors: Tensor) -> list[Tensor]:
        try:
            return _convert(source, tensors, unrolls=False)
        except NotStatic:
            return _convert(source, tensors, unrolls=True)

    with _as_runtime_errors(label_of(model)):
        source, parameters = Source(model), []
        survey(source.proto)
        for each in map(Input, source.inputs):
            if each.is_sequence or each.is_optional:
                raise InvalidTypeError(f"the input '{each.name}' must be a tensor, but is {each}")
            shape = PartialShape(None if each.dims is None else each.sizes)
            parameters.append(Parameter(each.dtype, shape, each.name))
        outputs, name = source.graph.output, source.graph.name
        types = [dtype_of(each.type.tensor_type.elem_type or 1) for each in outputs]
        # A graph without inputs still needs a tensor, to find its builder.
        inputs: list[Any] = parameters or [0]
        node = make("ONNX", name, lower, *inputs, gives=types)
        results = [as_result(each, info.name) for each, info in zip(node.outputs(), outputs)]
        return Function(results, parameters, name)


def import_onnx_model_file(path: str | os.PathLike[str]) -> Function:
    return import_onnx_model(os.fspath(path))
