"""Functions of single elements."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, Protocol

from oarlock._graph import arithmetic, moves
from oarlock._graph.arithmetic import where
from oarlock._graph.tensor import BOOL, UINT8, Tensor, is_float
from oarlock.errors import InvalidTypeError, InvalidValueError
from oarlock.ngraph.impl._node import Data, Name, Node, make, of_one_type, value_of
from oarlock.ngraph.impl._types import dtype_of
from oarlock.ngraph.ops._arguments import (
    check_dims,
    check_one_type,
    choice,
    generations,
    in_floats,
    is_word,
)

_Function = Callable[[Tensor, Tensor], Tensor]


class _Unary(Protocol):
    def __call__(self, node: Data, name: Name = None) -> Node: ...


class _Binary(Protocol):
    def __call__(
        self, left_node: Data, right_node: Data, auto_broadcast: str = "NUMPY", name: Name = None
    ) -> Node: ...


def _unary(type_name: str, op_type: str = "", takes_integers: bool = False) -> _Unary:
    def lower(x: Tensor) -> Tensor:
        return x.map(op_type or type_name.lower())

    def call(node: Data, name: Name = None) -> Node:
        return make(type_name, name, lower if takes_integers else in_floats(lower), node)

    return call


absolute = _unary("Abs", takes_integers=True)
acos = _unary("Acos")
asin = _unary("Asin")
atan = _unary("Atan")
ceiling = _unary("Ceiling", "ceil", takes_integers=True)
cos = _unary("Cos")
cosh = _unary("Cosh")
erf = _unary("Erf")
exp = _unary("Exp")
floor = _unary("Floor", takes_integers=True)
gelu = _unary("Gelu")
log = _unary("Log")
relu = _unary("Relu", takes_integers=True)
sign = _unary("Sign", takes_integers=True)
sin = _unary("Sin")
sinh = _unary("Sinh")
sqrt = _unary("Sqrt")
tan = _unary("Tan")
tanh = _unary("Tanh")


def sigmoid(data: Data, name: Name = None) -> Node:
    return _unary("Sigmoid")(data, name)


def negative(node: Data, name: Name = None) -> Node:
    return make("Negative", name, operator.neg, node)


def logical_not(node: Data, name: Name = None) -> Node:
    return make("LogicalNot", name, lambda x: x.map("logical_not"), node, gives=[BOOL])


def check_broadcast(auto_broadcast: str, result: Tensor, first: Tensor, *others: Tensor) -> Tensor:
    """NONE allows no broadcasting, and PDPD none of the first."""
    rule = choice(auto_broadcast, "auto_broadcast", "numpy", "none", "explicit", "pdpd")
    for each in [] if rule == "numpy" else [first] if rule == "pdpd" else [first, *others]:
        check_dims(f"with {auto_broadcast}, an input", each, *result.dims)
    return result


def _binary(type_name: str, function: _Function, gives_flags: bool = False) -> _Binary:
    def lower(x: Tensor, y: Tensor, auto_broadcast: str) -> Tensor:
        check_one_type(x, y)
        if x.dtype == BOOL and not gives_flags:
            raise InvalidTypeError(f"expected numbers, but got {x} and {y}")
        return check_broadcast(auto_broadcast, function(x, y), x, y)

    def call(
        left_node: Data, right_node: Data, auto_broadcast: str = "NUMPY", name: Name = None
    ) -> Node:
        # The first generation has the name in the third place.
        if name is None and str(auto_broadcast).upper() not in (
            "NUMPY",
            "NONE",
            "EXPLICIT",
            "PDPD",
        ):
            auto_broadcast, name = "NUMPY", auto_broadcast
        inputs = of_one_type(left_node, right_node)
        return make(
            type_name,
            name,
            lower,
            *inputs,
            gives=[BOOL if gives_flags else 0],
            auto_broadcast=auto_broadcast,
        )

    return call


def _comparison(type_name: str, compare: _Function) -> _Binary:
    def lower(*pair: Tensor) -> Tensor:
        return compare(*(moves.cast(x, UINT8) if x.dtype == BOOL else x for x in pair))

    return _binary(type_name, lower, gives_flags=True)


def _logical(type_name: str, combine: _Function) -> _Binary:
    return _binary(type_name, lambda *pair: combine(*(moves.cast(x, BOOL) for x in pair)), True)


def _add(x: Tensor, y: Tensor) -> Tensor:
    # A Plan looks for a bias on the right.
    return y + x if x.is_constant else x + y


add = _binary("Add", _add)
subtract = _binary("Subtract", operator.sub)
multiply = _binary("Multiply", operator.mul)
divide = _binary("Divide", lambda x, y: x / y if is_float(x.dtype) else x // y)
power = _binary("Power", arithmetic.power)
minimum = _binary("Minimum", arithmetic.minimum)
maximum = _binary("Maximum", arithmetic.maximum)
mod = _binary("Mod", arithmetic.remainder)
floor_mod = _binary("FloorMod", operator.mod)
equal = _comparison("Equal", Tensor.equals)
not_equal = _comparison("NotEqual", lambda x, y: ~x.equals(y))
greater = _comparison("Greater", operator.gt)
greater_equal = _comparison("GreaterEqual", operator.ge)
greater_eq = _comparison("GreaterEq", operator.ge)
less = _comparison("Less", operator.lt)
less_equal = _comparison("LessEqual", operator.le)
less_eq = _comparison("LessEq", operator.le)
logical_and = _logical("LogicalAnd", operator.and_)
logical_or = _logical("LogicalOr", operator.or_)
logical_xor = _logical("LogicalXor", operator.xor)


def squared_difference(
    x1: Data, x2: Data, auto_broadcast: str = "NUMPY", name: Name = None
) -> Node:
    return _binary("SquaredDifference", lambda x, y: arithmetic.power(x - y, 2))(
        x1, x2, auto_broadcast, name
    )


def scale_shift(data: Data, scale: Data, shift: Data, name: Name = None) -> Node:
    return make("ScaleShift", name, lambda x, a, b: x * a + b, *of_one_type(data, scale, shift))


def elu(data: Data, alpha: float, name: Name = None) -> Node:
    lower = in_floats(lambda x, alpha: x.map("elu", alpha=float(alpha)))
    return make("Elu", name, lower, data, alpha=alpha)


def selu(data: Data, alpha: Data, lambda_value: Data, name: Name = None) -> Node:
    def lower(x: Tensor, alpha: Tensor, scale: Tensor) -> Tensor:
        return where(x > 0, x, arithmetic.minimum(x, 0).map("expm1") * alpha) * scale

    return make("Selu", name, in_floats(lower), data, alpha, lambda_value)


def hard_sigmoid(data: Data, alpha: Data, beta: Data, name: Name = None) -> Node:
    lower = in_floats(lambda x, slope, offset: arithmetic.clamp(x * slope + offset, 0, 1))
    return make("HardSigmoid", name, lower, data, alpha, beta)


def clamp(data: Data, min_value: float, max_value: float, name: Name = None) -> Node:
    def lower(x: Tensor, low: float, high: float) -> Tensor:
        if not low <= high:
            raise InvalidValueError(f"expected ascending bounds, but got {low} and {high}")
        least, most = x.builder.constant(float(low)), x.builder.constant(float(high))
        if not is_float(x.dtype):
            least, most = least.map("ceil"), most.map("floor")
        elif low == 0 < high:
            return x.map("relu6", threshold=float(high))
        return arithmetic.clamp(x, moves.cast(least, x.dtype), moves.cast(most, x.dtype))

    return make("Clamp", name, lower, data, low=min_value, high=max_value)


def prelu(data: Data, slope: Data, name: Name = None) -> Node:
    def lower(x: Tensor, slopes: Tensor) -> Tensor:
        if slopes.rank == 1 and slopes.fixed(0) > 1:
            axes = (axis for axis in range(x.rank) if x.fixed(axis) == slopes.dims[0])
            slopes = moves.along(slopes, next(axes, x.rank - 1), x.rank)
        return where(x < 0, x * slopes, x)

    return make("PRelu", name, in_floats(lower), data, slope)


def _select(
    cond: Data, then_node: Data, else_node: Data, auto_broadcast: str = "numpy", name: Name = None
) -> Node:
    def lower(flags: Tensor, x: Tensor, y: Tensor, auto_broadcast: str) -> Tensor:
        check_one_type(x, y)
        return check_broadcast(auto_broadcast, where(moves.cast(flags, BOOL), x, y), x, y, flags)

    choices = of_one_type(then_node, else_node)
    return make("Select", name, lower, cond, *choices, gives=[1], auto_broadcast=auto_broadcast)


def _old_select(
    selection_node: Data, input_node1: Data, input_node2: Data, name: Name = None
) -> Node:
    return _select(selection_node, input_node1, input_node2, name=name)


select = generations(
    "select",
    _old_select,
    _select,
    lambda a: is_word(a.get("auto_broadcast"), "numpy", "none", "pdpd"),
)


def _converted(type_name: str, name: Name, to: Any, *inputs: Data) -> Node:
    dtype = dtype_of(to)
    return make(
        type_name,
        name,
        lambda x, *_, to: moves.cast(x, dtype),
        *inputs,
        gives=[dtype],
        to=dtype.name,
    )


def _convert(data: Data, destination_type: Any, name: Name = None) -> Node:
    return _converted("Convert", name, destination_type, data)


def _old_convert(node: Data, new_type: Any, name: Name = None) -> Node:
    return _convert(node, new_type, name)


convert = generations("convert", _old_convert, _convert, lambda _: True)


def convert_like(data: Data, like: Data, name: Name = None) -> Node:
    return _converted("ConvertLike", name, value_of(like).dtype, data, like)
