"""Variables that hold shares, and the helper with which secure layers make them."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from oarlock._dtypes import DType, VarType
from oarlock.errors import InvalidTypeError, UnimplementedError
from oarlock.fluid import unique_name
from oarlock.fluid._variable import Parameter, Variable
from oarlock.fluid.framework import Block, Operator
from oarlock.fluid.initializer import Constant, Initializer, NumpyArrayInitializer, Xavier
from oarlock.fluid.layers._helper import Layer, listed
from oarlock.fluid.param_attr import ParamAttr, ParamLike, _to_attr
from oarlock.mpc._secrecy import PREFIX, fits_shares, is_revealed, share_axis


class _Dealt(Initializer):
    """Party 0 makes the plain value, and shares it."""

    def __init__(self, plain: Initializer) -> None:
        self._plain = plain

    def __call__(self, var: Variable, block: Block) -> Operator:
        value = block.create_var(
            unique_name.generate(f"{var.name}.plain"), var.shape[1:], "float64"
        )
        self._plain(value, block)
        return block.append_op("mpc_share", {"X": value}, {"Out": var})


def _gives_words(initializer: Initializer, shape: Sequence[int]) -> bool:
    """PaddleFL's scripts give a party's own words, as integers."""
    if isinstance(initializer, NumpyArrayInitializer):
        value = initializer._value
        return value.dtype == np.int64 and value.size == 2 * np.prod(shape)
    return isinstance(initializer, Constant) and isinstance(initializer._value, numbers.Integral)


class _Revealed(Variable):
    """Plain int64, which a size of 2 would else let pass for shares."""


class SecureLayer(Layer):
    """Its op types lack the prefix, and its shapes and axes are the secrets'."""

    def shape_of(self, variable: Variable, rank: int | None = None) -> tuple[int, ...]:
        shape = list(super().shape_of(variable, None if rank is None else rank + 1))
        axis = share_axis(variable)
        if not fits_shares(variable):
            raise InvalidTypeError(f"{self.key}: the input must hold shares, but got {variable}")
        return (*shape[:axis], *shape[axis + 1 :])

    def parameter(
        self,
        attr: ParamLike,
        shape: Sequence[int],
        dtype: DType = "int64",
        default_initializer: Initializer | None = None,
        is_bias: bool = False,
    ) -> Parameter:
        given = ParamAttr()
        vars(given).update(vars(_to_attr(attr)))
        chosen = given.initializer or default_initializer or (Constant(0) if is_bias else Xavier())
        given.initializer = chosen if _gives_words(chosen, shape) else _Dealt(chosen)
        parameter = super().parameter(given, [2, *shape], "int64", is_bias=is_bias)
        parameter.__class__ = _SharedParameter
        return parameter

    def append(
        self,
        op_type: str,
        inputs: Mapping[str, Any],
        attrs: Mapping[str, Any] | None = None,
        **given: Variable | None,
    ) -> dict[str, Variable]:
        for slot, operands in inputs.items():
            for x in listed(operands):
                if isinstance(x, _Revealed):
                    raise InvalidTypeError(
                        f"{self.key}: {slot} must hold shares, but {x} is public"
                    )
                if isinstance(x, Variable) and x.lod_level and op_type != "gru":
                    raise InvalidTypeError(
                        f"{self.key}: {slot} must have its shares first, but got {x}, which has "
                        "them second, after its rows. Transpose it"
                    )
        outputs = super().append(PREFIX + op_type, inputs, attrs, **given)
        for slot, variable in outputs.items():
            if is_revealed(op_type, slot):
                variable.__class__ = _Revealed
            elif variable.dtype == VarType.INT64:
                as_shared(variable)
        return outputs

    def call(
        self,
        op_type: str,
        inputs: Mapping[str, Any],
        attrs: Mapping[str, Any] | None = None,
        out: Variable | None = None,
    ) -> Variable:
        return self.append(op_type, inputs, attrs, Out=out)["Out"]

    def move(self, op_type: str, x: Variable, **attrs: Any) -> Variable:
        """A plain op on the words."""
        self.shape_of(x)
        return as_shared(Layer(self.key, self.name, self.block).call(op_type, {"X": x}, attrs))

    def activate(self, x: Variable, act: str | None) -> Variable:
        if act is None:
            return x
        if act in ("relu", "square"):
            return self.call(act, {"X": x})
        if act == "softmax":
            return self.softmax(x, -1)
        if act == "sigmoid":
            return self.append("sigmoid_cross_entropy_with_logits", {"X": x, "Label": x})["Sigmoid"]
        if act == "tanh":
            half = self.activate(self.call("scale", {"X": x}, {"scale": 2.0}), "sigmoid")
            return self.call("scale", {"X": half}, {"scale": 2.0, "bias": -1.0})
        raise UnimplementedError(
            f"{self.key}: act must be relu, sigmoid, softmax, square or tanh, but got {act!r}"
        )

    def softmax(self, x: Variable, axis: int) -> Variable:
        """The loss, which nothing reads, is not computed."""
        attrs = {"axis": axis, "soft_label": True}
        return self.append("softmax_with_cross_entropy", {"Logits": x, "Label": x}, attrs)[
            "Softmax"
        ]


def _layer(key: str, variable: Variable) -> SecureLayer:
    return SecureLayer(key, block=variable.block.program.current_block())


def _arithmetic(op_type: str, reverse: bool = False) -> Callable[[Variable, Any], Variable]:
    def method(self: Variable, other: Any) -> Variable:
        layer = _layer(op_type, self)
        if not isinstance(other, numbers.Real):
            left, right = (other, self) if reverse else (self, other)
            return layer.call(op_type, {"X": left, "Y": right})
        number = float(other)
        scale, bias = {
            "elementwise_add": (1.0, number),
            "elementwise_sub": (-1.0, number) if reverse else (1.0, -number),
            "elementwise_mul": (number, 0.0),
        }[op_type]
        return layer.call("scale", {"X": self}, {"scale": scale, "bias": bias})

    return method


def compare(op_type: str, x: Variable, y: Any, out: Variable | None = None) -> Variable:
    layer = _layer(op_type, x)
    if isinstance(y, numbers.Real):
        y = Layer(op_type, layer.name, layer.block).constant(y, "float64", shape=())
    return layer.call(op_type, {"X": x, "Y": y}, out=out)


def _comparison(op_type: str) -> Callable[[Variable, Any], Variable]:
    def method(self: Variable, other: Any) -> Variable:
        if not isinstance(other, Variable | numbers.Real):
            return NotImplemented  # type: ignore[no-any-return]
        return compare(op_type, self, other)

    return method


def _refuse(self: Variable, other: Any) -> Variable:
    raise UnimplementedError(
        f"'{self.name}' holds shares, which take +, -, *, comparisons and division by a number"
    )


class SharedVariable(Variable):
    """Python's operators append secure ops."""

    def __truediv__(self, other: Any) -> Variable:
        return self * (1 / other) if isinstance(other, numbers.Real) else _refuse(self, other)

    def astype(self, dtype: DType) -> Variable:
        return _refuse(self, dtype)

    def __getitem__(self, index: Any) -> Variable:
        return as_shared(super().__getitem__(index))

    __add__, __radd__ = _arithmetic("elementwise_add"), _arithmetic("elementwise_add", True)
    __sub__, __rsub__ = _arithmetic("elementwise_sub"), _arithmetic("elementwise_sub", True)
    __mul__, __rmul__ = _arithmetic("elementwise_mul"), _arithmetic("elementwise_mul", True)
    __lt__, __le__ = _comparison("less_than"), _comparison("less_equal")
    __gt__, __ge__ = _comparison("greater_than"), _comparison("greater_equal")
    __eq__ = _comparison("equal")
    __ne__ = _comparison("not_equal")
    __hash__ = object.__hash__
    __rtruediv__ = __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _refuse
    __pow__ = __rpow__ = __matmul__ = __rmatmul__ = _refuse


class _SharedParameter(SharedVariable, Parameter):
    pass


def as_shared(variable: Variable) -> Variable:
    """Changes the view in place, as its block hands out the same one each time."""
    variable.__class__ = _SharedParameter if isinstance(variable, Parameter) else SharedVariable
    return variable
