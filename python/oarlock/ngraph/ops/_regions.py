"""Pooling over boxes in images."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from oarlock._graph import moves, regions
from oarlock._graph.arithmetic import clamp, maximum, minimum, reduce, total, where
from oarlock._graph.tensor import FLOAT64, Tensor
from oarlock.errors import InvalidValueError
from oarlock.ngraph.impl._node import Data, Name, Node, make, optional
from oarlock.ngraph.ops._arguments import (
    Ints,
    check_dims,
    choice,
    in_floats,
    indices,
    stand_in,
    whole,
    wholes,
)


def roi_align(
    data: Data,
    rois: Data,
    batch_indices: Data,
    pooled_h: int,
    pooled_w: int,
    sampling_ratio: int,
    spatial_scale: float,
    mode: str,
    name: Name = None,
) -> Node:
    def lower(
        x: Tensor,
        boxes: Tensor,
        images: Tensor,
        bins: list[int],
        ratio: int,
        scale: float,
        mode: str,
    ) -> Any:
        check_dims("the data", x, -1, -1, -1, -1)
        check_dims("rois", boxes, -1, 4)
        check_dims("batch_indices", images, boxes.dims[0])
        bins, mode = wholes(bins, "the pooled size", 2, 1), choice(mode, "mode", "avg", "max")
        ratio = whole(ratio, "sampling_ratio", 0)
        return in_floats(
            lambda x, b: regions.roi_align(x, b * scale, indices(images), bins, ratio, mode)
        )(x, boxes)

    return make(
        "ROIAlign",
        name,
        lower,
        data,
        rois,
        batch_indices,
        bins=[pooled_h, pooled_w],
        ratio=sampling_ratio,
        scale=spatial_scale,
        mode=mode,
    )


def _columns(x: Tensor, rois: Tensor, rank: int) -> list[Tensor]:
    """Each box's image, left, top, right and bottom, along the first of so many axes."""
    check_dims("the data", x, -1, -1, -1, -1)
    check_dims("the boxes", rois, -1, 5)
    return [moves.along(moves.take(rois, column, 1), 0, rank) for column in range(5)]


def _counting(like: Tensor, size: int, axis: int) -> Tensor:
    return moves.along(moves.count(like.builder, size, like.dtype), axis, like.rank)


def _pixels(x: Tensor, image: Tensor, channel: Tensor, row: Tensor, column: Tensor) -> Tensor:
    batch, channels, height, width = moves.sizes_of(x)
    plane = moves.checked(indices(image), batch) * channels + indices(channel)
    return moves.take(moves.flat(x), (plane * height + indices(row)) * width + indices(column))


def _sampled(x: Tensor, image: Tensor, channel: Tensor, down: Tensor, across: Tensor) -> Tensor:
    """Bilinearly, at places that are held to the image."""
    taps = []
    for at, axis in ((down, 2), (across, 3)):
        at = clamp(at, 0, x.fixed(axis) - 1)
        low = at.map("floor")
        taps.append([(low, low + 1 - at), (minimum(low + 1, x.fixed(axis) - 1), at - low)])
    return total(
        _pixels(x, image, channel, row, column) * (a * b)
        for row, a in taps[0]
        for column, b in taps[1]
    )


def _evenly(start: Tensor, span: Tensor, points: int, axis: int, size: int) -> Tensor:
    """From shares of the image to pixels, both ends included."""
    if points == 1:
        return (start + span / 2) * (size - 1)
    return start * (size - 1) + _counting(start, points, axis) * (span * (size - 1) / (points - 1))


def roi_pooling(
    input: Data,
    coords: Data,
    output_size: Ints,
    spatial_scale: float,
    method: str,
    name: Name = None,
) -> Node:
    def lower(x: Tensor, rois: Tensor, size: Any, scale: float, method: str) -> Tensor:
        bins = wholes(size, "output_size", 2, 1)
        image, left, top, right, bottom = _columns(x, rois, 4)
        if choice(method, "method", "max", "bilinear") == "max":
            return regions.roi_pool(x, rois, bins, scale)
        channels, height, width = x.fixed(1), x.fixed(2), x.fixed(3)
        down, across = (
            _evenly(top, bottom - top, bins[0], 2, height),
            _evenly(left, right - left, bins[1], 3, width),
        )
        # The last point of a box that ends with the image may be rounded past it.
        is_inside = (
            (down >= 0) & (down < height - 0.9999) & (across >= 0) & (across < width - 0.9999)
        )
        return where(is_inside, _sampled(x, image, _counting(image, channels, 1), down, across), 0)

    return make(
        "ROIPooling",
        name,
        in_floats(lower),
        input,
        coords,
        size=output_size,
        scale=spatial_scale,
        method=method,
    )


def _check_channels(x: Tensor, *factors: int) -> None:
    check_dims("the data", x, -1, math.prod(factors), -1, -1)


def _own_channel(image: Tensor, depth: int, side: int) -> Tensor:
    """For [boxes, depth, side, side, ...]: each bin has channels of its own."""
    return (_counting(image, depth, 1) * side + _counting(image, side, 2)) * side + _counting(
        image, side, 3
    )


def _bin_means(x: Tensor, rois: Tensor, depth: int, side: int, scale: float) -> Tensor:
    _check_channels(x, depth, side, side)
    image, left, top, right, bottom = _columns(x, rois, 4)
    edges = []
    for first, last, axis in ((top, bottom, 2), (left, right, 3)):
        start = first.map("round") * scale
        step = maximum((last.map("round") + 1) * scale - start, 0.1) / side
        turn = _counting(start, side, axis)
        bounds = ((start + turn * step).map("floor"), (start + (turn + 1) * step).map("ceil"))
        edges.append([clamp(each, 0, x.fixed(axis)) for each in bounds])
    # Four sums from the corner give that of any rectangle.
    sums = moves.pad(
        moves.cast(x, FLOAT64).map("cumsum", axis=2).map("cumsum", axis=3), [0, 0, 1, 1, 0, 0, 0, 0]
    )
    channel = _own_channel(indices(image), depth, side)
    a, b, c, d = (
        _pixels(sums, image, channel, row, column) for row in edges[0] for column in edges[1]
    )
    area = (edges[0][1] - edges[0][0]) * (edges[1][1] - edges[1][0])
    return where(area > 0, moves.cast((d - c) - (b - a), x.dtype) / maximum(area, 1), 0)


def _sample_means(
    x: Tensor, rois: Tensor, depth: int, side: int, scale: float, bins: list[int]
) -> Tensor:
    _check_channels(x, depth, *bins)
    image, left, top, right, bottom = _columns(x, rois, 6)
    points = []
    for first, last, count, axis in ((top, bottom, bins[0], 2), (left, right, bins[1], 3)):
        span = (last - first) * scale / count
        points.append(
            _evenly(
                first * scale + _counting(first, count, axis + 2) * span,
                span,
                side,
                axis,
                x.fixed(axis),
            )
        )
    index = indices(image)
    channel = (
        _counting(index, bins[0], 4) * bins[1] + _counting(index, bins[1], 5)
    ) * depth + _counting(index, depth, 1)
    is_inside = (points[0] < x.fixed(2)) & (points[1] < x.fixed(3))
    return reduce(
        "mean", where(is_inside, _sampled(x, image, channel, *points), 0), [4, 5], keep=False
    )


def _position_sensitive(
    type_name: str, name: Name, lower: Callable[..., Tensor], *inputs: Data, **attrs: Any
) -> Node:
    def outline(x: Tensor, rois: Tensor, *_: Tensor, sizes: list[int], **attrs: Any) -> Tensor:
        depth, side, *_bins = wholes(sizes, "each size", least=0)
        check_dims("the data", x, -1, -1, -1, -1)
        check_dims("the boxes", rois, -1, -1)
        return stand_in(x, [rois.dims[0], depth, side, side])

    return make(type_name, name, in_floats(lower), *inputs, outline=outline, **attrs)


def psroi_pooling(
    input: Data,
    coords: Data,
    output_dim: int,
    group_size: int,
    spatial_scale: float,
    spatial_bins_x: int,
    spatial_bins_y: int,
    mode: str,
    name: Name = None,
) -> Node:
    def lower(x: Tensor, rois: Tensor, sizes: list[int], scale: float, mode: str) -> Tensor:
        depth, side = wholes(sizes[:2], "output_dim and group_size", least=1)
        if choice(mode, "mode", "average", "avg", "bilinear") != "bilinear":
            return _bin_means(x, rois, depth, side, scale)
        return _sample_means(x, rois, depth, side, scale, wholes(sizes[2:], "the bins", least=1))

    sizes = [output_dim, group_size, spatial_bins_y, spatial_bins_x]
    return _position_sensitive(
        "PSROIPooling", name, lower, input, coords, sizes=sizes, scale=spatial_scale, mode=mode
    )


def _deformable_means(
    x: Tensor,
    rois: Tensor,
    offsets: Tensor | None,
    sizes: list[int],
    scale: float,
    mode: str,
    spread: float,
) -> Tensor:
    choice(mode, "mode", "bilinear_deformable")
    depth, side, *samples, parts = wholes(sizes, "each size", least=1)
    _check_channels(x, depth, side, side)
    image, left, top, right, bottom = _columns(x, rois, 6)
    index = indices(image)
    if offsets:
        check_dims("the offsets", offsets, rois.dims[0], -1, parts, parts)
        if (classes := offsets.fixed(1) // 2) < 1 or depth % classes or offsets.dims[1] % 2:
            raise InvalidValueError(
                f"expected two offsets for each part of {depth} channels, but got {offsets}"
            )
    points = []
    for first, last, count, axis in ((top, bottom, samples[0], 2), (left, right, samples[1], 3)):
        start = first.map("round") * scale - 0.5
        span = maximum((last.map("round") + 1) * scale - 0.5 - start, 0.1)
        at = start + (_counting(start, side, axis) + _counting(start, count, axis + 2) / count) * (
            span / side
        )
        if offsets:
            channel = _counting(index, depth, 1) // (depth // classes) * 2 + (3 - axis)
            cell = (_counting(index, side, each) * parts // side for each in (2, 3))
            at = at + _pixels(offsets, moves.positions(index, 0), channel, *cell) * spread * span
        points.append(at)
    down, across = points
    is_inside = (
        (down >= -0.5)
        & (down <= x.fixed(2) - 0.5)
        & (across >= -0.5)
        & (across <= x.fixed(3) - 0.5)
    )
    values = where(is_inside, _sampled(x, image, _own_channel(index, depth, side), down, across), 0)
    sums, counts = (
        reduce("sum", each, [4, 5], keep=False) for each in (values, moves.cast(is_inside, x.dtype))
    )
    return sums / maximum(counts, 1)


def deformable_psroi_pooling(
    feature_maps: Data,
    coords: Data,
    output_dim: int,
    spatial_scale: float,
    group_size: int = 1,
    mode: str = "bilinear_deformable",
    spatial_bins_x: int = 1,
    spatial_bins_y: int = 1,
    trans_std: float = 1.0,
    part_size: int = 1,
    offsets: Data = None,
    name: Name = None,
) -> Node:
    return _position_sensitive(
        "DeformablePSROIPooling",
        name,
        _deformable_means,
        feature_maps,
        coords,
        optional(offsets),
        sizes=[output_dim, group_size, spatial_bins_y, spatial_bins_x, part_size],
        scale=spatial_scale,
        mode=mode,
        spread=trans_std,
    )
