import numpy as np

from op_support.activations import sigmoid
from op_support.suite import FLOATS, Suite

suite = Suite(globals())
add, normal, whole, indices = suite.add, suite.normal, suite.whole, suite.indices


def bce(x, label):
    return -label * np.log(x) - (1 - label) * np.log(1 - x)


def modified_huber(x, y):
    z = x * (2 * y - 1)
    return {"Out": np.where(z < -1, -4 * z, np.maximum(1 - z, 0) ** 2), "IntermediateVal": z}


def rank(label, left, right):
    lead = (left.ravel() - right.ravel()).reshape(label.shape)
    return np.logaddexp(0, lead) - label * lead


def margin_rank(x1, x2, label, margin=0.0):
    loss = np.maximum(margin - label * (x1 - x2), 0)
    return {"Out": loss, "Activated": np.sign(loss)}


def nll(x, label, weight=None, ignore_index=-100, reduction="mean"):
    losses, total = np.zeros(label.shape), 0.0
    for at in np.ndindex(label.shape):
        if label[at] != ignore_index:
            factor = 1.0 if weight is None else weight[label[at]]
            losses[at], total = -factor * x[(at[0], label[at], *at[1:])], total + factor
    if reduction == "none":
        return losses
    return {"Out": losses.sum() / (total or 1 if reduction == "mean" else 1), "Total_weight": total}


def focal(x, label, count, gamma=2.0, alpha=0.25):
    p = sigmoid(x)
    hit, miss = -alpha * (1 - p) ** gamma * np.log(p), (alpha - 1) * p**gamma * np.log(1 - p)
    return (
        np.where(label == np.arange(x.shape[1]) + 1, hit, miss) * (label != -1) / max(count[0], 1)
    )


def bpr(x, label):
    terms = -np.log(sigmoid(np.take_along_axis(x, label, 1) - x))
    return (terms.sum(1, keepdims=True) - np.log(2)) / (x.shape[1] - 1)


add(
    "bce_loss", "", {"X": sigmoid(normal(4, 5)), "Label": sigmoid(normal(4, 5))}, bce, dtypes=FLOATS
)
certain = {"X": np.array([0.0, 1, 0, 1]), "Label": np.array([0.0, 1, 1, 0])}
add("bce_loss", "certain", certain, lambda x, y: np.array([0, 0, np.inf, np.inf]), grad=())

add(
    "modified_huber_loss",
    "",
    {"X": 2 * normal(30, 1), "Y": whole(0, 2, 30, 1)},
    modified_huber,
    dtypes=FLOATS,
)

add(
    "rank_loss",
    "",
    {"Label": whole(0, 3, 9, 1) / 2, "Left": normal(9), "Right": normal(9, 1)},
    rank,
    dtypes=FLOATS,
)
add(
    "rank_loss",
    "far_apart",
    {"Label": whole(0, 2, 9), "Left": 900 * normal(9), "Right": normal(9)},
    rank,
    twice=False,
)

pairs = {"X1": normal(20, 1), "X2": normal(20, 1), "Label": 2 * whole(0, 2, 20, 1) - 1}
add("margin_rank_loss", "", pairs, margin_rank, {"margin": 0.5}, dtypes=FLOATS)

for reduction in ("none", "sum", "mean"):
    images = {"X": normal(3, 4, 2, 5), "Label": indices(4, 3, 2, 5), "Weight": suite.positive(4)}
    add("nll_loss", reduction, images, nll, {"reduction": reduction, "ignore_index": 2})
add("nll_loss", "", {"X": normal(6, 4), "Label": indices(4, 6)}, nll, dtypes=FLOATS)
add("nll_loss", "all_ignored", {"X": normal(2, 4), "Label": np.full(2, -100)}, nll)

anchors = {"X": normal(12, 4), "Label": np.int32(indices(6, 12, 1) - 1), "FgNum": np.int32([5])}
add("sigmoid_focal_loss", "", anchors, focal, dtypes=FLOATS)
add(
    "sigmoid_focal_loss",
    "no_foreground",
    anchors | {"FgNum": np.int32([0])},
    focal,
    {"gamma": 0.5, "alpha": 0.6},
)

add("bpr_loss", "", {"X": normal(7, 5), "Label": indices(5, 7, 1)}, bpr, dtypes=FLOATS)

for code, reference in enumerate([np.sum, np.mean, np.copy]):
    add("identity_loss", reference.__name__, {"X": normal(3, 4)}, reference, {"reduction": code})
