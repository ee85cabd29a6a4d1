"""The kernels that only an Executor takes, audited, against the same Program in float64."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fluid_support import random
from oarlock import fluid
from oarlock.fluid import layers
from optimization_support import error, flags, kernel_names, without

pytestmark = pytest.mark.usefixtures("audited_on_each_target")


def op(op_type, inputs, result="Out", others=(), **attrs):
    block = fluid.default_main_program().global_block()
    outputs = {slot: block.create_var() for slot in (result, *others)}
    block.append_op(op_type, inputs, outputs, attrs)
    return outputs[result]


def both_passes(formula, arrays, dtype):
    exe = fluid.Executor()
    with fluid.program_guard(fluid.Program()):
        inputs = [fluid.data(f"x{i}", array.shape, dtype) for i, array in enumerate(arrays)]
        feed = {x.name: array.astype(dtype) for x, array in zip(inputs, arrays)}
        for x in inputs:
            x.stop_gradient = False
        result = formula(*inputs)
        feed["arriving"] = random(*result.shape, seed=9).astype(dtype)
        gradients = fluid.gradients(result, inputs, fluid.data("arriving", result.shape, dtype))
        return exe.run(feed=feed, fetch_list=[result, *gradients]), kernel_names(exe)


def check(formula, *inputs, tolerance=5e-6):
    """Takes shapes or arrays. Returns the kernels of float32."""
    arrays = [random(*x, seed=i) if isinstance(x, tuple) else x for i, x in enumerate(inputs)]
    results, names = both_passes(formula, arrays, "float32")
    with flags(check_kernels=False):
        expected, _ = both_passes(formula, arrays, "float64")
    assert np.max([error(*pair) for pair in zip(results, expected)]) < tolerance
    return names


def convolution(image, outputs, size, pads, strides=(1, 1)):
    def formula(x, filters, bias):
        y = op("conv2d", {"Input": x, "Filter": filters}, "Output", paddings=pads, strides=strides)
        return layers.elementwise_add(y, bias, axis=1)

    names = check(formula, image, (outputs, image[1], *size), (outputs,), tolerance=1e-5)
    return [name.split("/")[1].split(":")[0] for name in names if name.startswith("prim.conv")]


@pytest.mark.parametrize(
    ("image", "outputs", "size", "pads"),
    [
        ((3, 16, 16, 16), 16, 3, [1, 1]),
        ((4, 29, 15, 11), 31, 3, [1, 1]),
        ((9, 32, 10, 10), 80, 3, [0, 0]),
        ((2, 32, 13, 19), 16, 3, [3, 0, 1, 2]),
        ((24, 16, 4, 4), 32, 3, [1, 1]),
        ((20, 20, 12, 12), 50, 5, [0, 0]),
        ((2, 30, 11, 14), 32, 5, [2, 2]),
        ((16, 32, 9, 11), 29, 5, [1, 0, 0, 2]),
    ],
)
def test_winograd(image, outputs, size, pads):
    assert convolution(image, outputs, (size, size), pads) == ["winograd"] * 3


@pytest.mark.parametrize(
    ("image", "outputs", "size", "pads", "strides"),
    [
        ((5, 1, 28, 28), 20, (5, 5), [0, 0], [1, 1]),
        ((3, 3, 17, 9), 19, (3, 2), [1, 0, 2, 1], [2, 1]),
        ((2, 4, 6, 7), 82, (4, 4), [5, 6], [3, 2]),
        ((2, 2, 2, 3), 17, (7, 7), [3, 3], [1, 1]),
        ((7, 33, 9, 10), 48, (1, 1), [0, 0], [2, 3]),
        ((2, 16, 40, 40), 16, (1, 1), [1, 1], [2, 2]),
    ],
)
def test_patches(image, outputs, size, pads, strides):
    assert convolution(image, outputs, size, pads, strides) == ["patches"] * 3


@pytest.mark.parametrize(
    ("image", "size", "pads"),
    [((9, 7, 19, 37), (3, 3), [1, 1]), ((2, 3, 2, 16), (2, 5), [3, 0, 1, 4])],
)
def test_plain_depthwise(image, size, pads):
    def formula(x, filters, bias):
        y = op("conv2d", {"Input": x, "Filter": filters}, "Output", paddings=pads, groups=image[1])
        return layers.elementwise_add(y, bias, axis=1)

    shapes = image, (image[1], 1, *size), image[1:2]
    assert "prim.conv/depthwise" in check(formula, *shapes)
    with without("plain_depthwise"):
        assert "prim.conv/depthwise" not in check(formula, *shapes)


@pytest.mark.parametrize(("rows", "depth", "columns"), [(8, 9, 8), (103, 300, 83), (29, 31, 530)])
@pytest.mark.parametrize("transposed", list(itertools.product([False, True], repeat=2)), ids=str)
def test_blocked_products(rows, depth, columns, transposed):
    shapes = [s[::-1] if t else s for s, t in zip([(rows, depth), (depth, columns)], transposed)]
    names = check(lambda x, y, bias: layers.matmul(x, y, *transposed) + bias, *shapes, (columns,))
    assert names.count("prim.matmul/blocked") == 3
    assert not any(name.startswith(("prim.add", "prim.copy")) for name in names)


@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))), ids=str)
def test_stacks_in_any_layout(axes):
    def formula(x, y):
        return layers.transpose(
            layers.matmul(layers.transpose(x, np.argsort(axes).tolist()), y), axes
        )

    names = check(formula, tuple((9, 17, 18)[axis] for axis in axes), (1, 18, 19))
    assert "prim.matmul/blocked" in names


def test_the_heads_of_attention_are_not_copied():
    def formula(*inputs):
        q, k, v = (layers.transpose(x, [0, 2, 1, 3]) for x in inputs)
        weights = layers.softmax(layers.matmul(q, k, transpose_y=True, alpha=0.25))
        return layers.transpose(layers.matmul(weights, v), [0, 2, 1, 3])

    assert "prim.copy/strided" not in check(formula, *[(3, 20, 4, 16)] * 3)


def batch_norm(x, scale, bias, layout, frozen=False):
    ones = layers.ones(scale.shape, scale.dtype)
    inputs = {"X": x, "Scale": scale, "Bias": bias, "Mean": ones, "Variance": ones * 2}
    statistics = ["MeanOut", "VarianceOut", "SavedMean", "SavedVariance"]
    return op("batch_norm", inputs, "Y", statistics, data_layout=layout, use_global_stats=frozen)


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("after", ["nothing", "relu", "residual"])
@pytest.mark.parametrize(
    ("shape", "layout"),
    [
        ((3, 5, 50, 47), "NCHW"),
        ((5, 13, 11, 37), "NHWC"),
        ((300, 19), "NCHW"),
        ((4, 9, 9, 1), "NHWC"),
    ],
)
def test_batch_norm(shape, layout, after, frozen):
    # A transposition between the norm and the relu would keep them apart.
    axes = [0, 3, 1, 2] if layout == "NHWC" else list(range(len(shape)))

    def formula(x, scale, bias):
        x = layers.transpose(x, axes)
        y = batch_norm(x, scale, bias, "NCHW", frozen)
        return y if after == "nothing" else layers.relu(y if after == "relu" else y + x)

    names = check(formula, shape, *[(shape[axes[1]],)] * 2, tolerance=2e-5)
    assert [name for name in names if "batch_norm" in name] == [
        "prim.batch_norm/vector" if after == "nothing" else "fused.batch_norm_relu/vector",
        "fused.batch_norm_relu_grad/vector" if after == "relu" else "prim.batch_norm_grad/vector",
    ]


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_a_large_mean_does_not_swamp_the_variance(layout):
    x = random(6, 20, 20, 20) + np.float32(1000)
    check(lambda *inputs: batch_norm(*inputs, layout), x, (20,), (20,), tolerance=1e-3)


@pytest.mark.parametrize(("shape", "groups"), [((3, 6, 49, 47), 2), ((40, 12), 2), ((2, 5, 7), 5)])
def test_group_norm(shape, groups):
    def formula(x, scale, bias):
        inputs = {"X": x, "Scale": scale, "Bias": bias}
        return op("group_norm", inputs, "Y", ["Mean", "Variance"], groups=groups)

    assert "prim.group_norm_grad/vector" in check(formula, shape, *[shape[1:2]] * 2)


@pytest.mark.parametrize("classes", [2, 16, 3001])
def test_cross_entropy(classes):
    def formula(x):
        labels = layers.assign(np.array([[0], [classes - 1], [-100], [1]] * 3))
        return layers.softmax_with_cross_entropy(x, labels)

    names = check(formula, random(12, classes) * 20)
    assert {"fused.log_softmax_at/vector", "fused.log_softmax_at_grad/vector"} <= set(names)


@pytest.mark.parametrize("size", [5, 70])
def test_lstm_in_both_directions_with_lengths(size):
    def formula(x, hidden, cell, *weights):
        block = x.block
        out, *states = (block.create_var() for _ in range(3))
        lengths = layers.assign(np.array([6, 1, 4, 6, 2], "int32"))
        inputs = {"Input": x, "PreState": [hidden, cell], "WeightList": list(weights)}
        attrs = {"mode": "LSTM", "hidden_size": size, "is_bidirec": True}
        block.append_op(
            "rnn", inputs | {"SequenceLength": lengths}, {"Out": out, "State": states}, attrs
        )
        return layers.concat([layers.reshape(v, [-1]) for v in (out, *states)])

    shapes = [*[(4 * size, 3), (4 * size, size)] * 2, *[(4 * size,)] * 4]
    weights = [random(*shape, seed=i) * 0.2 for i, shape in enumerate(shapes)]
    names = check(formula, (6, 5, 3), (2, 5, size), (2, 5, size), *weights)
    assert names.count("prim.lstm_steps/vector") == names.count("prim.lstm_steps_grad/vector") == 2


def test_a_chain_gives_the_bits_of_its_ops_in_any_layout():
    def formula(x, turned, row, column):
        y = layers.transpose(turned, [2, 0, 1])
        return layers.gelu(y * row - x) / (layers.exp(column) + x * x)

    shapes = [(19, 31, 37), (31, 37, 19), (37,), (19, 1, 1)]
    assert "fused.chain/blocks" in check(formula, *shapes)
    arrays = [random(*shape) for shape in shapes]
    arrays[0][3, 4, 5:8] = np.nan, np.inf, -np.inf
    fused, _ = both_passes(formula, arrays, "float32")
    with without("fuse_elementwise"):
        apart, _ = both_passes(formula, arrays, "float32")
    # The sums of the last two go in the order of their input's layout.
    for got, expected in zip(fused[:3], apart):
        assert_array_equal(got, expected)


@pytest.mark.parametrize("axes", [(2, 1, 0), (1, 2, 0), (0, 2, 1)], ids=str)
def test_a_transposition_moves_bits_unchanged(exe, axes):
    x = np.random.default_rng(0).integers(-(2**31), 2**31, (17, 70, 35), "int32")
    y = layers.transpose(fluid.data("x", x.shape, "int32"), axes)
    assert_array_equal(exe.run(feed={"x": x}, fetch_list=[y])[0], x.transpose(axes))


@pytest.mark.parametrize("chance", [0, 1e-3, 0.5, 1])
def test_a_mask_is_fair_whatever_the_threads(exe, chance):
    y = layers.dropout(layers.ones([100_001], "float32"), chance, seed=5)
    (kept,) = exe.run(fetch_list=[y])
    with flags(num_threads=1):
        assert_array_equal(exe.run(fetch_list=[y])[0], kept)
    for sample, expected in [(kept, 1 - chance), (kept[1::2] * kept[:-1:2], (1 - chance) ** 2)]:
        assert abs(sample.mean() - expected) <= 5 * np.sqrt(expected * (1 - expected) / sample.size)


def test_bfloat16_rounds_to_even_and_keeps_nan(exe):
    bits = [0x3F808000, 0x3F818000, 0x3F808001, 0x7F7FFFFF, 0xFF800000, 0x7F800001, 0xFFFFFFFF]
    y = layers.cast(layers.cast(fluid.data("x", [70]), "bfloat16"), "float32")
    (got,) = exe.run(feed={"x": np.array(bits * 10, "uint32").view("float32")}, fetch_list=[y])
    assert_array_equal(got, [1, 1 + 2**-6, 1 + 2**-7, np.inf, -np.inf, np.nan, np.nan] * 10)
