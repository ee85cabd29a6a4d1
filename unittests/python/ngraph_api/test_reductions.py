import numpy as np
import pytest

from network_references import along_channels, local_response, positive, signed, softmax
from ngraph_support import check, run
from oarlock import ngraph as ng

X, IMAGES = signed(2, 3, 4), signed(2, 5, 3, 4)


@pytest.mark.parametrize(
    ("function", "reference", "x"),
    [
        (ng.reduce_sum, np.sum, X),
        (ng.reduce_prod, np.prod, X),
        (ng.reduce_mean, np.mean, X),
        (ng.reduce_max, np.max, X),
        (ng.reduce_min, np.min, X),
        (ng.reduce_logical_and, np.all, X > -0.8),
        (ng.reduce_logical_or, np.any, X > 0.8),
    ],
)
def test_reductions(function, reference, x):
    check(function, [x], [0, 2], want=reference(x, (0, 2)))
    check(function, [x, np.int64([-1])], True, want=reference(x, -1, keepdims=True))
    check(function, [x], [], want=x)


@pytest.mark.parametrize(
    ("function", "reference"),
    [(ng.sum, np.sum), (ng.prod, np.prod), (ng.max, np.max), (ng.min, np.min)],
)
def test_the_first_generation_s_reductions(function, reference):
    check(function, [X], want=reference(X))
    check(function, [X], {1}, want=reference(X, 1))


def test_reduce_folds_from_the_left():
    want = (((1 * 2 - X[:, 0]) * 2 - X[:, 1]) * 2) - X[:, 2]
    check(ng.reduce, [X], 1, lambda a, b: a * 2 - b, [1], want=want)
    pair = [ng.parameter([]), ng.parameter([])]
    check(ng.reduce, [X], -9, ng.impl.Function(ng.maximum(*pair), pair, "max"), want=X.max())


def test_positions_of_extremes():
    check(ng.argmax, [X], 1, want=np.int32(X.argmax(1)))
    check(ng.argmin, [X], want=np.int32(X.argmin(0)))


def test_topk():
    order = np.int32(np.argsort(-X, 2)[..., :3])
    check(ng.topk, [X], 3, want=[order, np.take_along_axis(X, order, 2)])
    check(ng.topk, [X], 3, 2, "max", "value", want=[np.take_along_axis(X, order, 2), order])
    order = np.sort(np.argsort(X, 1)[:, :2], 1)
    want = [np.take_along_axis(X, order, 1), order]
    check(ng.topk, [X, np.int32(2)], 1, "MIN", "index", "i64", want=want)
    check(lambda x: ng.get_output_element(ng.topk(x, 1, 0, False), 1), [X], want=X.min(0)[None])


def test_running_sums():
    check(ng.cum_sum, [X], 1, want=X.cumsum(1))
    check(ng.cumsum, [X], -1, True, True, want=X[..., ::-1].cumsum(2)[..., ::-1] - X)


def test_softmax():
    check(ng.softmax, [X], [0, 2], want=softmax(X, (0, 2)))
    check(ng.softmax, [X], 1, want=softmax(X, (1, 2)))
    check(ng.softmax, [X], axis=-1, want=softmax(X, 2))


def test_products_of_matrices():
    a, b, c = signed(4, 3), signed(5, 4), signed(5)
    check(ng.matmul, [X, b], False, True, want=X @ b.T)
    check(ng.matmul, [X, a[0]], True, True, want=a[0] @ X)
    check(ng.gemm, [a, b, c], 2, -3, True, True, want=2 * a.T @ b.T - 3 * c)
    check(ng.dot, [X, a], want=X @ a)
    check(ng.dot, [X, a.T], 2, want=np.tensordot(X, a.T, 2))
    check(ng.dot, [np.float32(2), X], want=2 * X)


def test_quantized_dot():
    a, b = np.uint8([[200, 3, 50], [9, 255, 0]]), np.int8([[-7, 2], [100, -128], [5, 1]])
    settings = (
        np.float32(0.5),
        np.uint8(100),
        np.float32(0.25),
        np.int8(-2),
        np.float32(31),
        np.int8(3),
    )
    want = np.clip(np.rint((a - 100.0) @ (b + 2.0) / 8 / 31) + 3, -128, 127).astype(np.int8)
    check(ng.quantized_dot, [a, b], 1, *settings, np.int8, [], [], [], want=want)


def test_batch_norm():
    gamma, beta, mean, variance = *signed(3, 5), positive(5)

    def normalized(*vectors):
        scale, shift, center, spread = (along_channels(each, 4) for each in (gamma, beta, *vectors))
        return scale * (IMAGES - center) / np.sqrt(spread + 0.1) + shift

    want = normalized(mean, variance)
    check(ng.batch_norm_inference, [IMAGES, gamma, beta, mean, variance], 0.1, want=want)
    check(lambda *x: ng.batch_norm(0.1, *x), [gamma, beta, IMAGES, mean, variance], want=want)
    own = [IMAGES.mean((0, 2, 3)), IMAGES.var((0, 2, 3))]
    check(lambda *x: ng.batch_norm(0.1, *x), [gamma, beta, IMAGES], want=[normalized(*own), *own])


@pytest.mark.parametrize(("given", "axes"), [(False, (0, 2, 3)), (True, None), ([1, 3], (1, 3))])
def test_mvn(given, axes):
    centered = IMAGES - IMAGES.mean(axes, keepdims=True)
    check(ng.mvn, [IMAGES], given, False, 0.1, want=centered)
    check(
        ng.mvn, [IMAGES], given, True, 0.1, want=centered / (IMAGES.std(axes, keepdims=True) + 0.1)
    )


def test_lrn():
    check(ng.lrn, [IMAGES], want=local_response(IMAGES, [1], 2, 2, 1 / 5, 1, 0.5))
    check(ng.lrn, [IMAGES], 2, 3, 1.5, 4, want=local_response(IMAGES, [1], 1, 1, 2 / 4, 1.5, 3))
    (widest,) = run(ng.lrn, [IMAGES], 2**40, 1, 1, 2**40)
    assert np.allclose(widest, local_response(IMAGES, [1], 5, 5, 1, 1, 1))
    want = local_response(IMAGES, [2, 3], 1, 1, 2 / 3, 1.5, 0.75)
    check(ng.lrn, [IMAGES], [2, 3], 2, 0.75, 1.5, 3, want=want)


def test_division_by_a_length():
    squares = np.sum(IMAGES**2, 1, keepdims=True)
    check(ng.grn, [IMAGES], 0.3, want=IMAGES / np.sqrt(squares + 0.3))
    check(ng.grn, [IMAGES[0]], 0.3, want=IMAGES[0] / np.sqrt(squares[0] + 0.3))
    check(ng.normalize_l2, [IMAGES], [1], 1.5, "add", want=IMAGES / np.sqrt(squares + 1.5))
    check(
        ng.normalize_l2, [IMAGES], [1], 1.5, "max", want=IMAGES / np.sqrt(np.maximum(squares, 1.5))
    )
