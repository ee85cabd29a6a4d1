"""Pooling, and normalization across nearby channels."""

from __future__ import annotations

import enum

from oarlock._graph.arithmetic import power, window_sums
from oarlock._graph.tensor import Tensor as Lowered
from oarlock.turret._checks import Numbered, instance, number
from oarlock.turret.graph import Tensor
from oarlock.turret.layers._making import Layer, Pair
from oarlock.turret.layers._products import on_images


class PoolingType(Numbered):
    MAX = enum.auto()
    AVERAGE = enum.auto()
    MAX_AVERAGE_BLEND = enum.auto()


def builtin_pooling(
    input: Tensor,
    type: PoolingType,
    window_size: Pair,
    stride: Pair,
    padding: Pair,
    blend: float | None = None,
) -> Tensor:
    """Padding neither wins a maximum nor counts in an average."""
    name = f"{str(instance('builtin_pooling: type', type, PoolingType)).lower()}_pooling_2d"
    layer = Layer.of_reals(name, input, least_rank=3)
    kernel, pads = layer.pair("window_size", window_size, 1), layer.pair("padding", padding, 0)
    layer.require(
        all(map(int.__lt__, pads, kernel)), f"less padding than the window, {kernel}", pads
    )
    window = {"kernel": kernel, "strides": layer.pair("stride", stride, 1), "pads": pads * 2}
    share = float(type is PoolingType.AVERAGE)
    if type is PoolingType.MAX_AVERAGE_BLEND and blend is not None:
        share = number(f"{name}: blend", blend)

    def pool(x: Lowered) -> Lowered:
        if share in (0, 1):
            return x.map("prim.pool_by", mode="mean" if share else "max", **window)
        largest, mean = (x.map("prim.pool_by", mode=mode, **window) for mode in ("max", "mean"))
        return largest * (1 - share) + mean * share

    return layer.make(lambda x: on_images(x, pool))


def max_pooling_2d(input: Tensor, window_size: Pair, stride: Pair = 1, padding: Pair = 0) -> Tensor:
    return builtin_pooling(input, PoolingType.MAX, window_size, stride, padding)


def average_pooling_2d(
    input: Tensor, window_size: Pair, stride: Pair = 1, padding: Pair = 0
) -> Tensor:
    return builtin_pooling(input, PoolingType.AVERAGE, window_size, stride, padding)


def max_average_blend_pooling_2d(
    input: Tensor, window_size: Pair, stride: Pair = 1, padding: Pair = 0, blend: float = 0.0
) -> Tensor:
    """(1 - blend) * maximum + blend * average."""
    return builtin_pooling(
        input, PoolingType.MAX_AVERAGE_BLEND, window_size, stride, padding, blend
    )


def local_response_normalization(
    input: Tensor, n: int = 5, k: float = 2.0, alpha: float = 1e-4, beta: float = 0.75
) -> Tensor:
    layer = Layer.of_reals("local_response_normalization", input, least_rank=3)
    n = layer.whole("n", n, 1)
    k, alpha, beta = (number(f"{layer.name}: each constant", each) for each in (k, alpha, beta))

    def lower(x: Lowered) -> Lowered:
        sums = window_sums(x * x, x.rank - 3, (n - 1) // 2, n // 2)
        return x / power(sums * (alpha / n) + k, beta)

    return layer.make(lower)
