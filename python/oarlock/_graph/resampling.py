"""Reads images between their pixels."""

from __future__ import annotations

from collections.abc import Callable

from oarlock._graph import moves
from oarlock._graph.arithmetic import clamp, maximum, reduce, where
from oarlock._graph.tensor import FLOAT64, INT64, Size, Tensor


def pixel_weight(mode: str, distance: Tensor, a: float) -> Tensor:
    """The weight of a pixel so far away."""
    d = distance.map("abs")
    if mode == "linear":
        return maximum(1 - d, 0)
    near, far = ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a
    return where(d <= 1, near, where(d < 2, far, 0))


def resampled(
    x: Tensor,
    axis: int,
    at: Tensor,
    reach: Size,
    weigh: Callable[[Tensor], Tensor],
    excludes_outside: bool,
) -> Tensor:
    """At these positions along the axis, from `reach` pixels each way, weighed by distance."""
    size, back = (moves.as_tensor(x.builder, n, FLOAT64) for n in (moves.size_of(x, axis), reach))
    pixels = at.map("floor") + (moves.count(x.builder, 2 * reach, FLOAT64, trailing=1) + 1 - back)
    weights = weigh(pixels - at)
    if excludes_outside:
        weights = where((pixels >= 0) & (pixels < size), weights, 0)
    sums = reduce("sum", weights, [0])
    weights = moves.cast(weights / where(sums.equals(0), 1, sums), x.dtype)
    taps = moves.take(x, moves.cast(clamp(pixels, 0, size - 1), INT64), axis)
    return reduce("sum", taps * moves.along(weights, axis, taps.rank), [axis], keep=False)
