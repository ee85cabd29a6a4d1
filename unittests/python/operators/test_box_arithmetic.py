import itertools

import numpy as np
import pytest

from oarlock import ops
from op_support.activations import sigmoid
from op_support.suite import Suite

suite = Suite(globals())
add, normal, positive = suite.add, suite.normal, suite.positive


def boxes(count):
    low = positive(count, 2)
    return np.hstack([low, low + positive(count, 2)])


def around(x, y, width, height):
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def pixel_iou(x, y):
    def pixels(box):
        x1, y1, x2, y2 = map(int, box)
        return set(itertools.product(range(x1, x2 + 1), range(y1, y2 + 1)))

    return np.array([[len(a & b) / len(a | b) for b in map(pixels, y)] for a in map(pixels, x)])


add(
    "iou_similarity",
    "pixels",
    {"X": np.round(3 * boxes(4)), "Y": np.round(3 * boxes(3))},
    pixel_iou,
    {"box_normalized": False},
)
SQUARES = np.array([[0.0, 0, 2, 2], [1, 1, 3, 3], [5, 5, 5, 5]])
add(
    "iou_similarity",
    "lod",
    {"X": (SQUARES, [[1, 2]]), "Y": SQUARES},
    lambda x, y: (np.array([[1, 1 / 7, 0], [1 / 7, 1, 0], [0, 0, 0]]), x[1]),
)
add("iou_similarity", "empty", {"X": boxes(0), "Y": boxes(2)}, lambda x, y: np.zeros((0, 2)))


def encode(priors, variances, targets):
    def offsets(box, prior):
        size = prior[2:] - prior[:2]
        shift = (box[:2] + box[2:] - prior[:2] - prior[2:]) / 2
        return [*shift / size, *np.log((box[2:] - box[:2]) / size)]

    return np.array([[offsets(box, prior) for prior in priors] for box in targets]) / variances


PRIORS, TARGETS, VARIANCES = boxes(3), boxes(2), positive(3, 4)
DECODE = {"code_type": "decode_center_size"}
add(
    "box_coder",
    "encode",
    {"PriorBox": PRIORS, "PriorBoxVar": VARIANCES, "TargetBox": TARGETS},
    encode,
)
add(
    "box_coder",
    "decode",
    {"PriorBox": PRIORS, "PriorBoxVar": VARIANCES, "TargetBox": encode(PRIORS, VARIANCES, TARGETS)},
    lambda *_: np.stack([TARGETS] * 3, 1),
    DECODE,
    atol=1e-6,
)
add(
    "box_coder",
    "decode_rows",
    {"PriorBox": PRIORS, "TargetBox": encode(PRIORS, VARIANCES[0], TARGETS).swapaxes(0, 1)},
    lambda *_: np.stack([TARGETS] * 3),
    DECODE | {"axis": 1, "variance": VARIANCES[0].tolist()},
    atol=1e-6,
)
add(
    "box_coder",
    "pixels",
    {"PriorBox": np.array([[0.0, 0, 3, 1]]), "TargetBox": np.array([[[1, 0, 0, np.log(2)]]])},
    lambda *_: np.array([[[4.0, -1, 7, 2]]]),
    DECODE | {"box_normalized": False},
)
add(
    "polygon_box_transform",
    "",
    {"Input": normal(2, 4, 3, 5)},
    lambda x: 4 * np.tile(np.indices((3, 5))[::-1], (2, 1, 1)) - x,
)


def yolo_box(x, sizes, anchors, conf_thresh, clip_bbox=True, scale_x_y=1, iou_aware=False, **_):
    (images, _, rows, columns), found, scores = x.shape, [], []
    for n, a, i, j in np.ndindex(images, 2, rows, columns):
        cell, (height, width) = x[n, :, i, j], sizes[n]
        dx, dy, dw, dh, *logits = cell[2 * iou_aware :].reshape(2, -1)[a]
        confidence, *classes = sigmoid(np.array(logits))
        if iou_aware:
            confidence = confidence**0.75 * sigmoid(cell[a]) ** 0.25
        dx, dy = sigmoid(np.array([dx, dy])) * scale_x_y - (scale_x_y - 1) / 2
        box = around(
            j + dx, i + dy, np.exp(dw) * anchors[2 * a] / 32, np.exp(dh) * anchors[2 * a + 1] / 32
        )
        box = np.array(box) * ([width / columns, height / rows] * 2)
        if clip_bbox:
            box = np.clip(box, [0, 0, -np.inf, -np.inf], [np.inf, np.inf, width - 1, height - 1])
        found.append(box * (confidence >= conf_thresh))
        scores.append(np.array(classes) * confidence * (confidence >= conf_thresh))
    return {
        "Boxes": np.reshape(found, (images, -1, 4)),
        "Scores": np.reshape(scores, (images, -1, 2)),
    }


YOLO = {"anchors": [20, 30, 50, 40], "class_num": 2, "conf_thresh": 0.4}
SIZES = {"ImgSize": np.int32([[20, 30], [16, 12]])}
add("yolo_box", "", {"X": normal(2, 14, 2, 3)} | SIZES, yolo_box, YOLO)
add(
    "yolo_box",
    "iou_aware",
    {"X": normal(2, 16, 2, 3)} | SIZES,
    yolo_box,
    YOLO | {"iou_aware": True, "iou_aware_factor": 0.25, "clip_bbox": False, "scale_x_y": 1.2},
)

MAPS = {"Input": np.zeros((1, 1, 2, 3)), "Image": np.zeros((1, 3, 16, 24))}
SPREAD = {"variances": [0.1, 0.2, 0.3, 0.4]}


def priors(pattern, step=8, offset=0.5):
    """Repeats (x, y, width, height) at each cell."""
    cells = [
        [around((j + offset) * step + x, (i + offset) * step + y, *size) for x, y, *size in pattern]
        for i, j in np.ndindex(2, 3)
    ]
    return np.reshape(cells, (2, 3, -1, 4))


def with_variances(output, corners):
    return lambda *_: {
        output: corners,
        "Variances": np.broadcast_to(SPREAD["variances"], corners.shape),
    }


IMAGE = np.array([24, 16] * 2)
SSD = SPREAD | {"min_sizes": [6.0], "max_sizes": [24.0], "aspect_ratios": [1.0, 4.0, 4.0]}
SMALL, LARGE, WIDE, TALL = (0, 0, 6, 6), (0, 0, 12, 12), (0, 0, 12, 3), (0, 0, 3, 12)
add(
    "prior_box",
    "",
    MAPS,
    with_variances("Boxes", (priors([SMALL, WIDE, TALL, LARGE]) / IMAGE).clip(0, 1)),
    SSD,
)
add(
    "prior_box",
    "squares_first",
    MAPS,
    with_variances("Boxes", priors([SMALL, LARGE, WIDE], 5, 0.25) / IMAGE),
    SSD
    | {
        "min_max_aspect_ratios_order": True,
        "flip": False,
        "clip": False,
        "step_w": 5.0,
        "step_h": 5.0,
        "offset": 0.25,
    },
)
GRID = [(x, y, 12, 3) for y in (-2, 2) for x in (-2, 2)] + [(0, 0, 4, 1)]
add(
    "density_prior_box",
    "",
    MAPS,
    with_variances("Boxes", (priors(GRID) / IMAGE).clip(0, 1).reshape(-1, 4)),
    SPREAD
    | {
        "fixed_sizes": [6.0, 2.0],
        "densities": [2, 1],
        "fixed_ratios": [4.0],
        "flatten_to_2d": True,
        "clip": False,
    },
)
# The sizes of Faster R-CNN's published anchors at this scale are 184 x 96 and 88 x 176.
add(
    "anchor_generator",
    "",
    {"Input": MAPS["Input"]},
    with_variances("Anchors", priors([(-0.5, -0.5, 183, 95), (-0.5, -0.5, 87, 175)], 16)),
    SPREAD | {"anchor_sizes": [128.0], "aspect_ratios": [0.5, 2.0]},
)


@pytest.mark.parametrize(
    ("op", "arguments", "message"),
    [
        ("iou_similarity", {"X": np.ones((2, 5)), "Y": PRIORS}, "X must have shape"),
        (
            "box_coder",
            {"PriorBox": PRIORS, "TargetBox": np.ones((3, 2, 4))} | DECODE,
            "TargetBox must have shape",
        ),
        ("polygon_box_transform", {"Input": MAPS["Image"]}, "in pairs"),
        ("yolo_box", {"X": np.ones((2, 13, 1, 1))} | SIZES | YOLO, "X must have shape"),
        ("prior_box", MAPS | SSD | {"aspect_ratios": [0.0]}, "must be positive"),
        ("density_prior_box", MAPS | SPREAD | {"fixed_sizes": [1.0]}, "as long as"),
    ],
)
def test_refusals(op, arguments, message):
    with pytest.raises(ValueError, match=f"{op}.*{message}"):
        getattr(ops, op)(**arguments)
