import numpy as np
import pytest

import oarlock
from op_support.activations import sigmoid
from op_support.arguments import ints, refusals
from op_support.boxes import boxes, decoded, overlap
from op_support.sequences import lod_tensor, split
from op_support.suite import Suite

suite = Suite(globals())
add, normal, random = suite.add, suite.normal, suite.random


def small(*rows):
    return np.array(rows, "int32")


def clipped(outlines, infos):
    limits = np.repeat(np.round(infos[:, [1, 0, 1, 0]] / infos[:, 2:]) - 1, outlines[1][0], 0)
    return outlines[0].clip(0, limits[:, None]), outlines[1]


inputs = {
    "Input": (9 * normal(5, 2, 4), [[2, 0, 3]]),
    "ImInfo": np.array([[9, 13, 1.5]] * 2 + [[8, 4, 1]]),
}
add("box_clip", "", inputs, clipped)


def decoded_and_assigned(priors, variances, targets, scores):
    moves = np.minimum(targets.reshape(4, 3, 4) * variances, [np.inf, np.inf, 0.5, 0.5])
    found = decoded(priors[:, None], moves)
    chosen = found[range(4), 1 + scores[:, 1:].argmax(1)]
    return {"DecodeBox": found.reshape(4, 12), "OutputAssignBox": chosen}


inputs = {
    "PriorBox": boxes(random, 4),
    "PriorBoxVar": suite.positive(4),
    "TargetBox": normal(4, 12),
}
inputs["BoxScore"] = normal(4, 3)
add("box_decoder_and_assign", "", inputs, decoded_and_assigned, {"box_clip": 0.5}, atol=1e-6)


def assigned(x, matches, negatives):
    out, weights = np.full((2, 4, 3), 7.0), np.zeros((2, 4, 1), "float32")
    for image, prior in zip(*np.nonzero(matches >= 0)):
        out[image, prior], weights[image, prior] = (
            split(x)[image][matches[image, prior], prior % 2],
            1,
        )
    for image, priors in enumerate(split(negatives)):
        out[image, priors], weights[image, priors] = 7, 1
    return {"Out": out, "OutWeight": weights}


inputs = {"X": (normal(5, 2, 3), [[2, 3]]), "MatchIndices": small([1, -1, 0, -1], [2, 0, -1, 1])}
inputs["NegIndices"] = (small([1], [2], [3]), [[1, 2]])
add("target_assign", "", inputs, assigned, {"mismatch_value": 7})

ANCHORS, MASK = np.array([[4, 5], [10, 8], [18, 14]]), [2, 1]


def cross_entropy(logits, wanted):
    return (np.logaddexp(0, logits) - logits * wanted).sum()


def corners(center, size):
    return np.concatenate([center - size / 2, center + size / 2])


def yolo_loss(x, truths, labels, scores):
    x, grid = np.moveaxis(x.reshape(2, 2, 8, 2, 3), 2, 4), np.array([3, 2])
    anchors, loss = ANCHORS / (8 * grid), np.zeros(2)
    objectness, matches = np.zeros(x.shape[:4]), np.full(labels.shape, -1, "int32")
    for at in np.ndindex(objectness.shape):
        center = (np.array([at[3], at[2]]) + 1.2 * sigmoid(x[at][:2]) - 0.1) / grid
        box = corners(center, np.exp(x[at][2:4]) * anchors[MASK[at[1]]])
        if any(t[2] and overlap(box, corners(t[:2], t[2:])) > 0.3 for t in truths[at[0]]):
            objectness[at] = -1
    for at in zip(*np.nonzero(truths[..., 2])):
        place, size = truths[at][:2] * grid, truths[at][2:]
        anchor = np.argmax([overlap(corners(0, size), corners(0, a)) for a in anchors])
        if anchor in MASK:
            matches[at] = MASK.index(anchor)
            cell = (at[0], matches[at], int(place[1]), int(place[0]))
            objectness[cell] = scores[at]
            stretch = np.abs(x[cell][2:4] - np.log(size / anchors[anchor])).sum()
            box_loss = (cross_entropy(x[cell][:2], place % 1) + stretch) * (2 - size.prod())
            wanted = np.where(np.arange(3) == labels[at], 0.975, 0.025)
            loss[at[0]] += scores[at] * (box_loss + cross_entropy(x[cell][5:], wanted))
    for at in zip(*np.nonzero(objectness >= 0)):
        loss[at[0]] += cross_entropy(x[at][4], objectness[at] > 0) * (objectness[at] or 1)
    return {"Loss": loss, "ObjectnessMask": objectness, "GTMatchMask": matches}


truths = random.uniform(0.1, 0.9, (2, 4, 4))
truths[0, 1], truths[1, 2, 2:] = 0, 0.2
inputs = {"X": normal(2, 16, 2, 3) / 2, "GTBox": truths, "GTLabel": suite.indices(3, 2, 4)}
attrs = {"anchors": ANCHORS.ravel().tolist(), "anchor_mask": MASK, "class_num": 3, "scale_x_y": 1.2}
attrs |= {"downsample_ratio": 8, "ignore_thresh": 0.3}
add("yolov3_loss", "", inputs | {"GTScore": suite.positive(2, 4)}, yolo_loss, attrs)

similarities = np.array([[0.5, 0.875, 0.75, 0.25], [0.125, 0.75, 0.625, 0], [0, 0, 0, 0.25]])
for kind, first, distance in (("bipartite", -1, 0), ("per_prediction", 0, 0.5)):
    expected = {
        "ColToRowMatchIndices": small([first, 0, 1, -1], [-1] * 4, [-1, -1, -1, 0]),
        "ColToRowMatchDist": np.array([[distance, 0.875, 0.625, 0], [0] * 4, [0, 0, 0, 0.25]]),
    }
    inputs = {"DistMat": (similarities, [[2, 0, 1]])}
    add("bipartite_match", kind, inputs, lambda _, e=expected: e, {"match_type": kind})

inputs = {
    "ClsLoss": np.array([[1, 5, 3, 4, 2.0]]),
    "LocLoss": np.array([[0, 0, 0, 0, 9.0]]),
    "MatchIndices": small([0, -1, -1, -1, -1]),
    "MatchDist": np.array([[0.9, 0.7, 0.1, 0.1, 0.1]]),
}
for kind, negatives, first in (("max_negative", [2, 3], 0), ("hard_example", [1, 4], -1)):
    expected = {
        "NegIndices": (small(negatives).T, [[2]]),
        "UpdatedMatchIndices": small([first, -1, -1, -1, -1]),
    }
    attrs = {"mining_type": kind, "neg_pos_ratio": 2.5, "sample_size": 2}
    add("mine_hard_examples", kind, inputs, lambda *_, e=expected: e, attrs)

# Class 1 has two true boxes, and its detections are a hit, a repeat and a hit. Class 2 has a
# difficult one, which nothing finds.
NEAR, FAR = [0, 0, 0.4, 0.4], [0.6, 0.6, 1, 1]
FOUND = (np.array([[1, 0.5, *NEAR], [1, 0.75, *NEAR], [1, 0.25, *FAR]]), [[2, 1]])
TRUE = (np.array([[1, 0, *NEAR], [2, 1, *FAR], [1, 0, *FAR]]), [[2, 1]])
for name, attrs, mean in (
    ("integral", {}, 5 / 12),
    ("easy", {"evaluate_difficult": False}, 5 / 6),
    ("eleven", {"ap_type": "11point"}, (6 + 5 * 2 / 3) / 22),
):
    expected = {
        "MAP": np.array([mean]),
        "AccumPosCount": small([0], [2], [name != "easy"]),
        "AccumTruePos": (np.array([[0.75, 1], [0.5, 0], [0.25, 1]]), [[0, 3, 0]]),
    }
    inputs = {"DetectRes": FOUND, "Label": TRUE}
    add("detection_map", name, inputs, lambda *_, e=expected: e, attrs | {"class_num": 3})


def test_detection_map_carries_its_state_from_image_to_image():
    state = {}
    for found, true in zip(split(FOUND), split(TRUE)):
        *tally, mean = oarlock.ops.detection_map(DetectRes=found, Label=true, class_num=3, **state)
        state = dict(zip(("PosCount", "TruePos", "FalsePos"), tally), HasState=ints(1))
    assert mean == pytest.approx(5 / 12)


x = lod_tensor(normal(3, 1, 1), [1, 2])
test_refusals = refusals(
    ("target_assign", "an index must be", {"X": x, "MatchIndices": small([1], [0])}),
    ("detection_map", "[0, 2)", {"DetectRes": FOUND[0], "Label": TRUE[0], "class_num": 2}),
    ("box_clip", "among 2 images", {"Input": normal(3, 4), "ImInfo": np.ones((2, 3))}),
)
