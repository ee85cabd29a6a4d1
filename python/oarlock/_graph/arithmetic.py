"""Functions of several tensors, and reductions."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence

from oarlock._graph import moves
from oarlock._graph.tensor import FLOAT32, Operand, Size, Tensor, is_float, is_half


def where(condition: Tensor, chosen: Operand, other: Operand) -> Tensor:
    """One of the two must be a tensor."""
    if condition.negation is not None:
        return where(condition.negation, other, chosen)
    typed = chosen if isinstance(chosen, Tensor) else other
    assert isinstance(typed, Tensor)
    return condition.builder.call("prim.where", typed.like(chosen), typed.like(other), condition)


def maximum(x: Tensor, y: Operand) -> Tensor:
    return x.builder.call("prim.max", x, x.like(y))


def minimum(x: Tensor, y: Operand) -> Tensor:
    return x.builder.call("prim.min", x, x.like(y))


def clamp(x: Tensor, low: Operand, high: Operand) -> Tensor:
    return minimum(maximum(x, low), high)


def at_least(size: Size, least: int) -> Size:
    return maximum(size, least) if isinstance(size, Tensor) else max(size, least)


def power(x: Tensor, exponent: Operand) -> Tensor:
    if isinstance(exponent, Tensor) and exponent.holds_one_number() and exponent.rank <= x.rank:
        exponent = exponent.number() if exponent.number() in (1, 2, 3) else exponent
    if not isinstance(exponent, Tensor) and exponent in (1, 2, 3):
        return functools.reduce(operator.mul, [x] * int(exponent))
    return x.builder.call("prim.pow", x, x.like(exponent))


def total(terms: Iterable[Tensor]) -> Tensor:
    return functools.reduce(operator.add, terms)


def widened(x: Tensor) -> Tensor:
    return moves.cast(x, FLOAT32) if is_half(x.dtype) else x


def reduce(kind: str, x: Tensor, axes: Iterable[int] | None = None, keep: bool = True) -> Tensor:
    """The sum, prod, max, min or mean; by default over all axes."""
    listed = [x.axis(axis) for axis in (range(x.rank) if axes is None else axes)]
    if not listed:
        return x
    if kind == "mean":
        reduced = x.map("reduce_mean", dim=listed, keep_dim=True)
    else:
        reduced = x.map(f"prim.reduce_{kind}", axes=listed)
    return reduced if keep else moves.squeeze(reduced, listed)


def matmul(x: Tensor, y: Tensor, turns_x: bool = False, turns_y: bool = False) -> Tensor:
    product = x.builder.call("matmul_v2", x, y, trans_x=turns_x, trans_y=turns_y)
    return moves.scalar(product) if x.rank == y.rank == 1 else product


def moments(x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
    """X less its mean, the mean, and the variance."""
    mean = reduce("mean", x, axes)
    centered = x - mean
    return centered, mean, reduce("mean", centered * centered, axes)


def window_sums(x: Tensor, axis: int, before: int, after: int) -> Tensor:
    """Each element plus so many neighbours along the axis."""
    if (size := x.dims[axis]) >= 0:
        before, after = min(before, size), min(after, size)
    padded, reach = moves.pad_axis(x, axis, before, after), before + after
    offsets = moves.unrolled(reach + 1, "neighbours")
    return total(moves.cut(padded, axis, i, (i - reach) or moves.END) for i in offsets)


def joint_softmax(x: Tensor, axes: Iterable[int]) -> Tensor:
    """Over all the axes at once."""
    listed = sorted({x.axis(axis) for axis in axes})
    if len(listed) == 1:
        return x.map("softmax", axis=listed[0])
    order = [*(axis for axis in range(x.rank) if axis not in listed), *listed]
    turned = moves.transpose(x, order)
    rows = moves.regroup(turned, [x.rank - len(listed), len(listed)]).map("softmax", axis=1)
    return moves.transpose(moves.reshape_like(rows, turned), [*map(order.index, range(x.rank))])


def remainder(x: Tensor, y: Tensor) -> Tensor:
    """With the sign of X."""
    if not is_float(x.dtype):
        return x - x / y * y
    size = x.map("abs") % y.map("abs")
    return where(1 / x < 0, -size, size)
