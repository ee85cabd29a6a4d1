import numpy as np
import pytest

from network_references import positive, signed
from ngraph_support import check
from oarlock import ngraph as ng

LOW = positive(12, 2) / 4
BOXES = np.hstack([LOW, LOW + positive(12, 2) / 4])


def overlap(a, b):
    shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


def survivors(boxes, scores, most_overlap, least_score):
    kept = []
    for i in np.argsort(-scores):
        if scores[i] > least_score and all(
            overlap(boxes[i], boxes[k]) <= most_overlap for k in kept
        ):
            kept.append(i)
    return kept


def moved(box, delta, extra=0):
    sides = box[2:] - box[:2] + extra
    center, half = box[:2] + sides * (0.5 + delta[:2]), sides * np.exp(delta[2:]) / 2
    return np.concatenate([center - half, center + half])


def ended(rows, count):
    end = [-1] + [0] * (len(rows[0]) - 1)
    return np.array([*rows, end, *[np.zeros(len(end))] * count][:count])


@pytest.mark.parametrize("sorts", [False, True])
def test_non_max_suppression(sorts):
    scores = signed(2, 12)
    rows = [(0, c, i) for c in range(2) for i in survivors(BOXES, scores[c], 0.2, -0.1)[:5]]
    rows = sorted(rows, key=lambda row: -scores[row[1:]]) if sorts else rows
    want = np.int64(rows + [(-1, -1, -1)] * (10 - len(rows)))
    check(
        ng.non_max_suppression,
        [BOXES[None], scores[None]],
        5,
        0.2,
        -0.1,
        "corner",
        sorts,
        want=want,
    )
    centered = np.hstack([(BOXES[:, :2] + BOXES[:, 2:]) / 2, BOXES[:, 2:] - BOXES[:, :2]])
    check(
        ng.non_max_suppression,
        [centered[None], scores[None]],
        5,
        0.2,
        -0.1,
        "center",
        sorts,
        want=want,
    )


@pytest.mark.parametrize(("code", "most"), [("CORNER", 4), ("CENTER_SIZE", 30)])
def test_detection_output(code, most):
    deltas, scores, variances = signed(2, 12, 4), positive(2, 12, 3), positive(12, 4) / 20
    rows = []
    for n in range(2):
        decode = moved if code == "CENTER_SIZE" else np.add
        boxes = list(map(decode, BOXES, deltas[n] * variances))
        found = [(c, i) for c in (1, 2) for i in survivors(boxes, scores[n, :, c], 0.3, 0.6)]
        best = sorted(found, key=lambda each, n=n: -scores[n, each[1], each[0]])[:most]
        rows += [[n, c, scores[n, i, c], *boxes[i]] for c, i in found if (c, i) in best]
    attrs = {"num_classes": 3, "keep_top_k": [most], "nms_threshold": 0.3, "normalized": True}
    attrs |= {"confidence_threshold": 0.6, "code_type": f"caffe.PriorBoxParameter.{code}"}
    fed = [
        deltas.reshape(2, -1),
        scores.reshape(2, -1),
        np.stack([BOXES, variances]).reshape(1, 2, -1),
    ]
    check(ng.detection_output, fed, attrs, want=ended(rows, 2 * most)[None, None])


def test_proposal():
    scores, deltas = positive(1, 4, 3, 4), signed(1, 8, 3, 4) / 4
    anchors = np.array([[0.0, 0, 7, 7], [-4, -4, 11, 11]])
    boxes = np.array(
        [
            moved(anchors[a] + [8 * x, 8 * y] * 2, deltas[0, 4 * a : 4 * a + 4, y, x], 1)
            for a, y, x in np.ndindex(2, 3, 4)
        ]
    ).clip(0, [31, 23] * 2)
    merits = scores[0, 2:].ravel()
    kept = survivors(boxes + np.array([0, 0, 1, 1]), merits, 0.2, np.sort(merits)[-21])
    attrs = {"base_size": 8, "feat_stride": 8, "min_size": 1, "ratio": [1.0], "scale": [1.0, 2.0]}
    attrs |= {"pre_nms_topn": 20, "post_nms_topn": 18, "nms_thresh": 0.2, "clip_before_nms": True}
    want = ended([[0, *boxes[i]] for i in kept], 18)
    check(ng.proposal, [scores, deltas, np.float32([24, 32, 1])], attrs, want=want)
