"""Quantization, and products of quantized values."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from oarlock._graph import moves
from oarlock._graph.arithmetic import clamp, maximum, minimum, where
from oarlock._graph.tensor import FLOAT64, DType, Tensor
from oarlock.errors import InvalidTypeError
from oarlock.ngraph.impl._node import Data, Name, Node, make
from oarlock.ngraph.impl._types import dtype_of
from oarlock.ngraph.impl.op import Quantize
from oarlock.ngraph.ops._arguments import Ints, check_dims, in_floats, real, whole, wholes
from oarlock.ngraph.ops._convolution import convolve
from oarlock.ngraph.ops._elementwise import check_broadcast
from oarlock.ngraph.ops._reductions import tensordot
from oarlock.ngraph.ops._windows import Window

# In the order of RoundMode.
_ROUNDINGS: list[Callable[[Tensor], Tensor]] = [
    lambda x: x.map("round"),
    lambda x: where(_is_tie(x), x.map("trunc"), x.map("round")),
    lambda x: where(_is_tie(x), x.map("ceil"), x.map("round")),
    lambda x: where(_is_tie(x), x.map("floor"), x.map("round")),
    lambda x: x.map("prim.rint"),
    lambda x: where(x < 0, x.map("floor"), x.map("ceil")),
    lambda x: x.map("trunc"),
    lambda x: x.map("ceil"),
    lambda x: x.map("floor"),
]


def _is_tie(x: Tensor) -> Tensor:
    return (x - x.map("trunc")).map("abs").equals(0.5)


def _spread(setting: Tensor, x: Tensor, axes: Any, dtype: DType = FLOAT64) -> Tensor:
    """A scale or a zero point, along these axes of X."""
    listed = sorted({*map(x.axis, wholes(axes, "the axes"))})
    check_dims("a scale or zero point", setting, *(x.dims[axis] for axis in listed))
    return moves.regroup(moves.cast(setting, dtype), [int(i in listed) for i in range(x.rank)])


def _saturated(rounded: Tensor, zero: Tensor, axes: Any, to: str) -> Tensor:
    if dtype_of(to).kind not in "iu":
        raise InvalidTypeError(f"expected a type of integers to quantize to, but got {to}")
    return moves.cast(moves.cast(rounded, FLOAT64) + _spread(zero, rounded, axes), dtype_of(to))


def _centered(codes: Tensor, zero: Tensor, axes: Any) -> Tensor:
    return moves.cast(codes, FLOAT64) - _spread(zero, codes, axes)


def quantize(
    data: Data,
    scale: Data,
    zero_point: Data,
    new_type: Any,
    axes: Ints,
    round_mode: int,
    name: Name = None,
) -> Node:
    def lower(given: Tensor, step: Tensor, zero: Tensor, to: str, axes: Any, mode: int) -> Tensor:
        x, rounded = real(given), _ROUNDINGS[Quantize.RoundMode(mode)]
        return _saturated(rounded(x / _spread(step, x, axes, x.dtype)), zero, axes, to)

    dtype = dtype_of(new_type)
    return make(
        "Quantize",
        name,
        lower,
        data,
        scale,
        zero_point,
        gives=[dtype],
        to=dtype.name,
        axes=axes,
        mode=round_mode,
    )


def dequantize(
    data: Data, scale: Data, zero_point: Data, element_type: Any, axes: Ints, name: Name = None
) -> Node:
    def lower(codes: Tensor, step: Tensor, zero: Tensor, axes: Any) -> Tensor:
        return moves.cast(_centered(codes, zero, axes) * _spread(step, codes, axes), dtype)

    dtype = dtype_of(element_type)
    return make("Dequantize", name, lower, data, scale, zero_point, gives=[dtype], axes=axes)


def _quantized_product(
    type_name: str,
    name: Name,
    product: Callable[..., Tensor],
    inputs: Sequence[Data],
    output_type: Any,
    axes: list[Ints],
    **attrs: Any,
) -> Node:
    """The inputs are two operands, then a scale and a zero point for each and for the result."""

    def lower(x: Tensor, y: Tensor, *settings: Tensor, axes: list[Any], **attrs: Any) -> Tensor:
        scales, zeros = settings[::2], settings[1::2]
        operands = list(map(_centered, (x, y), zeros, axes))
        factors = list(map(_spread, scales, (x, y), axes))
        # Sums of integers are exact, so a scale that is one number waits until after them.
        late = [moves.scalar(each) for each, listed in zip(factors, axes) if not listed]
        sums = product(
            *(o * f if listed else o for o, f, listed in zip(operands, factors, axes)), **attrs
        )
        scaled = sums * math.prod(late) / _spread(scales[2], sums, axes[2])
        return _saturated(scaled.map("round"), zeros[2], axes[2], dtype.name)

    dtype = dtype_of(output_type)
    return make(type_name, name, lower, *inputs, gives=[dtype], axes=axes, **attrs)


def quantized_convolution(
    data: Data,
    filters: Data,
    window_movement_strides: Ints,
    window_dilation_strides: Ints,
    padding_below: Ints,
    padding_above: Ints,
    data_dilation_strides: Ints,
    input_scale: Data,
    input_zero_point: Data,
    filter_scale: Data,
    filter_zero_point: Data,
    output_scale: Data,
    output_zero_point: Data,
    output_type: Any,
    input_axes: Ints,
    filter_axes: Ints,
    output_axes: Ints,
    name: Name = None,
) -> Node:
    inputs = [data, filters, input_scale, input_zero_point, filter_scale, filter_zero_point]
    return _quantized_product(
        "QuantizedConvolution",
        name,
        convolve,
        [*inputs, output_scale, output_zero_point],
        output_type,
        [input_axes, filter_axes, output_axes],
        window=Window(
            window_movement_strides, padding_below, padding_above, window_dilation_strides
        ),
        spacing=data_dilation_strides,
    )


def quantized_dot(
    input0: Data,
    input1: Data,
    reduction_axes_count: int,
    input0_scale: Data,
    input0_zero_point: Data,
    input1_scale: Data,
    input1_zero_point: Data,
    output_scale: Data,
    output_zero_point: Data,
    output_type: Any,
    input0_axes: Ints,
    input1_axes: Ints,
    output_axes: Ints,
    name: Name = None,
) -> Node:
    inputs = [input0, input1, input0_scale, input0_zero_point, input1_scale, input1_zero_point]
    return _quantized_product(
        "QuantizedDot",
        name,
        tensordot,
        [*inputs, output_scale, output_zero_point],
        output_type,
        [input0_axes, input1_axes, output_axes],
        count=reduction_axes_count,
    )


def fake_quantize(
    data: Data,
    input_low: Data,
    input_high: Data,
    output_low: Data,
    output_high: Data,
    levels: int,
    auto_broadcast: str = "NUMPY",
    name: Name = None,
) -> Node:
    def lower(x: Tensor, *bounds: Tensor, levels: int, auto_broadcast: str) -> Tensor:
        low, high, least, most = bounds
        steps, span = whole(levels, "levels", 2) - 1, high - low
        share = (clamp(x, minimum(low, high), maximum(low, high)) - low) / where(
            span.equals(0), 1, span
        )
        level = where(span.equals(0) & (x > high), steps, (share * steps).map("prim.rint"))
        y = level / steps * (most - least) + least
        check_dims("the result", y, *x.dims)
        return check_broadcast(auto_broadcast, y, x, *bounds)

    bounds = (input_low, input_high, output_low, output_high)
    return make(
        "FakeQuantize",
        name,
        in_floats(lower),
        data,
        *bounds,
        levels=levels,
        auto_broadcast=auto_broadcast,
    )
