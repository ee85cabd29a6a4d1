"""Ops that read or write elements by index."""

from __future__ import annotations

from typing import Any

from oarlock._graph import moves
from oarlock._graph.arithmetic import reduce, where
from oarlock._graph.indexing import element_offsets, is_hot, put_slices
from oarlock._graph.tensor import BOOL, FLOAT64, Size, Tensor
from oarlock.ngraph.impl._node import Data, Name, Node, make, of_one_type, optional
from oarlock.ngraph.ops._arguments import (
    Ints,
    check_dims,
    check_one_type,
    generations,
    index_type,
    int_of,
    whole,
    wholes,
)
from oarlock.ngraph.ops._arguments import indices as as_indices


def gather(data: Data, indices: Data, axis: Data, name: Name = None) -> Node:
    def lower(x: Tensor, index: Tensor, along: Tensor) -> Tensor:
        return moves.take(x, as_indices(index), x.axis(int_of(along)))

    return make("Gather", name, lower, data, indices, axis)


def scatter_update(data: Data, indices: Data, updates: Data, axis: Data, name: Name = None) -> Node:
    def lower(x: Tensor, index: Tensor, new: Tensor, along: Tensor) -> Tensor:
        first = x.axis(int_of(along))
        check_one_type(x, new)
        check_dims("the updates", new, *x.dims[:first], *index.dims, *x.dims[first + 1 :])
        new = moves.regroup(new, [*[1] * first, index.rank, *[1] * (x.rank - first - 1)])
        rows, index = (
            moves.move_axis(x, first, 0),
            moves.checked(as_indices(index), moves.size_of(x, first)),
        )
        written = put_slices(rows, index, moves.move_axis(new, first, 0))
        return moves.move_axis(moves.reshape_like(written, rows), 0, first)

    data, updates = of_one_type(data, updates)
    return make("ScatterUpdate", name, lower, data, indices, updates, axis)


def scatter_elements_update(
    data: Data, indices: Data, updates: Data, axis: Data, name: Name = None
) -> Node:
    def lower(x: Tensor, index: Tensor, new: Tensor, along: Tensor) -> Tensor:
        check_one_type(x, new)
        check_dims("the updates", new, *index.dims)
        offsets = element_offsets(x, as_indices(index), int_of(along))
        return moves.reshape_like(put_slices(moves.flat(x), offsets, new), x)

    data, updates = of_one_type(data, updates)
    return make("ScatterElementsUpdate", name, lower, data, indices, updates, axis)


def _one_hot(
    indices: Data, depth: Data, on_value: Data, off_value: Data, axis: int, name: Name = None
) -> Node:
    def lower(index: Tensor, size: Tensor, on: Tensor, off: Tensor, axis: int) -> Tensor:
        check_one_type(on, off)
        count = whole(size.number(), "depth", 1) if size.is_constant else moves.as_size(size)
        hot = is_hot(as_indices(index), count, index.axis(whole(axis, "the axis"), 1))
        return where(hot, moves.scalar(on), moves.scalar(off))

    return make(
        "OneHot",
        name,
        lower,
        indices,
        depth,
        *of_one_type(on_value, off_value),
        gives=[2],
        axis=axis,
    )


def _old_one_hot(node: Data, shape: Ints, one_hot_axis: int, name: Name = None) -> Node:
    def lower(index: Tensor, shape: Any, axis: int) -> Tensor:
        sizes = wholes(shape, "the shape", index.rank + 1, 0)
        axis = index.axis(whole(axis, "the axis"), 1)
        depth = sizes.pop(axis)
        check_dims("the input", index, *sizes)
        return moves.cast(is_hot(as_indices(index), depth, axis), index.dtype)

    return make("OneHot", name, lower, node, shape=shape, axis=one_hot_axis)


one_hot = generations("one_hot", _old_one_hot, _one_hot, lambda _: True)


def non_zero(data: Data, output_type: str = "i64", name: Name = None) -> Node:
    dtype = index_type("NonZero", output_type)

    def lower(x: Tensor) -> Tensor:
        flags = moves.cast(x if x.rank else moves.flat(x), BOOL)
        return moves.cast(moves.transpose(flags.map("where_index"), [1, 0]), dtype)

    return make("NonZero", name, lower, data, gives=[dtype])


def _places_among(bounds: Tensor, x: Tensor, right: bool) -> Tensor:
    if bounds.dtype != x.dtype:
        bounds, x = moves.cast(bounds, FLOAT64), moves.cast(x, FLOAT64)
    return moves.reshape_like(x.builder.call("searchsorted", bounds, moves.flat(x), right=right), x)


def bucketize(
    data: Data,
    buckets: Data,
    output_type: str = "i64",
    with_right_bound: bool = True,
    name: Name = None,
) -> Node:
    dtype = index_type("Bucketize", output_type)

    def lower(x: Tensor, bounds: Tensor, with_right_bound: bool) -> Tensor:
        check_dims("the buckets", bounds, -1)
        return moves.cast(_places_among(bounds, x, not with_right_bound), dtype)

    return make(
        "Bucketize", name, lower, data, buckets, gives=[dtype], with_right_bound=with_right_bound
    )


def _weighted_rows(table: Tensor, index: Tensor, weights: Tensor | None) -> Tensor:
    rows = moves.take(table, as_indices(index))
    if weights is None:
        return rows
    check_dims("per_sample_weights", weights, *index.dims)
    return rows * moves.along(moves.cast(weights, table.dtype), 0, rows.rank)


def _bags(table: Tensor, rows: Tensor, bags: Tensor, count: Size, default: Tensor | None) -> Tensor:
    """Sums each row into its bag, or into none if that is -1."""
    builder, sizes = table.builder, moves.sizes_of(table)[1:]

    def summed(values: Tensor, shape: list[Size]) -> Tensor:
        zeros = moves.full(builder, [count + 1, *shape], 0, values.dtype)
        return moves.cut(
            moves.reshape_like(put_slices(zeros, bags + 1, values, "add"), zeros), 0, 1
        )

    sums = summed(rows, sizes)
    if default is None:
        return sums
    default = moves.scalar(as_indices(default))
    is_empty = summed(moves.full(builder, moves.shape_of(bags), 1, bags.dtype), []).equals(0)
    return where(
        moves.along(is_empty & (default >= 0), 0, sums.rank), moves.take(table, default), sums
    )


def embedding_bag_offsets_sum(
    emb_table: Data,
    indices: Data,
    offsets: Data,
    default_index: Data = None,
    per_sample_weights: Data = None,
    name: Name = None,
) -> Node:
    def lower(
        table: Tensor, index: Tensor, starts: Tensor, default: Tensor | None, weights: Tensor | None
    ) -> Tensor:
        check_dims("the indices", index, -1)
        check_dims("the offsets", starts, -1)
        bags = _places_among(as_indices(starts), moves.positions(index, 0), right=True) - 1
        return _bags(
            table, _weighted_rows(table, index, weights), bags, moves.size_of(starts, 0), default
        )

    others = map(optional, (default_index, per_sample_weights))
    return make("EmbeddingBagOffsetsSum", name, lower, emb_table, indices, offsets, *others)


def embedding_bag_packed_sum(
    emb_table: Data, indices: Data, per_sample_weights: Data = None, name: Name = None
) -> Node:
    def lower(table: Tensor, index: Tensor, weights: Tensor | None) -> Tensor:
        check_dims("the indices", index, -1, -1)
        return reduce("sum", _weighted_rows(table, index, weights), [1], keep=False)

    return make(
        "EmbeddingBagPackedSum", name, lower, emb_table, indices, optional(per_sample_weights)
    )


def embedding_segments_sum(
    emb_table: Data,
    indices: Data,
    segment_ids: Data,
    num_segments: Data = None,
    default_index: Data = None,
    per_sample_weights: Data = None,
    name: Name = None,
) -> Node:
    def lower(table: Tensor, index: Tensor, ids: Tensor, *others: Tensor | None) -> Tensor:
        given, default, weights = others
        check_dims("the indices", index, -1)
        check_dims("segment_ids", ids, *index.dims)
        count = moves.as_size(given or reduce("max", as_indices(ids)) + 1)
        bags = moves.checked(as_indices(ids), count)
        return _bags(table, _weighted_rows(table, index, weights), bags, count, default)

    others = map(optional, (num_segments, default_index, per_sample_weights))
    return make("EmbeddingSegmentsSum", name, lower, emb_table, indices, segment_ids, *others)
