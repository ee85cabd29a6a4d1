import numpy as np
import pytest

from oarlock import ops
from op_support.suite import AS_GIVEN, Suite

add = Suite(globals()).add

# Class 3 never occurs.
GUESSES, LABELS = np.array([0, 0, 1, 2, 2, 0]), np.array([0, 1, 1, 2, 0, 0])


def expect(op, name, inputs, attrs, **outputs):
    add(op, name, inputs, lambda *_: outputs, attrs, dtypes=AS_GIVEN)


PIXELS = {"Predictions": GUESSES.reshape(2, 3), "Labels": LABELS.reshape(2, 3)}
expect(
    "mean_iou",
    "",
    PIXELS,
    {"num_classes": 4},
    OutMeanIou=np.float32([0.5]),
    OutWrong=np.int32([2, 1, 1, 0]),
    OutCorrect=np.int32([2, 1, 1, 0]),
)
EARLIER = {
    "InWrongs": [("w", np.int32([4, 0, 0, 1]))],
    "InCorrects": [("c", np.int32([0, 2, 0, 0]))],
    "InMeanIou": [("m", np.float32([2]))],
}
expect(
    "mean_iou",
    "earlier",
    PIXELS | EARLIER,
    {"num_classes": 4},
    OutMeanIou=np.float32([2 + (1 / 4 + 3 / 4 + 1 / 2) / 4]),
)
expect(
    "mean_iou",
    "empty",
    {"Predictions": GUESSES[:0], "Labels": LABELS[:0]},
    {"num_classes": 2},
    OutMeanIou=np.float32([0]),
)


def with_f1(precision, recall):
    return [precision, recall, 2 / (1 / precision + 1 / recall)]


SAMPLES = {"MaxProbs": np.ones((6, 1)), "Indices": GUESSES[:, None], "Labels": LABELS[:, None]}
STATES = np.array([[2.0, 1, 2, 1], [1, 0, 4, 1], [1, 1, 4, 0], [0, 0, 6, 0]])
METRICS = np.array(
    with_f1((2 / 3 + 1 + 1 / 2 + 1) / 4, (2 / 3 + 1 / 2 + 1 + 1) / 4) + with_f1(4 / 6, 4 / 6)
)
expect(
    "precision_recall",
    "",
    SAMPLES,
    {"class_number": 4},
    BatchMetrics=METRICS,
    AccumMetrics=METRICS,
    AccumStatesInfo=STATES,
)
# Only the first sample, which is right, counts.
WEIGHTED = SAMPLES | {"Weights": np.array([[3.0], [0], [0], [0], [0], [0]]), "StatesInfo": STATES}
expect(
    "precision_recall",
    "weighted",
    WEIGHTED,
    {"class_number": 4},
    BatchMetrics=np.ones(6),
    AccumMetrics=np.array(with_f1((5 / 6 + 2.5) / 4, (5 / 6 + 2.5) / 4) + with_f1(7 / 9, 7 / 9)),
    AccumStatesInfo=STATES + np.array([[3, 0, 0, 0], *[[0, 0, 3, 0]] * 3]),
)


def test_a_class_out_of_range():
    with pytest.raises(IndexError, match="mean_iou"):
        ops.mean_iou(**PIXELS, num_classes=2)
    with pytest.raises(IndexError, match="precision_recall"):
        ops.precision_recall(**SAMPLES, class_number=2)
