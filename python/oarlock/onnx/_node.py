"""What a converter sees of a node, and the table of converters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import onnx

from oarlock._graph.builder import Builder
from oarlock._graph.tensor import INT64, Tensor
from oarlock.errors import InvalidTypeError, InvalidValueError

# A sequence is a list. An optional is its content, or None.
Value: TypeAlias = Tensor | list[Tensor] | None


@dataclass
class Node:
    builder: Builder
    op_type: str
    # The opset in which the op last changed.
    version: int
    inputs: list[Value]
    # With their defaults. A tensor is a constant, and a string is decoded.
    attrs: dict[str, Any]
    # Whether each output is named.
    outputs: list[bool]
    # Converts a subgraph, which sees the values around the node.
    inline: Callable[[onnx.GraphProto, Sequence[Value]], list[Value]]
    # Whether loops are written out pass by pass.
    unrolls: bool

    def __getitem__(self, index: int) -> Tensor:
        return tensor_in(self.inputs[index] if index < len(self.inputs) else None, f"input {index}")

    def optional(self, index: int) -> Tensor | None:
        return None if index >= len(self.inputs) or self.inputs[index] is None else self[index]

    def tensors(self) -> list[Tensor]:
        return [self[index] for index in range(len(self.inputs))]

    def sequence(self, index: int) -> list[Tensor]:
        value = self.inputs[index]
        if not isinstance(value, list):
            raise InvalidTypeError(f"input {index} must be a sequence, but got {value}")
        return value

    def integers(self, index: int, attr: str) -> Tensor | None:
        """What was an attribute in older opsets, and is an input in newer ones."""
        if attr in self.attrs:
            return self.builder.constant(self.attrs[attr], INT64)
        return self.optional(index)

    def choice(self, attr: str, *allowed: str) -> str:
        """The first is the default."""
        chosen: str = self.attrs.get(attr, allowed[0])
        if chosen not in allowed:
            raise InvalidValueError(f"{attr} must be one of {list(allowed)}, but got {chosen!r}")
        return chosen

    def wants(self, index: int) -> bool:
        return index < len(self.outputs) and self.outputs[index]


def tensor_in(value: Value, what: str) -> Tensor:
    if not isinstance(value, Tensor):
        raise InvalidTypeError(f"{what} must be a tensor, but got {value}")
    return value


# Several outputs are a tuple. NotImplemented leaves the node to the op's function body.
Convert: TypeAlias = Callable[[Node], Any]


class Converter(NamedTuple):
    convert: Convert
    # It takes 16-bit floats as float32, and its outputs are narrowed again.
    widens: bool
    # The inputs that training leaves alone: statistics, scales and other settings.
    settings: tuple[int, ...]


CONVERTERS: dict[tuple[str, str], Converter] = {}


def converts(
    *op_types: str, domain: str = "", widens: bool = False, settings: tuple[int, ...] = ()
) -> Callable[[Convert], Convert]:
    def add(convert: Convert) -> Convert:
        for op_type in op_types:
            CONVERTERS[domain, op_type] = Converter(convert, widens, settings)
        return convert

    return add
