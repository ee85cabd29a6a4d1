"""Reads a prototxt, which needs no schema, and the blobs of a caffemodel."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory, text_format
from numpy.typing import NDArray

from oarlock._core import is_within_limits
from oarlock.errors import InvalidValueError

T = TypeVar("T")
_DEEPEST = 32
_CLOSERS = {"{": "}", "<": ">"}


class Block:
    """A message of a prototxt. It notes which of its fields were asked for."""

    def __init__(self) -> None:
        self.fields: dict[str, list[str | Block]] = {}
        self._asked: set[str] = set()

    def all(self, name: str, kind: type[T]) -> list[T]:
        self._asked.add(name)
        return [_typed(name, each, kind) for each in self.fields.get(name, ())]

    def get(self, name: str, default: T) -> T:
        given = self.all(name, type(default))
        if len(given) > 1:
            raise InvalidValueError(f"expected one {name}, but got {len(given)}")
        return given[0] if given else default

    def unread(self) -> Iterator[str]:
        for name, values in self.fields.items():
            if name not in self._asked:
                yield name
                continue
            yield from (n for each in values if isinstance(each, Block) for n in each.unread())


def _typed(name: str, given: str | Block, kind: type[Any]) -> Any:
    parsers: dict[type, Any] = {
        bool: text_format.ParseBool,
        int: lambda text: text_format.ParseInteger(text, is_signed=True),
        float: text_format.ParseFloat,
    }
    try:
        if isinstance(given, Block) == (kind is Block):
            return parsers[kind](given) if kind in parsers else given
    except ValueError:
        pass
    got = "a block" if isinstance(given, Block) else repr(given)
    raise InvalidValueError(f"{name} must be of the type {kind.__name__.lower()}, but got {got}")


def _value(tokens: Any, depth: int) -> str | Block:
    if tokens.token in _CLOSERS:
        closer = _CLOSERS[tokens.token]
        tokens.NextToken()
        return _block(tokens, closer, depth + 1)
    text: str = tokens.token
    if text.startswith(("'", '"')):
        return str(tokens.ConsumeString())
    if not (text[-1:].isalnum() or text.endswith(".")):
        raise tokens.ParseError("expected a value")
    tokens.NextToken()
    return text


def _block(tokens: Any, closer: str | None, depth: int) -> Block:
    if depth > _DEEPEST:
        raise tokens.ParseError(f"expected blocks nested {_DEEPEST} deep at most")
    block = Block()
    while not (tokens.TryConsume(closer) if closer else tokens.AtEnd()):
        values = block.fields.setdefault(tokens.ConsumeIdentifier(), [])
        if tokens.token not in _CLOSERS:
            tokens.Consume(":")
        if tokens.TryConsume("["):
            while not tokens.TryConsume("]"):
                values.append(_value(tokens, depth))
                tokens.TryConsume(",")
        else:
            values.append(_value(tokens, depth))
        if not tokens.TryConsume(","):
            tokens.TryConsume(";")
    return block


def read_prototxt(path: str) -> Block:
    # Comments may be in any encoding.
    text = Path(path).read_text("utf-8-sig", "replace")
    try:
        return _block(text_format.Tokenizer(text.split("\n")), None, 0)
    except text_format.ParseError as error:
        # The message quotes the whole line first.
        problem = str(error).rpartition("': ")[2][:200]
        raise InvalidValueError(f"line {error.GetLine()}: {problem}") from None


_Field = descriptor_pb2.FieldDescriptorProto
# What is needed of caffe.proto: each field's number and type. All are read as repeated.
_MESSAGES: dict[str, dict[str, tuple[int, Any]]] = {
    "Shape": {"dim": (1, _Field.TYPE_INT64)},
    "Blob": {
        **{name: (n, _Field.TYPE_INT32) for n, name in enumerate(("n", "c", "h", "w"), 1)},
        "data": (5, _Field.TYPE_FLOAT),
        "shape": (7, "Shape"),
        "double_data": (8, _Field.TYPE_DOUBLE),
    },
    "Layer": {"name": (1, _Field.TYPE_BYTES), "blobs": (7, "Blob")},
    "OldLayer": {"name": (4, _Field.TYPE_BYTES), "blobs": (6, "Blob")},
    "Net": {"layers": (2, "OldLayer"), "layer": (100, "Layer")},
}


@functools.cache
def _net_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="caffe.proto")
    for name, fields in _MESSAGES.items():
        described = file.message_type.add(name=name)
        for field, (number, kind) in fields.items():
            typed: Any = {"type_name": kind} if isinstance(kind, str) else {"type": kind}
            described.field.add(name=field, number=number, label=_Field.LABEL_REPEATED, **typed)
    pool: Any = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Net"))


def _array(layer: str, blob: Any) -> NDArray[Any]:
    values = np.array(blob.data or blob.double_data, np.float32)
    shape = [*blob.n, *blob.c, *blob.h, *blob.w] or [d for each in blob.shape for d in each.dim]
    if not is_within_limits(shape):
        raise InvalidValueError(f"a blob of {layer!r} has the impossible shape {shape[:40]}")
    if math.prod(shape) != values.size or min(shape, default=0) < 0:
        raise InvalidValueError(
            f"a blob of {layer!r} has the shape {shape}, but {values.size} values"
        )
    return values.reshape(shape)


def read_blobs(path: str) -> dict[str, list[NDArray[Any]]]:
    """By the layer's name."""
    try:
        net = _net_class().FromString(Path(path).read_bytes())
    except message.DecodeError as error:
        raise InvalidValueError(f"expected a caffemodel, but got other bytes ({error})") from None
    named = [
        (b"".join(each.name).decode(errors="replace"), each) for each in (*net.layers, *net.layer)
    ]
    return {name: [_array(name, b) for b in each.blobs] for name, each in named if each.blobs}
