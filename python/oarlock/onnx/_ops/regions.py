"""Ops on boxes in images."""

from __future__ import annotations

import math

from oarlock._graph import moves
from oarlock._graph.arithmetic import clamp, maximum, minimum, reduce, where
from oarlock._graph.tensor import FLOAT64, INT64, Size, Tensor
from oarlock.onnx._node import Node, converts


@converts("NonMaxSuppression")
def _suppress(n: Node) -> Tensor:
    first, second = moves.split(n[0], 2, 2)
    if n.attrs["center_point_box"]:
        first, second = first - second / 2, first + second / 2
    boxes = moves.concat([minimum(first, second), maximum(first, second)], 2)
    limits = [
        moves.flat(moves.cast(n.optional(index) or n.builder.constant(usual), FLOAT64))
        for index, usual in enumerate((0.0, 0.0, -math.inf), 2)
    ]
    return n.builder.call("nms_by_class", boxes, n[1], moves.concat(limits, 0))


def _samples(n: Node, side: int, bins: int, size: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Along one axis, as [regions, bins, taps]: pixels, their weights, and the samples of a bin."""
    is_centered = (
        n.version >= 16
        and n.choice("coordinate_transformation_mode", "half_pixel", "output_half_pixel")
        == "half_pixel"
    )
    start, end = (
        moves.along(moves.take(n[1], i, 1), 0, 3) * n.attrs["spatial_scale"]
        - (0.5 if is_centered else 0)
        for i in (side, side + 2)
    )
    step = (end - start if is_centered else maximum(end - start, 1)) / bins
    samples = (
        start.like(n.attrs["sampling_ratio"])
        if n.attrs["sampling_ratio"] > 0
        else maximum(step.map("ceil"), 1)
    )
    most: Size = moves.as_size(maximum(reduce("max", samples), 1))
    # Spare places repeat the last sample, which a maximum does not notice.
    turn = moves.count(n.builder, most, size.dtype)
    at = (
        start
        + (
            moves.count(n.builder, bins, size.dtype, 1)
            + (minimum(turn, samples - 1) + 0.5) / samples
        )
        * step
    )
    is_near, at = (at >= -1) & (at <= size), clamp(at, 0, size - 1)
    low = at.map("floor")
    pixels = moves.concat([low, minimum(low + 1, size - 1)], 2)
    weights = moves.concat([where(is_near, each, 0) for each in (low + 1 - at, at - low)], 2)
    return pixels, weights, moves.concat([where(turn < samples, 1 / samples, 0)] * 2, -1)


@converts("RoiAlign", widens=True, settings=(1,))
def _roi_align(n: Node) -> Tensor:
    x, images = n[0], moves.cast(n[2], INT64)
    sizes = [moves.size_of(x, axis) for axis in (2, 3)]
    down, across = (
        _samples(n, side, n.attrs[name], moves.as_tensor(n.builder, size, x.dtype))
        for side, name, size in zip((1, 0), ("output_height", "output_width"), sizes)
    )
    if n.choice("mode", "avg", "max") == "avg":
        shares = []
        for (pixels, weights, share), size in zip((down, across), sizes):
            is_read = moves.unsqueeze(pixels, [3]).equals(moves.count(n.builder, size, x.dtype))
            spread = where(is_read, moves.unsqueeze(weights * share, [3]), 0)
            shares.append(reduce("sum", spread, [2], keep=False))
        return n.builder.call("prim.sum_bins", x, images, *shares)
    # As [regions, bins down, taps, bins across, taps].
    rows, row_weights = (moves.along(each, 0, 5) for each in down[:2])
    columns, column_weights = (moves.unsqueeze(each, [1, 2]) for each in across[:2])
    lines = moves.along(images, 0, 5) * sizes[0] + moves.cast(rows, INT64)
    planes = moves.regroup(moves.move_axis(x, 1, 0), [1, 3])
    taps = moves.take(planes, lines * sizes[1] + moves.cast(columns, INT64), 1)
    return moves.move_axis(
        reduce("max", taps * (row_weights * column_weights), [3, 5], keep=False), 0, 1
    )


@converts("MaxRoiPool", widens=True, settings=(1,))
def _roi_pool(n: Node) -> Tensor:
    x, masks = n[0], []
    images = moves.cast(moves.take(n[1], 0, 1), INT64)
    for side, axis, bins in zip((2, 1), (2, 3), n.attrs["pooled_shape"], strict=True):
        start, end = (
            (moves.along(moves.take(n[1], i, 1), 0, 3) * n.attrs["spatial_scale"]).map("round")
            for i in (side, side + 2)
        )
        step, turn = maximum(end - start + 1, 1) / bins, moves.count(n.builder, bins, x.dtype, 1)
        at = moves.count(n.builder, moves.size_of(x, axis), x.dtype) - start
        is_in_bin = (at >= (turn * step).map("floor")) & (at < ((turn + 1) * step).map("ceil"))
        masks.append(moves.cast(is_in_bin, x.dtype))
    found = n.builder.call("prim.arg_max_bins", x, images, *masks)
    sizes = moves.sizes_of(x)
    planes = moves.along(images, 0, 4) * sizes[1] + moves.count(n.builder, sizes[1], trailing=2)
    return where(found < 0, 0, moves.take(moves.flat(x), planes * (sizes[2] * sizes[3]) + found))
