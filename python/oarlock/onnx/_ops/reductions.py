"""Reductions, running sums, and softmax."""

from __future__ import annotations

import math

from oarlock._graph import moves
from oarlock._graph.arithmetic import reduce, where
from oarlock._graph.tensor import BOOL, FLOAT64, UINT8, Tensor, is_float
from oarlock.onnx._node import Node, converts

_KINDS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")


def _reduced(kind: str, x: Tensor, axes: list[int]) -> Tensor:
    if kind in ("L2", "LogSum", "LogSumExp") and not is_float(x.dtype):
        return moves.cast(_reduced(kind, moves.cast(x, FLOAT64), axes), x.dtype)
    if x.dtype == BOOL:
        return moves.cast(_reduced(kind, moves.cast(x, UINT8), axes), BOOL)
    if kind == "LogSumExp":
        peak = reduce("max", x, axes)
        peak = where(peak.map("abs") < math.inf, peak, 0)
        return reduce("sum", (x - peak).map("exp"), axes).map("log") + peak
    if kind in ("Max", "Mean", "Min", "Prod"):
        return reduce(kind.lower(), x, axes)
    terms = x.map("abs") if kind == "L1" else x * x if kind in ("L2", "SumSquare") else x
    summed = reduce("sum", terms, axes)
    return summed.map("sqrt") if kind == "L2" else summed.map("log") if kind == "LogSum" else summed


@converts(*(f"Reduce{kind}" for kind in _KINDS), widens=True)
def _reduce(n: Node) -> Tensor:
    given = n.integers(1, "axes")
    axes = given.ints() if given and 0 not in given.dims else []
    if not axes and not n.attrs.get("noop_with_empty_axes"):
        axes = list(range(n[0].rank))
    result = _reduced(n.op_type.removeprefix("Reduce"), n[0], axes)
    return result if n.attrs["keepdims"] else moves.squeeze(result, axes)


@converts("ArgMax", "ArgMin")
def _position_of_extreme(n: Node) -> Tensor:
    axis, is_last = n[0].axis(n.attrs["axis"]), n.attrs.get("select_last_index")
    x = moves.flip(n[0], axis) if is_last else n[0]
    at = x.map(f"arg_{n.op_type[3:].lower()}", axis=axis, keepdims=True)
    at = moves.size_of(x, axis) - 1 - at if is_last else at
    return at if n.attrs["keepdims"] else moves.squeeze(at, [axis])


@converts("CumSum", "CumProd")
def _running(n: Node) -> Tensor:
    x, axis, reverse = n[0], n[0].axis(int(n[1].number())), bool(n.attrs["reverse"])
    is_sum = n.op_type == "CumSum"
    if n.attrs["exclusive"]:
        before = -1 if reverse else 1
        x = moves.pad_axis(x, axis, before, -before, 0 if is_sum else 1)
    return x.map("prim.scan", mode="sum" if is_sum else "product", axis=axis, reverse=reverse)


@converts("Softmax", "LogSoftmax", "Hardmax")
def _softmax(n: Node) -> Tensor:
    x = n[0]
    axis = x.rank if n.version < 11 and n.attrs["axis"] == x.rank else x.axis(n.attrs["axis"])
    # Before opset 13, all axes from `axis` on count as one.
    merges = n.version < 13 and axis != x.rank - 1
    rows = moves.regroup(x, [*[1] * axis, x.rank - axis]) if merges else x
    if n.op_type == "Hardmax":
        at = moves.positions(rows, axis)
        result = moves.cast(rows.map("arg_max", axis=axis, keepdims=True).equals(at), x.dtype)
    else:
        result = rows.map("softmax" if n.op_type == "Softmax" else "log_softmax", axis=axis)
    return moves.reshape(result, moves.shape_of(x)) if merges else result
