"""NumPy references of the activations, with the ops' attributes and defaults."""

import math

import numpy as np

_erfc = np.vectorize(math.erfc, otypes=[np.float64])


def _gated(x, gate):
    """x * gate, where a closed gate wins even over infinity."""
    return np.where(gate == 0, 0, x * gate)


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


def gelu(x, approximate=False):
    if approximate:
        return _gated(x, sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return _gated(x, _erfc(-x / math.sqrt(2)) / 2)


def softshrink(x, **attrs):
    bound = attrs.get("lambda", 0.5)
    return x - np.clip(x, -bound, bound)


def softplus(x, beta=1.0, threshold=20.0):
    return np.where(beta * x > threshold, x, np.logaddexp(0, beta * x) / beta)


def hard_swish(x, threshold=6.0, scale=6.0, offset=3.0):
    return _gated(x, np.clip(x + offset, 0, threshold) / scale)


def log_softmax(x, axis=-1):
    shifted = x - x.max(axis=axis, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True))


def softmax(x, axis=-1):
    return np.exp(log_softmax(x, axis))


ACTIVATIONS = {
    "abs": np.abs,
    "elu": lambda x, alpha=1.0: np.where(x > 0, x, alpha * np.expm1(x)),
    "erf": np.vectorize(math.erf, otypes=[np.float64]),
    "exp": np.exp,
    "gelu": gelu,
    "hard_shrink": lambda x, threshold=0.5: np.where(np.abs(x) <= threshold, 0, x),
    "hard_sigmoid": lambda x, slope=0.2, offset=0.5: np.clip(slope * x + offset, 0, 1),
    "hard_swish": hard_swish,
    "leaky_relu": lambda x, alpha=0.02: np.where(x > 0, x, alpha * x),
    "log": np.log,
    "log1p": np.log1p,
    "reciprocal": lambda x: 1 / x,
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x, threshold=6.0: np.clip(x, 0, threshold),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": sigmoid,
    "softplus": softplus,
    "softshrink": softshrink,
    "sqrt": np.sqrt,
    "square": np.square,
    "stanh": lambda x, scale_a=0.67, scale_b=1.7159: scale_b * np.tanh(scale_a * x),
    "swish": lambda x, beta=1.0: _gated(x, sigmoid(beta * x)),
    "tanh": np.tanh,
}
NEED_POSITIVE = ("log", "log1p", "reciprocal", "rsqrt", "sqrt")
OTHER_ATTRIBUTES = {
    "elu": {"alpha": 0.3},
    "gelu": {"approximate": True},
    "hard_shrink": {"threshold": 1.25},
    "hard_sigmoid": {"slope": 0.375, "offset": 0.25},
    "hard_swish": {"threshold": 4.0, "scale": 5.0, "offset": 1.5},
    "leaky_relu": {"alpha": -0.4},
    "relu6": {"threshold": 1.5},
    "softplus": {"beta": 2.0, "threshold": 3.0},
    "softshrink": {"lambda": 1.25},
    "stanh": {"scale_a": 1.5, "scale_b": -0.5},
    "swish": {"beta": 2.3},
}
