"""Recipes for the ops that select boxes, and match them with true ones."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from oarlock._check.recipes import Arguments, recipe
from oarlock.testing._draw import Draw


def _boxes(draw: Draw, *shape: int, extent: float = 20) -> NDArray[Any]:
    low = draw.array((*shape, 2), 0, extent / 2)
    return np.concatenate([low, low + draw.array(low.shape, 0, extent / 2)], -1)


def _limits(draw: Draw) -> Arguments:
    return {
        "score_threshold": draw.attr("score_threshold", 0.1, -1.0),
        "nms_top_k": draw.attr("nms_top_k", 5, -1),
        "keep_top_k": draw.attr("keep_top_k", 4, -1),
    }


def _infos(draw: Draw, images: int) -> NDArray[Any]:
    return np.hstack([draw.array((images, 2), 10, 30), draw.array((images, 1), 1, 2)])


@recipe("multiclass_nms*", "matrix_nms", "locality_aware_nms")
def _scored(draw: Draw) -> Arguments:
    images, classes, count = draw.shape(3)
    if draw.chance(0.7):
        boxes, scores = _boxes(draw, images, count), draw.array((images, classes, count))
        return {"BBoxes": boxes, "Scores": scores} | _limits(draw)
    ragged = (_boxes(draw, count, classes), [draw.lengths(count)])
    return {"BBoxes": ragged, "Scores": draw.array((count, classes))} | _limits(draw)


@recipe("nms", "box_clip", "distribute_fpn_proposals", "collect_fpn_proposals")
def _lists(draw: Draw) -> Arguments:
    (count,) = draw.shape(1)
    lengths = draw.lengths(count)
    boxes = (_boxes(draw, count), [lengths])
    levels = {"min_level": 2, "max_level": 4, "refer_level": 3, "refer_scale": 5}
    recipes: dict[str, Arguments] = {
        "nms": {"Boxes": boxes[0], "iou_threshold": 0.3},
        "box_clip": {"Input": boxes, "ImInfo": _infos(draw, len(lengths))},
        "distribute_fpn_proposals": {"FpnRois": boxes, **levels},
        "collect_fpn_proposals": {
            "MultiLevelRois": [boxes, (_boxes(draw, count), [lengths[::-1]])],
            "MultiLevelScores": list(draw.array((2, count, 1))),
            "post_nms_topN": draw.size(),
        },
    }
    return recipes[draw.op_type]


@recipe("nms_by_class")
def _scored_by_class(draw: Draw) -> Arguments:
    images, count, classes = draw.shape(3)
    return {
        "Boxes": _boxes(draw, images, count),
        "Scores": draw.array((images, classes, count), 0, 1),
        "Limits": np.array([draw.size(), 0.25, 0.125], draw.dtype),
    }


@recipe("retinanet_detection_output")
def _pyramid(draw: Draw) -> Arguments:
    images, count, classes = draw.shape(3)
    return _limits(draw) | {
        "BBoxes": [draw.array((images, n, 4), -1, 1) for n in (count, 2)],
        "Scores": [draw.array((images, n, classes)) for n in (count, 2)],
        "Anchors": [_boxes(draw, n) for n in (count, 2)],
        "ImInfo": _infos(draw, images),
        "nms_threshold": 0.3,
        "nms_eta": 1.0,
    }


@recipe("generate_proposals*")
def _proposals(draw: Draw) -> Arguments:
    images, anchors, rows, columns = draw.shape(4)
    infos = _infos(draw, images)
    return {
        "Scores": draw.array((images, anchors, rows, columns)),
        "BboxDeltas": draw.array((images, 4 * anchors, rows, columns), -1, 1),
        "Anchors": _boxes(draw, rows, columns, anchors),
        "Variances": draw.array((rows, columns, anchors, 4), 0.1, 1),
        **({"ImShape": infos[:, :2]} if draw.op_type.endswith("v2") else {"ImInfo": infos}),
        **{"pre_nms_topN": 9, "post_nms_topN": 5, "nms_thresh": 0.6, "min_size": 2.0, "eta": 0.9},
    }


@recipe("box_decoder_and_assign")
def _by_class(draw: Draw) -> Arguments:
    count, classes = draw.shape(2)
    return {
        "PriorBox": _boxes(draw, count),
        "PriorBoxVar": draw.attr("PriorBoxVar", None, draw.array((4,), 0.1, 1)),
        "TargetBox": draw.array((count, 4 * classes)),
        "BoxScore": draw.array((count, classes)),
    }


@recipe("target_assign", "mine_hard_examples")
def _matches(draw: Draw) -> Arguments:
    images, priors = draw.shape(2)
    matches = {"MatchIndices": draw.array((images, priors), -2, 1, "int32").clip(-1)}
    if draw.op_type == "mine_hard_examples":
        losses = {slot: draw.array((images, priors)) for slot in ("ClsLoss", "MatchDist")}
        return matches | losses | {"sample_size": 2}
    negatives = (draw.array((images, 1), 0, priors - 1, "int32"), [[1] * images])
    return matches | {
        "X": (draw.array((2 * images, draw.choice((1, priors)), 2)), [[2] * images]),
        "NegIndices": draw.attr("NegIndices", None, negatives),
    }


@recipe("detection_map")
def _scores(draw: Draw) -> Arguments:
    (count,) = draw.shape(1)
    labels, boxes = draw.array((count, 1), 0, 2, "int8"), _boxes(draw, count, extent=1)
    lod = [draw.lengths(count)]
    return {
        "DetectRes": (np.hstack([labels, draw.array((count, 1)), boxes]), lod),
        "Label": (np.hstack([labels[::-1], boxes]), lod),
        "class_num": 3,
    }


@recipe("yolov3_loss")
def _yolo(draw: Draw) -> Arguments:
    images, truths = (min(size, 3) for size in draw.shape(2))
    return {
        "X": draw.array((images, 14, 2, draw.integer(1, 3))),
        "GTBox": draw.array((images, truths, 4), 0.05, 0.95),
        "GTLabel": draw.array((images, truths), 0, 1, "int32"),
        "GTScore": draw.attr("GTScore", None, draw.array((images, truths), 0.1, 1)),
        "anchors": draw.integers(6, 5, 60),
        "anchor_mask": [2, 0],
        "class_num": 2,
    }
