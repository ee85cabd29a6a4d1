"""The region proposals of Faster R-CNN."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

from oarlock._graph import moves
from oarlock._graph.arithmetic import clamp, reduce
from oarlock._graph.tensor import Tensor
from oarlock.errors import InvalidValueError
from oarlock.ngraph.impl._node import Data, Name, Node, make
from oarlock.ngraph.ops._arguments import (
    POSITIVE,
    Key,
    check_dims,
    choice,
    fixed_dims,
    read_attrs,
    stand_in,
)
from oarlock.ngraph.ops._suppression import best_of, listed, moved, survivors, wide

_PROPOSAL = {
    **dict.fromkeys(("base_size", "pre_nms_topn", "post_nms_topn"), Key(int, least=1)),
    **dict.fromkeys(("feat_stride", "min_size"), Key(int, least=1)),
    **dict.fromkeys(("ratio", "scale"), Key(float, least=POSITIVE, is_list=True)),
    **dict.fromkeys(("box_size_scale", "box_coordinate_scale"), Key(float, 1, POSITIVE)),
    **dict.fromkeys(("clip_before_nms", "clip_after_nms", "normalize"), Key(bool, False)),
    "nms_thresh": Key(float, least=POSITIVE),
    "framework": Key(str, ""),
}


def _anchors(attrs: Mapping[str, Any], is_caffe: bool) -> Iterator[list[float]]:
    base = attrs["base_size"]
    center = (base - 1) / 2 if is_caffe else 0
    for ratio in attrs["ratio"]:
        width = math.sqrt(base * base / ratio)
        width = math.floor(width + 0.5) if is_caffe else width
        height = math.floor(width * ratio + 0.5) if is_caffe else width * ratio
        for scale in attrs["scale"]:
            across, down = ((side * scale - is_caffe) / 2 for side in (width, height))
            yield [center - across, center - down, center + across, center + down]


def _proposals(probabilities: Tensor, logits: Tensor, image: Tensor, **attrs: Any) -> Tensor:
    # Caffe counts both ends of a side. TensorFlow counts one, and has y before x.
    is_caffe, builder = (
        choice(attrs["framework"], "framework", "", "caffe", "tensorflow") != "tensorflow",
        image.builder,
    )
    anchors = builder.constant(list(_anchors(attrs, is_caffe)), image.dtype)
    (batch, _, height, width), kinds = fixed_dims(probabilities, 4), anchors.dims[0]
    check_dims("class_probs", probabilities, batch, 2 * kinds, height, width)
    check_dims("box_logits", logits, batch, 4 * kinds, height, width)
    if image.dims not in ((3,), (4,)):
        raise InvalidValueError(
            f"expected a height, a width and one or two scales, but got {image}"
        )
    cells = [
        moves.expand(moves.count(builder, n, image.dtype, 3 - axis), [height, width, 1, 1])
        for axis, n in enumerate((height, width))
    ]
    sides = [1, 0] if is_caffe else [0, 1]
    boxes = moves.regroup(
        moves.concat([cells[i] for i in sides * 2], 3) * attrs["feat_stride"] + anchors, [3, 1]
    )
    ends = moves.take(image, builder.constant(sides * 2))
    boxes = boxes if is_caffe else clamp(boxes, 0, ends)
    divisors = builder.constant(
        [attrs["box_coordinate_scale"]] * 2 + [attrs["box_size_scale"]] * 2, image.dtype
    )
    boxes = moved(
        boxes,
        moves.reshape(moves.move_axis(logits, 1, 3), [batch, -1, 4]) / divisors,
        int(is_caffe),
    )
    boxes = clamp(boxes, 0, ends - int(is_caffe)) if attrs["clip_before_nms"] else boxes
    low, high = moves.split(boxes, 2, 2)
    least = moves.take(image, builder.constant([-1, 2])) * attrs["min_size"]
    is_large = reduce(
        "min", moves.cast(high - low + int(is_caffe) >= least, image.dtype), [2], keep=False
    )
    scores = (
        moves.regroup(moves.move_axis(moves.cut(probabilities, 1, kinds), 1, 3), [1, 3]) * is_large
    )
    scores, at = best_of(scores, attrs["pre_nms_topn"])
    low, high = (moves.take_along(each, moves.unsqueeze(at, [2]), 1) for each in (low, high))
    rows = attrs["post_nms_topn"]
    kept = survivors(
        moves.concat([low, high + int(is_caffe)], 2),
        moves.unsqueeze(scores, [1]),
        attrs["nms_thresh"],
        rows,
    )
    best, at = best_of(moves.squeeze(kept, [1]), rows)
    boxes = moves.take_along(moves.concat([low, high], 2), moves.unsqueeze(at, [2]), 1)
    boxes = clamp(boxes, 0, ends) if attrs["clip_after_nms"] else boxes
    corners = moves.split(boxes / ends if attrs["normalize"] else boxes, 2, 4)
    is_found = best > -math.inf
    # Each image has rows of its own.
    return moves.concat(
        [
            listed(
                [builder.constant(n), *(moves.cut(c, 0, n, n + 1) for c in corners)],
                moves.cut(is_found, 0, n, n + 1),
                rows,
            )
            for n in range(batch)
        ],
        0,
    )


def proposal(
    class_probs: Data,
    box_logits: Data,
    image_shape: Data,
    attrs: Mapping[str, Any],
    name: Name = None,
) -> Node:
    """Rows of (image, left, top, right, bottom). An image of -1 ends that image's."""

    def lower(*inputs: Tensor, **attrs: Any) -> Tensor:
        dtype = wide(inputs[0]).dtype
        return moves.cast(
            _proposals(*(moves.cast(each, dtype) for each in inputs), **attrs), inputs[0].dtype
        )

    def outline(probabilities: Tensor, logits: Tensor, image: Tensor, **attrs: Any) -> Tensor:
        check_dims("box_logits", logits, -1, -1, -1, -1)
        check_dims("image_shape", image, -1)
        return stand_in(
            probabilities, [fixed_dims(probabilities, 4)[0] * attrs["post_nms_topn"], 5]
        )

    read = read_attrs("proposal", attrs, _PROPOSAL)
    return make(
        "Proposal", name, lower, class_probs, box_logits, image_shape, outline=outline, **read
    )
