"""Reads and writes elements by index."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock._graph import moves
from oarlock._graph.arithmetic import maximum, minimum, total, where
from oarlock._graph.tensor import UINT8, Size, Tensor
from oarlock.errors import InvalidValueError


def flat_offsets(sizes: Sequence[Size], coordinates: Sequence[Tensor]) -> Tensor:
    return total(each * moves.product(sizes[i + 1 :]) for i, each in enumerate(coordinates))


def element_offsets(x: Tensor, index: Tensor, axis: int) -> Tensor:
    """The index may be shorter than X along the other axes."""
    if index.rank != x.rank:
        raise InvalidValueError(f"expected indices of the rank of {x}, but got {index}")
    sizes = moves.sizes_of(x)
    coordinates = [index if i == x.axis(axis) else moves.positions(index, i) for i in range(x.rank)]
    return flat_offsets(
        sizes, [moves.checked(each, size) for each, size in zip(coordinates, sizes)]
    )


def put_rows(x: Tensor, rows: Tensor, updates: Tensor, reduction: str = "none") -> Tensor:
    """Into a matrix, at a vector of rows."""
    index = moves.expand(moves.unsqueeze(rows, [1]), moves.shape_of(updates))
    if reduction in ("max", "min"):
        # The last of equal indices wins.
        updates, order = x.builder.call_all(
            "argsort", updates, axis=0, descending=reduction == "min"
        )
        index = moves.take_along(index, order, 0)
    how = reduction if reduction in ("add", "mul") else "assign"
    result = x.builder.call("put_along_axis", x, index, updates, Axis=0, Reduce=how)
    if reduction in ("max", "min"):
        return (maximum if reduction == "max" else minimum)(x, result)
    return result


def reversed_within(x: Tensor, lengths: Tensor, axis: int) -> Tensor:
    at = moves.positions(x, axis)
    return moves.take_along(x, where(at < lengths, lengths - 1 - at, at), axis)


def put_slices(x: Tensor, index: Tensor, updates: Tensor, reduction: str = "none") -> Tensor:
    """Along the first axis. The result is a matrix."""
    rows, index = moves.regroup(x, [1, x.rank - 1]), moves.flat(index)
    updates = moves.reshape(updates, [moves.size_of(index, 0), moves.size_of(rows, 1)])
    return put_rows(rows, index, updates, reduction)


def is_hot(index: Tensor, depth: Size, axis: int) -> Tensor:
    """Whether each of `depth` places along a new axis is the one that the index names."""
    index = moves.unsqueeze(index, [axis])
    return index.equals(moves.along(moves.count(index.builder, depth), axis, index.rank))


def chosen_first(is_chosen: Tensor, axis: int) -> Tensor:
    """The order along the axis that puts the chosen before the others, and changes no more."""
    return is_chosen.builder.call_all("argsort", moves.cast(~is_chosen, UINT8), axis=axis)[1]
