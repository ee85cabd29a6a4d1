"""The last layer of SSD."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from oarlock._graph import moves
from oarlock._graph.arithmetic import clamp, reduce, where
from oarlock._graph.indexing import is_hot
from oarlock._graph.tensor import FLOAT32, Operand, Tensor
from oarlock.ngraph.impl._node import Data, Name, Node, make, optional
from oarlock.ngraph.ops._arguments import (
    Key,
    check_dims,
    choice,
    fixed_dims,
    read_attrs,
    stand_in,
)
from oarlock.ngraph.ops._suppression import best_of, listed, moved, survivors

_OFF = Key(bool, False)
_DETECTION_OUTPUT = {
    "num_classes": Key(int, least=1),
    "keep_top_k": Key(int, least=-1, is_list=True),
    "nms_threshold": Key(float),
    "background_label_id": Key(int, 0),
    "top_k": Key(int, -1),
    "code_type": Key(str, "caffe.PriorBoxParameter.CORNER"),
    "share_location": Key(bool, True),
    "confidence_threshold": Key(float, 0),
    "objectness_score": Key(float, 0, least=0),
    **dict.fromkeys(("input_height", "input_width"), Key(int, 1, least=1)),
    **dict.fromkeys(("variance_encoded_in_target", "decrease_label_id", "normalized"), _OFF),
    **dict.fromkeys(("clip_before_nms", "clip_after_nms"), _OFF),
}


def _only_best(scores: Tensor, count: int) -> Tensor:
    """So many along the last axis keep their scores. The others get -inf."""
    if not 0 <= count < scores.fixed(-1):
        return scores
    ranks = scores.builder.call_all("argsort", scores, descending=True)[1]
    return where(scores.builder.call_all("argsort", ranks)[1] < count, scores, -math.inf)


def _decoded(
    logits: Tensor, priors: Tensor, refining: Tensor | None, attrs: Mapping[str, Any]
) -> Tensor:
    """As [images, classes or 1, priors, 4]."""
    batch, width = logits.fixed(0), 4 if attrs["normalized"] else 5
    check_dims(
        "the proposals",
        priors,
        batch if priors.dims[:1] != (1,) else 1,
        2 if not attrs["variance_encoded_in_target"] else -1,
        -1,
    )
    count, sets = priors.fixed(2) // width, 1 if attrs["share_location"] else attrs["num_classes"]
    boxes = moves.cut(
        moves.reshape(moves.take(priors, 0, 1), [priors.fixed(0), 1, count, width]), 3, width - 4
    )
    if not attrs["normalized"]:
        boxes = boxes / boxes.builder.constant(
            [attrs["input_width"], attrs["input_height"]] * 2, boxes.dtype
        )
    variances: Operand = 1
    if not attrs["variance_encoded_in_target"]:
        variances = moves.reshape(
            moves.cut(moves.take(priors, 1, 1), 1, 0, 4 * count), [priors.fixed(0), 1, count, 4]
        )
    code = choice(attrs["code_type"].rpartition(".")[2], "code_type", "corner", "center_size")
    for each in filter(None, (refining, logits)):
        check_dims("the boxes' logits", each, batch, count * sets * 4)
        deltas = moves.move_axis(moves.reshape(each, [batch, count, sets, 4]), 2, 1) * variances
        boxes = boxes + deltas if code == "corner" else moved(boxes, deltas)
        boxes = clamp(boxes, 0, 1) if attrs["clip_before_nms"] else boxes
    return boxes


def _candidates(scores: Tensor, objectness: Tensor | None, attrs: Mapping[str, Any]) -> Tensor:
    """Of [images, classes, priors], with -inf for those that are out."""
    is_background = moves.positions(scores, 1).equals(attrs["background_label_id"])
    if objectness:
        check_dims("aux_class_preds", objectness, scores.dims[0], 2 * scores.dims[2])
        is_object = (
            moves.take(moves.reshape(objectness, [scores.dims[0], 1, -1, 2]), 1, 3)
            >= attrs["objectness_score"]
        )
        scores = where(is_object, scores, moves.cast(is_background, scores.dtype))
    if not attrs["decrease_label_id"]:
        is_in = ~is_background & (scores > attrs["confidence_threshold"])
        return _only_best(where(is_in, scores, -math.inf), attrs["top_k"])
    # As in MXNet, a prior stands for its best class alone.
    scores = where(
        (moves.positions(scores, 1) > 0) & (scores >= attrs["confidence_threshold"]),
        scores,
        -math.inf,
    )
    best = _only_best(reduce("max", scores, [1]), attrs["top_k"])
    return where(is_hot(scores.map("arg_max", axis=1), scores.dims[1], 1), best, -math.inf)


def _detections(
    logits: Tensor,
    classes: Tensor,
    priors: Tensor,
    objectness: Tensor | None,
    refining: Tensor | None,
    **attrs: Any,
) -> Tensor:
    boxes = _decoded(logits, priors, refining, attrs)
    (batch, sets, count, _), kinds = fixed_dims(boxes), attrs["num_classes"]
    check_dims("class_preds", classes, batch, count * kinds)
    scores = _candidates(
        moves.transpose(moves.reshape(classes, [batch, count, kinds]), [0, 2, 1]), objectness, attrs
    )
    grouped = moves.reshape(scores, [batch * sets, kinds // sets, count])
    kept = moves.reshape(
        survivors(moves.regroup(boxes, [2, 1, 1]), grouped, attrs["nms_threshold"], count),
        [batch, -1],
    )
    rows = _rows_for_an_image(priors, attrs)
    best, at = best_of(kept, rows)
    order = best.builder.call_all("argsort", where(best > -math.inf, at // count, kinds))[1]
    best, at = (moves.unsqueeze(moves.take_along(each, order, 1), [2]) for each in (best, at))
    corners = moves.take_along(moves.regroup(boxes, [1, 2, 1]), at % (sets * count), 1)
    corners = clamp(corners, 0, 1) if attrs["clip_after_nms"] else corners
    columns = [
        moves.positions(at, 0),
        at // count - int(attrs["decrease_label_id"]),
        best,
        *moves.split(corners, 2, 4),
    ]
    return moves.along(listed(columns, moves.squeeze(best > -math.inf, [2]), batch * rows), 2, 4)


def _rows_for_an_image(priors: Tensor, attrs: Mapping[str, Any]) -> int:
    if attrs["keep_top_k"][0] > 0:
        return int(attrs["keep_top_k"][0])
    each = (
        attrs["top_k"]
        if attrs["top_k"] > 0
        else priors.fixed(2) // (4 if attrs["normalized"] else 5)
    )
    return int(each * attrs["num_classes"])


def detection_output(
    box_logits: Data,
    class_preds: Data,
    proposals: Data,
    attrs: Mapping[str, Any],
    aux_class_preds: Data = None,
    aux_box_preds: Data = None,
    name: Name = None,
) -> Node:
    """Rows of (image, class, score, left, top, right, bottom). An image of -1 ends them."""

    def lower(*inputs: Tensor | None, **attrs: Any) -> Tensor:
        logits, classes, priors, *aux = (each and moves.cast(each, FLOAT32) for each in inputs)
        assert logits and classes and priors
        return _detections(logits, classes, priors, *aux, **attrs)

    def outline(logits: Tensor, _: Tensor, priors: Tensor, *aux: Tensor, **attrs: Any) -> Tensor:
        return stand_in(
            logits, [1, 1, logits.fixed(0) * _rows_for_an_image(priors, attrs), 7], FLOAT32
        )

    inputs = (
        box_logits,
        class_preds,
        proposals,
        optional(aux_class_preds),
        optional(aux_box_preds),
    )
    read = read_attrs("detection_output", attrs, _DETECTION_OUTPUT)
    return make("DetectionOutput", name, lower, *inputs, gives=[FLOAT32], outline=outline, **read)
