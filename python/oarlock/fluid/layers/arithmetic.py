"""Arithmetic, comparisons and reductions."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

from oarlock import registry
from oarlock.fluid._variable import Variable
from oarlock.fluid.layers._helper import Layer, apply, listed, scalar, simple

_Axes: TypeAlias = int | Sequence[int] | None


class _Elementwise(Protocol):
    def __call__(
        self,
        x: Variable,
        y: Variable,
        axis: int = -1,
        act: str | None = None,
        name: str | None = None,
    ) -> Variable: ...


class _Comparison(Protocol):
    def __call__(
        self, x: Variable, y: Variable, cond: Variable | None = None, name: str | None = None
    ) -> Variable: ...


class _Logical(Protocol):
    def __call__(
        self, x: Variable, y: Variable, out: Variable | None = None, name: str | None = None
    ) -> Variable: ...


class _Reduction(Protocol):
    def __call__(
        self, input: Variable, dim: _Axes = None, keep_dim: bool = False, name: str | None = None
    ) -> Variable: ...


def _name_after(op_type: str, layer: Any) -> None:
    layer.__name__ = layer.__qualname__ = op_type
    layer.__doc__ = registry.schema(op_type).doc


def _elementwise(op_type: str) -> _Elementwise:
    def function(
        x: Variable, y: Variable, axis: int = -1, act: str | None = None, name: str | None = None
    ) -> Variable:
        layer = Layer(op_type, name)
        return layer.activate(layer.call(op_type, {"X": x, "Y": y}, {"axis": axis}), act)

    _name_after(op_type, function)
    return function


def _comparison(op_type: str) -> _Comparison:
    def function(
        x: Variable, y: Variable, cond: Variable | None = None, name: str | None = None
    ) -> Variable:
        return Layer(op_type, name).call(op_type, {"X": x, "Y": y}, out=cond)

    _name_after(op_type, function)
    return function


def _logical(op_type: str) -> _Logical:
    def function(
        x: Variable, y: Variable, out: Variable | None = None, name: str | None = None
    ) -> Variable:
        return Layer(op_type, name).call(op_type, {"X": x, "Y": y}, out=out)

    _name_after(op_type, function)
    return function


def _reduction(op_type: str) -> _Reduction:
    def function(
        input: Variable, dim: _Axes = None, keep_dim: bool = False, name: str | None = None
    ) -> Variable:
        axes = None if dim is None else listed(dim)
        return simple(op_type, input, name, dim=axes, keep_dim=keep_dim, reduce_all=not axes)

    _name_after(op_type, function)
    return function


elementwise_add = _elementwise("elementwise_add")
elementwise_sub = _elementwise("elementwise_sub")
elementwise_mul = _elementwise("elementwise_mul")
elementwise_div = _elementwise("elementwise_div")
elementwise_floordiv = _elementwise("elementwise_floordiv")
elementwise_mod = _elementwise("elementwise_mod")
elementwise_pow = _elementwise("elementwise_pow")
elementwise_max = _elementwise("elementwise_max")
elementwise_min = _elementwise("elementwise_min")

equal = _comparison("equal")
not_equal = _comparison("not_equal")
less_equal = _comparison("less_equal")
greater_than = _comparison("greater_than")
greater_equal = _comparison("greater_equal")

logical_and = _logical("logical_and")
logical_or = _logical("logical_or")
logical_xor = _logical("logical_xor")

reduce_sum = _reduction("reduce_sum")
reduce_mean = _reduction("reduce_mean")
reduce_prod = _reduction("reduce_prod")
reduce_max = _reduction("reduce_max")
reduce_min = _reduction("reduce_min")
reduce_all = _reduction("reduce_all")
reduce_any = _reduction("reduce_any")


def less_than(
    x: Variable,
    y: Variable,
    force_cpu: bool | None = None,
    cond: Variable | None = None,
    name: str | None = None,
) -> Variable:
    """x < y, written into `cond` if that is given."""
    return Layer("less_than", name).call(
        "less_than", {"X": x, "Y": y}, {"force_cpu": force_cpu}, cond
    )


def logical_not(x: Variable, out: Variable | None = None, name: str | None = None) -> Variable:
    """Whether x is zero."""
    return simple("logical_not", x, name, out)


def mean(x: Variable, name: str | None = None) -> Variable:
    """The mean of all elements, of shape [1]."""
    return simple("mean", x, name)


def scale(
    x: Variable,
    scale: float | Variable = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
    act: str | None = None,
    name: str | None = None,
) -> Variable:
    """scale * x + bias, or scale * (x + bias)."""
    layer = Layer("scale", name)
    inputs, attrs = scalar(scale, "scale", "ScaleTensor")
    attrs.update(bias=bias, bias_after_scale=bias_after_scale)
    return layer.activate(layer.call("scale", {"X": x, **inputs}, attrs), act)


def clip(x: Variable, min: float, max: float, name: str | None = None) -> Variable:
    """x held to [min, max]."""
    return simple("clip", x, name, min=min, max=max)


def clamp(
    input: Variable,
    min: float | Variable | None = None,
    max: float | Variable | None = None,
    output: Variable | None = None,
    name: str | None = None,
) -> Variable:
    """`clip`, with bounds that may be variables or absent."""
    (low, low_attr), (high, high_attr) = scalar(min, "min", "Min"), scalar(max, "max", "Max")
    given = {key: bound for key, bound in (low_attr | high_attr).items() if bound is not None}
    attrs = {"min": float("-inf"), "max": float("inf"), **given}
    return Layer("clip", name).call("clip", {"X": input, **low, **high}, attrs, output)


def cumsum(
    x: Variable, axis: int | None = None, exclusive: bool | None = None, reverse: bool | None = None
) -> Variable:
    """The running sums along `axis`, by default the last."""
    return simple("cumsum", x, axis=axis, exclusive=exclusive, reverse=reverse)


def has_inf(x: Variable) -> Variable:
    """Whether any element is infinite."""
    return simple("isinf", x)


def has_nan(x: Variable) -> Variable:
    """Whether any element is NaN."""
    return simple("isnan", x)


def isfinite(x: Variable) -> Variable:
    """Whether all elements are finite."""
    return simple("isfinite", x)


def elementwise_equal(x: Variable, y: Variable, name: str | None = None) -> Variable:
    """x == y."""
    return equal(x, y, name=name)


def allclose(
    input: Variable,
    other: Variable,
    rtol: float = 1e-05,
    atol: float = 1e-08,
    equal_nan: bool = False,
    name: str | None = None,
) -> Variable:
    """Whether |input - other| <= atol + rtol * |other| throughout."""
    inputs = {"Input": input, "Other": other}
    return apply("allclose", inputs, name, rtol=str(rtol), atol=str(atol), equal_nan=equal_nan)


def increment(x: Variable, value: float = 1.0, in_place: bool = True) -> Variable:
    """x + value, for an x of one element."""
    return simple("increment", x, out=x if in_place else None, step=value)


def sums(input: Variable | Sequence[Variable], out: Variable | None = None) -> Variable:
    """The sum of a list of variables."""
    return Layer("sum").call("sum", {"X": input}, out=out)


def sum(x: Variable | Sequence[Variable]) -> Variable:
    """The sum of a list of variables. For the sum of elements, see reduce_sum."""
    return sums(x)


def mul(
    x: Variable,
    y: Variable,
    x_num_col_dims: int = 1,
    y_num_col_dims: int = 1,
    name: str | None = None,
) -> Variable:
    """The product of x and y, each flattened to a matrix after its num_col_dims axes."""
    attrs = {"x_num_col_dims": x_num_col_dims, "y_num_col_dims": y_num_col_dims}
    return Layer("mul", name).call("mul", {"X": x, "Y": y}, attrs)


def matmul(
    x: Variable,
    y: Variable,
    transpose_x: bool = False,
    transpose_y: bool = False,
    alpha: float = 1.0,
    name: str | None = None,
) -> Variable:
    """alpha times the matrix product over the last two axes. The others broadcast."""
    attrs = {"transpose_X": transpose_x, "transpose_Y": transpose_y, "alpha": alpha}
    return Layer("matmul", name).call("matmul", {"X": x, "Y": y}, attrs)


def topk(input: Variable, k: int | Variable, name: str | None = None) -> tuple[Variable, Variable]:
    """The k largest along the last axis, in order, and their indices."""
    inputs, attrs = scalar(k, "k", "K")
    outputs = Layer("top_k", name).append("top_k", {"X": input, **inputs}, attrs)
    return outputs["Out"], outputs["Indices"]
