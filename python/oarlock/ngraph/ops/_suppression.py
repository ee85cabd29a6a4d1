"""Chooses among boxes."""

from __future__ import annotations

import math
from collections.abc import Sequence

from oarlock._graph import moves, regions
from oarlock._graph.arithmetic import minimum, reduce, where
from oarlock._graph.indexing import chosen_first, flat_offsets, put_slices
from oarlock._graph.tensor import BOOL, FLOAT32, FLOAT64, Tensor
from oarlock.ngraph.impl._node import Data, Name, Node, make
from oarlock.ngraph.ops._arguments import (
    check_dims,
    choice,
    fixed_dims,
    index_type,
    indices,
)


def wide(x: Tensor) -> Tensor:
    return x if x.dtype == FLOAT64 else moves.cast(x, FLOAT32)


def _offsets_of(rows: Tensor, scores: Tensor) -> Tensor:
    return flat_offsets(moves.sizes_of(scores), [moves.take(rows, i, 1) for i in range(3)])


def non_max_suppression(
    boxes: Data,
    scores: Data,
    max_output_boxes_per_class: Data = None,
    iou_threshold: Data = None,
    score_threshold: Data = None,
    box_encoding: str = "corner",
    sort_result_descending: bool = True,
    output_type: str = "i64",
    name: Name = None,
) -> Node:
    """Rows of (image, class, box), filled up with -1."""

    def lower(
        corners: Tensor, merits: Tensor, *limits: Tensor, encoding: str, sorts: bool
    ) -> Tensor:
        check_dims("the boxes", corners, -1, -1, 4)
        check_dims("the scores", merits, corners.dims[0], -1, corners.dims[1])
        by_centers = choice(encoding, "box_encoding", "corner", "center") == "center"
        merits = wide(merits)
        rows = regions.suppress(moves.cast(corners, merits.dtype), merits, limits, by_centers)
        if sorts:
            chosen = moves.take(moves.flat(merits), _offsets_of(rows, merits))
            rows = moves.take(rows, rows.builder.call_all("argsort", chosen, descending=True)[1])
        most = moves.scalar(indices(limits[0])) * moves.size_of(merits, 1)
        count = moves.as_size(minimum(most, moves.size_of(merits, 2)))
        rows = moves.cut(moves.pad_axis(rows, 0, 0, count, -1), 0, 0, count)
        return moves.cast(moves.reshape(rows, [count, 3]), dtype)

    dtype = index_type("NonMaxSuppression", output_type)
    given = (max_output_boxes_per_class, iou_threshold, score_threshold)
    limits = [0 if each is None else each for each in given]
    return make(
        "NonMaxSuppression",
        name,
        lower,
        boxes,
        scores,
        *limits,
        gives=[dtype],
        encoding=box_encoding,
        sorts=sort_result_descending,
    )


def best_of(scores: Tensor, count: int) -> list[Tensor]:
    return scores.builder.call_all("top_k_v2", scores, k=min(count, scores.fixed(-1)))


def _flags_at(offsets: Tensor, like: Tensor) -> Tensor:
    builder = like.builder
    none = moves.full(builder, [math.prod(fixed_dims(like))], 0, BOOL)
    return moves.reshape_like(
        put_slices(none, offsets, moves.full(builder, moves.shape_of(offsets), 1, BOOL)), like
    )


def survivors(boxes: Tensor, scores: Tensor, overlap: float, most: int) -> Tensor:
    """The scores, with -inf for the boxes that a better one overlaps."""
    limits = boxes.builder.constant([most, overlap, -math.inf], FLOAT64)
    rows = boxes.builder.call("nms_by_class", boxes, scores, limits)
    return where(_flags_at(_offsets_of(rows, scores), scores), scores, -math.inf)


def listed(columns: Sequence[Tensor], is_found: Tensor, count: int) -> Tensor:
    """As `count` rows with the found ones first, a -1 to end them, and zeros."""
    shape = [*fixed_dims(is_found), 1]
    table = moves.concat(
        [moves.expand(moves.cast(each, columns[-1].dtype), shape) for each in columns], 2
    )
    is_found = moves.flat(is_found)
    order = chosen_first(is_found, 0)
    rows = where(
        moves.unsqueeze(moves.take(is_found, order), [1]),
        moves.take(moves.regroup(table, [2, 1]), order),
        0,
    )
    rows = moves.pad_axis(rows, 0, 0, count - is_found.fixed(0))
    is_end = moves.positions(rows, 0).equals(reduce("sum", indices(is_found))) & moves.positions(
        rows, 1
    ).equals(0)
    return where(is_end, -1, rows)


def moved(boxes: Tensor, deltas: Tensor, extra: float = 0) -> Tensor:
    """The deltas shift the center by shares of the sides, and scale the sides by their exp."""
    (low, high), (shift, growth) = moves.split(boxes, -1, 2), moves.split(deltas, -1, 2)
    sides = high - low + extra
    center, half = low + sides / 2 + shift * sides, growth.map("exp") * sides / 2
    return moves.concat([center - half, center + half], -1)
