"""References of the mathematical functions and the rarer activations."""

import math
from statistics import NormalDist

import numpy as np

from op_support.activations import sigmoid, softplus


def _each(function):
    return np.vectorize(function, otypes=[np.float64])


@_each
def lgamma(x):
    return math.inf if x <= 0 and x == np.floor(x) else math.lgamma(x)


@_each
def digamma(x):
    if x == 0 or not np.isfinite(x):
        return -math.copysign(math.inf, x) if x == 0 else x if x > 0 else math.nan
    if x < 0:
        fraction = math.remainder(x, 1)
        return digamma(1 - x) - math.pi / math.tan(math.pi * fraction) if fraction else math.nan
    far = x + 300
    return (
        math.log(far)
        - 1 / (2 * far)
        - (1 - 0.1 / far**2) / 12 / far**2
        - math.fsum(1 / (x + np.arange(300)))
    )


@_each
def erfinv(x):
    if not abs(x) < 1:
        return x * math.inf if abs(x) == 1 else math.nan
    if abs(x) < 1e-4:
        return math.sqrt(math.pi) / 2 * (x + math.pi / 12 * x**3)
    return math.copysign(NormalDist().inv_cdf((1 - abs(x)) / 2) / math.sqrt(2), x)


def logit(x, eps=1e-6):
    held = np.clip(x, eps, 1 - eps) if eps else x
    return np.log(held) - np.log1p(-held)


def mish(x, threshold=20.0):
    return np.where(x == -np.inf, 0, x * np.tanh(softplus(x, threshold=threshold)))


def selu(x, scale=1.0507009873554805, alpha=1.6732632423543772):
    return scale * np.where(x > 0, x, alpha * np.expm1(x))


def round_away(x):
    fraction, whole = np.modf(x)
    return whole + np.trunc(2 * fraction)


# Each with a range in which it is smooth but for a few kinks.
FUNCTIONS = {
    "acos": (np.arccos, -0.9, 0.9),
    "acosh": (np.arccosh, 1.1, 5),
    "asin": (np.arcsin, -0.9, 0.9),
    "asinh": (np.arcsinh, -5, 5),
    "atan": (np.arctan, -5, 5),
    "atanh": (np.arctanh, -0.9, 0.9),
    "brelu": (lambda x, t_min=0.0, t_max=24.0: np.clip(x, t_min, t_max), -10, 30),
    "ceil": (np.ceil, -5, 5),
    "celu": (lambda x, alpha=1.0: np.where(x > 0, x, alpha * np.expm1(x / alpha)), -3, 3),
    "cos": (np.cos, -7, 7),
    "cosh": (np.cosh, -3, 3),
    "digamma": (digamma, 0.2, 9),
    "erfinv": (erfinv, -0.95, 0.95),
    "expm1": (np.expm1, -3, 3),
    "floor": (np.floor, -5, 5),
    "lgamma": (lgamma, 0.2, 9),
    "log10": (np.log10, 0.2, 9),
    "log2": (np.log2, 0.2, 9),
    "logit": (logit, 0.05, 0.95),
    "logsigmoid": (lambda x: -np.logaddexp(0, -x), -5, 5),
    "mish": (mish, -5, 5),
    "round": (round_away, -5, 5),
    "selu": (selu, -3, 3),
    "sign": (np.sign, -5, 5),
    "silu": (lambda x: np.where(x == -np.inf, 0, x * sigmoid(x)), -5, 5),
    "sin": (np.sin, -7, 7),
    "sinh": (np.sinh, -3, 3),
    "soft_relu": (
        lambda x, threshold=40.0: np.logaddexp(0, np.clip(x, -threshold, threshold)),
        -5,
        5,
    ),
    "softsign": (lambda x: np.where(np.isinf(x), np.sign(x), x / (1 + np.abs(x))), -5, 5),
    "tan": (np.tan, -1.3, 1.3),
    "tanh_shrink": (lambda x: x - np.tanh(x), -5, 5),
    "thresholded_relu": (lambda x, threshold=1.0: np.where(x <= threshold, 0, x), -3, 3),
    "trunc": (np.trunc, -5, 5),
}
