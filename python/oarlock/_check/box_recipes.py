"""Recipes for the arithmetic of boxes, and for metrics by class."""

import numpy as np

from oarlock._check.recipes import Arguments, recipe
from oarlock.testing._draw import Draw


def _positives(draw: Draw, count: int) -> list[float]:
    return [draw.choice((0.5, 1.0, 2.0, 5.0)) for _ in range(count)]


@recipe("iou_similarity", "box_coder")
def _box_pairs(draw: Draw) -> Arguments:
    (rows,), columns = draw.shape(1), draw.size()
    low = draw.array((columns, 2), 0, 1)
    others = np.hstack([low, low + draw.array((columns, 2), 1, 2)])
    if draw.op_type == "iou_similarity":
        return {"X": draw.array((rows, 4)), "Y": others}
    code, axis = (
        draw.attr("code_type", "encode_center_size", "decode_center_size"),
        draw.attr("axis", 0, 1),
    )
    offsets = (columns, rows) if axis else (rows, columns)
    return {
        "PriorBox": others,
        "PriorBoxVar": draw.attr("PriorBoxVar", draw.array((columns, 4), 0.1, 1), None),
        "TargetBox": draw.array((rows, 4) if code.startswith("encode") else (*offsets, 4)),
        "variance": draw.attr("variance", [], _positives(draw, 4)),
        "code_type": code,
        "axis": axis,
    }


@recipe("yolo_box")
def _yolo(draw: Draw) -> Arguments:
    images, rows, columns = draw.shape(3)
    anchors, classes, aware = (
        draw.integer(1, 2),
        draw.integer(1, 2),
        draw.attr("iou_aware", False, True),
    )
    return {
        "X": draw.array((images, anchors * (5 + classes + aware), rows, columns)),
        "ImgSize": draw.array((images, 2), 4, 20, "int32"),
        "anchors": draw.integers(2 * anchors, 5, 40),
        "class_num": classes,
        "iou_aware": aware,
    }


@recipe("prior_box", "density_prior_box", "anchor_generator")
def _priors(draw: Draw) -> Arguments:
    count = draw.integer(1, 2)
    sizes, ratios = _positives(draw, count), _positives(draw, 2)
    given: Arguments = {"Input": draw.array(draw.shape(4)), "variances": _positives(draw, 4)}
    if draw.op_type == "anchor_generator":
        return given | {"anchor_sizes": sizes, "aspect_ratios": ratios}
    given["Image"] = draw.array((1, 1, draw.integer(5, 20), draw.integer(5, 20)))
    if draw.op_type == "prior_box":
        larger = draw.attr("max_sizes", [], [2 * size for size in sizes])
        return given | {"min_sizes": sizes, "max_sizes": larger, "aspect_ratios": ratios}
    return given | {
        "fixed_sizes": sizes,
        "fixed_ratios": ratios,
        "densities": draw.integers(count, 1, 3),
    }


@recipe("mean_iou", "precision_recall")
def _by_class(draw: Draw) -> Arguments:
    shape, classes = (*draw.shape(1), 1), draw.size()
    labels = draw.array(shape, 0, classes - 1, "int64")
    if draw.op_type == "mean_iou":
        earlier = draw.attr("earlier", None, [draw.array((classes,), 0, 9, "int32")])
        guesses = draw.array(shape, 0, classes - 1)
        return {
            "Predictions": guesses,
            "Labels": labels,
            "InWrongs": earlier,
            "InCorrects": earlier,
            "num_classes": classes,
        }
    return {
        "MaxProbs": draw.array(shape),
        "Indices": draw.array(shape, 0, classes - 1, "int32"),
        "Labels": labels,
        "Weights": draw.attr("Weights", None, draw.array(shape, 0, 2)),
        "StatesInfo": draw.attr("StatesInfo", None, draw.array((classes, 4), 0, 9)),
        "class_number": classes,
    }
