"""Random training programs give the same results with the optimizations as without them."""

from random import Random

import numpy as np
import pytest

import oarlock
from oarlock import fluid
from oarlock.fluid import layers
from optimization_support import OPTIMIZATIONS, error, flags, kernel_names, without


class RandomProgram:
    """Images through some layers, then their pixels as a sequence through others, then a loss."""

    def __init__(self, seed):
        self.draw, self.values = Random(seed), []
        self.main, self.startup = fluid.Program(), fluid.Program()
        with fluid.program_guard(self.main, self.startup), fluid.unique_name.guard():
            sizes = ([4, 6], [3, 16, 20], [8, 11], [8, 13])
            self.shape = [self.draw.choice(choices) for choices in sizes]
            x = fluid.data("x", self.shape)
            x.stop_gradient = False
            x = self.grown(x, [self.convolution, self.convolution, self.norm, self.norm, self.pool])
            x = layers.transpose(layers.reshape(x, [0, 0, -1]), [0, 2, 1])
            x = self.grown(x, [self.dense, self.attention])
            self.results = [
                self.loss(x),
                *self.draw.sample(self.values, self.draw.choice([0, 0, 2])),
            ]
            _, pairs = fluid.optimizer.Momentum(0.1, 0.9).minimize(self.results[0])
            self.gradients = [*(gradient for _, gradient in pairs), "x@GRAD"]

    def grown(self, x, kinds):
        for _ in range(self.draw.randint(3, 6)):
            x = self.draw.choice([*kinds, self.elementwise, self.elementwise])(x)
            self.values.append(x)
        return x

    def earlier(self, like):
        return self.draw.choice([like, *(v for v in self.values if v.shape == like.shape)])

    def convolution(self, x):
        size, channels = self.draw.choice([1, 3, 3, 5]), self.draw.choice([x.shape[1], 16, 20])
        bias = self.draw.choice([False, fluid.initializer.Normal()])
        return layers.conv2d(
            x, channels, size, self.draw.choice([1, 1, 1, 2]), size // 2, bias_attr=bias
        )

    def norm(self, x):
        start = fluid.initializer.Normal(0.3, 0.5)
        frozen = self.draw.random() < 0.2
        y = layers.batch_norm(x, param_attr=start, bias_attr=start, use_global_stats=frozen)
        y = self.draw.choice(
            [lambda: y, lambda: y + self.earlier(y), lambda: self.earlier(y) + y]
        )()
        y = self.draw.choice([layers.relu, layers.relu, layers.tanh])(y)
        return self.convolution(y) if self.draw.random() < 0.5 else y

    def pool(self, x):
        return layers.pool2d(x, 3, "avg", 1, 1)

    def dense(self, x):
        act = self.draw.choice([None, "gelu", "sigmoid"])
        return layers.fc(
            x, self.draw.choice([16, 24]), 2, bias_attr=fluid.initializer.Normal(), act=act
        )

    def attention(self, x):
        heads = layers.transpose(layers.reshape(layers.fc(x, 24, 2), [0, 0, 2, 12]), [0, 2, 1, 3])
        weights = layers.softmax(layers.matmul(heads, heads, transpose_y=True, alpha=0.2))
        mixed = layers.transpose(layers.matmul(weights, heads), [0, 2, 1, 3])
        return layers.reshape(mixed, [0, 0, 24])

    def elementwise(self, x):
        other = self.earlier(x)
        axis = self.draw.randrange(len(x.shape))
        forms = [
            lambda: layers.tanh(x) * other + 0.5,
            lambda: x / (layers.exp(layers.sin(other)) + 1),
            lambda: layers.dropout(layers.swish(x), 0.3) + other,
            lambda: layers.elu(x - layers.reduce_mean(other, axis, keep_dim=True), 0.5),
            lambda: layers.cast(layers.cast(x, "float64"), "float32") + other,
            lambda: layers.softmax(x * 0.5, axis=axis) + layers.sigmoid(other),
        ]
        return self.draw.choice(forms)()

    def loss(self, x):
        self.labels = [*x.shape[:2], 1]
        label = fluid.data("label", self.labels, "int64")
        losses, softmax = layers.softmax_with_cross_entropy(
            x, label, ignore_index=1, return_softmax=True
        )
        self.values.append(softmax)
        return layers.mean(losses)

    def run(self, seed):
        """One step: its forward results, its gradients and stored values, and its Plan."""
        oarlock.seed(seed)
        random, exe, scope = np.random.default_rng(seed), fluid.Executor(), fluid.Scope()
        feed = {
            "x": random.standard_normal(self.shape, "f"),
            "label": random.integers(3, size=self.labels),
        }
        exe.run(self.startup, scope=scope)
        arrays = exe.run(self.main, feed, [*self.results, *self.gradients], scope=scope)
        arrays += [np.array(scope.var(name).get_tensor()) for name in scope.local_var_names()]
        plan = (kernel_names(exe), exe._last_report.arena_bytes)
        return arrays[: len(self.results)], arrays[len(self.results) :], plan


def compare(program, *names):
    """Returns whether those optimizations change the Plan."""
    # Rounding may put a value on the other side of a relu's corner, but not for three inputs.
    for seed in range(3):
        forward, backward, plan = program.run(seed)
        with without(*names):
            expected_forward, expected_backward, plain_plan = program.run(seed)
        assert np.max([error(*pair) for pair in zip(forward, expected_forward)]) < 1e-4
        if np.max([error(*pair, 1e-2) for pair in zip(backward, expected_backward)]) < 2e-4:
            return plan != plain_plan
    pytest.fail(f"the gradients differ without {names}")


@pytest.mark.parametrize("seed", range(60))
def test_all_optimizations_keep_the_results(seed):
    with flags(check_kernels=seed % 4 == 0, num_threads=1 + seed % 2):
        assert compare(RandomProgram(seed), *OPTIMIZATIONS)


# These need programs of their own, which other files have.
RARE = {"keep_halves", "plain_depthwise", "recognize_functions", "fuse_attention"}
RARE |= {"integer_products", "pack_weights", "fuse_bottlenecks"}


@pytest.mark.parametrize("name", sorted(set(OPTIMIZATIONS) - RARE))
def test_each_is_met_and_can_be_switched_off_alone(name):
    with flags(num_threads=2):
        assert any(compare(RandomProgram(seed), name) for seed in range(60))
