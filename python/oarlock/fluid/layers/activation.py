"""Functions of each element, and softmax."""

from typing import Protocol

from oarlock import registry
from oarlock.fluid._variable import Variable
from oarlock.fluid.initializer import Constant
from oarlock.fluid.layers._helper import Layer, scalar, simple
from oarlock.fluid.param_attr import ParamLike


class _Unary(Protocol):
    def __call__(self, x: Variable, name: str | None = None) -> Variable: ...


def _unary(op_type: str) -> _Unary:
    def layer(x: Variable, name: str | None = None) -> Variable:
        return simple(op_type, x, name)

    layer.__name__ = layer.__qualname__ = op_type
    layer.__doc__ = registry.schema(op_type).doc
    return layer


abs = _unary("abs")
exp = _unary("exp")
log = _unary("log")
erf = _unary("erf")
log1p = _unary("log1p")
reciprocal = _unary("reciprocal")
relu = _unary("relu")
rsqrt = _unary("rsqrt")
sigmoid = _unary("sigmoid")
softplus = _unary("softplus")
sqrt = _unary("sqrt")
square = _unary("square")
tanh = _unary("tanh")
acos = _unary("acos")
asin = _unary("asin")
atan = _unary("atan")
ceil = _unary("ceil")
cos = _unary("cos")
cosh = _unary("cosh")
floor = _unary("floor")
logsigmoid = _unary("logsigmoid")
round = _unary("round")
sign = _unary("sign")
sin = _unary("sin")
sinh = _unary("sinh")
softsign = _unary("softsign")
tanh_shrink = _unary("tanh_shrink")


def leaky_relu(x: Variable, alpha: float = 0.02, name: str | None = None) -> Variable:
    """x where x > 0, else alpha * x."""
    return simple("leaky_relu", x, name, alpha=alpha)


def relu6(x: Variable, threshold: float = 6.0, name: str | None = None) -> Variable:
    """x held to [0, threshold]."""
    return simple("relu6", x, name, threshold=threshold)


def elu(x: Variable, alpha: float = 1.0, name: str | None = None) -> Variable:
    """x where x > 0, else alpha * (exp(x) - 1)."""
    return simple("elu", x, name, alpha=alpha)


def gelu(x: Variable, approximate: bool = False) -> Variable:
    """x times the normal distribution at x, or its tanh approximation."""
    return simple("gelu", x, approximate=approximate)


def swish(x: Variable, beta: float = 1.0, name: str | None = None) -> Variable:
    """x * sigmoid(beta * x)."""
    return simple("swish", x, name, beta=beta)


def stanh(
    x: Variable, scale_a: float = 0.67, scale_b: float = 1.7159, name: str | None = None
) -> Variable:
    """scale_b * tanh(scale_a * x)."""
    return simple("stanh", x, name, scale_a=scale_a, scale_b=scale_b)


def hard_shrink(x: Variable, threshold: float | None = None) -> Variable:
    """0 where |x| <= threshold (by default 0.5), else x."""
    return simple("hard_shrink", x, threshold=threshold)


def softshrink(x: Variable, alpha: float | None = None) -> Variable:
    """x moved towards 0 by alpha (by default 0.5), and no further."""
    return Layer("softshrink").call("softshrink", {"X": x}, {"lambda": alpha})


def hard_sigmoid(
    x: Variable, slope: float = 0.2, offset: float = 0.5, name: str | None = None
) -> Variable:
    """slope * x + offset, held to [0, 1]."""
    return simple("hard_sigmoid", x, name, slope=slope, offset=offset)


def hard_swish(
    x: Variable,
    threshold: float = 6.0,
    scale: float = 6.0,
    offset: float = 3.0,
    name: str | None = None,
) -> Variable:
    """x * (x + offset held to [0, threshold]) / scale."""
    return simple("hard_swish", x, name, threshold=threshold, scale=scale, offset=offset)


def brelu(
    x: Variable, t_min: float = 0.0, t_max: float = 24.0, name: str | None = None
) -> Variable:
    """x held to [t_min, t_max]."""
    return simple("brelu", x, name, t_min=t_min, t_max=t_max)


def soft_relu(x: Variable, threshold: float = 40.0, name: str | None = None) -> Variable:
    """log(1 + exp(x)), of x held within the threshold."""
    return simple("soft_relu", x, name, threshold=threshold)


def thresholded_relu(x: Variable, threshold: float | None = None) -> Variable:
    """x where it is above the threshold (by default 1), else 0."""
    return simple("thresholded_relu", x, threshold=threshold)


def selu(
    x: Variable, scale: float | None = None, alpha: float | None = None, name: str | None = None
) -> Variable:
    """scale * elu(x, alpha), by default with the numbers that keep the variance."""
    return simple("selu", x, name, scale=scale, alpha=alpha)


def mish(x: Variable, threshold: float = 20, name: str | None = None) -> Variable:
    """x * tanh(softplus(x))."""
    return simple("mish", x, name, threshold=threshold)


def prelu(
    x: Variable, mode: str, param_attr: ParamLike = None, name: str | None = None
) -> Variable:
    """leaky_relu with a trained slope: one for "all", or one for each "channel" or "element"."""
    layer = Layer("prelu", name)
    shape = {"channel": [1, *x.shape[1:2], 1, 1], "element": [1, *x.shape[1:]]}.get(mode, [1])
    alpha = layer.parameter(param_attr, shape, x.dtype, Constant(0.25))
    return layer.call("prelu", {"X": x, "Alpha": alpha}, {"mode": mode})


def maxout(x: Variable, groups: int, name: str | None = None, axis: int = 1) -> Variable:
    """The largest of every `groups` neighbours along `axis`."""
    return simple("maxout", x, name, groups=groups, axis=axis)


def pow(x: Variable, factor: float | Variable = 1.0, name: str | None = None) -> Variable:
    """x to the power of `factor`."""
    inputs, attrs = scalar(factor, "factor", "FactorTensor")
    return Layer("pow", name).call("pow", {"X": x, **inputs}, attrs)


def softmax(
    input: Variable, use_cudnn: bool = False, name: str | None = None, axis: int = -1
) -> Variable:
    """exp(input), scaled to sum to 1 along `axis`."""
    return simple("softmax", input, name, axis=axis, use_cudnn=use_cudnn)


def log_softmax(input: Variable, axis: int = -1, name: str | None = None) -> Variable:
    """The logarithm of softmax, without its underflow."""
    return simple("log_softmax", input, name, axis=axis)
