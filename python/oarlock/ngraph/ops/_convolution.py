"""Convolutions, and their transposes."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from oarlock._graph import moves
from oarlock._graph.arithmetic import total, where
from oarlock._graph.channels import weighted
from oarlock._graph.tensor import Tensor
from oarlock.errors import InvalidValueError
from oarlock.ngraph.impl._node import Data, Name, Node, is_node, make, optional, plain
from oarlock.ngraph.ops._arguments import (
    Arguments,
    Ints,
    check_dims,
    choice,
    fixed_dims,
    generations,
    in_floats,
    ints_of,
    is_list_of_numbers,
    real,
    restored,
    stand_in,
    whole,
    wholes,
)
from oarlock.ngraph.ops._slices import dilated
from oarlock.ngraph.ops._windows import Window

# Of what the ops take.
_MOST_RANK = 5


def _padded(x: Tensor, before: list[int], after: list[int], value: float = 0) -> Tensor:
    return moves.pad(x, [0, 0, *before, 0, 0, *after], value)


def _slab_by_slab(
    x: Tensor, filters: Tensor, strides: list[int], dilations: list[int], groups: int
) -> Tensor:
    """A sum over the filters' first side, with that axis of the image as a part of the batch."""
    reach, terms = dilations[0] * (filters.dims[2] - 1), []
    if x.fixed(2) <= reach:
        raise InvalidValueError(f"expected filters within {x}, but got {filters}")
    for tap in range(filters.dims[2]):
        start = tap * dilations[0]
        slabs = moves.slice_by(x, [2], [start], [x.dims[2] - reach + start], strides[:1])
        batch = moves.regroup(moves.move_axis(slabs, 2, 1), [2, *[1] * (x.rank - 2)])
        window = [strides[1:], None, None, dilations[1:]]
        terms.append(convolve(batch, moves.take(filters, tap, 2), window, groups=groups))
    sums = total(terms)
    sizes = [moves.size_of(x, 0), slabs.dims[2], *moves.sizes_of(sums)[1:]]
    return moves.move_axis(moves.reshape(sums, sizes), 1, 2)


def convolve(
    x: Tensor, filters: Tensor, window: list[Any], spacing: Any = None, groups: int = 1
) -> Tensor:
    """`spacing` sets the image's own pixels apart."""
    x = dilated(x, [1, 1, *wholes(spacing or None, "data_dilation_strides", max(x.rank - 2, 0), 1)])
    strides, before, after, dilations, _ = Window(*window).over(x, fixed_dims(filters, x.rank)[2:])
    pads = before + after
    if min(pads) < 0:
        x, pads = _padded(x, before, after), [0] * len(pads)
    if x.rank > _MOST_RANK:
        return _slab_by_slab(
            _padded(x, pads[: x.rank - 2], pads[x.rank - 2 :]), filters, strides, dilations, groups
        )
    attrs = {
        "strides": strides,
        "dilations": dilations,
        "pads": pads,
        "groups": whole(groups, "groups", 1),
    }
    return weighted(
        lambda *weights: x.builder.call("prim.convolve", x, *weights, **attrs), filters, None
    )


def _convolution(
    data: Data,
    filters: Data,
    strides: Ints,
    pads_begin: Ints,
    pads_end: Ints,
    dilations: Ints,
    auto_pad: str = "EXPLICIT",
    name: Name = None,
) -> Node:
    window = Window(strides, pads_begin, pads_end, dilations, auto_pad)
    return make("Convolution", name, in_floats(convolve), data, filters, window=window)


def _old_convolution(
    data_batch: Data,
    filter_weights: Data,
    filter_strides: Ints | None = None,
    filter_dilation_strides: Ints | None = None,
    padding_below: Ints | None = None,
    padding_above: Ints | None = None,
    data_dilation_strides: Ints | None = None,
    name: Name = None,
) -> Node:
    window = Window(filter_strides, padding_below, padding_above, filter_dilation_strides)
    return make(
        "Convolution",
        name,
        in_floats(convolve),
        data_batch,
        filter_weights,
        window=window,
        spacing=data_dilation_strides,
    )


def _is_new_convolution(arguments: Arguments) -> bool:
    if "auto_pad" in arguments:
        return isinstance(arguments["auto_pad"], str)
    lists = [plain(arguments[key]) for key in ("strides", "pads_begin", "pads_end", "dilations")]
    if not all(map(is_list_of_numbers, lists)):
        return False
    _, second, third, fourth = lists
    return 0 in second or not (min(fourth, default=1) <= 0 or third == fourth != second)


convolution = generations("convolution", _old_convolution, _convolution, _is_new_convolution)


def _ungrouped(x: Tensor, filters: Tensor) -> tuple[Tensor, int]:
    return moves.regroup(filters, [2, *[1] * (x.rank - 1)]), fixed_dims(filters, x.rank + 1)[0]


def _group_convolution(
    data: Data,
    filters: Data,
    strides: Ints,
    pads_begin: Ints,
    pads_end: Ints,
    dilations: Ints,
    auto_pad: str = "EXPLICIT",
    name: Name = None,
) -> Node:
    def lower(x: Tensor, grouped: Tensor, window: list[Any]) -> Tensor:
        joined, groups = _ungrouped(x, grouped)
        return convolve(x, joined, window, groups=groups)

    window = Window(strides, pads_begin, pads_end, dilations, auto_pad)
    return make("GroupConvolution", name, in_floats(lower), data, filters, window=window)


def _old_group_convolution(
    data_batch: Data,
    filters: Data,
    window_movement_strides: Ints,
    window_dilation_strides: Ints,
    padding_below: Ints,
    padding_above: Ints,
    data_dilation_strides: Ints,
    groups: int,
    pad_type: str | int = "EXPLICIT",
    name: Name = None,
) -> Node:
    window = Window(
        window_movement_strides, padding_below, padding_above, window_dilation_strides, pad_type
    )
    return make(
        "GroupConvolution",
        name,
        in_floats(convolve),
        data_batch,
        filters,
        window=window,
        spacing=data_dilation_strides,
        groups=groups,
    )


group_convolution = generations(
    "group_convolution",
    _old_group_convolution,
    _group_convolution,
    lambda a: isinstance(a["auto_pad"], str),
)


def _as_convolution(x: Tensor, filters: Tensor, window: Window, groups: int) -> Tensor:
    """A transposed one: of the image spread out, with the filters mirrored."""
    channels, depth, *kernel = filters.dims
    grouped = moves.reshape(filters, [groups, channels // groups, depth, *kernel])
    turned, _ = _ungrouped(x, moves.move_axis(grouped, 1, 2))
    reaches = [step * (size - 1) for step, size in zip(window.dilations, kernel)]
    pads = ([a - b for a, b in zip(reaches, side)] for side in (window.before, window.after))
    mirrored = functools.reduce(moves.flip, range(2, x.rank), turned)
    return convolve(x, mirrored, [None, *pads, window.dilations], window.strides, groups)


def _deconvolve(
    x: Tensor, filters: Tensor, size: list[int] | None, window: Window, extra: Any, groups: int
) -> Tensor:
    strides, before, after, dilations, kind = window.checked(x)
    kernel = fixed_dims(filters, x.rank)[2:]
    for i, more in enumerate(wholes(extra or None, "output_padding", len(kernel), 0)):
        if size is not None:
            cut = (
                strides[i] * (x.fixed(2 + i) - 1)
                + dilations[i] * (kernel[i] - 1)
                + 1
                + more
                - size[i]
            )
            if kind.startswith("same"):
                before[i] = (max(cut, 0) + (kind == "same_upper")) // 2
            after[i] = cut - before[i]
        after[i] -= more
    if x.rank > _MOST_RANK:
        return _as_convolution(x, filters, Window(strides, before, after, dilations), groups)
    pads = [max(each, 0) for each in before + after]
    y = x.builder.call(
        "prim.deconvolve",
        x,
        filters,
        strides=strides,
        dilations=dilations,
        pads=pads,
        groups=groups,
    )
    # What a negative pad adds, no filter reaches.
    added = [[max(-each, 0) for each in side] for side in (before, after)]
    return _padded(y, added[0], added[1]) if min(before + after) < 0 else y


def _backprop(
    type_name: str,
    name: Name,
    data: Data,
    filters: Data,
    shape: Data,
    window: Window,
    extra: Ints | None,
) -> Node:
    def lower(
        x: Tensor, weights: Tensor, given: Tensor | None, window: list[Any], extra: Any
    ) -> Tensor:
        size = wholes(ints_of(given), "output_shape", x.rank - 2, 0) if given else None
        weights, groups = _ungrouped(x, weights) if "Group" in type_name else (weights, 1)
        result: Tensor = in_floats(_deconvolve)(
            x, weights, size=size, window=Window(*window), extra=extra, groups=groups
        )
        return result

    return make(type_name, name, lower, data, filters, optional(shape), window=window, extra=extra)


def _convolution_backprop_data(
    data: Data,
    filters: Data,
    strides: Ints,
    output_shape: Data = None,
    pads_begin: Ints | None = None,
    pads_end: Ints | None = None,
    dilations: Ints | None = None,
    auto_pad: str | None = None,
    output_padding: Ints | None = None,
    name: Name = None,
) -> Node:
    window = Window(strides, pads_begin, pads_end, dilations, auto_pad)
    return _backprop(
        "ConvolutionBackpropData", name, data, filters, output_shape, window, output_padding
    )


def _old_convolution_backprop_data(
    data_batch_shape: Ints,
    filters: Data,
    output_delta: Data,
    window_movement_strides_forward: Ints | None = None,
    window_dilation_strides_forward: Ints | None = None,
    padding_below_forward: Ints | None = None,
    padding_above_forward: Ints | None = None,
    data_dilation_strides_forward: Ints | None = None,
    name: Name = None,
) -> Node:
    def lower(
        delta: Tensor, weights: Tensor, shape: Any, window: list[Any], spacing: Any
    ) -> Tensor:
        sizes = wholes(shape, "data_batch_shape", delta.rank, 1)
        check_dims(
            "output_delta", delta, *convolve(stand_in(delta, sizes), weights, window, spacing).dims
        )
        steps = wholes(spacing or None, "data_dilation_strides", delta.rank - 2, 1)
        spread = [(size - 1) * step + 1 for size, step in zip(sizes[2:], steps)]
        y = _deconvolve(delta, weights, spread, Window(*window), None, 1)
        return moves.slice_by(y, list(range(2, y.rank)), [0] * len(steps), spread, steps)

    window = Window(
        window_movement_strides_forward,
        padding_below_forward,
        padding_above_forward,
        window_dilation_strides_forward,
    )
    return make(
        "ConvolutionBackpropData",
        name,
        in_floats(lower),
        output_delta,
        filters,
        shape=data_batch_shape,
        window=window,
        spacing=data_dilation_strides_forward,
    )


convolution_backprop_data = generations(
    "convolution_backprop_data",
    _old_convolution_backprop_data,
    _convolution_backprop_data,
    lambda a: is_node(a["data"]) or np.ndim(a["data"]) > 1,
)


def group_convolution_backprop_data(
    data: Data,
    filters: Data,
    strides: Ints,
    output_shape: Data = None,
    pads_begin: Ints | None = None,
    pads_end: Ints | None = None,
    dilations: Ints | None = None,
    auto_pad: str = "EXPLICIT",
    output_padding: Ints | None = None,
    name: Name = None,
) -> Node:
    pads = (pads_begin, pads_end) if output_shape is None else (None, None)
    window = Window(strides, *pads, dilations, auto_pad)
    return _backprop(
        "GroupConvolutionBackpropData", name, data, filters, output_shape, window, output_padding
    )


def binary_convolution(
    data: Data,
    filters: Data,
    strides: Ints,
    pads_begin: Ints,
    pads_end: Ints,
    dilations: Ints,
    mode: str,
    pad_value: float,
    auto_pad: str = "EXPLICIT",
    name: Name = None,
) -> Node:
    def lower(x: Tensor, weights: Tensor, window: list[Any], mode: str, pad_value: float) -> Tensor:
        choice(mode, "mode", "xnor-popcount")
        strides, before, after, dilations, _ = Window(*window).over(x, fixed_dims(weights)[2:])
        image = _padded(real(x), before, after, pad_value)
        signs = [where(each > 0, image.like(1), -1) for each in (image, real(weights))]
        return restored(convolve(signs[0], signs[1], [strides, None, None, dilations]), x.dtype)

    window = Window(strides, pads_begin, pads_end, dilations, auto_pad)
    return make(
        "BinaryConvolution",
        name,
        lower,
        data,
        filters,
        window=window,
        mode=mode,
        pad_value=pad_value,
    )


def deformable_convolution(
    data: Data,
    deformable_values: Data,
    filters: Data,
    strides: Ints,
    pads_begin: Ints,
    pads_end: Ints,
    dilations: Ints,
    auto_pad: str = "EXPLICIT",
    group: int = 1,
    deformable_group: int = 1,
    name: Name = None,
) -> Node:
    def lower(
        x: Tensor, offsets: Tensor, weights: Tensor, window: list[Any], groups: list[int]
    ) -> Tensor:
        strides, before, after, dilations, _ = Window(*window).over(x, fixed_dims(weights, 4)[2:])
        for_filters, for_offsets = wholes(groups, "the groups", 2, 1)
        pads = [pad for sides in zip(before, after) for pad in sides]
        return x.builder.call(
            "deformable_conv_v1",
            x,
            offsets,
            weights,
            strides=strides,
            dilations=dilations,
            paddings=pads,
            groups=for_filters,
            deformable_groups=for_offsets,
        )

    return make(
        "DeformableConvolution",
        name,
        in_floats(lower),
        data,
        deformable_values,
        filters,
        outline=in_floats(
            lambda x, _, weights, window, groups: convolve(x, weights, window, groups=groups[0])
        ),
        window=Window(strides, pads_begin, pads_end, dilations, auto_pad),
        groups=[group, deformable_group],
    )
