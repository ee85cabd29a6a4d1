"""Layers hand the right slots and attributes to their ops. The ops have tests of their own."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fluid_support import check_gradients, op_types, random, start, value_of
from oarlock import fluid, ops
from oarlock.fluid import layers as L

X = random(2, 4, 6, dtype="float64")
Y = random(2, 4, 6, dtype="float64", seed=1)
P = np.exp(X) / np.exp(X).sum(-1, keepdims=True)
IMAGE = random(2, 4, 6, 6, dtype="float64")
VOLUME = IMAGE.reshape(2, 2, 4, 3, 6)
LABEL = np.arange(8).reshape(2, 4, 1) % 6
PICKED = np.take_along_axis(P, LABEL, -1)
c = L.assign


def n(*values):
    return c(np.array(values, "int32"))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def normalized(x, axes, epsilon=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def huber(r, delta):
    return np.where(abs(r) < delta, r * r / 2, delta * (abs(r) - delta / 2))


CASES = {
    "abs": (lambda: L.abs(c(X)), abs(X)),
    "erf": (lambda: L.erf(c(P)), np.vectorize(math.erf)(P)),
    "log1p": (lambda: L.log1p(c(P)), np.log1p(P)),
    "leaky_relu": (lambda: L.leaky_relu(c(X), 0.3), np.where(X > 0, X, 0.3 * X)),
    "relu6": (lambda: L.relu6(c(X), 0.5), X.clip(0, 0.5)),
    "elu": (lambda: L.elu(c(X), 2), np.where(X > 0, X, 2 * np.expm1(X))),
    "gelu": (
        lambda: L.gelu(c(X), True),
        X / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (X + 0.044715 * X**3))),
    ),
    "swish": (lambda: L.swish(c(X), 2), X * sigmoid(2 * X)),
    "stanh": (lambda: L.stanh(c(X), 2, 3), 3 * np.tanh(2 * X)),
    "hard_shrink": (lambda: L.hard_shrink(c(X)), X * (abs(X) > 0.5)),
    "softshrink": (lambda: L.softshrink(c(X), 0.2), X - X.clip(-0.2, 0.2)),
    "hard_sigmoid": (lambda: L.hard_sigmoid(c(X), 0.5, 0.1), (X / 2 + 0.1).clip(0, 1)),
    "hard_swish": (lambda: L.hard_swish(c(X), 2, 4, 1), X * (X + 1).clip(0, 2) / 4),
    "pow": (lambda: L.pow(c(X), c(3.0)), X**3),
    "softmax": (lambda: L.softmax(c(X.T), axis=0), P.T),
    "log_softmax": (lambda: L.log_softmax(c(X)), np.log(P)),
    "elementwise": (
        lambda: L.elementwise_sub(c(X), c(Y[0, :, 0]), 1, "relu"),
        (X - Y[0, :, :1]).clip(0),
    ),
    "logical": (
        lambda: L.logical_xor(L.less_than(c(X), c(Y)), L.logical_not(c(X > 0))),
        (X < Y) ^ (X <= 0),
    ),
    "reduce all": (lambda: L.reduce_sum(c(X)), [X.sum()]),
    "reduce axis 0": (lambda: L.reduce_max(c(X), 0), X.max(0)),
    "reduce axes": (lambda: L.reduce_mean(c(X), [0, -1], True), X.mean((0, 2), keepdims=True)),
    "scale": (lambda: L.scale(c(X), 2, 1, False, "abs"), abs(2 * (X + 1))),
    "clip": (lambda: L.clip(c(X), -0.1, 0.2), X.clip(-0.1, 0.2)),
    "increment": (lambda: L.increment(n(4), 2, in_place=False), [6]),
    "sum": (lambda: L.sum([c(X), c(Y)]), X + Y),
    "mul": (lambda: L.mul(c(X), c(Y[0].T), 2), X @ Y[0].T),
    "matmul": (lambda: L.matmul(c(X), c(Y), False, True, 2), 2 * X @ Y.transpose(0, 2, 1)),
    "topk": (lambda: L.topk(c(X), 2)[1], np.argsort(-X)[..., :2]),
    "cast": (lambda: L.cast(c(X), "int32"), X.astype("int32")),
    "fill_constant": (
        lambda: L.fill_constant([2, n(3)], "int64", 2**53 + 1) - 2**53,
        np.ones((2, 3)),
    ),
    "fill_constant by tensors": (lambda: L.fill_constant(n(1, 2), "float64", n(7)), [[7, 7]]),
    "batch_size_like": (
        lambda: L.fill_constant_batch_size_like(c(X), [1, -1], "int32", 3, 1, 1),
        [[3] * 4],
    ),
    "ones_like": (lambda: L.ones_like(c(X)) + L.zeros_like(c(X)), np.ones_like(X)),
    "uniform_random": (
        lambda: L.uniform_random([3], "float64", 2, 5, 7),
        ops.uniform_random(shape=[3], dtype=6, min=2, max=5, seed=7),
    ),
    "gaussian_random": (
        lambda: L.gaussian_random([3], 2, 5, 7),
        ops.gaussian_random(shape=[3], mean=2, std=5, seed=7),
    ),
    "reshape": (lambda: L.reshape(c(X), [0, n(3), -1]), X.reshape(2, 3, 8)),
    "actual_shape": (lambda: L.reshape(c(X), [-1, 48], n(1, 48), "abs"), abs(X).reshape(1, 48)),
    "flatten": (lambda: L.flatten(c(X), 2), X.reshape(8, 6)),
    "squeeze": (lambda: L.squeeze(L.unsqueeze(c(X), [0, n(2)]), [0]), X[:, None]),
    "transpose": (lambda: L.transpose(c(X), [2, 0, 1]), X.transpose(2, 0, 1)),
    "shape": (lambda: L.shape(c(X)), X.shape),
    "concat": (lambda: L.concat([c(X), c(Y)], n(1)), np.concatenate([X, Y], 1)),
    "split": (lambda: L.split(c(X), 3)[1], X[..., 2:4]),
    "split by an array": (lambda: L.split(c(X), np.array([1, 5]))[1], X[..., 1:]),
    "split sections": (lambda: L.split(c(X), [n(1), -1], 1)[1], X[:, 1:]),
    "slice": (lambda: L.slice(c(X), [1, 2], [1, n(2)], n(3, 99)), X[:, 1:3, 2:]),
    "expand": (lambda: L.expand(c(X), [2, n(1), 3]), np.tile(X, [2, 1, 3])),
    "dropout": (lambda: L.dropout(c(X), 0.25, is_test=True), X * 0.75),
    "position": (
        lambda: L.add_position_encoding(c(X), 2, 3),
        ops.add_position_encoding(X=X, alpha=2, beta=3),
    ),
    "pool2d": (
        lambda: L.pool2d(c(IMAGE), [2, 3], "avg", [2, 3]),
        IMAGE.reshape(2, 4, 3, 2, 2, 3).mean((3, 5)),
    ),
    "pool2d global": (
        lambda: L.pool2d(c(IMAGE), global_pooling=True, data_format="NHWC"),
        IMAGE.max((1, 2), keepdims=True),
    ),
    "pool2d ceil": (
        lambda: L.pool2d(c(IMAGE), 4, "max", 4, ceil_mode=True)[..., 1, 1],
        IMAGE[..., 4:, 4:].max((2, 3)),
    ),
    "pool3d": (lambda: L.pool3d(c(VOLUME), [4, 1, 1]), VOLUME.max(2, keepdims=True)),
    "adaptive_pool2d": (
        lambda: L.adaptive_pool2d(c(IMAGE), [6, 2]),
        IMAGE.reshape(2, 4, 6, 2, 3).max(-1),
    ),
    "adaptive_pool3d": (
        lambda: L.adaptive_pool3d(c(VOLUME), 1, "avg"),
        VOLUME.mean((2, 3, 4), keepdims=True),
    ),
    "unfold": (lambda: L.unfold(c(IMAGE), 1, 2), IMAGE[..., ::2, ::2].reshape(2, 4, 9)),
    "batch_norm": (
        lambda: L.batch_norm(c(IMAGE), "relu", data_layout="NHWC"),
        normalized(IMAGE, (0, 1, 2)).clip(0),
    ),
    "batch_norm bare": (
        lambda: L.batch_norm(c(X), param_attr=False, bias_attr=False),
        normalized(X, (0, 2)),
    ),
    "layer_norm": (
        lambda: L.layer_norm(c(X), begin_norm_axis=2, epsilon=0.1),
        normalized(X, 2, 0.1),
    ),
    "group_norm": (
        lambda: L.group_norm(c(X), 2),
        normalized(X.reshape(2, 2, 12), 2).reshape(X.shape),
    ),
    "instance_norm": (lambda: L.instance_norm(c(IMAGE)), normalized(IMAGE, (2, 3))),
    "lrn": (lambda: L.lrn(c(IMAGE), 1, alpha=0.5), IMAGE / (1 + 0.5 * IMAGE**2) ** 0.75),
    "cross_entropy": (
        lambda: L.cross_entropy(c(P), c(LABEL), ignore_index=2),
        -np.log(PICKED) * (LABEL != 2),
    ),
    "soft labels": (
        lambda: L.cross_entropy(c(P), c(P), True),
        -(P * np.log(P)).sum(-1, keepdims=True),
    ),
    "softmax loss": (lambda: L.softmax_with_cross_entropy(c(X), c(LABEL)), -np.log(PICKED)),
    "its softmax": (
        lambda: L.softmax_with_cross_entropy(c(X), c(LABEL), return_softmax=True)[1],
        P,
    ),
    "sigmoid loss": (
        lambda: L.sigmoid_cross_entropy_with_logits(c(X), c(P)),
        np.logaddexp(0, X) - X * P,
    ),
    "mse_loss": (lambda: L.mse_loss(c(X), c(Y)), [((X - Y) ** 2).mean()]),
    "log_loss": (lambda: L.log_loss(c(P), c(P * 0 + 1), 0.1), -np.log(P + 0.1)),
    "huber_loss": (lambda: L.huber_loss(c(X), c(Y), 0.5), huber(X - Y, 0.5)),
    "smooth_l1": (
        lambda: L.smooth_l1(c(X), c(Y), c(P), c(Y)),
        (huber((X - Y) * P, 1) * Y).sum((1, 2))[:, None],
    ),
    "kldiv_loss": (lambda: L.kldiv_loss(c(X), c(P), "none"), P * (np.log(P) - X)),
    "accuracy": (lambda: L.accuracy(c([[3.0, 2, 1], [3, 1, 2]]), c([[1], [1]]), k=2), [0.5]),
    "a + b": (lambda: 1 + c(X) + c(Y) - 2, X + Y - 1),
    "1 - a": (lambda: 1 - (-c(X)) * 3, 1 + 3 * X),
    "a / b": (lambda: 2 / c(X) / 3, 2 / X / 3),
    "a ** b": (lambda: 2 ** c(X) ** 2, 2 ** (X**2)),
    "a // b": (lambda: n(-7, 7) // 2 + 9 % n(4, -4), [-3, 0]),
    "a @ b": (lambda: Y[0].T @ c(X[0]) @ c(Y[1].T), Y[0].T @ X[0] @ Y[1].T),
    "array * a": (lambda: Y * c(X) * np.float32(2), X * Y * 2),
    "integers * 0.5": (lambda: n(1, 3) * 0.5, [0.5, 1.5]),
    "right side is cast": (lambda: c(X) * n(2), X * 2),
    "comparisons": (
        lambda: L.concat([n(1, 2) == 2, n(1, 2) != 2, n(1, 2) <= 1, n(1, 2) > 1.5]),
        [0, 1, 1, 0, 1, 0, 0, 1],
    ),
    "rank 0": (lambda: c(np.float64(3)) / 2, np.float64(1.5)),
    "a[i]": (lambda: c(X)[-1, 1:, :-2], X[-1, 1:, :-2]),
    "a[..., i]": (lambda: c(X)[..., n(2)], X[..., 2]),
    "a[:]": (lambda: c(X)[:], X),
}


@pytest.mark.parametrize("case", CASES)
def test_value_and_declared_shape(exe, case):
    build, expected = CASES[case]
    out = build()
    start(exe)
    (result,) = exe.run(fetch_list=[out])
    assert result.shape == np.shape(expected)
    assert all(
        declared in (-1, size) for declared, size in zip(out.shape, result.shape, strict=True)
    )
    assert_allclose(result, expected, 1e-7, 1e-12)


def test_a_shorter_operand_is_aligned_by_its_batch(exe):
    out = fluid.data("x", [None, 2, 1]) * fluid.data("mask", [None, 2])
    x, mask = random(3, 2, 1), random(3, 2)
    assert_allclose(exe.run(feed={"x": x, "mask": mask}, fetch_list=[out])[0], x * mask[..., None])


def test_fc_of_several_inputs(exe):
    out = L.fc(
        [c(X), c(IMAGE)], 5, num_flatten_dims=2, bias_attr=fluid.initializer.Normal(), act="tanh"
    )
    assert op_types()[2:] == ["mul", "mul", "sum", "elementwise_add", "tanh"]
    start(exe)
    first, second, bias = (value_of(f"fc_0.{name}") for name in ("w_0", "w_1", "b_0"))
    assert_allclose(
        exe.run(fetch_list=[out])[0], np.tanh(X @ first + IMAGE.reshape(2, 4, 36) @ second + bias)
    )


def test_embeddings(exe):
    ids = fluid.data("ids", [None, 1], "int64")
    outs = [
        make(ids, [5, 3], padding_idx=-1, param_attr="table")
        for make in (L.embedding, fluid.embedding)
    ]
    assert [out.shape for out in outs] == [(-1, 3), (-1, 1, 3)]
    start(exe)
    for result in exe.run(feed={"ids": [[2], [4]]}, fetch_list=outs):
        assert_allclose(result.reshape(2, 3), [value_of("table")[2], [0, 0, 0]])


@pytest.mark.parametrize(
    ("padding", "pads"),
    [
        (1, [(1, 1), (1, 1)]),
        ([1, 2], [(1, 1), (2, 2)]),
        ([1, 0, 2, 3], [(1, 0), (2, 3)]),
        ([[0, 0], [1, 0], [2, 3], [0, 0]], [(1, 0), (2, 3)]),
        ("same", [(1, 1), (0, 1)]),
        ("VALID", [(0, 0), (0, 0)]),
    ],
)
def test_conv2d_paddings_with_channels_last(exe, padding, pads):
    bias = fluid.initializer.Normal()
    out = L.conv2d(c(IMAGE), 5, [3, 2], padding=padding, bias_attr=bias, data_format="NHWC")
    start(exe)
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(IMAGE, [(0, 0), *pads, (0, 0)]), (3, 2), (1, 2)
    )
    expected = np.einsum("nhwcij,ocij->nhwo", windows, value_of("conv2d_0.w_0"))
    assert_allclose(exe.run(fetch_list=[out])[0], expected + value_of("conv2d_0.b_0"), atol=1e-12)


CONVOLUTIONS = {
    "groups": (lambda: L.conv2d(c(IMAGE), 6, 2, 2, 0, 2, groups=2), (6, 2, 2, 2), (2, 6, 2, 2)),
    "3d": (lambda: L.conv3d(c(VOLUME), 3, 2), (3, 2, 2, 2, 2), (2, 3, 3, 2, 5)),
    "transpose": (
        lambda: L.conv2d_transpose(c(IMAGE), 2, None, 2, stride=2, groups=2),
        (4, 1, 2, 2),
        (2, 2, 12, 12),
    ),
    "output_size": (
        lambda: L.conv2d_transpose(c(IMAGE), 1, [11, 12], padding=1, stride=2),
        (4, 1, 3, 4),
        (2, 1, 11, 12),
    ),
    "3d transpose": (
        lambda: L.conv3d_transpose(c(VOLUME), 1, filter_size=2),
        (2, 1, 2, 2, 2),
        (2, 1, 5, 4, 7),
    ),
}


@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_convolution_shapes_and_gradients(exe, case):
    build, filter_shape, shape = CONVOLUTIONS[case]
    out = build()
    assert (out.block.all_parameters()[0].shape, out.shape) == (filter_shape, shape)
    check_gradients(exe, L.mean(L.tanh(out)), [{}])


def test_deformable_conv_without_offsets_is_conv2d(exe):
    shared = {"num_filters": 3, "filter_size": 3, "param_attr": "w", "bias_attr": False}
    offset, mask = c(np.zeros((2, 18, 4, 4))), c(np.full((2, 9, 4, 4), 0.5))
    outs = [
        L.conv2d(c(IMAGE), **shared),
        L.deformable_conv(c(IMAGE), offset, mask, **shared) * 2,
        L.deformable_conv(c(IMAGE), offset, None, modulated=False, **shared),
    ]
    start(exe)
    plain, *others = exe.run(fetch_list=outs)
    assert_allclose(others, [plain, plain], atol=1e-12)


def test_batch_norm_keeps_running_statistics(exe):
    L.batch_norm(c(X), momentum=0.75, moving_mean_name="mean", moving_variance_name="variance")
    start(exe)
    exe.run()
    assert_allclose(value_of("mean"), 0.25 * X.mean((0, 2)))
    assert_allclose(value_of("variance"), 0.75 + 0.25 * X.var((0, 2)))


def test_nets(exe):
    x = fluid.nets.simple_img_conv_pool(fluid.data("x", [None, 1, 20, 20]), 4, 5, 2, 2, act="relu")
    out = fluid.nets.img_conv_group(
        x,
        [5, 6],
        2,
        conv_act="tanh",
        conv_with_batchnorm=[True, False],
        conv_batchnorm_drop_rate=0.1,
        pool_stride=2,
    )
    assert (x.shape, out.shape) == ((-1, 4, 8, 8), (-1, 6, 4, 4))
    assert " ".join(op for op in op_types() if op != "elementwise_add") == (
        "conv2d relu pool2d conv2d batch_norm tanh dropout conv2d tanh pool2d"
    )


@pytest.mark.parametrize(
    ("build", "kind", "message"),
    [
        (lambda x: L.fc(X, 3), TypeError, "fc: the input must be a Variable"),
        (lambda x: L.fc(x, 3), ValueError, "fc: .*known size at axis 2"),
        (lambda x: L.fc(c(X), -3), ValueError, "fc_0.w_0.*-3"),
        (lambda x: L.fc(c(X), 3, act="rellu"), ValueError, "Did you mean 'relu'"),
        (lambda x: L.fc(c(X), 3, param_attr=0.5), TypeError, "ParamAttr.*0.5"),
        (lambda x: L.conv2d(x, 3, 3), ValueError, "conv2d: .*rank 4"),
        (lambda x: L.conv2d(c(IMAGE), 3, 3, groups=3), ValueError, "the 4 input channels"),
        (lambda x: L.conv2d(c(IMAGE), 3, [1, 2, 3]), ValueError, "filter_size"),
        (
            lambda x: L.conv2d(c(IMAGE), 3, 3, padding=[[1, 1]] * 4),
            ValueError,
            "zeros for the batch",
        ),
        (lambda x: L.conv2d(c(IMAGE), 3, 3, data_format="NWHC"), ValueError, "'NWHC'"),
        (lambda x: L.conv2d_transpose(c(IMAGE), 3), ValueError, "filter_size is needed"),
        (lambda x: L.pool2d(c(IMAGE)), ValueError, "op 'pool2d'.*-1"),
        (
            lambda x: L.adaptive_pool2d(x, 2, require_index=True),
            NotImplementedError,
            "require_index",
        ),
        (
            lambda x: L.embedding(x, [5, 2], is_distributed=True),
            NotImplementedError,
            "is_distributed",
        ),
        (lambda x: L.embedding(x, [5, 2], padding_idx=5), ValueError, "padding_idx"),
        (lambda x: L.square_error_cost(c(X[0, :, :1]), c(X[0, :, 0])), ValueError, "does not fit"),
        (lambda x: L.relu(X), TypeError, "op 'relu': slot X takes Variables"),
        (lambda x: x + "1", TypeError, "unsupported operand"),
        (lambda x: bool(x > 0), TypeError, "no truth value"),
        (lambda x: list(x), TypeError, "cannot iterate"),
        (lambda x: x[:, 4], IndexError, "index 4"),
        (lambda x: x[::2], NotImplementedError, "step 1"),
    ],
)
def test_bad_arguments(exe, build, kind, message):
    with pytest.raises(kind, match=message):
        build(fluid.data("x", [None, 4, None]))
