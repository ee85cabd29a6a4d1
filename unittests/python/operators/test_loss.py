import numpy as np

from op_support.activations import log_softmax, softmax
from op_support.suite import FLOATS, LARGE, Suite

suite = Suite(globals())
add, normal, positive, whole = suite.add, suite.normal, suite.positive, suite.whole
indices = suite.indices


def probabilities(*shape, axis=-1):
    return softmax(normal(*shape) / 2, axis)


def class_loss(logs, label, axis=-1, soft_label=False, ignore_index=-100):
    if soft_label:
        return -np.where(label == 0, 0, label * logs).sum(axis, keepdims=True)
    column = label if label.ndim == logs.ndim else np.expand_dims(label, axis)
    counted = column != ignore_index
    picked = np.take_along_axis(logs, np.where(counted, column, 0), axis)
    return np.where(counted, -picked, 0).reshape(label.shape)


def cross_entropy(x, label, **attrs):
    return class_loss(np.log(x), label, **attrs)


for op in ("cross_entropy", "cross_entropy2"):
    add(op, "", {"X": probabilities(6, 5), "Label": indices(5, 6, 1)}, cross_entropy, dtypes=FLOATS)
    add(op, "rank_3", {"X": probabilities(2, 3, 5), "Label": indices(5, 2, 3)}, cross_entropy)
    add(op, "empty", {"X": probabilities(0, 5), "Label": indices(5, 0, 1)}, cross_entropy)
    inputs = {"X": probabilities(4, 5), "Label": np.array([[1], [9], [4], [9]], np.int32)}
    add(op, "ignored", inputs, cross_entropy, {"ignore_index": 9})
    inputs = {"X": np.array([[0, 1.0], [0, 1]]), "Label": np.array([[0], [1]])}
    add(op, "impossible", inputs, cross_entropy, grad=())
SOFT = {"soft_label": True}
inputs = {"X": probabilities(6, 5), "Label": probabilities(6, 5)}
add("cross_entropy", "soft", inputs, cross_entropy, SOFT)
add("cross_entropy", "soft_zeros", {"X": np.eye(3), "Label": np.eye(3)}, cross_entropy, SOFT)
add(
    "cross_entropy2",
    "match",
    {"X": probabilities(6, 5), "Label": indices(5, 6, 1)},
    lambda x, label: {"MatchX": np.take_along_axis(x, label, 1)},
    grad=(),
)


def softmax_loss(logits, label, axis=-1, use_softmax=True, **attrs):
    logs = log_softmax(logits, axis) if use_softmax else np.log(logits)
    return {"Loss": class_loss(logs, label, axis, **attrs), "Softmax": np.exp(logs)}


for name, logits, label, attrs in (
    ("axis", normal(2, 5, 3), indices(5, 2, 1, 3).astype(np.uint8), {"axis": 1}),
    ("ignored", normal(9, 3), indices(3, 9, 1), {"ignore_index": 1}),
    ("soft", normal(2, 5, 3), probabilities(2, 5, 3, axis=1), SOFT | {"axis": -2}),
    ("given_softmax", probabilities(6, 5), indices(5, 6, 1), {"use_softmax": False}),
    ("confident", np.array([[0, 500.0], [-300, 0]]), np.array([[0], [0]]), {}),
    ("large", normal(*LARGE), indices(LARGE[1], LARGE[0], 1), {}),
    ("empty", normal(0, 5), indices(5, 0, 1), {}),
):
    add("softmax_with_cross_entropy", name, {"Logits": logits, "Label": label}, softmax_loss, attrs)
inputs = {"Logits": normal(6, 5), "Label": indices(5, 6, 1)}
add("softmax_with_cross_entropy", "", inputs, softmax_loss, dtypes=FLOATS, of=["Loss", "Softmax"])


def sigmoid_loss(x, label, ignore_index=-100, normalize=False):
    counted = label != ignore_index
    loss = np.where(counted, np.logaddexp(0, x) - x * label, 0)
    return loss / max(counted.sum(), 1) if normalize else loss


op = "sigmoid_cross_entropy_with_logits"
add(op, "", {"X": normal(5, 7), "Label": positive(5, 7) / 2}, sigmoid_loss, dtypes=FLOATS)
add(op, "confident", {"X": np.array([-500.0, 500, 0]), "Label": np.ones(3)}, sigmoid_loss)
NORMALIZED = {"ignore_index": -1, "normalize": True}
add(op, "ignored", {"X": normal(5, 7), "Label": whole(-1, 2, 5, 7)}, sigmoid_loss, NORMALIZED)
add(op, "all_ignored", {"X": normal(4), "Label": -np.ones(4)}, sigmoid_loss, NORMALIZED)

add(
    "log_loss",
    "",
    {"Predicted": positive(9, 1) / 2.2, "Labels": whole(0, 2, 9, 1)},
    lambda p, label, epsilon: -np.log(np.where(label == 1, p, 1 - p) + epsilon),
    {"epsilon": 0.01},
    dtypes=FLOATS,
)
add(
    "hinge_loss",
    "",
    {"Logits": 2 * normal(19, 1), "Labels": whole(0, 2, 19, 1)},
    lambda logits, label: np.maximum(1 - np.where(label == 1, logits, -logits), 0),
    dtypes=FLOATS,
)


def huber(residual, delta):
    inner = np.minimum(np.abs(residual), delta)
    return inner * (np.abs(residual) - inner / 2)


add(
    "huber_loss",
    "",
    {"X": normal(19, 1), "Y": normal(19, 1)},
    lambda x, y, delta: {"Out": huber(y - x, delta), "Residual": y - x},
    {"delta": 0.8},
    dtypes=FLOATS,
)


def smooth_l1(x, y, inside=1, outside=1, sigma=1.0):
    difference = (x - y) * inside
    loss = outside * sigma**2 * huber(difference, sigma**-2)
    return {"Out": loss.reshape(len(x), -1).sum(1, keepdims=True), "Diff": difference}


add("smooth_l1_loss", "", {"X": normal(5, 7), "Y": normal(5, 7)}, smooth_l1, dtypes=FLOATS)
inputs = {slot: normal(4, 2, 3) for slot in ("X", "Y", "InsideWeight", "OutsideWeight")}
add("smooth_l1_loss", "weighted", inputs, smooth_l1, {"sigma": 1.5})


def divergence(x, target, reduction):
    loss = np.where(target > 0, target * (np.log(target) - x), 0)
    divisors = {"sum": 1, "mean": x.size, "batchmean": len(x)}
    return loss if reduction == "none" else loss.sum() / divisors[reduction]


for reduction in ("none", "sum", "mean", "batchmean"):
    inputs = {"X": normal(5, 7), "Target": whole(-2, 8, 5, 7) / 8}
    add("kldiv_loss", reduction, inputs, divergence, {"reduction": reduction}, dtypes=FLOATS)
