"""If, Loop and Scan. What no block of a Program can hold is written out while loading."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

import onnx

from oarlock._graph import control, moves
from oarlock._graph.tensor import INT64, NotStatic, Size, Tensor
from oarlock.errors import InvalidValueError
from oarlock.onnx._feeds import declared_dims
from oarlock.onnx._node import Node, Value, converts, tensor_in
from oarlock.onnx._tensors import dtype_of

# Takes the pass's number and the states. Gives whether to go on, and the body's other outputs.
_Pass = Callable[[Tensor, Sequence[Value]], tuple[Tensor | None, list[Value]]]


def _plain(values: Sequence[Value]) -> list[Tensor]:
    tensors = [each for each in values if isinstance(each, Tensor)]
    if len(tensors) < len(values):
        raise NotStatic("the length of a sequence, or whether an optional has a value")
    return tensors


@converts("If")
def _if(n: Node) -> tuple[Value, ...]:
    taken, other = n.attrs["then_branch"], n.attrs["else_branch"]
    if n[0].is_constant:
        return tuple(n.inline(taken if control.holds(n[0]) else other, []))
    try:
        return tuple(
            control.branch(
                n[0], lambda: _plain(n.inline(taken, [])), lambda: _plain(n.inline(other, []))
            )
        )
    except NotStatic as error:
        error.feeds |= n[0].feeds
        raise


def _nothing_stacked(n: Node, info: onnx.ValueInfoProto) -> Tensor:
    dims = [size if isinstance(size, int) else 0 for size in declared_dims(info.type) or ()]
    return moves.full(n.builder, [0, *dims], 0, dtype_of(info.type.tensor_type.elem_type or 1))


def _repeat(
    n: Node, trips: Size | None, goes_on: Tensor | None, states: Sequence[Value], run: _Pass
) -> tuple[Sequence[Value], list[Tensor]]:
    carried = len(states)
    if not n.unrolls:

        def body(
            turn: Tensor, before: list[Tensor]
        ) -> tuple[Tensor | None, list[Tensor], list[Tensor]]:
            flag, results = run(turn, before)
            return flag, _plain(results[:carried]), _plain(results[carried:])

        return control.loop(n.builder, trips, goes_on, _plain(states), body)
    rows = []
    for turn in (
        itertools.count() if trips is None else range(moves.as_tensor(n.builder, trips).ints()[0])
    ):
        if goes_on is not None and not control.holds(goes_on):
            break
        if turn == moves.MOST_UNROLLED:
            raise InvalidValueError(
                f"expected at most {turn:,} turns of a loop that must be unrolled, but got more"
            )
        goes_on, results = run(n.builder.constant(turn, INT64), states)
        states = results[:carried]
        rows.append([tensor_in(each, "a scan output") for each in results[carried:]])
    if rows:
        return states, [moves.stack(column, 0) for column in zip(*rows)]
    return states, [
        _nothing_stacked(n, each)
        for each in n.attrs["body"].output[carried + (n.op_type == "Loop") :]
    ]


@converts("Loop")
def _loop(n: Node) -> tuple[Value, ...]:
    limit, condition = n.optional(0), n.optional(1)

    def run(turn: Tensor, states: Sequence[Value]) -> tuple[Tensor | None, list[Value]]:
        flag, *results = n.inline(n.attrs["body"], [turn, n.builder.constant(True), *states])
        # A counted loop that is given no condition ignores its body's.
        return tensor_in(flag, "the condition") if condition or not limit else None, results

    last, stacked = _repeat(
        n, moves.as_size(limit) if limit else None, condition, n.inputs[2:], run
    )
    return *last, *stacked


def _listed(n: Node, name: str, count: int) -> list[int]:
    values: list[int] = n.attrs.get(name, [0] * count)
    if len(values) != count:
        raise InvalidValueError(f"{name} must be {count} numbers, but got {values}")
    return values


def _scanned(n: Node, inputs: list[Tensor], directions: str) -> tuple[list[Tensor], list[Tensor]]:
    count = n.attrs["num_scan_inputs"]
    if not 1 <= count <= len(inputs):
        raise InvalidValueError(f"num_scan_inputs must be from 1 to {len(inputs)}, but got {count}")
    series = [
        moves.move_axis(x, axis, 0)
        for x, axis in zip(inputs[-count:], _listed(n, "scan_input_axes", count))
    ]
    series = [
        moves.flip(x, 0) if back else x for x, back in zip(series, _listed(n, directions, count))
    ]
    trips = moves.size_of(series[0], 0)
    # It raises where the lengths differ.
    series[1:] = [moves.reshape(x, [trips, *moves.sizes_of(x)[1:]]) for x in series[1:]]

    def run(turn: Tensor, states: Sequence[Value]) -> tuple[None, list[Value]]:
        return None, n.inline(n.attrs["body"], [*states, *(moves.take(x, turn) for x in series)])

    last, stacked = _repeat(n, trips, None, inputs[:-count], run)
    return _plain(last), stacked


def _scan_batch(n: Node) -> tuple[Tensor, ...]:
    """Opset 8 scans each row of a batch by itself, as far as its length."""
    inputs = [n[index] for index in range(1, len(n.inputs))]
    carried, rows = len(inputs) - n.attrs["num_scan_inputs"], []
    longest = moves.size_of(inputs[-1], 1)
    for row in moves.unrolled(inputs[0].fixed(0), "rows"):
        length = moves.as_size(moves.take(n[0], row)) if n.optional(0) else longest
        own = [moves.take(each, row) for each in inputs]
        own[carried:] = [moves.cut(each, 0, 0, length) for each in own[carried:]]
        last, stacked = _scanned(n, own, "directions")
        rows.append([*last, *(moves.pad_axis(each, 0, 0, longest - length) for each in stacked)])
    return tuple(moves.stack(column, 0) for column in zip(*rows))


@converts("Scan")
def _scan(n: Node) -> tuple[Tensor, ...]:
    if n.version == 8:
        return _scan_batch(n)
    last, stacked = _scanned(n, n.tensors(), "scan_input_directions")
    backs, axes = (
        _listed(n, f"scan_output_{name}", len(stacked)) for name in ("directions", "axes")
    )
    turned = (moves.flip(x, 0) if back else x for x, back in zip(stacked, backs))
    return *last, *(moves.move_axis(x, 0, axis) for x, axis in zip(turned, axes))
