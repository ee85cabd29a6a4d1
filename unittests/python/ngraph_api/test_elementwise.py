import math
import operator

import numpy as np
import pytest

from network_references import positive, sigmoid, signed
from ngraph_support import check, run
from oarlock import ngraph as ng
from oarlock.ngraph.impl.op import Quantize

X, Y, P = signed(2, 3, 4), signed(3, 1), positive(2, 3, 4)
WHOLE, DIVISORS = np.int32([7, -7, 7, -7, 0, 6]), np.int32([2, 2, -2, -2, 3, 6])
FLAGS = np.array([[False], [True]]), np.array([False, True])
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
erf = np.vectorize(math.erf)


@pytest.mark.parametrize(
    ("function", "reference", "x"),
    [
        (ng.abs, np.abs, X),
        (ng.absolute, np.abs, WHOLE),
        (ng.acos, np.arccos, X),
        (ng.asin, np.arcsin, X),
        (ng.atan, np.arctan, X),
        (ng.ceil, np.ceil, X * 3),
        (ng.ceiling, np.copy, WHOLE),
        (ng.cos, np.cos, X),
        (ng.cosh, np.cosh, X),
        (ng.erf, erf, X),
        (ng.exp, np.exp, X),
        (ng.floor, np.floor, X * 3),
        (ng.gelu, lambda x: x / 2 * (1 + erf(x / math.sqrt(2))), X * 3),
        (ng.log, np.log, P),
        (ng.logical_not, np.logical_not, FLAGS[1]),
        (ng.negative, np.negative, X),
        (ng.negative, np.negative, WHOLE),
        (ng.relu, lambda x: np.maximum(x, 0), X),
        (ng.result, np.copy, X),
        (ng.sigmoid, sigmoid, X),
        (ng.sign, np.sign, WHOLE),
        (ng.sin, np.sin, X),
        (ng.sinh, np.sinh, X),
        (ng.sqrt, np.sqrt, P),
        (ng.sqrt, lambda x: np.int32(np.sqrt(x)), np.int32([0, 15, 16, 17])),
        (ng.tan, np.tan, X),
        (ng.tanh, np.tanh, X),
    ],
)
def test_functions_of_one_element(function, reference, x):
    check(function, [x], want=reference(x))


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (ng.add, np.add),
        (ng.subtract, np.subtract),
        (ng.multiply, np.multiply),
        (ng.minimum, np.minimum),
        (ng.maximum, np.maximum),
        (ng.mod, np.fmod),
        (ng.floor_mod, np.mod),
        (ng.squared_difference, lambda x, y: (x - y) ** 2),
        (ng.equal, np.equal),
        (ng.not_equal, np.not_equal),
        (ng.greater, np.greater),
        (ng.greater_eq, np.greater_equal),
        (ng.greater_equal, np.greater_equal),
        (ng.less, np.less),
        (ng.less_eq, np.less_equal),
        (ng.less_equal, np.less_equal),
    ],
)
def test_functions_of_two_elements(function, reference):
    check(function, [X, Y], want=reference(X, Y))
    check(function, [WHOLE, DIVISORS], want=reference(WHOLE, DIVISORS))


def test_division_and_powers():
    check(ng.divide, [X, Y], want=X / Y)
    check(ng.divide, [WHOLE, DIVISORS], want=WHOLE // DIVISORS)
    check(ng.power, [P, Y], want=P**Y)
    check(ng.power, [WHOLE], 3, want=WHOLE**3)


def test_logic():
    check(ng.logical_and, FLAGS, want=FLAGS[0] & FLAGS[1])
    check(ng.logical_or, FLAGS, want=FLAGS[0] | FLAGS[1])
    check(ng.logical_xor, FLAGS, want=FLAGS[0] ^ FLAGS[1])
    check(ng.less, FLAGS, want=FLAGS[0] < FLAGS[1])
    check(ng.select, [X > 0, P, Y], want=np.where(X > 0, P, Y))


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "eq", "ne", "lt", "le", "gt", "ge"]
)
def test_operators_take_numbers_and_arrays_on_either_side(name):
    apply, x = getattr(operator, name), np.float32([-1, 2, 3])
    for other in (2, np.array([2.0, 2, 4])):
        check(apply, [x], other, want=apply(x, np.float32(other)))
        check(lambda node, other=other: apply(other, node), [x], want=apply(np.float32(other), x))


@pytest.mark.parametrize("dtype", [*INTEGERS, "float16", "float32", "float64"])
def test_each_element_type_computes_and_integers_wrap(dtype):
    a, b = np.array([[13, 16], [17, 100]], dtype)
    check(lambda x, y: (x + y) * y - x, [a, b], want=(a + b) * b - a)
    check(ng.divide, [b, a], want=b // a if a.dtype.kind != "f" else b / a)
    check(ng.maximum, [a, b], want=b)
    check(ng.relu, [a], want=a)
    check(ng.absolute, [a], want=a)
    check(ng.sign, [a], want=np.ones_like(a))
    check(ng.dot, [a, a], want=a @ a)
    check(ng.sum, [b], want=b.sum(dtype=dtype))
    check(ng.convert, [a], "f32", want=a.astype("f"))


def test_activations_with_settings():
    check(ng.elu, [X], 3, want=np.where(X > 0, X, 3 * np.expm1(X)))
    check(ng.selu, [X], 1.6, 1.1, want=1.1 * np.where(X > 0, X, 1.6 * np.expm1(X)))
    check(ng.hard_sigmoid, [X], 2, 0.4, want=np.clip(2 * X + 0.4, 0, 1))
    check(ng.clamp, [X], -0.3, 0.5, want=np.clip(X, -0.3, 0.5))
    check(ng.clamp, [X], 0, 0.5, want=np.clip(X, 0, 0.5))
    check(ng.clamp, [WHOLE], -1.5, 6.5, want=np.clip(WHOLE, -1, 6))
    check(ng.scale_shift, [X, Y, P], want=X * Y + P)
    check(ng.prelu, [X, Y.ravel()], want=np.where(X < 0, X * Y, X))
    check(ng.prelu, [X, P], want=np.where(X < 0, X * P, X))


def test_conversions():
    check(ng.convert, [X * 9], np.int16, want=(X * 9).astype(np.int16))
    check(ng.convert, [WHOLE], new_type=bool, want=WHOLE != 0)
    check(ng.convert_like, [WHOLE, X], want=WHOLE.astype("f"))


@pytest.mark.parametrize(
    ("mode", "rounded"),
    [
        (Quantize.ROUND_NEAREST_TOWARD_INFINITY, [-3, -2, -1, 1, 2, 2, 3]),
        (Quantize.ROUND_NEAREST_TOWARD_ZERO, [-2, -1, -1, 1, 1, 2, 2]),
        (Quantize.ROUND_NEAREST_UPWARD, [-2, -1, -1, 1, 2, 2, 3]),
        (Quantize.ROUND_NEAREST_DOWNWARD, [-3, -2, -1, 1, 1, 2, 2]),
        (Quantize.ROUND_NEAREST_TOWARD_EVEN, [-2, -2, -1, 1, 2, 2, 2]),
        (Quantize.ROUND_TOWARD_INFINITY, [-3, -2, -2, 2, 2, 2, 3]),
        (Quantize.ROUND_TOWARD_ZERO, [-2, -1, -1, 1, 1, 1, 2]),
        (Quantize.ROUND_UP, [-2, -1, -1, 2, 2, 2, 3]),
        (Quantize.RoundMode.ROUND_DOWN, [-3, -2, -2, 1, 1, 1, 2]),
    ],
)
def test_quantize_rounds_and_saturates(mode, rounded):
    x = np.float32([-2.5, -1.5, -1.25, 1.25, 1.5, 1.75, 2.5, 999, -999]) * 2
    want = np.int8([*(each + 5 for each in rounded), 127, -128])
    check(ng.quantize, [x, np.float32(2), np.int8(5)], np.int8, [], mode, want=want)


def test_dequantize_subtracts_in_a_wider_type():
    codes, scales, zeros = np.int8([[-128, 3], [127, 0]]), np.float32([2, 3]), np.int8([100, -100])
    want = (codes - zeros[:, None].astype(int)) * scales[:, None]
    check(ng.dequantize, [codes, scales, zeros], np.float32, [0], want=want)


def test_fake_quantize():
    levels = np.rint((np.clip(X, -0.5, 0.7) + 0.5) / 1.2 * 4)
    bounds = np.float32([-0.5, 0.7, 2, 10])
    check(ng.fake_quantize, [X, *bounds], 5, want=levels * 2 + 2)


def test_broadcasting_can_be_turned_off():
    assert run(ng.add, [X, Y], "PDPD")[0].shape == X.shape
    for inputs, rule in (([X, Y], "none"), ([Y, X], "PDPD")):
        with pytest.raises(RuntimeError, match=f"Add.*{rule}"):
            run(ng.add, inputs, rule)
