"""Parses a model but for its initializers' bytes, which can then go straight into tensors."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import onnx
from google.protobuf.message import DecodeError

_GRAPH = onnx.ModelProto.GRAPH_FIELD_NUMBER
_INITIALIZER = onnx.GraphProto.INITIALIZER_FIELD_NUMBER
_RAW_DATA = onnx.TensorProto.RAW_DATA_FIELD_NUMBER
_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


class Span(NamedTuple):
    begin: int
    end: int


def _varint(file: BinaryIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        byte = file.read(1)
        if not byte:
            raise DecodeError("it ends within a number")
        number |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return number
    raise DecodeError("a number has over 64 bits")


def _fields(file: BinaryIO, message: Span, wanted: int) -> Iterator[tuple[int, Span]]:
    """Where each field of that number begins, and its content."""
    position = message.begin
    while position < message.end:
        file.seek(position)
        number, kind = divmod(_varint(file), 8)
        if number == 0 or kind not in (_VARINT, _DELIMITED, *_FIXED_BYTES):
            raise DecodeError(f"byte {position} begins no field")
        size = _FIXED_BYTES.get(kind) or _varint(file) * (kind == _DELIMITED)
        content = Span(file.tell(), file.tell() + size)
        if content.end > message.end:
            raise DecodeError(f"a field needs {content.end} bytes, of only {message.end}")
        if number == wanted and kind == _DELIMITED:
            yield position, content
        position = content.end


def _without(file: BinaryIO, message: Span, number: int) -> tuple[bytes, list[Span]]:
    """The message without the fields of that number, and their contents."""
    pieces, contents, position = [], [], message.begin
    for start, content in [*_fields(file, message, number), (message.end, message)]:
        file.seek(position)
        pieces.append(file.read(start - position))
        contents.append(content)
        position = content.end
    return b"".join(pieces), contents[:-1]


def parse(file: BinaryIO) -> tuple[onnx.ModelProto, list[Span | None]]:
    """The model, and where the raw_data of each initializer of its main graph lies."""
    rest, graphs = _without(file, Span(0, file.seek(0, io.SEEK_END)), _GRAPH)
    model = onnx.ModelProto.FromString(rest)
    places = []
    for graph in graphs:
        rest, initializers = _without(file, graph, _INITIALIZER)
        model.graph.MergeFromString(rest)
        for initializer in initializers:
            rest, data = _without(file, initializer, _RAW_DATA)
            model.graph.initializer.add().ParseFromString(rest)
            places.append(data[-1] if data else None)
    return model, places
