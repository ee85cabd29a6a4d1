"""Ops that draw random numbers. A seed makes every run draw the same."""

from __future__ import annotations

import struct
import zlib
from typing import Any

from oarlock._graph import moves
from oarlock._graph.arithmetic import reduce, where
from oarlock._graph.builder import code_of
from oarlock._graph.tensor import BOOL, FLOAT32, FLOAT64, DType, Tensor
from oarlock.onnx._node import Node, converts
from oarlock.onnx._tensors import dtype_of


def _drawn(n: Node, op_type: str, sizes: moves.Sizes, dtype: DType, **attrs: Any) -> Tensor:
    # Our seed 0 means none.
    seed = 1 + zlib.crc32(struct.pack("d", n.attrs["seed"])) // 4 if "seed" in n.attrs else 0
    count = moves.product(moves.elements_of(moves.vector(n.builder, sizes)))
    shape = moves.vector(n.builder, [count])
    return moves.reshape(
        n.builder.call(op_type, shape, dtype=code_of(dtype), seed=seed, **attrs), sizes
    )


def _shares(n: Node, sizes: moves.Sizes, dtype: DType) -> Tensor:
    return _drawn(n, "uniform_random", sizes, dtype, min=0.0, max=1.0)


def _result_type(n: Node) -> DType:
    return dtype_of(n.attrs["dtype"]) if "dtype" in n.attrs else n[0].dtype


@converts("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
def _random(n: Node) -> Tensor:
    sizes, dtype = moves.shape_of(n[0]) if n.inputs else n.attrs["shape"], _result_type(n)
    if "Normal" in n.op_type:
        return _drawn(
            n, "gaussian_random", sizes, dtype, mean=n.attrs["mean"], std=n.attrs["scale"]
        )
    return _drawn(n, "uniform_random", sizes, dtype, min=n.attrs["low"], max=n.attrs["high"])


@converts("Bernoulli")
def _bernoulli(n: Node) -> Tensor:
    return moves.cast(
        _shares(n, moves.shape_of(n[0]), FLOAT64) < moves.cast(n[0], FLOAT64), _result_type(n)
    )


@converts("Multinomial")
def _multinomial(n: Node) -> Tensor:
    logits = moves.cast(n[0], FLOAT64)
    bounds = (logits - reduce("max", logits, [1])).map("exp").map("prim.scan", mode="sum", axis=1)
    draws = _shares(n, [moves.size_of(logits, 0), n.attrs["sample_size"]], FLOAT64)
    picks = n.builder.call(
        "prim.search_sorted", bounds, draws * moves.cut(bounds, 1, -1), right=True
    )
    return moves.cast(picks, _result_type(n))


@converts("Dropout", settings=(1,))
def _dropout(n: Node) -> tuple[Tensor, ...]:
    x, trains = n[0], n.optional(2)
    mask_type = x.dtype if n.version < 10 else BOOL
    if trains is None or (trains.is_constant and not trains.number()):
        return (x, moves.full(n.builder, moves.shape_of(x), 1, mask_type)) if n.wants(1) else (x,)
    ratio = moves.cast(n.optional(1) or n.builder.constant(0.5), FLOAT32)
    ratio = where(moves.scalar(trains), moves.scalar(ratio), 0)
    is_kept = _shares(n, moves.shape_of(x), FLOAT32) >= ratio
    return where(is_kept, x * moves.cast(1 / (1 - ratio), x.dtype), 0), is_kept
