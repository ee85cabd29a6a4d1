"""The ops behind Python's operators on Variables."""

import numbers
from typing import Any

import numpy as np

from oarlock import _dtypes
from oarlock._dtypes import DType, VarType
from oarlock.errors import InvalidTypeError, OutOfRangeError, UnimplementedError
from oarlock.fluid import _constants
from oarlock.fluid._variable import Variable
from oarlock.fluid.layers._helper import Layer, without_gradient

_INEXACT = (*_dtypes.FLOATS, VarType.COMPLEX64, VarType.COMPLEX128)
_END = 2**63 - 1


def _layer(key: str, variable: Variable) -> Layer:
    return Layer(key, block=variable.block.program.current_block())


def _cast(layer: Layer, x: Variable, dtype: VarType) -> Variable:
    return layer.call("cast", {"X": x}, {"in_dtype": x.dtype, "out_dtype": dtype})


def astype(x: Variable, dtype: DType) -> Variable:
    return _cast(_layer("cast", x), x, _dtypes.to_var_type(dtype))


def _scale_and_bias(op_type: str, number: float, reverse: bool) -> tuple[float, float] | None:
    if op_type == "elementwise_add":
        return 1.0, number
    if op_type == "elementwise_sub":
        return (-1.0, number) if reverse else (1.0, -number)
    return (number, 0.0) if op_type == "elementwise_mul" else None


def _holds(dtype: VarType, values: Any) -> bool:
    """Whether an integer or bool dtype takes the values unchanged."""
    with np.errstate(invalid="ignore"):
        return bool(np.array_equal(values.astype(_dtypes.to_numpy(dtype)), values))


def binary(op_type: str, x: Variable, other: Any, reverse: bool) -> Variable:
    if not isinstance(other, Variable | numbers.Real | np.ndarray | np.generic):
        return NotImplemented  # type: ignore[no-any-return]
    layer = _layer(op_type, x)
    if not isinstance(other, Variable):
        values = np.asarray(other)
        # A constant takes the variable's dtype, unless that would turn 0.5 into 0.
        if x.dtype not in _INEXACT and not _holds(x.dtype, values):
            x = _cast(layer, x, VarType.INT64 if values.dtype.kind in "iu" else VarType.FP32)
        if values.ndim > 0 or values.dtype.kind == "c":
            attrs = {"shape": values.shape, "dtype": x.dtype, **_constants.array_attrs(values)}
            other = without_gradient(layer.call("assign_value", {}, attrs))
        elif x.dtype in _INEXACT and (pair := _scale_and_bias(op_type, float(values), reverse)):
            return layer.call("scale", {"X": x}, {"scale": pair[0], "bias": pair[1]})
        else:
            other = layer.constant(values.item(), x.dtype, shape=())
    elif other.dtype != x.dtype and other.desc.has_shape() and x.desc.has_shape():
        other = _cast(layer, other, x.dtype)
    left, right = (other, x) if reverse else (x, other)
    if op_type == "matmul_v2":
        return layer.call(op_type, {"X": left, "Y": right})
    # A shorter right side that begins with the batch is aligned at the front.
    shape = right.desc.shape()
    by_batch = shape[:1] == [-1] and len(shape) < len(left.desc.shape())
    return layer.call(op_type, {"X": left, "Y": right}, {"axis": 0 if by_batch else -1})


def subscript(x: Variable, index: Any) -> Variable:
    items = list(index) if isinstance(index, tuple) else [index]
    gaps = [i for i, item in enumerate(items) if item is Ellipsis]
    if len(gaps) > 1 or len(items) - len(gaps) > len(x.shape):
        raise OutOfRangeError(f"too many indices for {x}: {index!r}")
    for gap in gaps:
        items[gap : gap + 1] = [slice(None)] * (len(x.shape) - len(items) + 1)

    axes, starts, ends, dropped = [], [], [], []
    for axis, (item, size) in enumerate(zip(items, x.shape)):
        if isinstance(item, slice):
            if item.step is not None and (isinstance(item.step, Variable) or item.step != 1):
                raise UnimplementedError(f"a slice of '{x.name}' must have step 1, but got {item}")
            if item.start is None and item.stop is None:
                continue
            start = 0 if item.start is None else item.start
            end = _END if item.stop is None else item.stop
        elif isinstance(item, Variable | numbers.Integral) and not isinstance(item, bool):
            if not isinstance(item, Variable) and size >= 0 and not -size <= int(item) < size:
                raise OutOfRangeError(f"index {item} is out of range at axis {axis} of {x}")
            start, end = item, item + 1
            dropped.append(axis)
        else:
            raise InvalidTypeError(f"'{x.name}' takes integers, slices and ..., but got {item!r}")
        axes.append(axis)
        starts.append(start)
        ends.append(end)

    layer = _layer("slice", x)
    start_inputs, start_attrs = layer.sizes(starts, "starts", "StartsTensor", "StartsTensorList")
    end_inputs, end_attrs = layer.sizes(ends, "ends", "EndsTensor", "EndsTensorList")
    attrs = {"axes": axes, "decrease_axis": dropped, **start_attrs, **end_attrs}
    return layer.call("slice", {"Input": x, **start_inputs, **end_inputs}, attrs)
