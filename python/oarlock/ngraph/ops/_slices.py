"""Slices, padding and reversal."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

from oarlock._graph import layouts, moves
from oarlock._graph.arithmetic import where
from oarlock._graph.indexing import reversed_within
from oarlock._graph.tensor import BOOL, Operand, Tensor
from oarlock.errors import InvalidValueError
from oarlock.ngraph.impl._node import Data, Name, Node, make, of_one_type, optional
from oarlock.ngraph.ops._arguments import (
    Ints,
    check_dims,
    check_one_type,
    choice,
    fixed_dims,
    generations,
    indices,
    ints_of,
    is_word,
    whole,
    wholes,
)


def dilated(x: Tensor, steps: Sequence[int], value: Operand = 0) -> Tensor:
    """With the elements so many places apart along each axis."""
    for axis, step in enumerate(steps):
        if step > 1 and x.dims[axis] != 0:
            pads = [0] * (2 * x.rank + 2)
            pads[x.rank + axis + 2] = step - 1
            spaced = moves.pad(moves.unsqueeze(x, [axis + 1]), pads, value)
            x = moves.cut(
                moves.regroup(spaced, [1 + (i == axis) for i in range(x.rank)]), axis, 0, 1 - step
            )
    return x


def _bounds(x: Tensor, lower: Any, upper: Any, strides: Any) -> list[list[int]]:
    starts, ends = (
        wholes(lower, "lower_bounds", x.rank, 0),
        wholes(upper, "upper_bounds", x.rank, 0),
    )
    if not all(start <= end <= size for start, end, size in zip(starts, ends, fixed_dims(x))):
        raise InvalidValueError(f"expected bounds within {x}, but got {starts} and {ends}")
    return [starts, ends, wholes(strides or None, "strides", x.rank, 1)]


def slice(
    node: Data,
    lower_bounds: Ints,
    upper_bounds: Ints,
    strides: Ints | None = None,
    name: Name = None,
) -> Node:
    def lower(x: Tensor, bounds: list[Any]) -> Tensor:
        return moves.slice_by(x, list(range(x.rank)), *_bounds(x, *bounds))

    return make("Slice", name, lower, node, bounds=[lower_bounds, upper_bounds, strides])


def replace_slice(
    dest_node: Data,
    src_node: Data,
    lower_bounds: Ints,
    upper_bounds: Ints,
    strides: Ints | None = None,
    name: Name = None,
) -> Node:
    def lower(x: Tensor, part: Tensor, bounds: list[Any]) -> Tensor:
        starts, ends, steps = _bounds(x, *bounds)
        check_one_type(x, part)
        check_dims("the new slice", part, *(len(range(*each)) for each in zip(starts, ends, steps)))

        def spread(values: Tensor) -> Tensor:
            values = dilated(values, steps)
            after = [n - start - own for n, start, own in zip(x.dims, starts, fixed_dims(values))]
            return moves.pad(values, starts + after)

        return where(spread(moves.full(x.builder, fixed_dims(part), 1, BOOL)), spread(part), x)

    inputs = of_one_type(dest_node, src_node)
    return make("ReplaceSlice", name, lower, *inputs, bounds=[lower_bounds, upper_bounds, strides])


def _strided_slice(
    x: Tensor, begin: Tensor, end: Tensor, strides: Tensor, masks: list[Any]
) -> Tensor:
    starts = ints_of(begin)
    stops, steps = (
        wholes(ints_of(each), "end and strides", len(starts)) for each in (end, strides)
    )
    no_start, no_stop, adds, drops, skips = ([*(mask or ()), *[0] * len(starts)] for mask in masks)
    named = sum(not adds[i] and not skips[i] for i in range(len(starts)))
    if named > x.rank or sum(map(bool, skips)) > 1 or 0 in steps:
        raise InvalidValueError(
            f"expected slices of {x} with one ellipsis at most and no stride of 0, "
            f"but got {named} slices, the ellipses {masks[4]} and the strides {steps}"
        )
    axis = 0
    for i, (start, stop, step) in enumerate(zip(starts, stops, steps)):
        if skips[i]:
            axis += x.rank - axis - sum(not adds[later] for later in range(i + 1, len(starts)))
        elif adds[i]:
            x, axis = moves.unsqueeze(x, [axis]), axis + 1
        elif drops[i]:
            index = 0 if no_start[i] else start
            if not -x.fixed(axis) <= index < x.fixed(axis):
                raise InvalidValueError(
                    f"expected an index into axis {axis} of {x}, but got {index}"
                )
            x = moves.take(x, index, axis)
        else:
            first, last = (0, moves.END) if step > 0 else (-1, -moves.END)
            x = moves.slice_by(
                x, [axis], [first if no_start[i] else start], [last if no_stop[i] else stop], [step]
            )
            axis += 1
    return x


def strided_slice(
    data: Data,
    begin: Data,
    end: Data,
    strides: Data,
    begin_mask: Ints,
    end_mask: Ints,
    new_axis_mask: Ints | None = None,
    shrink_axis_mask: Ints | None = None,
    ellipsis_mask: Ints | None = None,
    name: Name = None,
) -> Node:
    masks = [begin_mask, end_mask, new_axis_mask, shrink_axis_mask, ellipsis_mask]
    return make("StridedSlice", name, _strided_slice, data, begin, end, strides, masks=masks)


def _pad(
    arg: Data,
    pads_begin: Data,
    pads_end: Data,
    pad_mode: str,
    arg_pad_value: Data = None,
    name: Name = None,
) -> Node:
    def lower(x: Tensor, before: Tensor, after: Tensor, value: Tensor | None, mode: str) -> Tensor:
        for each in (before, after):
            check_dims("the pads", each, x.rank)
        pads = moves.concat([indices(before), indices(after)], 0)
        mode = choice(mode, "pad_mode", "constant", "edge", "reflect", "symmetric")
        if mode != "constant":
            return layouts.pad_from_within(x, moves.elements_of(pads), mode)
        return moves.pad(x, pads, value and moves.scalar(moves.cast(value, x.dtype)))

    return make(
        "Pad", name, lower, arg, pads_begin, pads_end, optional(arg_pad_value), mode=pad_mode
    )


def _old_pad(
    data_batch: Data,
    value: Data,
    padding_below: Ints | None = None,
    padding_above: Ints | None = None,
    padding_in: Ints | None = None,
    name: Name = None,
) -> Node:
    def lower(x: Tensor, filler: Tensor, pads: list[Any], interior: Any) -> Tensor:
        filler = moves.scalar(moves.cast(filler, x.dtype))
        spaced = dilated(x, [gap + 1 for gap in wholes(interior, "padding_in", x.rank, 0)], filler)
        return moves.pad(
            spaced, [*itertools.chain(*(wholes(p, "the pads", x.rank) for p in pads))], filler
        )

    return make(
        "Pad",
        name,
        lower,
        data_batch,
        value,
        pads=[padding_below, padding_above],
        interior=padding_in,
    )


pad = generations("pad", _old_pad, _pad, lambda a: isinstance(a["pad_mode"], str))


def _reverse(data: Data, axis: Data, mode: str, name: Name = None) -> Node:
    def lower(x: Tensor, given: Tensor, mode: str) -> Tensor:
        axes = ints_of(given)
        if choice(mode, "mode", "index", "mask") == "mask":
            axes = [i for i, flag in enumerate(wholes(axes, "the mask", x.rank)) if flag]
        return functools.reduce(moves.flip, sorted({*map(x.axis, axes)}), x)

    return make("Reverse", name, lower, data, axis, mode=mode)


def _old_reverse(node: Data, reversed_axes: Ints, name: Name = None) -> Node:
    return _reverse(node, reversed_axes, "index", name)


reverse = generations(
    "reverse", _old_reverse, _reverse, lambda a: is_word(a["mode"], "index", "mask")
)


def reverse_sequence(
    input: Data, seq_lengths: Data, batch_axis: int, seq_axis: int, name: Name = None
) -> Node:
    def lower(x: Tensor, lengths: Tensor, axes: list[int]) -> Tensor:
        batch, time = (x.axis(whole(axis, "an axis")) for axis in axes)
        check_dims("seq_lengths", lengths, x.dims[batch])
        if batch == time:
            raise InvalidValueError(f"expected two axes, but got {axes}")
        return reversed_within(x, moves.along(indices(lengths), batch, x.rank), time)

    return make("ReverseSequence", name, lower, input, seq_lengths, axes=[batch_axis, seq_axis])
