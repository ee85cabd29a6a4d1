"""Layers that declare or fill variables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oarlock._dtypes import DType, VarType, to_var_type
from oarlock.fluid import _constants
from oarlock.fluid._variable import Parameter, Variable
from oarlock.fluid.framework import _sizes, default_main_program
from oarlock.fluid.initializer import Constant, Initializer
from oarlock.fluid.layers._helper import (
    Layer,
    Sizes,
    apply,
    initialize_once,
    simple,
    without_gradient,
)
from oarlock.fluid.param_attr import ParamAttr, ParamLike


def data(
    name: str,
    shape: Sequence[int | None],
    append_batch_size: bool = True,
    dtype: DType = "float32",
    lod_level: int = 0,
    type: VarType = VarType.LOD_TENSOR,
    stop_gradient: bool = True,
) -> Variable:
    """An input whose feeds are not checked. It gains a batch axis unless a size is unknown."""
    sizes = [max(size, -1) for size in _sizes(name, shape)]
    if append_batch_size and -1 not in sizes:
        sizes.insert(0, -1)
    block = default_main_program().global_block()
    return block.create_var(name, sizes, dtype, lod_level, type, stop_gradient=stop_gradient)


def create_tensor(dtype: DType, name: str | None = None, persistable: bool = False) -> Variable:
    """A variable for some op to write."""
    layer = Layer("create_tensor", name)
    return layer.block.create_var(layer.name, dtype=dtype, persistable=persistable)


def create_parameter(
    shape: Sequence[int],
    dtype: DType,
    name: str | None = None,
    attr: ParamLike = None,
    is_bias: bool = False,
    default_initializer: Initializer | None = None,
) -> Parameter:
    """A parameter, with its initializer in the startup program."""
    attr = ParamAttr(name) if attr is None else attr
    return Layer("create_parameter", name).parameter(
        attr, shape, dtype, default_initializer, is_bias
    )


def create_global_var(
    shape: Sequence[int],
    value: float,
    dtype: DType,
    persistable: bool = False,
    force_cpu: bool = False,
    name: str | None = None,
) -> Variable:
    """A variable that the startup program fills. Unless persistable, each run starts from that."""
    layer = Layer("global_var", name)
    block = layer.block.program.global_block()
    variable = block.create_var(
        layer.name, shape, dtype, persistable=persistable, stop_gradient=True
    )
    initialize_once(variable, Constant(value, force_cpu))
    return variable


def cast(x: Variable, dtype: DType) -> Variable:
    """x in another dtype."""
    return simple(
        "cast",
        x,
        in_dtype=x.dtype if isinstance(x, Variable) else None,
        out_dtype=to_var_type(dtype),
    )


def assign(input: Variable | ArrayLike, output: Variable | None = None) -> Variable:
    """The value of a variable or of an array, written into `output` if that is given."""
    if isinstance(input, Variable):
        return simple("assign", input, out=output)
    array = np.asarray(input)
    if not isinstance(input, np.ndarray | np.generic):
        array = np.atleast_1d(array.astype(np.float32) if array.dtype == np.float64 else array)
    attrs = {
        "shape": array.shape,
        "dtype": to_var_type(array.dtype),
        **_constants.array_attrs(array),
    }
    return Layer("assign").call("assign_value", {}, attrs, output)


def _from_shape(
    op_type: str,
    shape: Sizes,
    dtype: DType,
    attrs: dict[str, Any],
    name: str | None = None,
    out: Variable | None = None,
    value: Variable | None = None,
) -> Variable:
    layer = Layer(op_type, name)
    inputs, sizes = layer.sizes(shape, "shape", "ShapeTensor", "ShapeTensorList")
    attrs = {**attrs, **sizes, "dtype": to_var_type(dtype)}
    result = layer.call(op_type, {**inputs, "ValueTensor": value}, attrs, out)
    return without_gradient(result) if out is None else result


def fill_constant(
    shape: Sizes,
    dtype: DType,
    value: float | Variable,
    force_cpu: bool = False,
    out: Variable | None = None,
    name: str | None = None,
) -> Variable:
    """A tensor full of `value`."""
    if isinstance(value, Variable):
        return _from_shape(
            "fill_constant", shape, dtype, {"force_cpu": force_cpu}, name, out, value
        )
    attrs = {**_constants.fill_attrs(value), "force_cpu": force_cpu}
    return _from_shape("fill_constant", shape, dtype, attrs, name, out)


def fill_constant_batch_size_like(
    input: Variable,
    shape: Sequence[int],
    dtype: DType,
    value: float,
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    force_cpu: bool = False,
) -> Variable:
    """A constant whose size along output_dim_idx is the input's along input_dim_idx."""
    attrs = {"shape": shape, "dtype": to_var_type(dtype), **_constants.fill_attrs(value)}
    attrs.update(input_dim_idx=input_dim_idx, output_dim_idx=output_dim_idx, force_cpu=force_cpu)
    return without_gradient(simple("fill_constant_batch_size_like", input, **attrs))


def zeros(shape: Sizes, dtype: DType, force_cpu: bool = False) -> Variable:
    return fill_constant(shape, dtype, 0, force_cpu)


def ones(shape: Sizes, dtype: DType, force_cpu: bool = False) -> Variable:
    return fill_constant(shape, dtype, 1, force_cpu)


def zeros_like(x: Variable, out: Variable | None = None) -> Variable:
    return simple("fill_zeros_like", x, out=out)


def ones_like(x: Variable, out: Variable | None = None) -> Variable:
    return simple("fill_any_like", x, out=out, value=1.0)


def full(
    shape: Sizes,
    fill_value: float | Variable,
    out: Variable | None = None,
    dtype: DType | None = None,
    device: str | None = None,
    stop_gradient: bool = True,
    name: str | None = None,
) -> Variable:
    """fill_constant, by default of float32."""
    filled = fill_constant(
        shape, "float32" if dtype is None else dtype, fill_value, False, out, name
    )
    filled.stop_gradient = stop_gradient
    return filled


def full_like(
    input: Variable,
    fill_value: float,
    out: Variable | None = None,
    dtype: DType | None = None,
    device: str | None = None,
    stop_gradient: bool = True,
    name: str | None = None,
) -> Variable:
    """A constant in the input's shape, by default of float32."""
    code = to_var_type("float32" if dtype is None else dtype)
    filled = simple("fill_any_like", input, name, out, value=fill_value, dtype=code)
    filled.stop_gradient = stop_gradient
    return filled


def _numbers(dtype: DType, **given: float | Variable) -> dict[str, Variable]:
    return {
        slot: cast(value, dtype)
        if isinstance(value, Variable)
        else fill_constant([1], dtype, value)
        for slot, value in given.items()
    }


def range(
    start: float | Variable, end: float | Variable, step: float | Variable, dtype: DType
) -> Variable:
    """From `start` in steps, short of `end`."""
    return without_gradient(apply("range", _numbers(dtype, Start=start, End=end, Step=step)))


def arange(
    start: float | Variable,
    end: float | Variable,
    step: float | Variable = 1,
    dtype: DType | None = None,
    name: str | None = None,
) -> Variable:
    """`range`, by default of float32."""
    return range(start, end, step, "float32" if dtype is None else dtype)


def linspace(
    start: float | Variable, stop: float | Variable, num: int | Variable, dtype: DType
) -> Variable:
    """`num` evenly spaced numbers, both ends included."""
    inputs = _numbers(dtype, Start=start, Stop=stop) | _numbers("int32", Num=num)
    return without_gradient(apply("linspace", inputs, dtype=to_var_type(dtype)))


def uniform_random(
    shape: Sizes,
    dtype: DType = "float32",
    min: float = -1.0,
    max: float = 1.0,
    seed: int = 0,
    name: str | None = None,
) -> Variable:
    """Uniform numbers in [min, max). With a seed, every run draws the same."""
    return _from_shape("uniform_random", shape, dtype, {"min": min, "max": max, "seed": seed}, name)


def gaussian_random(
    shape: Sizes,
    mean: float = 0.0,
    std: float = 1.0,
    seed: int = 0,
    dtype: DType = "float32",
    name: str | None = None,
) -> Variable:
    """Normal numbers. With a seed, every run draws the same."""
    return _from_shape(
        "gaussian_random", shape, dtype, {"mean": mean, "std": std, "seed": seed}, name
    )
