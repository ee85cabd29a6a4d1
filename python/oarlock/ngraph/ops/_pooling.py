"""Pooling."""

from __future__ import annotations

from typing import Any

from oarlock._graph import moves
from oarlock._graph.tensor import Tensor
from oarlock.errors import InvalidValueError
from oarlock.ngraph.exceptions import UserInputError
from oarlock.ngraph.impl._node import Data, Name, Node, make, plain
from oarlock.ngraph.ops._arguments import (
    Arguments,
    Ints,
    choice,
    generations,
    in_floats,
    is_list_of_numbers,
    is_word,
    wholes,
)
from oarlock.ngraph.ops._windows import Window

_MOST_AXES = 3


def _pool_by(
    x: Tensor, mode: str, kernel: list[int], strides: list[int], before: list[int], after: list[int]
) -> Tensor:
    if len(kernel) <= _MOST_AXES:
        return x.map("prim.pool_by", mode=mode, kernel=kernel, strides=strides, pads=before + after)
    # A window is a product of its sides, so the first axis can be pooled apart from the rest.
    lists = (kernel, strides, before, after)
    planes = _pool_by(
        moves.regroup(x, [1, 2, *[1] * (x.rank - 3)]), mode, *(each[1:] for each in lists)
    )
    leading, image = moves.sizes_of(x)[:3], moves.sizes_of(planes)[2:]
    rows = moves.reshape(planes, [*leading, moves.product(image)])
    pooled = _pool_by(rows, mode, *([each[0], idle] for each, idle in zip(lists, (1, 1, 0, 0))))
    return moves.reshape(pooled, [*moves.sizes_of(pooled)[:3], *image])


def _pool(x: Tensor, mode: str, kernel: Any, window: list[Any], rounding: str) -> Tensor:
    sides = wholes(kernel, "the window", len(Window(*window).checked(x).strides), 1)
    strides, before, after, _, _ = Window(*window).over(x, sides)
    rounds_up = choice(rounding, "rounding_type", "floor", "ceil") == "ceil"
    for i, side in enumerate(sides):
        size = x.fixed(2 + i) if rounds_up else x.dims[2 + i]
        slack = size + before[i] + after[i] - side
        if size >= 0 > slack:
            raise InvalidValueError(f"expected a window within {x} and its pads, but got {sides}")
        after[i] += -slack % strides[i] * rounds_up
    return _pool_by(x, mode, sides, strides, before, after)


def _make(
    name: Name, data: Data, mode: str, kernel: Ints, window: Window, rounding: str = "floor"
) -> Node:
    type_name = "MaxPool" if mode == "max" else "AvgPool"
    return make(
        type_name,
        name,
        in_floats(_pool),
        data,
        mode=mode,
        kernel=kernel,
        window=window,
        rounding=rounding,
    )


def _avg_pool(
    data_batch: Data,
    strides: Ints,
    pads_begin: Ints,
    pads_end: Ints,
    kernel_shape: Ints,
    exclude_pad: bool,
    rounding_type: str = "floor",
    auto_pad: str | None = None,
    name: Name = None,
) -> Node:
    window = Window(strides, pads_begin, pads_end, None, auto_pad)
    return _make(
        name,
        data_batch,
        "mean" if exclude_pad else "mean_with_pads",
        kernel_shape,
        window,
        rounding_type,
    )


def _old_avg_pool(
    data_batch: Data,
    window_shape: Ints,
    window_strides: Ints | None = None,
    padding_below: Ints | None = None,
    padding_above: Ints | None = None,
    include_padding: bool = False,
    name: Name = None,
) -> Node:
    window = Window(window_strides, padding_below, padding_above)
    return _make(
        name, data_batch, "mean_with_pads" if include_padding else "mean", window_shape, window
    )


def _max_pool(
    data: Data,
    strides: Ints,
    pads_begin: Ints,
    pads_end: Ints,
    kernel_shape: Ints,
    rounding_type: str = "floor",
    auto_pad: str | None = None,
    name: Name = None,
) -> Node:
    return _make(
        name,
        data,
        "max",
        kernel_shape,
        Window(strides, pads_begin, pads_end, None, auto_pad),
        rounding_type,
    )


def _old_max_pool(
    x: Data,
    window_shape: Ints,
    strides: Ints | None = None,
    padding_above: Ints | None = None,
    padding_below: Ints | None = None,
    name: Name = None,
) -> Node:
    # As in nGraph, `padding_above` goes before the image.
    return _make(name, x, "max", window_shape, Window(strides, padding_above, padding_below))


def _is_new(arguments: Arguments) -> bool:
    if "rounding_type" in arguments:
        return is_word(arguments["rounding_type"], "floor", "ceil")
    lists = [plain(arguments[key]) for key in ("strides", "pads_begin", "pads_end", "kernel_shape")]
    if not all(map(is_list_of_numbers, lists)):
        return False
    if all(a > 0 and max(b, c) < d for a, b, c, d in zip(*lists)):
        return True
    if all(b > 0 and max(c, d) < a for a, b, c, d in zip(*lists)):
        return False
    if 0 in lists[1] or 0 in lists[3]:
        return 0 in lists[1]
    raise UserInputError(
        "pooling: expected (strides, pads, pads, kernel) or (kernel, strides, pads, pads), with "
        f"pads smaller than the kernel, but got {lists}. Name the arguments to tell which is meant"
    )


avg_pool = generations("avg_pool", _old_avg_pool, _avg_pool, _is_new)
max_pool = generations("max_pool", _old_max_pool, _max_pool, _is_new)
