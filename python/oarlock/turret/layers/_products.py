"""Convolutions and matrix products."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from oarlock._graph import channels, moves
from oarlock._graph.arithmetic import matmul
from oarlock._graph.deferred import Value
from oarlock._graph.tensor import Tensor as Lowered
from oarlock.turret._quantization import PRODUCT, coded_weights
from oarlock.turret.foundational import DataType, Dimensions
from oarlock.turret.graph import Tensor
from oarlock.turret.layers._making import Layer, Pair, reshaped

_IMAGE = [each.type for each in Dimensions.CHW(1, 1, 1)]


def on_images(x: Lowered, function: Callable[[Lowered], Lowered]) -> Lowered:
    """The axes before the last three join the batch."""
    if x.rank == 4:
        return function(x)
    result = function(moves.regroup(x, [x.rank - 3, 1, 1, 1]))
    return reshaped(result, [*x.dims[1:-3], *result.dims[1:]], like=x)


def _count_of(weights: Value, axis: int) -> int:
    return (weights.dims or ())[axis]


def _coder(layer: Layer) -> Callable[[Lowered], Lowered]:
    return coded_weights if layer.network.dtype is DataType.INT8 else lambda weights: weights


def _window(layer: Layer, stride: Pair, padding: Pair, dilation: Pair) -> dict[str, Any]:
    return {
        "strides": layer.pair("stride", stride, 1),
        "pads": layer.pair("padding", padding, 0) * 2,
        "dilations": layer.pair("dilation", dilation, 1),
    }


def _share(layer: Layer, groups: int) -> int:
    """Of the input's channels."""
    count = layer.shape[-3]
    layer.require(
        count % layer.whole("groups", groups, 1) == 0, f"groups that divide {count}", groups
    )
    return count // groups


def convolution_2d(
    input: Tensor,
    filters: ArrayLike,
    biases: ArrayLike | None = None,
    stride: Pair = 1,
    padding: Pair = 0,
    *,
    dilation: Pair = 1,
    groups: int = 1,
) -> Tensor:
    layer = Layer.of_reals("convolution_2d", input, least_rank=3)
    weights = layer.weights("filters", filters, "K", _share(layer, groups), "kH", "kW")
    window, coded = _window(layer, stride, padding, dilation), _coder(layer)

    def lower(x: Lowered, given: Lowered, bias: Lowered | None) -> Lowered:
        def convolve(images: Lowered) -> Lowered:
            return channels.weighted(
                lambda w, b: x.builder.call(
                    "prim.convolve", images, coded(w), b, groups=groups, **window
                ),
                given,
                bias,
            )

        return on_images(x, convolve)

    bias = layer.optional("biases", biases, _count_of(weights, 0))
    return layer.make(lower, weights, bias, labels=layer.labels[:-3] + _IMAGE, role=PRODUCT)


def deconvolution_2d(
    input: Tensor,
    filters: ArrayLike,
    biases: ArrayLike | None = None,
    stride: Pair = 1,
    padding: Pair = 0,
    *,
    dilation: Pair = 1,
    groups: int = 1,
) -> Tensor:
    layer = Layer.of_reals("deconvolution_2d", input, least_rank=3)
    weights = layer.weights("filters", filters, _share(layer, groups) * groups, "K", "kH", "kW")
    window = _window(layer, stride, padding, dilation)

    def lower(x: Lowered, w: Lowered, b: Lowered | None) -> Lowered:
        call = x.builder.call
        return on_images(
            x, lambda each: call("prim.deconvolve", each, w, b, groups=groups, **window)
        )

    bias = layer.optional("biases", biases, _count_of(weights, 1) * groups)
    return layer.make(lower, weights, bias, labels=layer.labels[:-3] + _IMAGE)


def fully_connected(input: Tensor, weights: ArrayLike, biases: ArrayLike | None = None) -> Tensor:
    """Of the last three dimensions, which become [K, 1, 1]."""
    layer = Layer.of_reals("fully_connected", input, least_rank=3)
    matrix = layer.weights("weights", weights, "K", math.prod(layer.shape[-3:]))
    bias = layer.optional("biases", biases, _count_of(matrix, 0))
    leading, coded = layer.labels[:-3], _coder(layer)
    kept = [1] * (len(leading) + 1)

    def rows_of(x: Lowered) -> Lowered:
        return moves.regroup(x, [*kept, x.rank - len(kept)])

    def lower(x: Lowered, given: Lowered, added: Lowered | None) -> Lowered:
        def product(w: Lowered, b: Lowered | None) -> Lowered:
            return moves.regroup(matmul(rows, coded(w), turns_y=True) + (b or 0), [*kept, 1, 0, 0])

        rows = rows_of(x)
        return product(given, added) if leading else channels.weighted(product, given, added)

    if layer.network.dtype is DataType.INT8:
        # The product multiplies codes only if nothing comes between them and it.
        layer = Layer(layer.name, layer.make(rows_of, labels=leading + _IMAGE[:1]))
    return layer.make(lower, matrix, bias, labels=leading + _IMAGE, role=PRODUCT)


def matrix_multiply(input0: Tensor, transpose0: bool, input1: Tensor, transpose1: bool) -> Tensor:
    layer = Layer.of_reals("matrix_multiply", input0, input1, least_rank=2)
    layer.require(len(input1.dimensions) == len(layer.shape), f"the rank of {input0}", input1)

    def lower(x: Lowered, y: Lowered) -> Lowered:
        # A shared matrix is packed once, and multiplies all samples in one product.
        y = moves.squeeze(y, [0]) if y.dims[0] == 1 else y
        return matmul(x, y, bool(transpose0), bool(transpose1))

    return layer.make(lower)
