"""Resizing, and the layers of YOLO."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

from oarlock._graph import layouts, moves
from oarlock._graph.arithmetic import clamp, maximum, minimum, where
from oarlock._graph.resampling import pixel_weight, resampled
from oarlock._graph.tensor import FLOAT64, Size, Tensor
from oarlock.errors import InvalidValueError
from oarlock.ngraph.impl._node import Data, Name, Node, make, plain
from oarlock.ngraph.ops._arguments import (
    Ints,
    Key,
    as_node_error,
    check_dims,
    choice,
    fixed_dims,
    in_floats,
    indices,
    read_attrs,
    real,
    stand_in,
    whole,
    wholes,
)

_INTERPOLATE = {
    "axes": Key(int, least=0, is_list=True),
    "mode": Key(str),
    "align_corners": Key(bool, True),
    "antialias": Key(bool, False),
    "pads_begin": Key(int, [], least=0),
    "pads_end": Key(int, [], least=0),
}
_CUBIC = -0.75


def _resized(x: Tensor, axis: int, size: Size, mode: str, aligns: bool, antialias: bool) -> Tensor:
    old, new = (moves.as_tensor(x.builder, n, FLOAT64) for n in (moves.size_of(x, axis), size))
    turn, step = moves.count(x.builder, size, FLOAT64), old / new
    if mode == "area":
        reach = moves.as_size((step / 2).map("ceil") + 1)

        def overlap(distance: Tensor) -> Tensor:
            return clamp((step + 1) / 2 - distance.map("abs"), 0, minimum(step, 1))

        return resampled(x, axis, (turn + 0.5) * step - 0.5, reach, overlap, excludes_outside=True)
    at = turn * (old - 1) / maximum(new - 1, 1) if aligns else turn * old / new
    if mode == "nearest":
        return moves.take(
            x, indices(minimum(where(new < old, at.map("ceil"), at.map("floor")), old - 1)), axis
        )
    width = maximum(step, 1) if antialias and mode == "linear" else step.like(1)
    reach = moves.as_size((width * (1 if mode == "linear" else 2)).map("ceil"))
    return resampled(
        x, axis, at, reach, lambda d: pixel_weight(mode, d / width, _CUBIC), mode == "linear"
    )


def _for_each_axis(pads: list[int], axes: list[int], rank: int) -> list[int]:
    if len(pads) == rank:
        return pads
    listed = wholes(pads * len(axes) if len(pads) == 1 else pads or None, "the pads", len(axes))
    return [listed[axes.index(axis)] if axis in axes else 0 for axis in range(rank)]


def interpolate(
    image: Data, output_shape: Data, attrs: Mapping[str, Any], name: Name = None
) -> Node:
    def lower(given: Tensor, shape: Tensor, axes: list[int], mode: str, **attrs: Any) -> Tensor:
        mode, axes = (
            choice(mode, "mode", "nearest", "linear", "cubic", "area"),
            [*map(given.axis, axes)],
        )
        check_dims("output_shape", shape, len(axes))
        x = given if mode == "nearest" else real(given)
        pads = [
            n
            for side in ("pads_begin", "pads_end")
            for n in _for_each_axis(attrs[side], axes, x.rank)
        ]
        x = moves.pad(x, pads) if any(pads) else x
        for axis, size in zip(axes, moves.elements_of(indices(shape))):
            size = size if isinstance(size, Tensor) else whole(size, "output_shape", 1)
            x = _resized(x, axis, size, mode, attrs["align_corners"], attrs["antialias"])
        return x if x.dtype == given.dtype else moves.cast(x.map("prim.rint"), given.dtype)

    return make(
        "Interpolate",
        name,
        lower,
        image,
        output_shape,
        **read_attrs("interpolate", attrs, _INTERPOLATE),
    )


def reorg_yolo(input: Data, stride: Ints, name: Name = None) -> Node:
    def lower(x: Tensor, stride: Any) -> Tensor:
        (batch, channels, height, width), step = (
            fixed_dims(x, 4),
            wholes(stride, "the stride", least=1)[0],
        )
        if channels % step**2 or height % step or width % step:
            raise InvalidValueError(f"expected whole blocks of {step} in {x}")
        # Darknet reads the elements as an image of another shape.
        seen = moves.reshape(x, [batch, channels // step**2, height * step, width * step])
        moved = layouts.space_to_depth(seen, step, is_block_first=True)
        return moves.reshape(moved, [batch, channels * step**2, height // step, width // step])

    def outline(x: Tensor, stride: Any) -> Tensor:
        (batch, channels, height, width), step = (
            fixed_dims(x, 4),
            wholes(stride, "the stride", least=1)[0],
        )
        return stand_in(x, [batch, channels * step**2, height // step, width // step])

    return make("ReorgYolo", name, lower, input, outline=outline, stride=stride)


def region_yolo(
    input: Data,
    coords: int,
    classes: int,
    num: int,
    do_softmax: bool,
    mask: Ints,
    axis: int,
    end_axis: int,
    anchors: Iterable[float] | None = None,
    name: Name = None,
) -> Node:
    def outline(x: Tensor, counts: list[int], do_softmax: bool, axes: list[int]) -> Tensor:
        coords, classes, boxes = wholes(counts, "coords, classes and num", least=0)
        dims = fixed_dims(x, 4)
        if not do_softmax:
            return stand_in(x, [dims[0], (coords + 1 + classes) * boxes, *dims[2:]])
        first, last = map(x.axis, wholes(axes, "the axes"))
        return stand_in(x, [*dims[:first], math.prod(dims[first : last + 1]), *dims[last + 1 :]])

    def lower(x: Tensor, counts: list[int], do_softmax: bool, axes: list[int]) -> Tensor:
        coords, classes, boxes = wholes(counts, "coords, classes and num", least=0)
        check_dims("the input", x, -1, (coords + 1 + classes) * boxes, -1, -1)
        entries = moves.reshape(x, [x.fixed(0) * boxes, coords + 1 + classes, -1])
        center, size, objectness, scores = layouts.split_by(entries, 1, [2, coords - 2, 1, classes])
        scores = scores.map("softmax", axis=1) if do_softmax else scores.map("sigmoid")
        joined = moves.concat([center.map("sigmoid"), size, objectness.map("sigmoid"), scores], 1)
        return moves.reshape(joined, outline(x, counts, do_softmax, axes).dims)

    with as_node_error("RegionYolo"):
        counts = [coords, classes, num if do_softmax else len(wholes(plain(mask), "the mask"))]
    return make(
        "RegionYolo",
        name,
        in_floats(lower),
        input,
        outline=outline,
        counts=counts,
        do_softmax=do_softmax,
        axes=[axis, end_axis],
    )
