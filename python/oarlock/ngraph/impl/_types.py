from __future__ import annotations

import enum
from typing import Any

import numpy as np

from oarlock import _dtypes
from oarlock._graph.tensor import DType, is_float
from oarlock.ngraph.exceptions import NgraphTypeError


class Type(enum.Enum):
    """An element type."""

    boolean = "bool"
    bf16 = "bfloat16"
    f16 = "float16"
    f32 = "float32"
    f64 = "float64"
    i8 = "int8"
    i16 = "int16"
    i32 = "int32"
    i64 = "int64"
    u8 = "uint8"
    u16 = "uint16"
    u32 = "uint32"
    u64 = "uint64"

    @property
    def bitwidth(self) -> int:
        return 8 * dtype_of(self).itemsize

    @property
    def is_real(self) -> bool:
        return is_float(dtype_of(self))

    def __repr__(self) -> str:
        return f"<Type: '{self.value}'>"


def type_of(given: Any) -> Type:
    """Of a Type, its name, or a dtype. `int` and `float` have 32 bits."""
    if isinstance(given, Type):
        return given
    if given is int or given is float:
        return Type.i32 if given is int else Type.f32
    if isinstance(given, str) and given.lower() in Type.__members__:
        return Type[given.lower()]
    try:
        return Type(None if given is None else np.dtype(given).name)
    except (TypeError, ValueError):
        raise NgraphTypeError(
            f"expected an element type among {list(Type.__members__)}, but got {given!r}"
        ) from None


def dtype_of(given: Any) -> DType:
    return _dtypes.to_numpy(type_of(given).value)
