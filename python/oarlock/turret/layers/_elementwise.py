"""Layers that work on each element by itself."""

from __future__ import annotations

import enum
import functools
import operator
from collections.abc import Callable

from numpy.typing import ArrayLike

from oarlock._graph import arithmetic, channels, moves
from oarlock._graph.tensor import Tensor as Lowered
from oarlock.turret._checks import Numbered, instance, number
from oarlock.turret._quantization import SCALE, SUM
from oarlock.turret.graph import Tensor
from oarlock.turret.layers._making import Layer


class ActivationType(Numbered):
    RELU = enum.auto()
    SIGMOID = enum.auto()
    TANH = enum.auto()


class ScaleMode(Numbered):
    UNIFORM = enum.auto()
    CHANNEL = enum.auto()
    ELEMENTWISE = enum.auto()


class ElementWiseOperation(Numbered):
    SUM = enum.auto()
    PROD = enum.auto()
    MAX = enum.auto()
    MIN = enum.auto()
    SUB = enum.auto()
    DIV = enum.auto()
    POW = enum.auto()


class UnaryOperation(Numbered):
    EXP = enum.auto()
    LOG = enum.auto()
    SQRT = enum.auto()
    RECIP = enum.auto()
    ABS = enum.auto()
    NEG = enum.auto()


_BINARY: dict[str, Callable[[Lowered, Lowered], Lowered]] = {
    "sum": operator.add,
    "prod": operator.mul,
    "max": arithmetic.maximum,
    "min": arithmetic.minimum,
    "sub": operator.sub,
    "div": operator.truediv,
    "pow": arithmetic.power,
}


def _mapped(name: str, input: Tensor) -> Tensor:
    op_type = "reciprocal" if name == "recip" else name
    return Layer.of_reals(name, input).make(lambda x: -x if name == "neg" else x.map(op_type))


def builtin_activation(input: Tensor, type: ActivationType) -> Tensor:
    return _mapped(instance("builtin_activation: type", type, ActivationType).name.lower(), input)


def unary(input: Tensor, op: UnaryOperation) -> Tensor:
    return _mapped(instance("unary: op", op, UnaryOperation).name.lower(), input)


def _of_one(name: str) -> Callable[[Tensor], Tensor]:
    def layer(input: Tensor) -> Tensor:
        return _mapped(name, input)

    layer.__name__ = layer.__qualname__ = name
    return layer


relu, sigmoid, tanh = map(_of_one, ("relu", "sigmoid", "tanh"))
exp, log, sqrt, recip, abs, neg = map(_of_one, ("exp", "log", "sqrt", "recip", "abs", "neg"))


def leaky_relu(input: Tensor, slope: float = 0.2) -> Tensor:
    """The larger of x and slope * x."""
    slope = number("leaky_relu: slope", slope)
    return Layer.of_reals("leaky_relu", input).make(
        lambda x: x.map("leaky_relu", alpha=slope)
        if slope <= 1
        else arithmetic.maximum(x, x * slope)
    )


def _combined(name: str, input0: Tensor, input1: Tensor) -> Tensor:
    layer = Layer.of_reals(name, input0, input1)
    other = input1.dimensions.shape
    fits = len(other) == len(layer.shape) and all(
        a == b or 1 in (a, b) for a, b in zip(layer.shape, other)
    )
    layer.require(fits, "equal ranks, and sizes that are equal or 1", f"{input0} and {input1}")
    return layer.make(_BINARY[name], role=SUM if name == "sum" else None)


def elementwise(input0: Tensor, input1: Tensor, op: ElementWiseOperation) -> Tensor:
    return _combined(
        instance("elementwise: op", op, ElementWiseOperation).name.lower(), input0, input1
    )


def _folded(name: str, xs: tuple[Tensor, ...]) -> Tensor:
    Layer.of_reals(name, *xs)
    return functools.reduce(functools.partial(_combined, name), xs)


def sum(*xs: Tensor) -> Tensor:
    return _folded("sum", xs)


def prod(*xs: Tensor) -> Tensor:
    return _folded("prod", xs)


def max(*xs: Tensor) -> Tensor:
    return _folded("max", xs)


def min(*xs: Tensor) -> Tensor:
    return _folded("min", xs)


def sub(input0: Tensor, input1: Tensor) -> Tensor:
    return _combined("sub", input0, input1)


def div(input0: Tensor, input1: Tensor) -> Tensor:
    return _combined("div", input0, input1)


def pow(input0: Tensor, input1: Tensor) -> Tensor:
    return _combined("pow", input0, input1)


def _scaled(
    name: str, input: Tensor, mode: ScaleMode, *arrays: tuple[str, ArrayLike | None]
) -> Tensor:
    layer = Layer.of_reals(name, input, least_rank=int(mode is ScaleMode.CHANNEL))
    shape = ((1,), layer.shape[:1], layer.shape)[int(mode)]

    def lower(
        x: Lowered, shift: Lowered | None, factor: Lowered | None, exponent: Lowered | None
    ) -> Lowered:
        def lined_up(each: Lowered) -> Lowered:
            return moves.scalar(each) if mode is ScaleMode.UNIFORM else moves.along(each, 1, x.rank)

        if x.rescaled and mode is not ScaleMode.ELEMENTWISE:
            y = channels.scale_and_shift(
                x,
                moves.expand(factor or x.like(1), x.dims[1:2]),
                moves.expand(shift or x.like(0), x.dims[1:2]),
            )
        else:
            y = x * (lined_up(factor) if factor else 1) + (lined_up(shift) if shift else 0)
        return arithmetic.power(y, lined_up(exponent)) if exponent else y

    weights = (layer.optional(what, array, *shape) for what, array in arrays)
    return layer.make(lower, *weights, role=SCALE)


def scale(
    input: Tensor,
    mode: ScaleMode,
    shift: ArrayLike | None = None,
    scale: ArrayLike | None = None,
    power: ArrayLike | None = None,
) -> Tensor:
    """(x * scale + shift) ** power. The channels are axis 0."""
    instance("scale: mode", mode, ScaleMode)
    return _scaled("scale", input, mode, ("shift", shift), ("scale", scale), ("power", power))


def bias(input: Tensor, b: ArrayLike) -> Tensor:
    return _scaled("bias", input, ScaleMode.CHANNEL, ("b", b), ("", None), ("", None))


def batch_normalization(
    input: Tensor,
    mean: ArrayLike,
    variance: ArrayLike,
    gamma: ArrayLike | None = None,
    beta: ArrayLike | None = None,
    eps: float = 2e-5,
) -> Tensor:
    """It divides by sqrt(variance) + eps."""
    eps = number("batch_normalization: eps", eps)
    return normalized(input, mean, variance, gamma, beta, lambda v: v.map("sqrt") + eps)


def normalized(
    input: Tensor,
    mean: ArrayLike,
    variance: ArrayLike,
    gamma: ArrayLike | None,
    beta: ArrayLike | None,
    deviation_of: Callable[[Lowered], Lowered],
) -> Tensor:
    layer = Layer.of_reals("batch_normalization", input, least_rank=1)

    def lower(
        x: Lowered, center: Lowered, spread: Lowered, gain: Lowered | None, shift: Lowered | None
    ) -> Lowered:
        factor, shift = (gain or x.like(1)) / deviation_of(spread), shift or center * 0
        if x.rescaled:
            return x.rescaled(factor, shift - center * factor)
        return channels.scale_and_shift(x - moves.along(center, 1, x.rank), factor, shift)

    count = layer.shape[0]
    # A variance may be too large for HALF, though what follows from it is not.
    statistics = [
        layer.weights(what, array, count, is_exact=True)
        for what, array in (("mean", mean), ("variance", variance))
    ]
    settings = layer.optional("gamma", gamma, count), layer.optional("beta", beta, count)
    return layer.make(lower, *statistics, *settings, role=SCALE)
