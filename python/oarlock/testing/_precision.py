"""How much rounding each floating dtype is allowed."""

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
DType = np.dtype[Any]

BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)


@dataclass(frozen=True)
class Precision:
    epsilon: float
    smallest: float
    # Of each expected output.
    output_rtol: float
    # As shares of the tensor's largest element: what any order of summation may show.
    output_noise: float
    gradient_noise: float


FLOAT64 = Precision(2.0**-52, 0.0, 1e-5, 1e-12, 1e-8)
FLOAT32 = Precision(2.0**-23, 2.0**-126, 1e-5, 1e-6, 1e-5)
_BY_NAME = {
    "float64": FLOAT64,
    "complex128": FLOAT64,
    "float32": FLOAT32,
    "complex64": FLOAT32,
    "float16": Precision(2.0**-10, 2.0**-24, 2e-3, 1e-3, 2e-3),
    "bfloat16": Precision(2.0**-7, 2.0**-126, 1.6e-2, 8e-3, 1.6e-2),
}


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or dtype == BFLOAT16


def is_inexact(dtype: DType) -> bool:
    return is_float(dtype) or dtype.kind == "c"


def as_precise(array: Array, dtype: str) -> Array:
    """The array with floats of that dtype, which for complex numbers is that of their parts."""
    return array.astype(np.result_type(dtype, np.complex64) if array.dtype.kind == "c" else dtype)


def parts(array: Array) -> Array:
    """A vector of the array's real numbers, of which a complex element has two."""
    return array.ravel().view(array.real.dtype) if array.dtype.kind == "c" else array.ravel()


def from_parts(vector: Array, like: Array) -> Array:
    """Undoes `parts`."""
    return vector.astype(like.real.dtype).view(like.dtype).reshape(like.shape)


def coarsest(*dtypes: DType) -> Precision:
    """The lowest precision among these dtypes. Integers count as exact."""
    known = (_BY_NAME.get(dtype.name, FLOAT64) for dtype in dtypes)
    return max(known, key=lambda precision: precision.epsilon, default=FLOAT64)


def largest_finite(array: Array) -> float:
    return float(np.abs(array[np.isfinite(array)]).max(initial=0))


def fits_float32(array: Array) -> bool:
    with np.errstate(over="ignore"):
        return np.array_equal(array.astype(np.float32), array, equal_nan=True)


def from_bits(array: Array) -> Array:
    """Reads uint16 as bfloat16, which is how Paddle's tests write it."""
    return array.view(BFLOAT16) if array.dtype == np.uint16 else array
