"""Ops that read or write elements by index."""

from __future__ import annotations

from oarlock._graph import moves
from oarlock._graph.arithmetic import where
from oarlock._graph.builder import code_of
from oarlock._graph.indexing import (
    element_offsets,
    flat_offsets,
    is_hot,
    put_slices,
    reversed_within,
)
from oarlock._graph.tensor import BOOL, INT64, Tensor
from oarlock.errors import InvalidValueError
from oarlock.onnx._node import Node, converts


@converts("Gather")
def _gather(n: Node) -> Tensor:
    return moves.take(n[0], n[1], n.attrs["axis"])


@converts("ArrayFeatureExtractor", domain="ai.onnx.ml")
def _features(n: Node) -> Tensor:
    return moves.take(n[0] if n[0].rank > 1 else moves.unsqueeze(n[0], [0]), moves.flat(n[1]), -1)


def _tuple_offsets(x: Tensor, index: Tensor, batch: int = 0) -> tuple[Tensor, Tensor]:
    """X with the axes that are indexed as one, and where along that each tuple points."""
    depth, sizes = batch + index.fixed(-1), moves.sizes_of(x)
    if depth > x.rank or not 0 <= batch < index.rank:
        raise InvalidValueError(f"the indices {index} with {batch} batch axes do not fit {x}")
    parts = [moves.take(index, i, -1) for i in range(depth - batch)]
    coordinates = [*(moves.positions(parts[0], i) for i in range(batch)), *parts]
    offsets = [moves.checked(each, size) for each, size in zip(coordinates, sizes)]
    rows = moves.regroup(x, [depth, *[1] * (x.rank - depth)])
    if depth == 0:
        return rows, moves.full(x.builder, moves.sizes_of(index)[:-1], 0, INT64)
    return rows, flat_offsets(sizes[:depth], offsets)


@converts("GatherElements")
def _gather_elements(n: Node) -> Tensor:
    return moves.take(moves.flat(n[0]), element_offsets(n[0], n[1], n.attrs["axis"]))


@converts("GatherND")
def _gather_tuples(n: Node) -> Tensor:
    return moves.take(*_tuple_offsets(n[0], n[1], n.attrs.get("batch_dims", 0)))


@converts("Scatter", "ScatterElements", "ScatterND")
def _scatter(n: Node) -> Tensor:
    x, index, updates = n.tensors()
    if n.op_type == "ScatterND":
        rows, offsets = _tuple_offsets(x, index)
    else:
        rows, offsets = moves.flat(x), element_offsets(x, index, n.attrs["axis"])
    reduction = n.choice("reduction", "none", "add", "mul", "max", "min")
    return moves.reshape_like(put_slices(rows, offsets, updates, reduction), x)


@converts("TensorScatter")
def _update_cache(n: Node) -> Tensor:
    cache, update, axis = n[0], n[1], n[0].axis(n.attrs["axis"])
    at = moves.positions(update, axis)
    if starts := n.optional(2):
        at = at + moves.along(starts, 0, cache.rank)
    if n.choice("mode", "linear", "circular") == "circular":
        at = at % moves.size_of(cache, axis)
    index = moves.expand(at, moves.shape_of(update))
    return n.builder.call("put_along_axis", cache, index, update, Axis=axis)


@converts("OneHot", settings=(1,))
def _one_hot(n: Node) -> Tensor:
    axis, depth = n[0].axis(n.attrs["axis"], 1), moves.as_size(n[1])
    index = moves.cast(n[0], INT64)
    if n.version >= 11:
        index = where(index < 0, index + depth, index)
    return where(is_hot(index, depth, axis), moves.take(n[2], 1), moves.take(n[2], 0))


@converts("NonZero")
def _nonzero(n: Node) -> Tensor:
    x = moves.cast(n[0], BOOL)
    found = moves.transpose((x if x.rank else moves.flat(x)).map("where_index"), [1, 0])
    return found if x.rank else moves.cut(found, 0, 0, 0)


@converts("Compress")
def _compress(n: Node) -> Tensor:
    x = n[0] if "axis" in n.attrs else moves.flat(n[0])
    return moves.take(x, moves.flat(n[1].map("where_index")), n.attrs.get("axis", 0))


@converts("ReverseSequence")
def _reverse(n: Node) -> Tensor:
    time = n[0].axis(n.attrs["time_axis"])
    return reversed_within(
        n[0], moves.along(n[1], n[0].axis(n.attrs["batch_axis"]), n[0].rank), time
    )


@converts("TopK")
def _top(n: Node) -> tuple[Tensor, ...]:
    k = n.attrs["k"] if n.version == 1 else moves.as_size(n[1])
    axis, largest = n[0].axis(n.attrs["axis"]), bool(n.attrs.get("largest", 1))
    given, count = (k, 1) if isinstance(k, Tensor) else (None, k)
    return tuple(n.builder.call_all("top_k_v2", n[0], given, k=count, axis=axis, largest=largest))


@converts("Unique")
def _unique(n: Node) -> tuple[Tensor, ...]:
    x = n[0] if "axis" in n.attrs else moves.flat(n[0])
    values, inverse, first, counts = n.builder.call_all(
        "unique",
        x if x.dtype != BOOL else moves.cast(x, INT64),
        axis=[x.axis(n.attrs.get("axis", 0))],
        is_sorted=bool(n.attrs["sorted"]),
        dtype=code_of(INT64),
        **dict.fromkeys(("return_index", "return_inverse", "return_counts"), True),
    )
    return moves.cast(values, x.dtype), first, inverse, counts
