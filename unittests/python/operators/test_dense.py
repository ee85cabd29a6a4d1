import numpy as np
import pytest

from oarlock import ops
from op_support.activations import sigmoid
from op_support.suite import FLOATS, Suite

suite = Suite(globals())
add, normal, positive = suite.add, suite.normal, suite.positive
norm = np.linalg.norm

add(
    "fc",
    "",
    {"Input": normal(3, 2, 2), "W": normal(4, 5), "Bias": normal(1, 5)},
    lambda x, w, b: np.maximum(x.reshape(3, 4) @ w + b, 0),
    {"activation_type": "relu"},
    dtypes=FLOATS,
)
add(
    "fc",
    "padded",
    {"Input": normal(3, 2, 2), "W": normal(6, 7)},
    lambda x, w: x @ w[:2, :3],
    {"in_num_col_dims": 2, "padding_weights": True},
)
add("fc", "empty", {"Input": normal(0, 2), "W": normal(2, 3)}, np.matmul)
add(
    "bilinear_tensor_product",
    "",
    {"X": normal(3, 2), "Y": normal(3, 4), "Weight": normal(5, 2, 4), "Bias": normal(1, 5)},
    lambda x, y, w, b: ((x @ w) * y).sum(2).T + b,
)

CHANNELS = {"Scale": normal(3), "Bias": normal(3)}
add(
    "affine_channel",
    "",
    {"X": normal(2, 3, 4)} | CHANNELS,
    lambda x, s, b: x * s[:, None] + b[:, None],
)
add(
    "affine_channel",
    "last",
    {"X": normal(2, 4, 3)} | CHANNELS,
    lambda x, s, b: x * s + b,
    {"data_layout": "NHWC"},
)
add(
    "label_smooth",
    "",
    {"X": positive(2, 3, 4)},
    lambda x: 0.8 * x + 0.05,
    {"epsilon": 0.2},
    dtypes=FLOATS,
)
add(
    "label_smooth",
    "prior",
    {"X": positive(3, 4), "PriorDist": positive(1, 4)},
    lambda x, p: 0.8 * x + 0.2 * p,
    {"epsilon": 0.2},
)


def largest_singular_value(weight, *_):
    return weight / norm(weight.swapaxes(0, 1).reshape(3, 4), 2)


SPECTRAL = {"Weight": positive(2, 3, 2), "U": positive(3), "V": positive(4)}
add("spectral_norm", "converged", SPECTRAL, largest_singular_value, {"dim": 1, "power_iters": 20})
add(
    "spectral_norm",
    "as_given",
    SPECTRAL,
    lambda w, u, v: w / np.einsum("aib,i,ab", w, u, v.reshape(2, 2)),
    {"dim": 1, "power_iters": 0},
)


def center_loss(x, label, centers, rate, need_update):
    gap = x - centers[label]
    moves = [gap[label == k].sum(0) / (1 + (label == k).sum()) for k in range(len(centers))]
    return {
        "Loss": (gap**2).sum(1, keepdims=True) / 2,
        "SampleCenterDiff": gap,
        "CentersOut": centers + need_update * rate * np.array(moves),
    }


CLUSTERS = {
    "X": normal(4, 2),
    "Label": np.array([2, 0, 2, 2]),
    "Centers": normal(3, 2),
    "CenterUpdateRate": np.array([0.5]),
}
for update in (True, False):
    add(
        "center_loss", str(update), CLUSTERS, center_loss, {"cluster_num": 3, "need_update": update}
    )


def gru_unit(x, old, weight, bias=0, activation=2, origin_mode=False):
    x, blocks = x + bias, weight.ravel()
    update, reset = np.split(sigmoid(x[:, :6] + old @ blocks[:18].reshape(3, 6)), 2, 1)
    candidate = x[:, 6:] + (reset * old) @ blocks[18:].reshape(3, 3)
    candidate = np.tanh(candidate) if activation else candidate
    taken = 1 - update if origin_mode else update
    return {
        "Hidden": old + taken * (candidate - old),
        "Gate": np.hstack([update, reset, candidate]),
        "ResetHiddenPrev": reset * old,
    }


def lstm_unit(x, old, forget_bias):
    enter, forget, leave, candidate = np.split(x, 4, 1)
    cell = old * sigmoid(forget + forget_bias) + np.tanh(candidate) * sigmoid(enter)
    return {"C": cell, "H": np.tanh(cell) * sigmoid(leave)}


GRU = {"Input": normal(2, 9), "HiddenPrev": normal(2, 3), "Weight": normal(3, 9)}
add("gru_unit", "", GRU, gru_unit, dtypes=FLOATS)
add(
    "gru_unit",
    "origin",
    GRU | {"Bias": normal(1, 9)},
    gru_unit,
    {"activation": 0, "origin_mode": True},
)
add(
    "lstm_unit",
    "",
    {"X": normal(2, 12), "C_prev": normal(2, 3)},
    lstm_unit,
    {"forget_bias": 0.5},
    of=["C", "H"],
    dtypes=FLOATS,
)


def cos_sim(x, y):
    x, y = (array.reshape(len(array), -1) for array in (x, y))
    lengths = {"XNorm": norm(x, axis=1)[:, None], "YNorm": norm(y, axis=1)[:, None]}
    return {
        "Out": np.nan_to_num((x * y).sum(1)[:, None] / lengths["XNorm"] / lengths["YNorm"])
    } | lengths


add("cos_sim", "", {"X": normal(3, 4), "Y": normal(3, 4)}, cos_sim, dtypes=FLOATS)
add("cos_sim", "one_row", {"X": normal(3, 2, 2), "Y": normal(1, 2, 2)}, cos_sim)
add("cos_sim", "zeros", {"X": np.zeros((2, 3)), "Y": normal(2, 3)}, cos_sim, grad=["Y"])
for i, order in enumerate([2, 0, 1, 1.5, np.inf, -np.inf]):
    add(
        "dist",
        str(i),
        {"X": normal(3, 1), "Y": normal(4)},
        lambda x, y, p: norm((x - y).ravel(), p),
        {"p": order},
    )


def logsumexp(x, axis=(0,), keepdim=False, reduce_all=False):
    return np.logaddexp.reduce(x, None if reduce_all else tuple(axis), keepdims=keepdim)


add(
    "logsumexp",
    "",
    {"X": normal(3, 4, 2)},
    logsumexp,
    {"axis": [0, -1], "keepdim": True},
    dtypes=FLOATS,
)
add("logsumexp", "far", {"X": normal(3, 4) + 1000}, logsumexp, {"reduce_all": True})
add("logsumexp", "ties", {"X": np.ones((3, 2))}, logsumexp)
add("logsumexp", "of_nothing", {"X": normal(0, 2)}, logsumexp, grad=())
add("logsumexp", "rank_0", {"X": normal()}, lambda x: x[None])
add(
    "logsumexp",
    "special",
    {"X": np.array([[-np.inf, -np.inf, np.inf, np.nan], [-np.inf, 1, 1, 1]])},
    logsumexp,
    grad=(),
)

DROPOUT = {"axis": [1], "dropout_prob": 0.25}
add("dropout_nd", "test", {"X": normal(2, 3)}, lambda x: 0.75 * x, DROPOUT | {"is_test": True})
add(
    "dropout_nd",
    "none",
    {"X": normal(2, 3, 2)},
    lambda x: {"Out": x, "Mask": np.ones((1, 3, 1), "u1")},
    DROPOUT | {"dropout_prob": 0.0},
)


def test_dropout_nd_drops_whole_slices():
    kept = ops.dropout_nd(X=np.ones((3, 4000, 2)), fix_seed=True, seed=1, **DROPOUT)
    assert (kept == kept[:1, :, :1]).all()
    assert kept.mean() == pytest.approx(0.75, abs=0.03)


def test_center_loss_refuses_a_label_out_of_range():
    with pytest.raises(IndexError, match="center_loss"):
        ops.center_loss(**CLUSTERS | {"Label": np.arange(4)}, cluster_num=3, need_update=False)
