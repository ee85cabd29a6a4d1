"""Paddle's codes for dtypes and kinds of variables, and the way between them and NumPy."""

import enum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from oarlock.errors import InvalidTypeError


class VarType(enum.IntEnum):
    BOOL = 0
    INT16 = 1
    INT32 = 2
    INT64 = 3
    FP16 = 4
    FP32 = 5
    FP64 = 6
    LOD_TENSOR = 7
    SELECTED_ROWS = 8
    FEED_MINIBATCH = 9
    FETCH_LIST = 10
    STEP_SCOPES = 11
    LOD_TENSOR_ARRAY = 13
    UINT8 = 20
    INT8 = 21
    BF16 = 22
    COMPLEX64 = 23
    COMPLEX128 = 24
    UINT16 = 36
    UINT32 = 37
    UINT64 = 38


DType: TypeAlias = DTypeLike | int

NAMES = {
    code: code.name.lower().replace("fp", "float").replace("bf", "bfloat")
    for code in VarType
    if not VarType.LOD_TENSOR <= code <= VarType.LOD_TENSOR_ARRAY
}
_CODES = {name: code for code, name in NAMES.items()}
HALVES = (VarType.FP16, VarType.BF16)
FLOATS = (*HALVES, VarType.FP32, VarType.FP64)


def to_var_type(dtype: DType) -> VarType:
    """The code of a NumPy dtype, of its name, or of a code."""
    try:
        if isinstance(dtype, int):
            return _CODES[NAMES[VarType(dtype)]]
        if isinstance(dtype, str) and dtype in _CODES:
            return _CODES[dtype]
        # NumPy would read None as float64.
        if dtype is not None:
            return _CODES[np.dtype(dtype).name]
    except (KeyError, TypeError, ValueError):
        pass
    raise InvalidTypeError(f"expected a dtype among {sorted(_CODES)}, but got {dtype!r}")


def to_numpy(dtype: DType) -> np.dtype[Any]:
    code = to_var_type(dtype)
    if code == VarType.BF16:
        import ml_dtypes

        bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return bfloat16
    return np.dtype(NAMES[code])


def widened(dtype: VarType) -> VarType:
    """The dtype in which statistics of `dtype` are kept."""
    return VarType.FP32 if dtype in HALVES else dtype
