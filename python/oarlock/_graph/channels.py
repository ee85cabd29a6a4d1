"""Scales and shifts of channels, which go into the weights of a convolution where they can."""

from __future__ import annotations

from collections.abc import Callable

from oarlock._graph import moves
from oarlock._graph.tensor import Tensor, is_half


def weighted(
    product: Callable[[Tensor, Tensor | None], Tensor], weights: Tensor, bias: Tensor | None
) -> Tensor:
    """`product(weights, bias)`, where the first axis of both is the result's channel."""

    def rescaled(scale: Tensor, shift: Tensor) -> Tensor:
        scaled = weights * moves.along(scale, 0, weights.rank)
        return weighted(product, scaled, bias * scale + shift if bias else shift)

    result = product(weights, bias)
    if weights.is_constant and (bias is None or bias.is_constant) and not is_half(weights.dtype):
        result.rescaled = rescaled
    return result


def scale_and_shift(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """By vectors along axis 1."""
    if x.rescaled and scale.is_constant and shift.is_constant:
        return x.rescaled(scale, shift)
    return x * moves.along(scale, 1, x.rank) + moves.along(shift, 1, x.rank)
