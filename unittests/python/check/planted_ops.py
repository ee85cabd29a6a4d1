"""For `oarlock check --load`: right ops, and twins with one fault each."""

import os
import signal

import numpy as np

import oarlock
from oarlock.testing import recipe


def unary(name, forward, slope=None, **attrs):
    def backward(inputs, outputs, grads, attrs):
        return {"X": slope(inputs["X"], grads["Out"], **attrs)}

    oarlock.register_op(
        f"test.{name}",
        ["X"],
        ["Out"],
        lambda inputs, attrs: {"Out": forward(inputs["X"], **attrs)},
        backward if slope else None,
        attrs,
    )


def tanh_slope(x, g):
    return g * (1 - np.tanh(x) ** 2)


def softmax(x, axis, shift=True):
    powers = np.exp(x - x.max(axis, keepdims=True) if shift else x)
    return powers / powers.sum(axis, keepdims=True)


def softmax_slope(x, g, axis):
    y = softmax(x, axis)
    return y * (g - (g * y).sum(axis, keepdims=True))


def summed_to(gradient, shape):
    gradient = gradient.sum(tuple(range(gradient.ndim - len(shape))))
    return np.sum(gradient, tuple(a for a, size in enumerate(shape) if size == 1), keepdims=True)


def product(name, reduce):
    def backward(inputs, outputs, grads, attrs):
        x, y, g = inputs["X"], inputs["Y"], grads["Out"]
        return {"X": g * y, "Y": reduce(np.asarray(g * x), y.shape)}

    def forward(inputs, attrs):
        return {"Out": inputs["X"] * inputs["Y"]}

    oarlock.register_op(f"test.{name}", ["X", "Y"], ["Out"], forward, backward)


def rows(name, accumulates):
    def backward(inputs, outputs, grads, attrs):
        gradient = np.zeros_like(inputs["X"])
        if accumulates:
            np.add.at(gradient, inputs["Index"], grads["Out"])
        else:
            gradient[inputs["Index"]] = grads["Out"]
        return {"X": gradient}

    def infer_shape(inputs, attrs):
        if inputs["Index"].dtype.kind != "i" or not inputs["X"]:
            raise TypeError("expected rows, and signed integers")
        return {"Out": inputs["Index"] + inputs["X"][1:]}

    def forward(inputs, attrs):
        return {"Out": inputs["X"][inputs["Index"]]}

    slots = ["X", "Index"], ["Out"]
    oarlock.register_op(f"test.{name}", *slots, forward, backward, infer_shape=infer_shape)


unary("right_tanh", np.tanh, tanh_slope)
unary("right_floor", np.floor, lambda x, g: 0 * g)
unary("right_arccosh", np.arccosh, lambda x, g: g / np.sqrt(x * x - 1))
unary("right_softmax", softmax, softmax_slope, axis=-1)
product("right_product", summed_to)
rows("right_rows", accumulates=True)

unary("wrong_by_two_percent", np.tanh, lambda x, g: 1.02 * tanh_slope(x, g))
unary("wrong_by_a_tiny_gradient", lambda x: 1e-6 * x, lambda x, g: -1e-6 * g)
unary("wrong_below_zero", lambda x: x * x, lambda x, g: 2 * np.abs(x) * g)
unary("wrong_axis", softmax, lambda x, g, axis: softmax_slope(x, g, -1), axis=-1)
unary("wrong_in_float32", lambda x: np.tanh(x) * (1.0001 if x.dtype == np.float32 else 1))
unary("wrong_for_nan", lambda x: np.fmax(x, 0) if x.dtype == np.float32 else np.maximum(x, 0))
unary("wrong_on_overflow", lambda x: softmax(x, -1, shift=False))
unary(
    "wrong_gradient_in_float32",
    np.tanh,
    lambda x, g: tanh_slope(x, g) * (1.02 if x.dtype == np.float32 else 1),
)
unary(
    "wrong_past_a_vector",
    lambda x: 2 * x,
    lambda x, g: 2 * g * (np.arange(g.size).reshape(g.shape) != 16),
)
unary("wrong_in_uint16", lambda x: x + (np.random.randint(9999) if x.dtype == np.uint16 else 0))
product("wrong_broadcast", lambda g, shape: np.resize(g, shape))
rows("wrong_accumulation", accumulates=False)


def crash(x):
    if x.size > 2:
        os.kill(os.getpid(), signal.SIGKILL)
    return x


def hang(x):
    while x.size > 2:
        signal.pause()
    return x


def thirteen_by_eleven(x):
    if x.shape != (13, 11):
        raise ValueError("expected 13 rows of 11")
    return x


unary("dies", crash)
unary("hangs", hang)
unary("picky", thirteen_by_eleven)
unary("picky_with_recipe", thirteen_by_eleven, lambda x, g: g)
unary("misnamed_recipe", np.copy)
unary("deaf", lambda x, mode: x, mode="plain")
recipe("test.picky_with_recipe")(lambda draw: {"X": draw.array([13, 11])})
recipe("test.misnamed_recipe")(lambda draw: {"Z": 1})
