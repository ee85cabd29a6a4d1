import re
from pathlib import Path

import numpy as np
import pytest

from network_references import (
    along_channels,
    convolution,
    deconvolution,
    local_response,
    padded,
    pool,
    positive,
    random,
    sigmoid,
    signed,
    softmax,
)
from oarlock import turret
from oarlock.turret import Dimensions, ReduceOperation, ScaleMode, TopKOperation
from oarlock.turret import layers as L
from oarlock.turret.layers import builtin
from oarlock.turret.testing import build_network
from turret_support import build, check, dims, run

X, Y, P = signed(3, 4, 5, 6), signed(3, 4, 1, 6), positive(3, 4, 5, 6)
FILTERS, BIASES = signed(6, 4, 3, 2), signed(6)


def test_each_layer_has_a_test():
    sources = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    layers = {name for name in L.__all__ if name.islower()} - {"builtin"}
    assert len(layers) == 56
    assert layers - set(re.findall(r"\bL\.(\w+)", sources)) == set()


@pytest.mark.parametrize(
    ("layer", "reference", "x"),
    [
        (L.relu, lambda x: np.maximum(x, 0), X),
        (L.sigmoid, sigmoid, X),
        (L.tanh, np.tanh, X),
        (L.exp, np.exp, X),
        (L.log, np.log, P),
        (L.sqrt, np.sqrt, P),
        (L.recip, np.reciprocal, X),
        (L.abs, np.abs, X),
        (L.neg, np.negative, X),
        (L.leaky_relu, lambda x: np.maximum(x, 0.2 * x), X),
        (lambda x: L.leaky_relu(x, -0.5), lambda x: np.maximum(x, -0.5 * x), X),
        (lambda x: L.leaky_relu(x, 3), lambda x: np.maximum(x, 3 * x), X),
        (lambda x: L.unary(x, turret.UnaryOperation.RECIP), np.reciprocal, X),
        (lambda x: builtin.builtin_activation(x, builtin.ActivationType.TANH), np.tanh, X),
    ],
)
def test_layers_of_one_element(layer, reference, x):
    check(layer, [x], reference)


@pytest.mark.parametrize(
    ("layer", "reference"),
    [
        (L.sum, np.add),
        (L.prod, np.multiply),
        (L.max, np.maximum),
        (L.min, np.minimum),
        (L.sub, np.subtract),
        (L.div, np.divide),
        (L.pow, np.power),
    ],
)
def test_layers_of_two_elements(layer, reference):
    fed, op = [P if layer is L.pow else X, Y], turret.ElementWiseOperation[layer.__name__.upper()]
    check(lambda x, y: [layer(x, y), L.elementwise(x, y, op)], fed, lambda *x: [reference(*x)] * 2)


def test_folds_take_any_number_of_tensors():
    check(
        lambda *x: [L.max(*x), L.sum(x[0])],
        [X, Y, -P],
        lambda x, y, z: [np.fmax(np.fmax(x, y), z), x],
    )


@pytest.mark.parametrize("after_convolution", [False, True])
def test_scales_and_norms(after_convolution):
    mix, (mean, gamma, beta), variance = signed(4, 4, 1, 1), signed(3, 4), positive(4)
    m, g, b, v = (along_channels(each, 4) for each in (mean, gamma, beta, variance))
    for layer, reference in [
        (lambda x: L.bias(x, beta), lambda x: x + b),
        (lambda x: L.scale(x, ScaleMode.UNIFORM, scale=gamma[:1]), lambda x: x * gamma[0]),
        (
            lambda x: L.scale(x, ScaleMode.CHANNEL, beta + 5, gamma, mean),
            lambda x: (x * g + b + 5) ** m,
        ),
        (lambda x: L.scale(x, ScaleMode.ELEMENTWISE, X[0], P[0]), lambda x: x * P[0] + X[0]),
        (lambda x: L.batch_normalization(x, mean, variance), lambda x: (x - m) / (v**0.5 + 2e-5)),
        (
            lambda x: L.batch_normalization(x, mean, variance, gamma, beta, 0.1),
            lambda x: g * (x - m) / (v**0.5 + 0.1) + b,
        ),
    ]:
        check(
            lambda x, layer=layer: layer(L.convolution_2d(x, mix) if after_convolution else x),
            [X],
            lambda x, then=reference: then(
                np.einsum("nchw,kcij->nkhw", x, mix) if after_convolution else x
            ),
        )


def test_a_convolution_that_two_layers_read_keeps_its_values():
    def make(x):
        y = L.convolution_2d(x, FILTERS)
        return [L.bias(y, BIASES), y]

    def reference(x):
        y = convolution(x, FILTERS, [1, 1], [0, 0], [0, 0])
        return [y + along_channels(BIASES, 4), y]

    check(make, [X], reference)


@pytest.mark.parametrize(("stride", "padding"), [(1, 0), ((2, 3), (1, 3))])
def test_convolutions(stride, padding):
    strides, pads = (list(np.broadcast_to(each, 2)) for each in (stride, padding))
    turned, shift = FILTERS.swapaxes(0, 1), along_channels(BIASES, 4)
    check(
        lambda x: L.convolution_2d(x, FILTERS, BIASES, stride, padding),
        [X],
        lambda x: convolution(x, FILTERS, strides, pads, pads) + shift,
    )
    check(
        lambda x: L.deconvolution_2d(x, turned, BIASES, stride, padding),
        [X],
        lambda x: deconvolution(x, turned, strides, pads, pads) + shift,
    )


def test_dimensions_before_an_image_act_as_a_batch():
    def reference(x):
        y = convolution(np.vstack(x), FILTERS, [1, 1], [0, 0], [0, 0])
        return pool(np.max, y, [2, 2], [1, 1], [0, 0], [0, 0]).reshape(-1, 2, 6, 2, 4)

    check(
        lambda x: L.max_pooling_2d(L.convolution_2d(x, FILTERS), 2),
        [signed(3, 2, 4, 5, 6)],
        reference,
    )


@pytest.mark.parametrize("leading", [(), (2,)])
def test_fully_connected(leading):
    weights = signed(6, 24)
    check(
        lambda x: L.fully_connected(x, weights, BIASES),
        [signed(3, *leading, 2, 3, 4)],
        lambda x: (x.reshape(-1, *leading, 24) @ weights.T + BIASES)[..., None, None],
    )


@pytest.mark.parametrize("turns", [(False, True), (True, False)])
def test_matrix_multiply(turns):
    check(
        lambda x, y: L.matrix_multiply(x, turns[0], y, turns[1]),
        [X, P],
        lambda *pair: np.matmul(*(x.swapaxes(2, 3) if t else x for x, t in zip(pair, turns))),
    )


def test_pooling_leaves_out_the_padding():
    settings = (3, 2), (2, 1), 1

    def make(x):
        pools = L.max_pooling_2d(x, *settings), L.average_pooling_2d(x, *settings)
        return [*pools, L.max_average_blend_pooling_2d(x, *settings, 0.3)]

    def reference(x):
        a, b = (pool(f, x, *settings[:2], [1, 1], [1, 1]) for f in (np.nanmax, np.nanmean))
        return [a, b, 0.7 * a + 0.3 * b]

    check(make, [X - 1], reference)


def test_local_response_normalization():
    check(
        L.local_response_normalization,
        [X * 30],
        lambda x: local_response(x, [1], 2, 2, 2e-5, 2, 0.75),
    )
    check(
        lambda x: L.local_response_normalization(x, 3, 1, 6, 0.5),
        [X],
        lambda x: local_response(x, [1], 1, 1, 2, 1, 0.5),
    )


def test_softmax():
    check(
        lambda x: [L.softmax(x), L.softmax(x, (0, 2))],
        [X],
        lambda x: [softmax(x, 1), softmax(x, (1, 3))],
    )


def test_ragged_softmax():
    def reference(x, bounds):
        powers = np.exp(x) * (np.arange(6) < bounds)
        return powers / np.maximum(powers.sum(2, keepdims=True), 1e-9)

    check(
        L.ragged_softmax, [X[:, 0], np.arange(15, dtype=np.int32).reshape(3, 5, 1) % 8], reference
    )


@pytest.mark.parametrize(
    ("op", "f"), [*zip(ReduceOperation, (np.sum, np.prod, np.max, np.min, np.mean))]
)
def test_reduce(op, f):
    check(
        lambda x: [L.reduce(x, op, (0, 2)), L.reduce(x, op, 1, True), L.reduce(x, op, range(3))],
        [X],
        lambda x: [f(x, (1, 3)), f(x, 2, keepdims=True), f(x, (1, 2, 3))],
    )


@pytest.mark.parametrize(
    ("op", "mask", "axis"), [(TopKOperation.MAX, 4, 3), (TopKOperation.MIN, 2, 2)]
)
def test_top_k(op, mask, axis):
    def reference(x):
        order = np.argsort(-x if op is TopKOperation.MAX else x, axis).take(range(3), axis)
        return [np.take_along_axis(x, order, axis), order]

    check(lambda x: L.top_k(x, op, 3, mask), [X], reference)


@pytest.mark.parametrize("axis", range(3))
def test_gather(axis):
    check(
        lambda x, index: L.gather(x, index, axis),
        [X, random.integers(-4, 4, (3, 2, 7), np.int32)],
        lambda x, index: np.stack([np.take(*each, axis) for each in zip(x, index)]),
    )


def test_constants_serve_every_sample():
    def make(x):
        constant = x.network.add_constant(P[0].astype(float))
        return [L.concat([x, constant, x], 1), L.sub(constant, x), L.exp(constant)]

    def reference(x):
        constant = np.broadcast_to(P[0], x.shape)
        return [np.concatenate([x, constant, x], 2), constant - x, np.exp(constant)]

    check(make, [X], reference)


@pytest.mark.parametrize("x", [X, np.int32(X * 9)])
def test_moves(x):
    check(lambda x: L.split(x, [1, 4], 2), [x], lambda x: np.split(x, [1, 4], 3))
    check(lambda x: L.split(x, 2, 1), [x], lambda x: np.split(x, [2, 4], 2))
    check(lambda x: [L.split(x, 4, 0)], [x], np.copy)
    check(lambda x: L.repeat(x, 3, 1), [x], lambda x: np.repeat(x, 3, 2))
    check(lambda x: L.shuffle(x, (2, 0, 1)), [x], lambda x: x.transpose(0, 3, 1, 2))
    check(lambda x: L.reshape(x, dims(0, -1, 2)), [x], lambda x: x.reshape(-1, 4, 15, 2))
    check(
        lambda x: L.shuffle_and_reshape(x, (1, 0), dims(10, 12), (1, 0)),
        [x],
        lambda x: x.swapaxes(1, 2).reshape(-1, 10, 12).swapaxes(1, 2),
    )


def test_padding():
    check(lambda x: L.padding(x, (1, -2), 3), [X], lambda x: padded(x, [1, -2], [3, 3]))
    check(lambda x: L.pad(x, (-1, 2)), [X], lambda x: padded(x, [-1, 2], [-1, 2]))


def test_the_types_of_dimensions_follow():
    def make(network):
        x = network.add_input("x", turret.DataType.FLOAT, Dimensions.CHW(4, 5, 6))
        assert L.shuffle(x, (1, 2, 0)).dimensions == Dimensions.CHW(5, 6, 4)
        assert L.reduce(x, ReduceOperation.SUM, 0).dimensions == Dimensions.HW(5, 6)
        assert L.fully_connected(x, signed(2, 120)).dimensions == Dimensions.CHW(2, 1, 1)
        turned = L.shuffle_and_reshape(x, (1, 0, 2), None, None).dimensions
        assert list(turned) == [x.dimensions[i] for i in (1, 0, 2)]

    assert list(build_network(make).input_bindings) == ["x"]


def stranger():
    return build_network(lambda network: None).add_constant(X[0])


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (
            lambda x, i: L.convolution_2d(x, FILTERS[:, :3]),
            ValueError,
            r"filters.*\[K, 4, kH, kW\]",
        ),
        (lambda x, i: L.convolution_2d(x, FILTERS, BIASES[:2]), ValueError, r"biases.*\[6\]"),
        (lambda x, i: L.convolution_2d(x, signed(1, 4, 9, 9)), RuntimeError, "convolution_2d"),
        (lambda x, i: L.convolution_2d(x, FILTERS, stride=0), RuntimeError, "stride of 1 or more"),
        (lambda x, i: L.convolution_2d(x, FILTERS, stride=(1, 1, 1)), ValueError, r"\(h, w\)"),
        (lambda x, i: L.convolution_2d(x, "filters"), TypeError, "real numbers"),
        (lambda x, i: L.deconvolution_2d(x, FILTERS), ValueError, r"\[4, K, kH, kW\]"),
        (lambda x, i: L.fully_connected(x, signed(2, 7)), ValueError, r"\[K, 120\]"),
        (lambda x, i: L.max_pooling_2d(x, 9), RuntimeError, "max_pooling_2d"),
        (lambda x, i: L.average_pooling_2d(x, 2, 1, 2), RuntimeError, "less padding"),
        (lambda x, i: L.scale(x, ScaleMode.UNIFORM, signed(4)), ValueError, r"shift.*\[1\]"),
        (lambda x, i: L.bias(x, signed(5)), ValueError, r"bias: b.*\[4\]"),
        (lambda x, i: L.batch_normalization(x, signed(4), signed(3)), ValueError, "variance"),
        (lambda x, i: L.sum(x, stranger()), ValueError, "one network"),
        (lambda x, i: L.sum(x, None), TypeError, "Tensor"),
        (lambda x, i: L.concat(x), TypeError, "concat: tensors must be a list"),
        (lambda x, i: L.shuffle(x, 1), TypeError, "shuffle: an order must be a list"),
        (lambda x, i: L.sum(), TypeError, "Tensor"),
        (lambda x, i: L.sum(x, L.pad(x, 1)), RuntimeError, "equal or 1"),
        (lambda x, i: L.sum(x, L.reshape(x, dims(120))), RuntimeError, "equal ranks"),
        (lambda x, i: L.relu(i), RuntimeError, r"FLOAT or HALF, but got INT32\[2\]"),
        (lambda x, i: L.unary(x, ReduceOperation.MAX), TypeError, "UnaryOperation"),
        (lambda x, i: L.softmax(x, 3), RuntimeError, "an axis"),
        (lambda x, i: L.top_k(x, TopKOperation.MAX, 1, 3), RuntimeError, "mask of one axis"),
        (lambda x, i: L.top_k(x, TopKOperation.MAX, 5, 1), RuntimeError, "4 or less"),
        (lambda x, i: L.gather(x, x, 0), RuntimeError, "INT32"),
        (lambda x, i: L.ragged_softmax(x, i), RuntimeError, "bounds"),
        (lambda x, i: L.concat([x, L.pad(x, 1)]), RuntimeError, "concat"),
        (lambda x, i: L.matrix_multiply(x, False, x, False), RuntimeError, "matrix_multiply"),
        (lambda x, i: L.split(x, [3, 2], 0), RuntimeError, "split.*sizes of 1 or more"),
        (lambda x, i: L.pad(x, -3), RuntimeError, "pad"),
        (lambda x, i: L.reshape(x, dims(7, -1)), RuntimeError, "120 elements"),
        (lambda x, i: L.shuffle(x, (0, 0, 1)), RuntimeError, "order of 3 axes"),
    ],
)
def test_bad_layers_are_refused_as_they_are_made(make, error, message):
    network = build_network(lambda network: None)
    x = network.add_input("x", turret.DataType.FLOAT, dims(4, 5, 6))
    with pytest.raises(error, match=message):
        make(x, network.add_input("i", turret.DataType.INT32, dims(2)))


@pytest.mark.parametrize("shared", [[], [0], [1]])
def test_an_index_out_of_range_raises_in_the_run(shared):
    fed = [X, np.full((3, 1), 4, np.int32)]
    with pytest.raises(IndexError, match="gather"):
        run(build(lambda x, index: L.gather(x, index, 0), fed, shared=shared), fed)
