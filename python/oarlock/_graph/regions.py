"""Functions of boxes in images."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock._graph import moves
from oarlock._graph.arithmetic import clamp, maximum, minimum, reduce, total, where
from oarlock._graph.tensor import FLOAT64, INT64, Size, Tensor


def suppress(boxes: Tensor, scores: Tensor, limits: Sequence[Tensor], by_centers: bool) -> Tensor:
    """As nms_by_class, for any two opposite corners, or for centers and sizes."""
    first, second = moves.split(boxes, 2, 2)
    if by_centers:
        first, second = first - second / 2, first + second / 2
    boxes = moves.concat([minimum(first, second), maximum(first, second)], 2)
    joined = moves.concat([moves.flat(moves.cast(each, FLOAT64)) for each in limits], 0)
    return boxes.builder.call("nms_by_class", boxes, scores, joined)


def _samples(
    boxes: Tensor, side: int, bins: int, size: Tensor, ratio: int, is_centered: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Along one axis, as [regions, bins, taps]: pixels, their weights, and the samples of a bin."""
    start, end = (
        moves.along(moves.take(boxes, i, 1), 0, 3) - (0.5 if is_centered else 0)
        for i in (side, side + 2)
    )
    step = (end - start if is_centered else maximum(end - start, 1)) / bins
    samples = start.like(ratio) if ratio > 0 else maximum(step.map("ceil"), 1)
    most: Size = moves.as_size(maximum(reduce("max", samples), 1))
    # Spare places repeat the last sample, which a maximum does not notice.
    turn = moves.count(boxes.builder, most, size.dtype)
    at = (
        start
        + (
            moves.count(boxes.builder, bins, size.dtype, 1)
            + (minimum(turn, samples - 1) + 0.5) / samples
        )
        * step
    )
    is_near, at = (at >= -1) & (at <= size), clamp(at, 0, size - 1)
    low = at.map("floor")
    pixels = moves.concat([low, minimum(low + 1, size - 1)], 2)
    weights = moves.concat([where(is_near, each, 0) for each in (low + 1 - at, at - low)], 2)
    return pixels, weights, moves.concat([where(turn < samples, 1 / samples, 0)] * 2, -1)


def roi_align(
    x: Tensor,
    boxes: Tensor,
    images: Tensor,
    bins: Sequence[int],
    ratio: int,
    mode: str,
    is_centered: bool = False,
) -> Tensor:
    """Boxes are in pixels. A bin is the "avg" or "max" of its samples, or their "max_term"."""
    sizes = [moves.size_of(x, axis) for axis in (2, 3)]
    down, across = (
        _samples(boxes, side, count, moves.as_tensor(x.builder, size, x.dtype), ratio, is_centered)
        for side, count, size in zip((1, 0), bins, sizes)
    )
    if mode == "avg":
        shares = []
        for (pixels, weights, share), size in zip((down, across), sizes):
            is_read = moves.unsqueeze(pixels, [3]).equals(moves.count(x.builder, size, x.dtype))
            spread = where(is_read, moves.unsqueeze(weights * share, [3]), 0)
            shares.append(reduce("sum", spread, [2], keep=False))
        return x.builder.call("prim.sum_bins", x, images, *shares)
    # As [regions, bins down, taps, bins across, taps].
    rows, row_weights = (moves.along(each, 0, 5) for each in down[:2])
    columns, column_weights = (moves.unsqueeze(each, [1, 2]) for each in across[:2])
    lines = moves.along(images, 0, 5) * sizes[0] + moves.cast(rows, INT64)
    planes = moves.regroup(moves.move_axis(x, 1, 0), [1, 3])
    taps = moves.take(planes, lines * sizes[1] + moves.cast(columns, INT64), 1)
    terms = taps * (row_weights * column_weights)
    for axis in (3, 5) if mode == "max" else ():
        terms = total(moves.split(terms, axis, 2))
    return moves.move_axis(reduce("max", terms, [3, 5], keep=False), 0, 1)


def roi_pool(x: Tensor, rois: Tensor, shape: Sequence[int], scale: float) -> Tensor:
    """Each of `rois` is an image's index and a box."""
    images, masks = moves.cast(moves.take(rois, 0, 1), INT64), []
    for side, axis, bins in zip((2, 1), (2, 3), shape, strict=True):
        start, end = (
            (moves.along(moves.take(rois, i, 1), 0, 3) * scale).map("round")
            for i in (side, side + 2)
        )
        step, turn = maximum(end - start + 1, 1) / bins, moves.count(x.builder, bins, x.dtype, 1)
        at = moves.count(x.builder, moves.size_of(x, axis), x.dtype) - start
        is_in_bin = (at >= (turn * step).map("floor")) & (at < ((turn + 1) * step).map("ceil"))
        masks.append(moves.cast(is_in_bin, x.dtype))
    found = x.builder.call("prim.arg_max_bins", x, images, *masks)
    sizes = moves.sizes_of(x)
    planes = moves.along(images, 0, 4) * sizes[1] + moves.count(x.builder, sizes[1], trailing=2)
    return where(found < 0, 0, moves.take(moves.flat(x), planes * (sizes[2] * sizes[3]) + found))
