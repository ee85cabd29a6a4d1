"""Layers that look along whole axes."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence

import numpy as np

from oarlock._graph import arithmetic, moves
from oarlock._graph.tensor import INT64
from oarlock._graph.tensor import Tensor as Lowered
from oarlock.turret._checks import Numbered, instance
from oarlock.turret.graph import Tensor
from oarlock.turret.layers._making import Layer


class ReduceOperation(Numbered):
    SUM = enum.auto()
    PROD = enum.auto()
    MAX = enum.auto()
    MIN = enum.auto()
    AVG = enum.auto()


class TopKOperation(Numbered):
    MAX = enum.auto()
    MIN = enum.auto()


def softmax(input: Tensor, axes: int | Sequence[int] = 0) -> Tensor:
    """Over all the axes at once."""
    layer = Layer.of_reals("softmax", input)
    listed = [axis + 1 for axis in layer.axes(axes)]
    return layer.make(lambda x: arithmetic.joint_softmax(x, listed))


def ragged_softmax(input: Tensor, bounds: Tensor) -> Tensor:
    """Over the first `bounds[z]` entries of row z, with zeros after them."""
    layer = Layer.of_all("ragged_softmax", input, bounds, least_rank=1)
    layer.require_reals(input)
    layer.require_integers("bounds", bounds)
    shape = (*layer.shape[:-1], 1)
    layer.require(bounds.dimensions.shape == shape, f"bounds of the shape {list(shape)}", bounds)

    def lower(x: Lowered, ends: Lowered) -> Lowered:
        counts = moves.positions(x, x.rank - 1) < moves.cast(ends, INT64)
        shares = arithmetic.where(counts, x, -math.inf).map("softmax", axis=-1)
        return arithmetic.where(counts, shares, 0)

    return layer.make(lower)


def reduce(
    input: Tensor, op: ReduceOperation, axes: int | Sequence[int], keepdims: bool = False
) -> Tensor:
    layer = Layer.of_reals("reduce", input)
    kind = instance("reduce: op", op, ReduceOperation).name.lower().replace("avg", "mean")
    listed = layer.axes(axes)
    return layer.make(
        lambda x: arithmetic.reduce(kind, x, [axis + 1 for axis in listed], bool(keepdims)),
        labels=[label for axis, label in enumerate(layer.labels) if keepdims or axis not in listed],
    )


def top_k(input: Tensor, op: TopKOperation, k: int, reduce_axes: int) -> tuple[Tensor, Tensor]:
    """The values, best first, and their indices. `reduce_axes` is 1 << axis."""
    layer = Layer.of_reals("top_k", input)
    largest = instance("top_k: op", op, TopKOperation) is TopKOperation.MAX
    mask, masks = layer.whole("mask", reduce_axes), [1 << i for i in range(len(layer.shape))]
    layer.require(mask in masks, f"reduce_axes to be a mask of one axis, among {masks}", mask)
    axis, k = masks.index(mask), layer.whole("k", k, 1)
    layer.require(k <= layer.shape[axis], f"a k of {layer.shape[axis]} or less", k)

    def lower(x: Lowered) -> list[Lowered]:
        values, indices = x.builder.call_all("top_k_v2", x, k=k, axis=axis + 1, largest=largest)
        return [values, moves.cast(indices, np.dtype(np.int32))]

    values, indices = layer.make_all(lower)
    return values, indices
