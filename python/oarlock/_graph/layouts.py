"""Rearrangements that take several moves."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from oarlock._graph import moves
from oarlock._graph.arithmetic import at_least, clamp, minimum
from oarlock._graph.tensor import FLOAT64, INT64, Size, Tensor, is_float
from oarlock.errors import InvalidValueError


def arange(start: Tensor, limit: Tensor, step: Tensor) -> Tensor:
    if is_float(start.dtype):
        size = (moves.cast(limit - start, FLOAT64) / moves.cast(step, FLOAT64)).map("ceil")
    else:
        size = 0 - (moves.cast(start, INT64) - moves.cast(limit, INT64)) // moves.cast(step, INT64)
    if step.is_constant and step.number() == 0:
        raise InvalidValueError("the step must not be 0")
    return moves.count(start.builder, moves.as_size(size), start.dtype) * step + start


def split_by(x: Tensor, axis: int, sizes: list[Size]) -> list[Tensor]:
    start: Size = 0
    bounds = list(itertools.accumulate(sizes, initial=start))
    whole = moves.size_of(x, axis)
    if any(isinstance(size, Tensor) for size in (whole, *sizes)):
        # It raises when the sizes do not add up.
        x = moves.reshape(
            x, [bounds[-1] if i == axis else s for i, s in enumerate(moves.sizes_of(x))]
        )
    elif bounds[-1] != whole or any(size < 0 for size in sizes):
        raise InvalidValueError(f"expected sizes that add up to {whole}, but got {sizes}")
    return [moves.cut(x, axis, *pair) for pair in itertools.pairwise(bounds)]


def tile(x: Tensor, repeats: Sequence[Size]) -> Tensor:
    if len(repeats) != x.rank:
        raise InvalidValueError(f"expected {x.rank} repeats for {x}, but got {len(repeats)}")
    sizes = [size for times in repeats for size in (times, 1)]
    return moves.regroup(moves.expand(moves.regroup(x, [0, 1] * x.rank), sizes), [2] * x.rank)


def _padded_positions(x: Tensor, axis: int, before: Size, after: Size, mode: str) -> Tensor:
    """Negative pads cut first."""
    first = at_least(0 - before, 0)
    whole = moves.as_tensor(x.builder, moves.size_of(x, axis))
    size = whole - first - at_least(0 - after, 0)
    at = moves.count(x.builder, moves.as_size(whole + before + after)) - at_least(before, 0)
    if mode == "edge":
        return clamp(at, 0, size - 1) + first
    if mode == "wrap":
        return at % size + first
    repeats_edge = int(mode == "symmetric")
    period = at_least(2 * (size - 1 + repeats_edge), 1)
    return minimum(at % period, period - repeats_edge - at % period) + first


def pad_from_within(x: Tensor, pads: Sequence[Size], mode: str) -> Tensor:
    """In NumPy's mode edge, wrap, reflect or symmetric."""
    for axis, sides in enumerate(zip(pads, pads[x.rank :])):
        if sides != (0, 0):
            x = moves.take(x, _padded_positions(x, axis, *sides, mode), axis)
    return x


def space_to_depth(x: Tensor, block: int, is_block_first: bool) -> Tensor:
    """The flag says whether the place within a block counts before the channel."""
    batch, channels, *image = moves.sizes_of(x)
    x = moves.reshape(x, [batch, channels, *(n for size in image for n in (size // block, block))])
    within = range(3, x.rank, 2)
    order = [0, *((*within, 1) if is_block_first else (1, *within)), *range(2, x.rank, 2)]
    return moves.regroup(moves.transpose(x, order), [1, 1 + len(image), *[1] * len(image)])


def depth_to_space(x: Tensor, block: int, is_block_first: bool) -> Tensor:
    batch, channels, *image = moves.sizes_of(x)
    rank = len(image)
    depth, blocks = channels // block**rank, [block] * rank
    x = moves.reshape(
        x, [batch, *((*blocks, depth) if is_block_first else (depth, *blocks)), *image]
    )
    channel, first = (1 + rank, 1) if is_block_first else (1, 2)
    order = [0, channel, *(a for axis in range(rank) for a in (2 + rank + axis, first + axis))]
    return moves.regroup(moves.transpose(x, order), [1, 1, *[2] * rank])
