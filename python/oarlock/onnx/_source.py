"""A model as it was read: its graph, and its initializers in memory of our own."""

from __future__ import annotations

import collections
import io
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from oarlock.errors import InvalidTypeError, InvalidValueError
from oarlock.onnx import _tensors, _wire

ModelLike: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | onnx.ModelProto


def label_of(model: object) -> str:
    return os.fspath(model) if isinstance(model, str | os.PathLike) else "the ONNX model"


class Source:
    def __init__(self, model: ModelLike) -> None:
        self.path = Path(model).absolute() if isinstance(model, str | os.PathLike) else None
        with _opened(model) as file:
            try:
                self.proto, spans = _wire.parse(file)
            except DecodeError as error:
                raise InvalidValueError(f"expected an ONNX model, but {error}") from None
            graph = self.graph = self.proto.graph
            if not graph.output:
                raise InvalidValueError("expected an ONNX model with a graph output, but got none")
            self.initializers = {
                proto.name: _tensors.read_tensor(proto, self.path)
                if span is None or proto.data_location == onnx.TensorProto.EXTERNAL
                else _tensors.read_span(proto, file, span)
                for proto, span in zip(graph.initializer, spans)
            }
        for sparse in graph.sparse_initializer:
            self.initializers[sparse.values.name] = _tensors.read_sparse(sparse, self.path)
        if len(self.initializers) != len(graph.initializer) + len(graph.sparse_initializer):
            names = [
                t.name for t in (*graph.initializer, *(s.values for s in graph.sparse_initializer))
            ]
            ((name, _),) = collections.Counter(names).most_common(1)
            raise InvalidValueError(f"the initializer '{name}' is there twice")
        self.inputs = [each for each in graph.input if each.name not in self.initializers]

    def whole(self, replaced: Mapping[str, NDArray[Any]]) -> onnx.ModelProto:
        """A model that holds all its data, with other values for some initializers."""
        model = onnx.ModelProto()
        model.CopyFrom(self.proto)
        del model.graph.initializer[:], model.graph.sparse_initializer[:]
        for name, stored in self.initializers.items():
            array = replaced[name] if name in replaced else stored.array()
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        for node in all_nodes([*model.graph.node, *(n for f in model.functions for n in f.node)]):
            nested = [tensor for graph in subgraphs(node) for tensor in graph.initializer]
            sparse = [each for graph in subgraphs(node) for each in graph.sparse_initializer]
            sparse += [each.sparse_tensor for each in node.attribute]
            nested += [tensor for each in sparse for tensor in (each.values, each.indices)]
            for tensor in (*nested, *(each.t for each in node.attribute)):
                if tensor.data_location == onnx.TensorProto.EXTERNAL:
                    array = _tensors.read_tensor(tensor, self.path).array()
                    tensor.CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))
        return model


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    return (each.g for each in node.attribute if each.HasField("g"))


def all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from all_nodes(graph.node)


def norms_after_convolutions(graph: onnx.GraphProto) -> dict[str, onnx.NodeProto]:
    """By the output of a Conv that nothing else reads."""

    def of_type(op_type: str) -> list[onnx.NodeProto]:
        return [n for n in graph.node if n.op_type == op_type and n.domain in ("", "ai.onnx")]

    norms = {node.input[0]: node for node in of_type("BatchNormalization")}
    if not norms:
        return {}
    nodes = list(all_nodes(graph.node))
    graphs = [graph, *(each for node in nodes for each in subgraphs(node))]
    readers = collections.Counter(name for node in nodes for name in node.input)
    readers.update(output.name for each in graphs for output in each.output)
    convolved = (name for node in of_type("Conv") for name in node.output)
    return {name: norms[name] for name in convolved if name in norms and readers[name] == 1}


def _opened(model: ModelLike) -> BinaryIO:
    if isinstance(model, onnx.ModelProto):
        return io.BytesIO(model.SerializeToString())
    if isinstance(model, bytes | bytearray | memoryview):
        return io.BytesIO(model)
    if not isinstance(model, str | os.PathLike):
        raise InvalidTypeError(f"expected a path, bytes or a ModelProto, but got {type(model)}")
    if Path(model).exists() and not Path(model).is_file():
        raise InvalidValueError("expected a file, but this is none")
    return Path(model).open("rb")
