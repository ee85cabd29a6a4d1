import numpy as np
import pytest

import oarlock
from op_support.activations import sigmoid, softmax
from op_support.arguments import ints, refusals
from op_support.suite import AS_GIVEN, Suite

suite = Suite(globals())
add, normal = suite.add, suite.normal
CHANCES = (np.full(5, 0.2), np.diff(np.log(np.arange(1, 7))) / np.log(6), np.arange(5) / 10)


def contrastive(x, labels, weight, bias, shares, chances, sampler):
    scores, noise = sigmoid(x @ weight.T + bias.T), 2 * CHANCES[sampler]
    true = np.take_along_axis(scores / (scores + noise), labels, 1)
    false = (noise / (scores + noise))[:, [4, 1]]
    return -np.log(np.hstack([true, false])).sum(1, keepdims=True) * shares[:, None]


NCE = {"Input": normal(3, 2), "Label": 1 + suite.indices(4, 3, 2), "Weight": normal(5, 2)}
NCE |= {"Bias": normal(5, 1), "SampleWeight": suite.positive(3), "CustomDistProbs": CHANCES[2]}
for sampler in range(3):
    attrs = {"num_total_classes": 5, "num_neg_samples": 2, "custom_neg_classes": [4, 1]}
    add(
        "nce",
        f"{sampler}",
        NCE,
        contrastive,
        attrs | {"sampler": sampler, "is_sparse": sampler == 1},
    )


@pytest.mark.parametrize("sampler", range(3))
def test_nce_draws_its_noise_by_the_samplers_chances(sampler):
    """With zero weights, a class's share of the cost tells how often it was drawn."""
    zeros = {"Input": np.zeros((1, 1)), "Weight": np.zeros((5, 1)), "Label": ints(1)}
    count, bias = 20000, np.array([[-50.0], [-50], [-50], [50], [-50]])
    attrs = {"num_total_classes": 5, "num_neg_samples": count, "sampler": sampler, "seed": 1}
    cost = oarlock.ops.nce(**zeros, Bias=bias, CustomDistProbs=CHANCES[2], **attrs).item()
    noise = count * CHANCES[sampler]
    drawn = (cost - 50 - np.log(noise[1])) / np.log1p(1 / noise[3])
    assert drawn == pytest.approx(noise[3], rel=0.06)


def hierarchy(x, weight, labels, bias, nodes=None, branches=None, num_classes=2):
    losses = np.zeros((len(x), 1))
    for i, label in enumerate(labels.flat):
        code = bin(label + num_classes)[2:]
        path = [(int(code[:k], 2) - 1, int(code[k])) for k in range(1, len(code))]
        for node, branch in path if nodes is None else zip(nodes[i], branches[i]):
            if node >= 0:
                chance = sigmoid(x[i] @ weight[node] + bias[node])
                losses[i] -= np.log(chance if branch else 1 - chance)
    return losses


inputs = {
    "X": normal(3, 2),
    "W": normal(5, 2),
    "Label": ints(0, 5, 2)[:, None],
    "Bias": normal(5, 1),
}
add("hierarchical_sigmoid", "", inputs, hierarchy, {"num_classes": 6})
paths = {"PathTable": ints(0, 2, 0, -1, 4, 1).reshape(3, 2), "PathCode": suite.indices(2, 3, 2)}
add("hierarchical_sigmoid", "custom", inputs | paths, hierarchy)


def perturbed(x, temperature):
    """The noise is what the same seed adds to zeros."""
    noise = np.log(oarlock.ops.gumbel_softmax(X=np.zeros_like(x), seed=3))
    return softmax((x + noise) / temperature)


add("gumbel_softmax", "", {"X": normal(3, 4)}, perturbed, {"temperature": 2.0, "seed": 3})


def test_a_hard_gumbel_sample_has_the_gradient_of_the_soft_one():
    soft, grad = softmax(normal(3, 4)), normal(3, 4)
    arguments = {"X": soft, "Out": soft.round(), "Soft": soft, "Out@GRAD": grad, "hard": True}
    expected = [(np.diag(row) - np.outer(row, row)) @ g for row, g in zip(soft, grad)]
    np.testing.assert_allclose(oarlock.ops.gumbel_softmax_grad(**arguments), expected)


def test_hard_gumbel_samples_follow_the_softmax():
    chances = np.array([0.1, 0.6, 0.3])
    out = oarlock.ops.gumbel_softmax(X=np.tile(np.log(chances), (40000, 1)), hard=True)
    assert set(out.flat) == {0, 1} and (out.sum(1) == 1).all()
    np.testing.assert_allclose(out.mean(0), chances, atol=0.02)


def area(scores, labels, positives, negatives):
    """The share of pairs that are in order, where ties in a bin count half."""
    bins = (scores[:, 1] * 7).astype(int)
    high = np.append(bins[labels[:, 0] == 1], np.repeat(range(8), positives))
    low = np.append(bins[labels[:, 0] == 0], np.repeat(range(8), negatives))
    return {
        "AUC": np.array([(np.sign(high[:, None] - low).mean() + 1) / 2]),
        "StatPosOut": np.bincount(high, minlength=8),
        "StatNegOut": np.bincount(low, minlength=8),
    }


BATCH = {"Predict": suite.random.random((30, 2)), "Label": suite.indices(2, 30, 1)}
states = {"StatPos": suite.indices(3, 8), "StatNeg": suite.indices(3, 8)}
add("auc", "", BATCH | states, area, {"num_thresholds": 7, "slide_steps": 0}, dtypes=AS_GIVEN)


def test_a_sliding_auc_forgets_old_batches():
    states, attrs = [np.zeros(25, "int64")] * 2, {"num_thresholds": 7, "slide_steps": 2}
    for labels in (1 - BATCH["Label"], BATCH["Label"], BATCH["Label"]):
        given = BATCH | {"Label": labels, "StatPos": states[0], "StatNeg": states[1]}
        value, *states = oarlock.ops.auc(**given, **attrs)
    assert value == pytest.approx(area(*BATCH.values(), 0, 0)["AUC"])


test_refusals = refusals(
    ("nce", "[0, 5)", NCE | {"Label": ints(0, 1, 5), "num_total_classes": 5}),
    ("hierarchical_sigmoid", "[0, 5)", inputs | {"num_classes": 5}),
    ("gumbel_softmax", "must be positive", {"X": normal(2), "temperature": 0.0}),
)
