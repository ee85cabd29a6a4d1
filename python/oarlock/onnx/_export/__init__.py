"""Writes a Program, or a model that was loaded, as ONNX."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx

from oarlock import _core
from oarlock._blame import blaming
from oarlock._files import holding, write_all
from oarlock.errors import InvalidTypeError, InvalidValueError, UnimplementedError
from oarlock.fluid._variable import Variable, name_of
from oarlock.fluid.executor import global_scope
from oarlock.fluid.framework import Program
from oarlock.fluid.layers._helper import listed
from oarlock.onnx._export.graph import GraphWriter
from oarlock.onnx._export.primitives import WRITERS
from oarlock.onnx._export.probes import probe
from oarlock.onnx._loaded import LoadedModel

Variables = Variable | str | Sequence[Variable | str]
_MOST_BYTES = 2**31 - 2**24


def _check_size(tensors: Sequence[onnx.TensorProto]) -> None:
    if (size := sum(tensor.ByteSize() for tensor in tensors)) > _MOST_BYTES:
        raise UnimplementedError(
            f"one ONNX file holds under 2 GiB, but the weights take {size} bytes"
        )


def export(
    model: Program | LoadedModel,
    path: str | os.PathLike[str] | None = None,
    inputs: Variables = (),
    outputs: Variables = (),
    *,
    scope: _core.Scope | None = None,
    shapes: Mapping[str, Sequence[int | str]] | None = None,
) -> onnx.ModelProto:
    """Returns the ONNX model, and writes it to `path` if there is one.

    Of a Program, that is the forward pass from `inputs` to `outputs`, as in a test, with the values
    in `scope`. `shapes` gives an input's free sizes numbers or names. A model that was loaded keeps
    its graph, with the weights as they now are.
    """
    feeds = [name_of(each, "inputs") for each in listed(inputs)]
    fetches = [name_of(each, "outputs") for each in listed(outputs)]
    with blaming("cannot export to ONNX"):
        if isinstance(model, LoadedModel):
            if feeds or fetches or scope or shapes:
                raise InvalidValueError(
                    "a loaded model is written whole; for a part, give its program"
                )
            proto = model._as_proto()
        elif isinstance(model, Program):
            if not fetches:
                raise InvalidValueError(
                    "expected the variables to compute in `outputs`, but got none"
                )
            lowered = probe(
                model.clone(for_test=True),
                feeds,
                fetches,
                scope or global_scope(),
                shapes or {},
                list(WRITERS),
            )
            proto = GraphWriter(lowered).write(WRITERS)
        else:
            raise InvalidTypeError(f"expected a Program or a loaded model, but got {type(model)}")
        if path is not None:
            _check_size(proto.graph.initializer)
            write_all({Path(path): holding(proto.SerializeToString())})
    return proto
