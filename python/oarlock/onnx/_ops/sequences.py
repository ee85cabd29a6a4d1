"""Sequences and optionals. A Program holds their tensors; their structure is settled before it."""

from __future__ import annotations

from oarlock._graph import moves
from oarlock._graph.layouts import split_by
from oarlock._graph.tensor import INT64, Size, Tensor
from oarlock.errors import InvalidTypeError, InvalidValueError, OutOfRangeError
from oarlock.onnx._node import Node, Value, converts


def _position(n: Node, index: int, most: int) -> int:
    """By default the most."""
    size = len(n.sequence(0))
    at = int(n[index].number()) if n.optional(index) else most
    if not -size <= at <= most or most < 0:
        raise OutOfRangeError(f"the position must be in [{-size}, {most}], but got {at}")
    return at + size if at < 0 else at


@converts("SequenceEmpty", "SequenceConstruct")
def _construct(n: Node) -> list[Tensor]:
    return n.tensors()


@converts("SequenceLength")
def _length(n: Node) -> Tensor:
    return n.builder.constant(len(n.sequence(0)), INT64)


@converts("SequenceAt")
def _element(n: Node) -> Tensor:
    return n.sequence(0)[_position(n, 1, len(n.sequence(0)) - 1)]


@converts("SequenceInsert")
def _insert(n: Node) -> list[Tensor]:
    items = n.sequence(0)
    if items and items[0].dtype != n[1].dtype:
        raise InvalidTypeError(f"expected a tensor of {items[0].dtype.name}, but got {n[1]}")
    at = _position(n, 2, len(items))
    return [*items[:at], n[1], *items[at:]]


@converts("SequenceErase")
def _erase(n: Node) -> list[Tensor]:
    items = n.sequence(0)
    at = _position(n, 1, len(items) - 1)
    return items[:at] + items[at + 1 :]


@converts("ConcatFromSequence")
def _join(n: Node) -> Tensor:
    return (moves.stack if n.attrs["new_axis"] else moves.concat)(n.sequence(0), n.attrs["axis"])


@converts("SplitToSequence")
def _split(n: Node) -> list[Tensor]:
    x, given, axis = n[0], n.optional(1), n[0].axis(n.attrs["axis"])
    if given and given.rank > 0:
        return split_by(x, axis, moves.elements_of(given))
    step = int(given.number()) if given else 1
    if step < 1:
        raise InvalidValueError(f"split must be 1 or more, but got {step}")
    pieces = moves.unrolled(-(-x.fixed(axis) // step), "parts")
    sizes: list[Size] = [min(step, x.fixed(axis) - step * piece) for piece in pieces]
    parts = split_by(x, axis, sizes)
    return (
        parts if given or n.attrs["keepdims"] else [moves.squeeze(each, [axis]) for each in parts]
    )


@converts("Optional")
def _optional(n: Node) -> Value:
    return next(iter(n.inputs), None)


@converts("OptionalHasElement")
def _has_element(n: Node) -> Tensor:
    return n.builder.constant(_optional(n) is not None)


@converts("OptionalGetElement")
def _get_element(n: Node) -> Value:
    if n.inputs[0] is None:
        raise InvalidValueError("expected an optional with a value, but it is empty")
    return n.inputs[0]
