"""The default boxes of SSD."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from oarlock._graph import moves
from oarlock._graph.arithmetic import clamp, maximum, minimum, where
from oarlock._graph.tensor import FLOAT32, Operand, Tensor
from oarlock.errors import InvalidValueError
from oarlock.ngraph.impl._node import Data, Name, Node, make
from oarlock.ngraph.ops._arguments import POSITIVE, Key, check_dims, indices, read_attrs

_SIZES = Key(float, [], POSITIVE)
_COMMON = {"offset": Key(float, least=0), "clip": Key(bool, False), "variance": _SIZES}
_PRIOR_BOX = _COMMON | {
    **dict.fromkeys(("min_size", "max_size", "aspect_ratio"), _SIZES),
    **dict.fromkeys(("fixed_size", "fixed_ratio", "density"), _SIZES),
    **dict.fromkeys(("flip", "scale_all_sizes"), Key(bool, False)),
    "step": Key(float, 0, least=0),
}
_CLUSTERED = _COMMON | {
    **dict.fromkeys(("widths", "heights"), _SIZES),
    **dict.fromkeys(("step_widths", "step_heights"), Key(float, 0, least=0)),
}


class _Box(NamedTuple):
    width: float
    height: float
    # From the cell's center.
    right: float = 0
    down: float = 0
    # Whether its sides are shares of the image's height.
    is_relative: bool = False
    is_clipped: bool = False


def _laid_out(
    layer: Tensor,
    image: Tensor,
    boxes: Sequence[_Box],
    steps: Sequence[Operand],
    offset: float,
    attrs: Mapping[str, Any],
) -> Tensor:
    """The boxes of each cell, and their variances. A step of 0 spreads the cells over the image."""
    builder, variances = layer.builder, attrs["variance"] or [0.1]
    if len(variances) not in (1, 4):
        raise InvalidValueError(f"expected 1 or 4 variances, but got {variances}")
    cells, pixels = moves.elements_of(indices(layer)), moves.cast(image, FLOAT32)
    table = builder.constant([list(box) for box in boxes], FLOAT32)
    width, height, right, down, is_relative, is_clipped = moves.split(
        moves.reshape(table, [len(boxes), 6]), 1, 6
    )
    factor = where(is_relative > 0, moves.take(pixels, 0), 1) / 2
    edges = []
    for axis, side, shift in ((1, width, right), (0, height, down)):
        whole, step = moves.take(pixels, axis), pixels.like(steps[axis])
        step = where(step.equals(0), whole / moves.as_tensor(builder, cells[axis], FLOAT32), step)
        center = (
            moves.along(moves.count(builder, cells[axis], FLOAT32), axis, 4) + offset
        ) * step + shift
        low, high = (center - side * factor) / whole, (center + side * factor) / whole
        edges.append(
            [
                where(is_clipped > 0, maximum(low, 0), low),
                where(is_clipped > 0, minimum(high, 1), high),
            ]
        )
    corners = moves.concat(
        [moves.expand(e, [*cells, len(boxes), 1]) for pair in zip(*edges) for e in pair], 3
    )
    spreads = moves.expand(builder.constant(variances, FLOAT32), moves.shape_of(corners))
    return moves.regroup(
        moves.stack([clamp(corners, 0, 1) if attrs["clip"] else corners, spreads], 0), [1, 4]
    )


def _ratios(attrs: Mapping[str, Any]) -> list[float]:
    ratios = [1.0]
    for ratio in attrs["aspect_ratio"]:
        if not any(abs(ratio - other) < 1e-6 for other in ratios):
            ratios += [ratio, 1 / ratio] if attrs["flip"] else [ratio]
    return ratios


def _dense_boxes(attrs: Mapping[str, Any]) -> Iterator[_Box]:
    if len(attrs["density"]) != len(attrs["fixed_size"]) and attrs["fixed_size"]:
        raise InvalidValueError(
            f"expected a density for each fixed_size, but got {attrs['density']}"
        )
    for size, density in zip(attrs["fixed_size"], map(int, attrs["density"])):
        apart = size // density
        shifts = [apart * (turn + 0.5) - int(size) // 2 for turn in range(density)]
        for ratio, down, right in itertools.product(
            attrs["fixed_ratio"] or _ratios(attrs), shifts, shifts
        ):
            yield _Box(
                size * math.sqrt(ratio), size / math.sqrt(ratio), right, down, is_clipped=True
            )


def _sized_boxes(attrs: Mapping[str, Any]) -> Iterator[_Box]:
    sizes, scales_all = attrs["min_size"], attrs["scale_all_sizes"]
    for index, size in enumerate(sizes):
        yield _Box(size, size, is_relative=not scales_all)
        if scales_all and index < len(attrs["max_size"]):
            side = math.sqrt(size * attrs["max_size"][index])
            yield _Box(side, side)
        if scales_all or index == len(sizes) - 1:
            side = size if scales_all else sizes[0]
            for ratio in _ratios(attrs)[1:]:
                yield _Box(
                    side * math.sqrt(ratio), side / math.sqrt(ratio), is_relative=not scales_all
                )


def _check_sizes(*pairs: Tensor) -> None:
    for each in pairs:
        check_dims("a height and a width", each, 2)


def prior_box(
    layer_shape: Data, image_shape: Data, attrs: Mapping[str, Any], name: Name = None
) -> Node:
    def lower(layer: Tensor, image: Tensor, **attrs: Any) -> Tensor:
        _check_sizes(layer, image)
        # Without scale_all_sizes, sizes and the step are shares of the image's height.
        unit = 1 if attrs["scale_all_sizes"] else moves.cast(moves.take(image, 0), FLOAT32)
        boxes, offset = (
            [*_dense_boxes(attrs), *_sized_boxes(attrs)],
            attrs["offset"] if attrs["step"] else 0.5,
        )
        return _laid_out(layer, image, boxes, [unit * attrs["step"]] * 2, offset, attrs)

    return make(
        "PriorBox",
        name,
        lower,
        layer_shape,
        image_shape,
        gives=[FLOAT32],
        **read_attrs("prior_box", attrs, _PRIOR_BOX),
    )


def prior_box_clustered(
    output_size: Data, image_size: Data, attrs: Mapping[str, Any], name: Name = None
) -> Node:
    def lower(layer: Tensor, image: Tensor, **attrs: Any) -> Tensor:
        _check_sizes(layer, image)
        if len(attrs["widths"]) != len(attrs["heights"]):
            raise InvalidValueError(f"expected a height for each width, but got {attrs['heights']}")
        boxes = list(map(_Box, attrs["widths"], attrs["heights"]))
        return _laid_out(
            layer,
            image,
            boxes,
            [attrs["step_heights"], attrs["step_widths"]],
            attrs["offset"],
            attrs,
        )

    read = read_attrs("prior_box_clustered", attrs, _CLUSTERED)
    return make("PriorBoxClustered", name, lower, output_size, image_size, gives=[FLOAT32], **read)
