"""Functions of single elements."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock._graph import moves
from oarlock._graph.arithmetic import maximum, minimum, power, remainder, total, where
from oarlock._graph.tensor import FLOAT64, INT64, Tensor, is_float, is_narrow
from oarlock.onnx._namesakes import NAMESAKES
from oarlock.onnx._node import Node, converts
from oarlock.onnx._ops.casts import converted

# The op of ours, and its attributes by ONNX's names.
_RENAMED: dict[str, tuple[str, dict[str, str]]] = {
    "BitwiseNot": ("bitwise_not", {}),
    "Celu": ("celu", {"alpha": "alpha"}),
    "Elu": ("elu", {"alpha": "alpha"}),
    "HardSigmoid": ("hard_sigmoid", {"alpha": "slope", "beta": "offset"}),
    "HardSwish": ("hard_swish", {}),
    "LeakyRelu": ("leaky_relu", {"alpha": "alpha"}),
    "Not": ("logical_not", {}),
    "Round": ("prim.rint", {}),
    "Selu": ("selu", {"alpha": "alpha", "gamma": "scale"}),
    "Swish": ("swish", {"alpha": "beta"}),
    "ThresholdedRelu": ("thresholded_relu", {"alpha": "threshold"}),
    **{name: (name.lower(), {}) for name in (*NAMESAKES, "Expm1", "Log1p", "Sign", "Softplus")},
}
_BINARY: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "Add": operator.add,
    "And": operator.and_,
    "BitwiseAnd": operator.and_,
    "BitwiseOr": operator.or_,
    "BitwiseXor": operator.xor,
    "Div": operator.truediv,
    "Equal": Tensor.equals,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Mul": operator.mul,
    "Or": operator.or_,
    "Sub": operator.sub,
    "Xor": operator.xor,
}


@converts(*_RENAMED)
def _unary(n: Node) -> Tensor:
    op_type, names = _RENAMED[n.op_type]
    attrs = {ours: n.attrs[theirs] for theirs, ours in names.items()}
    if op_type == "softplus":
        attrs["threshold"] = math.inf
    if op_type == "erf" and not is_float(n[0].dtype):
        return moves.cast(moves.cast(n[0], FLOAT64).map("erf"), n[0].dtype)
    return n[0].map(op_type, **attrs)


def _operands(n: Node) -> tuple[Tensor, Tensor]:
    """Before opset 7, `axis` says where in the first shape the second begins."""
    if n.attrs.get("broadcast") and "axis" in n.attrs and n[1].rank > 0:
        return n[0], moves.along(n[1], n[0].axis(n.attrs["axis"]), n[0].rank)
    return n[0], n[1]


@converts(*_BINARY)
def _binary(n: Node) -> Tensor:
    x, y = _operands(n)
    # A Plan looks for a bias on the right.
    if n.op_type == "Add" and (x.is_constant or x.initial):
        x, y = y, x
    return _BINARY[n.op_type](x, y)


@converts("Neg")
def _negate(n: Node) -> Tensor:
    return -n[0]


@converts("Gelu")
def _gelu(n: Node) -> Tensor:
    return n[0].map("gelu", approximate=n.choice("approximate", "none", "tanh") == "tanh")


@converts("Pow", widens=True)
def _power(n: Node) -> Tensor:
    x, y = _operands(n)
    common = (
        x.dtype
        if is_float(x.dtype) or x.dtype == y.dtype
        else FLOAT64
        if is_float(y.dtype)
        else INT64
    )
    return moves.cast(power(moves.cast(x, common), moves.cast(y, common)), x.dtype)


@converts("Mod", widens=True)
def _remainder(n: Node) -> Tensor:
    x, y = n.tensors()
    return remainder(x, y) if n.attrs["fmod"] else x % y


@converts("BitShift")
def _shift(n: Node) -> Tensor:
    x, bits = n[0], 8 * n[0].dtype.itemsize
    distance = moves.cast(n[1], INT64)
    is_within = (distance >= 0) & (distance < bits)
    powers = n.builder.constant((np.uint64(1) << np.arange(bits, dtype=np.uint64)).astype(x.dtype))
    factor = moves.take(powers, where(is_within, distance, 0))
    if n.choice("direction", "LEFT", "RIGHT") == "LEFT":
        return where(is_within, x * factor, 0)
    if x.dtype.kind == "u":
        return where(is_within, x // factor, 0)
    # The highest power is negative, and a shift that far leaves only the sign.
    return where(is_within & (factor > 0), x // maximum(factor, 1), where(x < 0, x.like(-1), 0))


@converts("Max", "Min")
def _extreme(n: Node) -> Tensor:
    return functools.reduce(maximum if n.op_type == "Max" else minimum, n.tensors())


@converts("Sum", "Mean", widens=True)
def _sum(n: Node) -> Tensor:
    return total(n.tensors()) / (len(n.inputs) if n.op_type == "Mean" else 1)


@converts("Clip", settings=(1, 2))
def _clip(n: Node) -> Tensor:
    x = n[0]
    with np.errstate(over="ignore"):
        low, high = (
            x.like(n.attrs[name]) if name in n.attrs else n.optional(index)
            for index, name in enumerate(("min", "max"), 1)
        )
    if is_float(x.dtype) and low and low.holds_one_number() and low.number() == 0:
        if high is None:
            return x.map("relu")
        if high.holds_one_number() and high.number() > 0:
            return x.map("relu6", threshold=high.number())
    x = maximum(x, moves.scalar(low)) if low else x
    return minimum(x, moves.scalar(high)) if high else x


@converts("PRelu")
def _prelu(n: Node) -> Tensor:
    x, slope = n.tensors()
    if n.version < 7 and slope.rank == 1 and x.rank > 1:
        slope = moves.along(slope, 1, x.rank)
    return where(x < 0, x * slope, x)


@converts("Where")
def _where(n: Node) -> Tensor:
    return where(*n.tensors())


def _comparable(x: Tensor) -> Tensor:
    return converted(x, FLOAT64) if is_narrow(x.dtype) else x


@converts("IsNaN")
def _is_nan(n: Node) -> Tensor:
    x = _comparable(n[0])
    return ~x.equals(x)


@converts("IsInf")
def _is_infinite(n: Node) -> Tensor:
    x = _comparable(n[0])
    above, below = (
        x.equals(sign * math.inf if n.attrs[name] else math.nan)
        for sign, name in ((1, "detect_positive"), (-1, "detect_negative"))
    )
    return above | below


@converts("Identity")
def _identity(n: Node) -> Any:
    return n.inputs[0]


@converts("Scale")
def _scale(n: Node) -> Tensor:
    return n[0] * float(n.attrs.get("scale", 1))


@converts("ATen")
def _from_torch(n: Node) -> Tensor:
    name = (
        n.choice("operator", "ceil", "floor", "where")
        if "operator" in n.attrs
        else n.attrs["operator"]
    )
    return where(~n[0].equals(0), n[1], n[2]) if name == "where" else n[0].map(name)


@converts("Binarizer", domain="ai.onnx.ml")
def _binarize(n: Node) -> Tensor:
    return moves.cast(moves.cast(n[0], FLOAT64) > n.attrs["threshold"], n[0].dtype)
