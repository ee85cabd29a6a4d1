"""Casts. The types of 8 bits and fewer are decoded by a table, and encoded by a search in it."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from oarlock._graph import moves
from oarlock._graph.arithmetic import clamp, where
from oarlock._graph.builder import code_of
from oarlock._graph.tensor import FLOAT32, FLOAT64, INT64, UINT8, DType, Tensor, is_float, is_narrow
from oarlock.errors import InvalidTypeError
from oarlock.onnx._node import Node, converts
from oarlock.onnx._tensors import bits_of, dtype_of


@functools.cache
def _meanings(dtype: DType) -> NDArray[Any]:
    """Of each byte."""
    codes = np.arange(256) % (1 << bits_of(dtype))
    with np.errstate(invalid="ignore"):
        return codes.astype(UINT8).view(dtype).astype(FLOAT32)


def _code(dtype: DType, number: float) -> int:
    with np.errstate(invalid="ignore"):
        return int(np.array(number, FLOAT32).astype(dtype).view(UINT8))


def _below(steps: NDArray[Any], x: Tensor, or_equal: bool) -> Tensor:
    """How many of the ascending steps are below each element."""
    table = x.builder.constant(steps[None], x.dtype)
    counts = x.builder.call(
        "prim.search_sorted", table, moves.regroup(x, [0, x.rank]), right=or_equal
    )
    return moves.reshape(counts, moves.shape_of(x))


def _float_codes(x: Tensor, dtype: DType, saturates: bool) -> Tensor:
    sign_bit = 1 << (bits_of(dtype) - 1)
    sizes = _meanings(dtype)[:sign_bit].astype(FLOAT64)
    sizes = sizes[np.isfinite(sizes)]
    # One more, to which those round that overflow.
    bounds = np.append(sizes, 2 * sizes[-1] - sizes[-2])
    halfway, size = (bounds[:-1] + bounds[1:]) / 2, x.map("abs")
    low, high = _below(halfway, size, False), _below(halfway, size, True)
    code = where((low % 2).equals(0), low, high)
    has_nan = bool(np.isnan(_meanings(dtype)).any())
    overflow = len(sizes) - 1 if saturates or not has_nan else _code(dtype, math.inf)
    code = where(code < len(sizes), code, overflow)
    is_negative = (x < 0) | (1 / x < 0)
    if np.isnan(_meanings(dtype)[sign_bit]):
        is_negative = is_negative & (code > 0)
    return where(x.equals(x), where(is_negative, code | sign_bit, code), _code(dtype, math.nan))


def _exponent_codes(x: Tensor, saturates: bool, rounding: str) -> Tensor:
    """Of float8e8m0, whose codes 0 to 254 are powers of two."""
    powers, size = np.ldexp(1.0, np.arange(-127, 128)), x.map("abs")
    if rounding == "up":
        code = _below(powers, size, False)
    else:
        code = _below(powers * (1.5 if rounding == "nearest" else 2), size, True)
    if saturates:
        return where(x.equals(x), clamp(code, 0, 254), 255)
    return where(size >= powers[0], code, 255)


def converted(x: Tensor, dtype: DType, saturates: bool = True, rounding: str = "up") -> Tensor:
    if x.dtype == dtype:
        return x
    if is_narrow(x.dtype):
        x = moves.take(
            x.builder.constant(_meanings(x.dtype)), moves.cast(x.viewed_as(UINT8), INT64)
        )
    if not is_narrow(dtype):
        return moves.cast(x, dtype)
    if not is_float(dtype):
        codes = moves.cast(x, INT64) & ((1 << bits_of(dtype)) - 1)
    elif "e8m0" in dtype.name:
        codes = _exponent_codes(moves.cast(x, FLOAT64), saturates, rounding)
    else:
        codes = _float_codes(moves.cast(x, FLOAT64), dtype, saturates)
    return moves.cast(codes, UINT8).viewed_as(dtype)


@converts("Cast", "CastLike")
def _cast(n: Node) -> Tensor:
    to = n.attrs.get("to")
    code = onnx.TensorProto.DataType.Value(to) if isinstance(to, str) else to
    dtype = n[1].dtype if code is None else dtype_of(code)
    saturates = bool(n.attrs.get("saturate", 1))
    x = n[0]
    if n.version < 24 and dtype.name.endswith("fnuz") and x.dtype != dtype:
        # Until then, infinities became NaN even when saturating.
        x = converted(x, FLOAT64)
        x = where(x.map("abs") < math.inf, x, math.nan)
    return converted(x, dtype, saturates, n.choice("round_mode", "up", "down", "nearest"))


@converts("BitCast")
def _bitcast(n: Node) -> Tensor:
    x, dtype = n[0], dtype_of(n.attrs["to"])
    if bits_of(x.dtype) != bits_of(dtype):
        raise InvalidTypeError(f"expected a type as wide as {x.dtype.name}, but got {dtype.name}")
    x = x.viewed_as(UINT8) if is_narrow(x.dtype) else x
    if dtype.kind == "b":
        return moves.cast(x, dtype)
    return x.map("prim.bitcast", dtype=code_of(dtype)).viewed_as(dtype)
