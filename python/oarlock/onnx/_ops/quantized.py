"""Quantization, and products of quantized values."""

from __future__ import annotations

import ml_dtypes

from oarlock._graph import moves
from oarlock._graph.arithmetic import clamp, matmul, maximum, minimum, reduce, where
from oarlock._graph.builder import code_of
from oarlock._graph.tensor import FLOAT32, FLOAT64, UINT8, DType, Tensor, is_float, is_half
from oarlock.onnx._node import Node, converts
from oarlock.onnx._ops.casts import converted
from oarlock.onnx._ops.windows import convolve
from oarlock.onnx._tensors import dtype_of

_BYTES = ("int8", "uint8")
_INT32 = dtype_of(6)


def _spread(n: Node, settings: Tensor, dtype: DType) -> Tensor:
    """Scales or zero points, for each element of the first input."""
    x, settings = n[0], converted(settings, dtype)
    if block := n.attrs.get("block_size"):
        axis = x.axis(n.attrs["axis"])
        return moves.take(settings, moves.count(n.builder, moves.size_of(x, axis)) // block, axis)
    if set(settings.dims) <= {1} or (
        set(settings.dims) == {-1} and n.attrs.get("axis", 1) >= x.rank
    ):
        return moves.scalar(settings)
    return moves.along(settings, x.axis(n.attrs.get("axis", 1)), x.rank)


def _is_usual(n: Node, reals: DType, codes: DType) -> bool:
    is_plain = n[1].dtype == reals == FLOAT32 and n[1].rank <= 1 and not n.attrs.get("block_size")
    return is_plain and codes.name in _BYTES


def _rounded(scaled: Tensor, zero: Tensor | None, dtype: DType) -> Tensor:
    limits = ml_dtypes.iinfo(dtype)
    whole = moves.cast(scaled, FLOAT64).map("prim.rint") + (converted(zero, FLOAT64) if zero else 0)
    return converted(clamp(whole, int(limits.min), int(limits.max)), dtype)


@converts("QuantizeLinear", settings=(1,))
def _quantize(n: Node) -> Tensor:
    x, zero = n[0], n.optional(2)
    dtype = zero.dtype if zero else dtype_of(n.attrs.get("output_dtype") or 2)
    if _is_usual(n, x.dtype, dtype) and not n.attrs.get("precision"):
        return n.builder.call(
            "prim.quantize", x, n[1], zero, axis=n.attrs.get("axis", 1), dtype=code_of(dtype)
        )
    precision = dtype_of(n.attrs["precision"]) if n.attrs.get("precision") else n[1].dtype
    precision = precision if is_float(precision) and precision.itemsize > 1 else FLOAT32
    scaled = moves.cast(x, precision) / _spread(n, n[1], precision)
    if not is_float(dtype):
        return _rounded(scaled, zero and _spread(n, zero, FLOAT64), dtype)
    shifted = scaled + _spread(n, zero, precision) if zero else scaled
    return converted(shifted, dtype, bool(n.attrs.get("saturate", 1)))


def _bits(codes: Tensor) -> int:
    """7 if a constant's codes fit so few, which lets processors without VNNI multiply them."""
    if not codes.is_constant or codes.dtype.name != "int8" or 0 in codes.dims:
        return 8
    return 7 if int(codes.array().min()) >= -64 and int(codes.array().max()) < 64 else 8


def _dequantized(codes: Tensor, scale: Tensor, zero: Tensor | None, axis: int) -> Tensor:
    if zero and zero.is_constant and not zero.array().any():
        zero = None
    # Weights stay integers, for a Plan to multiply as they are.
    return codes.builder.call(
        "prim.dequantize", codes, scale, zero, axis=axis, bits=_bits(codes), folds=False
    )


@converts("DequantizeLinear", settings=(1,))
def _dequantize(n: Node) -> Tensor:
    x, zero = n[0], n.optional(2)
    dtype = dtype_of(n.attrs["output_dtype"]) if n.attrs.get("output_dtype") else n[1].dtype
    dtype = dtype if dtype.itemsize > 1 else FLOAT32
    if _is_usual(n, dtype, x.dtype):
        return _dequantized(x, n[1], zero, n.attrs.get("axis", 1))
    wide = FLOAT32 if is_half(dtype) else dtype
    centered = converted(x, wide) - (_spread(n, zero, wide) if zero else 0)
    return moves.cast(centered * _spread(n, n[1], wide), dtype)


@converts("DynamicQuantizeLinear")
def _quantize_by_range(n: Node) -> tuple[Tensor, ...]:
    low = minimum(reduce("min", n[0], keep=False), 0)
    span = maximum(reduce("max", n[0], keep=False), 0) - low
    scale = where(span > 0, span / 255, 1)
    zero = _rounded(0 - low / scale, None, UINT8)
    return n.builder.call("prim.quantize", n[0], scale, zero, dtype=code_of(UINT8)), scale, zero


def _lined_up(settings: Tensor, x: Tensor, axis: int) -> Tensor:
    """As float64, with a vector along that axis of X."""
    settings = converted(settings, FLOAT64)
    return moves.along(settings, axis % x.rank, x.rank) if settings.rank == 1 else settings


def _exact_product(n: Node, first: tuple[int, int], second: tuple[int, int]) -> Tensor:
    """Of the inputs at these positions, less the zero points at those. float64 holds such sums."""
    is_conv = "Conv" in n.op_type
    x, weights = (
        converted(n[at], FLOAT64) - (_lined_up(n[zero], n[at], axis) if n.optional(zero) else 0)
        for (at, zero), axis in zip((first, second), (1, 0) if is_conv else (-2, -1))
    )
    return convolve(n, x, weights, None) if is_conv else matmul(x, weights)


@converts("MatMulInteger", "ConvInteger")
def _integer_product(n: Node) -> Tensor:
    return moves.cast(_exact_product(n, (0, 2), (1, 3)), _INT32)


@converts("QLinearMatMul", "QLinearConv", settings=(1, 4, 6))
def _quantized_product(n: Node) -> Tensor:
    sums, is_conv = _exact_product(n, (0, 2), (3, 5)), "Conv" in n.op_type
    if bias := n.optional(8):
        sums = sums + _lined_up(bias, sums, 1)
    rows, columns = (1, 1) if is_conv else (-2, -1)
    scaled = sums * (
        _lined_up(n[1], sums, rows) * _lined_up(n[4], sums, columns) / _lined_up(n[6], sums, rows)
    )
    zero = _lined_up(n[7], sums, rows)
    return (
        converted(scaled + zero, n[7].dtype)
        if is_float(n[7].dtype)
        else _rounded(scaled, zero, n[7].dtype)
    )
