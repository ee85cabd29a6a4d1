"""Ops that move elements by their positions."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from typing import Any

from oarlock._graph import layouts, moves
from oarlock._graph.tensor import Size, Tensor
from oarlock.errors import InvalidValueError
from oarlock.ngraph.impl._node import Data, Name, Node, make, of_one_type, optional, plain
from oarlock.ngraph.ops._arguments import (
    Arguments,
    Ints,
    as_node_error,
    check_dims,
    check_one_type,
    choice,
    fixed_dims,
    generations,
    index_type,
    indices,
    int_of,
    ints_of,
    is_word,
    whole,
    wholes,
)


def shape_of(data: Data, output_type: str = "i64", name: Name = None) -> Node:
    dtype = index_type("ShapeOf", output_type)
    return make(
        "ShapeOf", name, lambda x: moves.cast(moves.shape_of(x), dtype), data, gives=[dtype]
    )


def arange(start: Data, stop: Data, step: Data, name: Name = None) -> Node:
    def lower(*bounds: Tensor) -> Tensor:
        check_one_type(*bounds)
        return layouts.arange(*map(moves.scalar, bounds))

    return make("Range", name, lower, *of_one_type(start, stop, step))


def _reshape(node: Data, output_shape: Data, special_zero: bool, name: Name = None) -> Node:
    def lower(x: Tensor, sizes: Tensor, special_zero: bool) -> Tensor:
        return moves.reshape(x, indices(sizes), bool(special_zero))

    return make("Reshape", name, lower, node, output_shape, special_zero=special_zero)


def _old_reshape(
    node: Data, output_shape: Ints, input_order: Ints | None = None, name: Name = None
) -> Node:
    def lower(x: Tensor, sizes: Tensor, order: Any) -> Tensor:
        return moves.reshape(
            x if order is None else _transposed(x, wholes(order, "input_order")), indices(sizes)
        )

    return make("Reshape", name, lower, node, output_shape, order=input_order)


reshape = generations(
    "reshape",
    _old_reshape,
    _reshape,
    lambda a: isinstance(plain(a["special_zero"]), numbers.Integral),
)


def _transposed(x: Tensor, order: list[int]) -> Tensor:
    if sorted(map(x.axis, order)) != list(range(x.rank)):
        raise InvalidValueError(f"expected each axis of {x} once, but got {order}")
    return moves.transpose(x, list(map(x.axis, order)))


def transpose(data: Data, input_order: Data, name: Name = None) -> Node:
    def lower(x: Tensor, order: Tensor) -> Tensor:
        return _transposed(x, ints_of(order) or list(range(x.rank))[::-1])

    return make("Transpose", name, lower, data, input_order)


def squeeze(data: Data, axes: Data, name: Name = None) -> Node:
    def lower(x: Tensor, given: Tensor) -> Tensor:
        listed = {*map(x.axis, ints_of(given))} or [
            i for i, n in enumerate(fixed_dims(x)) if n == 1
        ]
        return moves.squeeze(x, listed)

    return make("Squeeze", name, lower, data, axes)


def unsqueeze(data: Data, axes: Data, name: Name = None) -> Node:
    return make("Unsqueeze", name, lambda x, given: moves.unsqueeze(x, ints_of(given)), data, axes)


def concat(nodes: Sequence[Data], axis: int, name: Name = None) -> Node:
    def lower(*parts: Tensor, axis: int) -> Tensor:
        return moves.concat(parts, whole(axis, "the axis"))

    return make("Concat", name, lower, *(of_one_type(*nodes) if len(nodes) else ()), axis=axis)


def split(data: Data, axis: Data, num_splits: int, name: Name = None) -> Node:
    def lower(x: Tensor, along: Tensor, parts: int) -> list[Tensor]:
        index = x.axis(int_of(along))
        return layouts.split_by(x, index, [moves.size_of(x, index) // parts] * parts)

    with as_node_error("Split"):
        count = whole(plain(num_splits), "num_splits", 1)
    return make("Split", name, lower, data, axis, gives=[0] * count, parts=count)


def variadic_split(data: Data, axis: Data, split_lengths: Data, name: Name = None) -> Node:
    def lower(x: Tensor, along: Tensor, given: Tensor) -> list[Tensor]:
        index, lengths = x.axis(int_of(along)), ints_of(given)
        sizes = list[Size](lengths)
        if -1 in lengths:
            sizes[lengths.index(-1)] = moves.size_of(x, index) - (sum(lengths) + 1)
        return layouts.split_by(x, index, sizes)

    (lengths,) = of_one_type(split_lengths)
    count = (lengths._value.dims or (1,))[0]
    return make("VariadicSplit", name, lower, data, axis, lengths, gives=[0] * count)


def tile(data: Data, repeats: Data, name: Name = None) -> Node:
    def lower(x: Tensor, given: Tensor) -> Tensor:
        times = moves.elements_of(indices(given))
        rank = max(x.rank, len(times))
        return layouts.tile(
            moves.along(x, rank - x.rank, rank), [*[1] * (rank - len(times)), *times]
        )

    return make("Tile", name, lower, data, repeats)


def _placed(x: Tensor, shape: Tensor, axes: Sequence[int] | None) -> Tensor:
    """X's axes go to those of the shape, by default the last."""
    sizes = moves.elements_of(indices(shape))
    axes = range(len(sizes) - x.rank, len(sizes)) if axes is None else axes
    if list(axes) != [axis for axis in range(len(sizes)) if axis in axes] or len(axes) != x.rank:
        raise InvalidValueError(
            f"expected ascending places among {len(sizes)} for {x}, but got {list(axes)}"
        )
    result = moves.expand(moves.regroup(x, [int(i in axes) for i in range(len(sizes))]), sizes)
    check_dims("the result", result, *(size if isinstance(size, int) else -1 for size in sizes))
    return result


def _broadcast(
    data: Data,
    target_shape: Data,
    axes_mapping: Data = None,
    broadcast_spec: str = "NUMPY",
    name: Name = None,
) -> Node:
    def lower(x: Tensor, shape: Tensor, axes: Tensor | None, spec: str) -> Tensor:
        spec = choice(spec, "broadcast_spec", "numpy", "explicit", "bidirectional")
        if spec == "bidirectional":
            return moves.expand(x, indices(shape))
        if spec == "explicit" and axes is None:
            raise InvalidValueError("EXPLICIT needs an axes_mapping, but got none")
        return _placed(x, shape, ints_of(axes) if axes and spec == "explicit" else None)

    return make(
        "Broadcast", name, lower, data, target_shape, optional(axes_mapping), spec=broadcast_spec
    )


def _old_broadcast(node: Data, new_shape: Ints, broadcast_axes: Ints, name: Name = None) -> Node:
    def lower(x: Tensor, shape: Tensor, axes: Any) -> Tensor:
        added = wholes(axes, "broadcast_axes")
        axes = moves.unrolled(shape.fixed(0), "sizes")
        return _placed(x, shape, [axis for axis in axes if axis not in added])

    return make("Broadcast", name, lower, node, new_shape, axes=broadcast_axes)


broadcast = generations(
    "broadcast",
    _old_broadcast,
    _broadcast,
    lambda a: a["axes_mapping"] is None
    or is_word(a.get("broadcast_spec"), "numpy", "explicit", "bidirectional"),
)


def broadcast_to(node: Data, new_shape: Ints, axis: int | None = None, name: Name = None) -> Node:
    def lower(x: Tensor, shape: Tensor, axis: Any) -> Tensor:
        first = None if axis is None else whole(axis, "the axis", 0)
        return _placed(x, shape, None if first is None else range(first, first + x.rank))

    return make("Broadcast", name, lower, node, new_shape, axis=axis)


def shuffle_channels(data: Data, axis: int, groups: int, name: Name = None) -> Node:
    def lower(x: Tensor, axis: int, groups: int) -> Tensor:
        axis, groups, sizes = (
            x.axis(whole(axis, "the axis")),
            whole(groups, "groups", 1),
            moves.sizes_of(x),
        )
        parted = moves.reshape(
            x, [*sizes[:axis], groups, sizes[axis] // groups, *sizes[axis + 1 :]]
        )
        return moves.reshape_like(moves.move_axis(parted, axis, axis + 1), x)

    return make("ShuffleChannels", name, lower, data, axis=axis, groups=groups)


def _blocks(
    type_name: str,
    move: Callable[[Tensor, int, bool], Tensor],
    data: Data,
    mode: str,
    size: int,
    name: Name,
) -> Node:
    def lower(x: Tensor, mode: str, size: int) -> Tensor:
        if x.rank < 3:
            raise InvalidValueError(f"expected a batch of images, but got {x}")
        order = choice(mode, "mode", "blocks_first", "depth_first")
        return move(x, whole(size, "block_size", 1), order == "blocks_first")

    return make(type_name, name, lower, data, mode=mode, size=size)


def _depth_to_space(node: Data, mode: str, block_size: int = 1, name: Name = None) -> Node:
    return _blocks("DepthToSpace", layouts.depth_to_space, node, mode, block_size, name)


def _old_depth_to_space(node: Data, block_size: int, name: Name = None) -> Node:
    return _depth_to_space(node, "blocks_first", block_size, name)


def _space_to_depth(data: Data, mode: str, block_size: int = 1, name: Name = None) -> Node:
    return _blocks("SpaceToDepth", layouts.space_to_depth, data, mode, block_size, name)


def _old_space_to_depth(data: Data, block_size: int, name: Name = None) -> Node:
    return _space_to_depth(data, "blocks_first", block_size, name)


def _has_mode(arguments: Arguments) -> bool:
    return isinstance(arguments["mode"], str)


depth_to_space = generations("depth_to_space", _old_depth_to_space, _depth_to_space, _has_mode)
space_to_depth = generations("space_to_depth", _old_space_to_depth, _space_to_depth, _has_mode)


def _blocks_and_margins(x: Tensor, block: Tensor, *margins: Tensor) -> tuple[list[int], list[int]]:
    first, *blocks = wholes(ints_of(block), "block_shape", x.rank, 1)
    before, after = (wholes(ints_of(each), "each margin", x.rank, 0) for each in margins)
    if (first, before[0], after[0]) != (1, 0, 0):
        raise InvalidValueError(
            f"the batch must have a block of 1 and no margins, but got {first, before[0], after[0]}"
        )
    return blocks, before + after


def space_to_batch(
    data: Data, block_shape: Data, pads_begin: Data, pads_end: Data, name: Name = None
) -> Node:
    def lower(x: Tensor, *lists: Tensor) -> Tensor:
        blocks, pads = _blocks_and_margins(x, *lists)
        batch, *image = moves.sizes_of(x := moves.pad(x, pads))
        x = moves.reshape(
            x, [batch, *(n for size, b in zip(image, blocks) for n in (size // b, b))]
        )
        order = [*range(2, x.rank, 2), 0, *range(1, x.rank, 2)]
        return moves.regroup(moves.transpose(x, order), [len(blocks) + 1, *[1] * len(blocks)])

    return make("SpaceToBatch", name, lower, data, block_shape, pads_begin, pads_end)


def batch_to_space(
    data: Data, block_shape: Data, crops_begin: Data, crops_end: Data, name: Name = None
) -> Node:
    def lower(x: Tensor, *lists: Tensor) -> Tensor:
        blocks, crops = _blocks_and_margins(x, *lists)
        (batch, *image), rank = moves.sizes_of(x), len(blocks)
        x = moves.reshape(x, [*blocks, batch // moves.product(blocks), *image])
        order = [rank, *(a for axis in range(rank) for a in (rank + 1 + axis, axis))]
        joined = moves.regroup(moves.transpose(x, order), [1, *[2] * rank])
        return moves.pad(joined, [-crop for crop in crops])

    return make("BatchToSpace", name, lower, data, block_shape, crops_begin, crops_end)
