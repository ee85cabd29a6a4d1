"""What surrounds an update: schedules, clipping, averages, wrappers and mixed precision."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fluid_support import op_types, parameter, random, start, value_of
from oarlock import fluid
from oarlock.fluid import clip, layers, optimizer
from oarlock.fluid.contrib import mixed_precision

SCHEDULES = [
    (layers.exponential_decay, (0.1, 3, 0.5), lambda t: 0.1 * 0.5 ** (t / 3)),
    (layers.exponential_decay, (0.1, 3, 0.5, True), lambda t: 0.1 * 0.5 ** (t // 3)),
    (layers.natural_exp_decay, (0.1, 3, 0.5), lambda t: 0.1 * math.exp(-0.5 * t / 3)),
    (layers.inverse_time_decay, (0.1, 3, 0.5), lambda t: 0.1 / (1 + 0.5 * t / 3)),
    (layers.polynomial_decay, (1.0, 4, 0.2, 2), lambda t: 0.8 * (1 - min(t, 4) / 4) ** 2 + 0.2),
    (layers.piecewise_decay, ([2, 5], [3.0, 2.0, 1.0]), lambda t: 3 - (t >= 2) - (t >= 5)),
    (layers.cosine_decay, (0.1, 2, 5), lambda t: 0.05 * (math.cos(t // 2 * math.pi / 5) + 1)),
    (layers.noam_decay, (16, 3), lambda t: min((t + 1) ** -0.5, (t + 1) * 3**-1.5) / 4),
    (layers.linear_lr_warmup, (0.7, 4, 0.1, 0.5), lambda t: 0.1 + 0.1 * t if t < 4 else 0.7),
]


@pytest.mark.parametrize(("schedule", "arguments", "rate"), SCHEDULES)
def test_a_schedule_follows_its_formula_and_testing_does_not_advance_it(
    exe, schedule, arguments, rate
):
    w = parameter("w", np.zeros(1, "float32"))
    loss = layers.mean(w)
    optimizer.SGD(schedule(*arguments)).minimize(loss)
    testing = fluid.default_main_program().clone(for_test=True)
    start(exe)
    for step in range(8):
        exe.run()
        exe.run(testing, fetch_list=[loss])
        assert_allclose(value_of(w), -sum(map(rate, range(step + 1))), 1e-5)


RULES = {
    "Adagrad": lambda: optimizer.Adagrad(0.5),
    "Adadelta": lambda: optimizer.Adadelta(1.0, epsilon=1e-2),
    "Adamax": lambda: optimizer.Adamax(0.1),
    "DecayedAdagrad": lambda: optimizer.DecayedAdagrad(0.05),
    "Dpsgd": lambda: optimizer.Dpsgd(0.2, 10.0, 16.0, 1e-3),
    "Ftrl": lambda: optimizer.Ftrl(0.5),
    "Lamb": lambda: optimizer.Lamb(0.05),
    "LarsMomentum": lambda: optimizer.LarsMomentum(0.5, 0.5, 0.05),
    "RMSProp": lambda: optimizer.RMSProp(0.05, centered=True),
}


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("is_sparse", [False, True])
def test_each_rule_learns(exe, name, is_sparse):
    rows = fluid.embedding(layers.assign(np.array([0, 2, 2])), [4, 3], is_sparse=is_sparse)
    loss = layers.mean(layers.square(rows - 0.5))
    RULES[name]().minimize(loss)
    start(exe)
    losses = [exe.run(fetch_list=[loss])[0].item() for _ in range(100)]
    assert losses[-1] < losses[0] / 4


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize(
    ("rule", "row", "dense"),
    [
        (lambda: clip.GradientClipByValue(3.5), 3.0, 3.5),
        (lambda: clip.GradientClipByNorm(2.0), 2.0, 2.0),
        (lambda: clip.GradientClipByGlobalNorm(1.0), 0.6, 0.8),
        (lambda: clip.GradientClipByGlobalNorm(9.0), 3.0, 4.0),
    ],
)
def test_clipping_sums_a_repeated_row_first(exe, rule, row, dense, is_sparse):
    zeros = fluid.ParamAttr("table", fluid.initializer.Constant(0))
    rows = fluid.embedding(layers.assign(np.array([1, 1, 1])), [2, 1], is_sparse, param_attr=zeros)
    loss = layers.reduce_sum(rows) + parameter("w", np.zeros(1, "float32")) * 4
    optimizer.SGD(1.0, grad_clip=rule()).minimize(loss)
    start(exe)
    exe.run()
    assert_allclose([*value_of("table").ravel(), *value_of("w")], [0, -row, -dense], 1e-5)


def climbing(make=lambda: optimizer.SGD(1.0)):
    """Plain SGD raises w by the feed."""
    w = parameter("w", np.zeros(1, "float32"))
    make().minimize(layers.mean(w * fluid.data("x", [1]) * -1))


def trail(exe, feeds):
    start(exe)
    return [(exe.run(feed={"x": [x]}), value_of("w").item())[1] for x in feeds]


def test_an_exponential_average_stands_in_and_leaves(exe):
    climbing()
    average = optimizer.ExponentialMovingAverage(0.5)
    average.update()
    trail(exe, [1, 1, 1])
    with average.apply(exe):
        assert_allclose(value_of("w"), (1 / 8 + 2 / 4 + 3 / 2) / (1 - 1 / 8), 1e-6)
    assert value_of("w") == 3


def test_a_model_average_stands_in_and_leaves(exe):
    climbing()
    average = optimizer.ModelAverage(1.0, 10, 20)
    trail(exe, [1, 1, 1])
    with average.apply(exe):
        assert value_of("w") == 2
    assert value_of("w") == 3


def test_lookahead_goes_part_of_the_way(exe):
    climbing(lambda: optimizer.LookaheadOptimizer(optimizer.SGD(1.0), 0.5, 2))
    assert trail(exe, [1, 3, 1, 1]) == [1, 2, 3, 3]


def test_merged_gradients_update_every_k_steps(exe):
    climbing(lambda: optimizer.GradientMergeOptimizer(optimizer.SGD(1.0), 2))
    assert trail(exe, [1, 3, 5, 7]) == [0, 2, 2, 8]


@pytest.mark.parametrize("use_bf16", [False, True])
def test_mixed_precision_learns_with_float32_weights(exe, use_bf16):
    x, rows = fluid.data("x", [None, 4]), random(32, 4)
    loss = layers.mse_loss(layers.fc(x, 1, param_attr="w"), layers.reduce_sum(x, 1, True))
    mixed_precision.decorate(optimizer.SGD(0.1), None, 128.0, use_bf16=use_bf16).minimize(loss)
    start(exe)
    for _ in range(100):
        exe.run(feed={"x": rows})
    assert "cast" in op_types()
    assert value_of("w").dtype == np.float32
    assert_allclose(value_of("w"), 1, 0.02)


def test_an_overflow_skips_the_step_and_lowers_the_scale(exe):
    loss = layers.mean(layers.fc(fluid.data("x", [None, 4]), 1, param_attr="w"))
    scaled = mixed_precision.decorate(optimizer.Adam(0.1), None, 2.0**20, 1000, 1, 2.0, 0.5)
    scaled.minimize(loss)
    start(exe)
    before = value_of("w")
    exe.run(feed={"x": random(2, 4)})
    assert_array_equal(value_of("w"), before)
    assert value_of(scaled.get_loss_scaling()) == 2**19


def test_metrics_accumulate_over_batches():
    precision, recall, auc = (
        fluid.metrics.Precision(),
        fluid.metrics.Recall(),
        fluid.metrics.Auc("a"),
    )
    for odds, labels in [([0.9, 0.8, 0.3], [1, 0, 1]), ([0.2, 0.7, 0.1], [1, 1, 0])]:
        odds, labels = np.array(odds)[:, None], np.array(labels)[:, None]
        precision.update(odds, labels)
        recall.update(odds, labels)
        auc.update(np.hstack([1 - odds, odds]), labels)
    assert_allclose([precision.eval(), recall.eval(), auc.eval()], [2 / 3, 2 / 4, 5 / 8])
