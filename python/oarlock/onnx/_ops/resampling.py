"""Ops that read images between their pixels."""

from __future__ import annotations

import functools
import itertools
import operator
from typing import NamedTuple

from oarlock._graph import moves
from oarlock._graph.arithmetic import clamp, maximum, minimum, total, where
from oarlock._graph.resampling import pixel_weight, resampled
from oarlock._graph.tensor import FLOAT32, FLOAT64, INT64, Size, Tensor, is_float
from oarlock.errors import InvalidValueError
from oarlock.onnx._node import Node, converts


class _Axis(NamedTuple):
    """The scale is a fraction, so that pixels which coincide do so exactly."""

    size: Size
    grown: Tensor
    shrunk: Tensor
    # The share of the image to read.
    start: Tensor | None = None
    end: Tensor | None = None


def _source_positions(n: Node, axis: _Axis, old: Tensor) -> Tensor:
    new = moves.as_tensor(n.builder, axis.size, FLOAT64)
    at, exact = moves.count(n.builder, axis.size, FLOAT64), old * axis.grown / axis.shrunk
    mode = "asymmetric"
    if n.version >= 11:
        mode = n.choice(
            "coordinate_transformation_mode",
            *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners"),
            *("asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"),
        )
    if mode == "align_corners":
        return at * (old - 1) / where(exact.equals(1), 1, exact - 1)
    if mode == "tf_crop_and_resize":
        if axis.start is None or axis.end is None:
            raise InvalidValueError("tf_crop_and_resize needs the input roi")
        span = (axis.end - axis.start) * (old - 1)
        steps = where(exact.equals(1), span / 2, at * span / (exact - 1))
        return steps + axis.start * (old - 1)
    if mode in ("asymmetric", "tf_half_pixel_for_nn"):
        return (at + (0 if mode == "asymmetric" else 0.5)) * axis.shrunk / axis.grown
    centers = (at + 0.5) * axis.shrunk / axis.grown - 0.5
    if mode == "half_pixel_symmetric":
        return centers + old / 2 * (1 - new / exact)
    return where(new > 1, centers, 0) if mode == "pytorch_half_pixel" else centers


def _nearest(n: Node, at: Tensor, axis: _Axis) -> Tensor:
    if n.version < 11:
        return where(axis.grown < axis.shrunk, at.map("ceil"), at.map("floor"))
    mode = n.choice("nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    if mode.startswith("round"):
        return (at - 0.5).map("ceil") if mode.endswith("floor") else (at + 0.5).map("floor")
    return at.map(mode)


def _resized(n: Node, x: Tensor, index: int, axis: _Axis, mode: str) -> tuple[Tensor, Tensor]:
    """And whether each place lies in the image."""
    old = moves.as_tensor(n.builder, moves.size_of(x, index), FLOAT64)
    at = _source_positions(n, axis, old)
    is_inside = moves.along((at >= 0) & (at <= old - 1), index, x.rank)
    if mode == "nearest":
        return moves.take(
            x, moves.cast(clamp(_nearest(n, at, axis), 0, old - 1), INT64), index
        ), is_inside
    # Against aliasing, the kernel widens as the image shrinks.
    width = maximum(axis.shrunk / axis.grown, 1) if n.attrs.get("antialias") else old.like(1)
    reach = moves.as_size((width * (1 if mode == "linear" else 2)).map("ceil"))
    a = n.attrs.get("cubic_coeff_a", 0)
    return resampled(
        x,
        index,
        at,
        reach,
        lambda d: pixel_weight(mode, d / width, a),
        bool(n.attrs.get("exclude_outside")),
    ), is_inside


def _present(n: Node, index: int) -> Tensor | None:
    given = n.optional(index)
    return given if given and given.fixed(0) > 0 else None


def _changed_axes(n: Node) -> dict[int, _Axis]:
    x, builder = n[0], n.builder
    axes = [x.axis(axis) for axis in n.attrs.get("axes", range(x.rank))]
    sizes = _present(n, 3)
    if "height_scale" in n.attrs:
        n.attrs["scales"] = [1, 1, n.attrs["height_scale"], n.attrs["width_scale"]]
    given = (
        builder.constant(n.attrs["scales"], FLOAT32)
        if "scales" in n.attrs
        else sizes or _present(n, 1 if n.version < 11 else 2)
    )
    if given is None or given.rank != 1 or given.fixed(0) != len(axes):
        raise InvalidValueError(f"expected {len(axes)} scales or sizes for {x}, but got {given}")
    crops = n.attrs.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    roi = _present(n, 1) if crops else None
    new = [moves.take(moves.cast(given, FLOAT64), i) for i in range(len(axes))]
    old = [moves.as_tensor(builder, moves.size_of(x, axis), FLOAT64) for axis in axes]
    policy = n.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    one, changed = builder.constant(1, FLOAT64), {}
    for i, axis in enumerate(axes):
        if not sizes:
            scale = moves.take(given, i)
            # In float32, as the scale was meant: 10 * 0.7 is 7.
            size = (moves.cast(old[i], scale.dtype) * scale).map("floor")
            result, is_same = (
                _Axis(moves.as_size(size), new[i], one),
                scale.is_constant and scale.number() == 1,
            )
        elif policy == "stretch":
            result = _Axis(moves.as_size(moves.take(sizes, i)), new[i], old[i])
            known = (moves.known_of(sizes) or [None] * len(axes))[i]
            is_same = known in ((x.name, axis), x.dims[axis]) and known != -1
        else:
            pick = minimum if policy == "not_larger" else maximum
            scale = functools.reduce(pick, map(operator.truediv, new, old))
            result, is_same = (
                _Axis(moves.as_size((old[i] * scale + 0.5).map("floor")), scale, one),
                False,
            )
        if roi:
            start, end = (moves.cast(moves.take(roi, at), FLOAT64) for at in (i, len(axes) + i))
            result = result._replace(start=start, end=end)
        if crops or not is_same:
            changed[axis] = result
    return changed


@converts("Resize", "Upsample", widens=True, settings=(1, 2))
def _resize(n: Node) -> Tensor:
    mode = n.choice("mode", "nearest", "linear", "bilinear", "cubic").removeprefix("bi")
    is_rounded = mode != "nearest" and not is_float(n[0].dtype)
    x, insides = moves.cast(n[0], FLOAT64) if is_rounded else n[0], []
    for index, axis in sorted(_changed_axes(n).items(), reverse=True):
        x, is_inside = _resized(n, x, index, axis, mode)
        insides += [is_inside] if axis.start else []
    if insides:
        x = where(functools.reduce(operator.and_, insides), x, n.attrs["extrapolation_value"])
    return moves.cast(x.map("prim.rint"), n[0].dtype) if is_rounded else x


def _reflected(at: Tensor, low: float, span: Tensor) -> Tensor:
    folded = (at - low) % maximum(2 * span, 1)
    return minimum(folded, 2 * span - folded) + low


def _grid_taps(n: Node, share: Tensor, size: Tensor, mode: str) -> list[tuple[Tensor, Tensor]]:
    """The pixels along one axis that each sample reads, and their weights."""
    padding = n.choice("padding_mode", "zeros", "border", "reflection")
    low, span = (0.0, size - 1) if n.attrs["align_corners"] else (-0.5, size)
    at = (share + 1) / 2 * span + low
    if mode == "nearest":
        taps = [(at.map("prim.rint"), at.like(1))]
    else:
        if padding == "border" and mode == "cubic":
            at = where((at < low) | (at > span + low), clamp(at, 0, size - 1), at)
        pixels = [
            at.map("floor") + step for step in ((0, 1) if mode == "linear" else (-1, 0, 1, 2))
        ]
        taps = [(pixel, pixel_weight(mode, pixel - at, -0.75)) for pixel in pixels]
    if padding == "zeros":
        taps = [(pixel, where((pixel >= 0) & (pixel < size), weight, 0)) for pixel, weight in taps]
    if padding == "reflection":
        taps = [(_reflected(pixel, low, span), weight) for pixel, weight in taps]
    return [(moves.cast(clamp(pixel, 0, size - 1), INT64), weight) for pixel, weight in taps]


@converts("GridSample", widens=True)
def _grid_sample(n: Node) -> Tensor:
    mode = n.choice("mode", "linear", "nearest", "cubic", "bilinear", "bicubic").removeprefix("bi")
    x, grid = n.tensors()
    if grid.rank != x.rank or grid.dims[-1] not in (x.rank - 2, -1):
        raise InvalidValueError(
            f"expected a grid of {x.rank - 2} coordinates for {x}, but got {grid}"
        )
    sizes = moves.sizes_of(x)
    image, dtype = sizes[2:], x.dtype if is_float(x.dtype) else FLOAT64
    points = moves.regroup(grid, [1, 0, grid.rank - 2, 1])
    taps = [
        _grid_taps(
            n, moves.take(points, -1 - axis, 3), moves.as_tensor(n.builder, size, grid.dtype), mode
        )
        for axis, size in enumerate(image)
    ]
    planes, terms = moves.cast(moves.regroup(x, [1, 1, len(image)]), dtype), []
    for corner in itertools.product(*taps):
        offset = total(at * moves.product(image[i + 1 :]) for i, (at, _) in enumerate(corner))
        weight = functools.reduce(operator.mul, (each for _, each in corner))
        terms.append(moves.take_along(planes, offset, 2) * moves.cast(weight, dtype))
    return moves.reshape(
        moves.cast(total(terms), x.dtype), [*sizes[:2], *moves.sizes_of(grid)[1:-1]]
    )
