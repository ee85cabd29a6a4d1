"""Layers that move elements."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence

from oarlock._graph import moves
from oarlock._graph.tensor import INT64
from oarlock._graph.tensor import Tensor as Lowered
from oarlock.turret._checks import instance, listed
from oarlock.turret.foundational import Dimensions
from oarlock.turret.graph import Tensor, labels_of
from oarlock.turret.layers._making import Layer, Pair, one_batch, reshaped


def gather(data: Tensor, indices: Tensor, axis: int) -> Tensor:
    """NumPy's `take`, in each sample. An index out of range raises in the run."""
    layer = Layer.of_all("gather", data, indices)
    layer.require_integers("indices", indices)
    axis = layer.axis(axis)
    shape = [*layer.shape[:axis], *indices.dimensions.shape, *layer.shape[axis + 1 :]]

    def lower(x: Lowered, index: Lowered) -> Lowered:
        index = moves.cast(index, INT64)
        if index.dims[0] == 1:
            return moves.take(x, moves.squeeze(index, [0]), axis + 1)
        if x.dims[0] == 1:
            return moves.move_axis(moves.take(moves.squeeze(x, [0]), index, axis), axis, 0)
        groups = [1, *[0] * axis, index.rank - 1, *[0] * (x.rank - axis - 2)]
        lined_up = moves.regroup(moves.checked(index, layer.shape[axis]), groups)
        return reshaped(moves.take_along(x, lined_up, axis + 1), shape, like=x)

    labels = [*layer.labels[:axis], *labels_of(indices), *layer.labels[axis + 1 :]]
    return layer.make(lower, labels=labels)


def concat(tensors: Iterable[Tensor], axis: int = 0) -> Tensor:
    layer = Layer.of_all("concat", *listed("concat: tensors", tensors))
    axis = layer.axis(axis)
    return layer.make(lambda *xs: moves.concat(one_batch(*xs), axis + 1))


def split(
    input: Tensor, indices_or_sections: int | Sequence[int], axis: int
) -> Tensor | tuple[Tensor, ...]:
    """At the listed points, or into parts of that size. One part comes by itself."""
    layer = Layer("split", input)
    axis = layer.axis(axis)
    size = layer.shape[axis]
    if isinstance(indices_or_sections, Iterable):
        points = [layer.whole("point", each) for each in indices_or_sections]
    else:
        points = list(range(0, size, layer.whole("size", indices_or_sections, 1)))[1:]
    bounds = list(itertools.pairwise([0, *points, size]))
    parts = layer.make_all(lambda x: [moves.cut(x, axis + 1, *each) for each in bounds])
    return parts[0] if len(parts) == 1 else tuple(parts)


def repeat(input: Tensor, repeats: int, axis: int = 0) -> Tensor:
    """Each element so many times in a row, as in NumPy."""
    layer = Layer("repeat", input)
    axis, repeats = layer.axis(axis), layer.whole("number of repeats", repeats, 1)
    before, after = [1] * (axis + 1), [1] * (len(layer.shape) - axis - 1)

    def lower(x: Lowered) -> Lowered:
        copies = moves.expand(moves.unsqueeze(x, [axis + 2]), [*before, 1, repeats, *after])
        return moves.regroup(copies, [*before, 2, *after])

    return layer.make(lower)


def _padded(name: str, input: Tensor, pre: Pair, post: Pair) -> Tensor:
    layer = Layer(name, input, least_rank=2)
    before, after = layer.pair("padding", pre), layer.pair("padding", post)
    others = [0] * (len(layer.shape) - 1)
    return layer.make(lambda x: moves.pad(x, [*others, *before, *others, *after]))


def padding(input: Tensor, pre: Pair, post: Pair) -> Tensor:
    """Zeros around the last two dimensions. Negative amounts crop."""
    return _padded("padding", input, pre, post)


def pad(input: Tensor, pad_width: Pair) -> Tensor:
    return _padded("pad", input, pad_width, pad_width)


def _order(layer: Layer, given: Sequence[int] | None, rank: int) -> list[int]:
    """Axes after the listed ones stay."""
    axes = [] if given is None else listed(f"{layer.name}: an order", given)
    order = [layer.whole("axis", axis) for axis in axes]
    order += range(len(order), rank)
    layer.require(sorted(order) == list(range(rank)), f"an order of {rank} axes", given)
    return order


def _resolved(layer: Layer, sizes: Sequence[int], shape: Dimensions) -> list[int]:
    wanted = [
        sizes[i] if size == 0 and i < len(sizes) else size for i, size in enumerate(shape.shape)
    ]
    count, known = math.prod(sizes), math.prod(size for size in wanted if size != -1)
    if wanted.count(-1) == 1 and known:
        wanted[wanted.index(-1)] = count // known
    fits = all(size > 0 for size in wanted) and math.prod(wanted) == count
    layer.require(fits, f"a shape of {count} elements", list(shape.shape))
    return wanted


def _shuffled(
    layer: Layer,
    order1: Sequence[int] | None,
    shape: Dimensions | None,
    order2: Sequence[int] | None,
) -> Tensor:
    first = _order(layer, order1, len(layer.shape))
    turned, labels = [layer.shape[i] for i in first], [layer.labels[i] for i in first]
    sizes = turned
    if shape is not None:
        sizes = _resolved(layer, turned, instance(f"{layer.name}: shape", shape, Dimensions))
        labels = [each.type for each in shape]
    second = _order(layer, order2, len(sizes))

    def lower(x: Lowered) -> Lowered:
        y = moves.transpose(x, [0, *(axis + 1 for axis in first)])
        y = y if sizes == turned else reshaped(y, sizes)
        return moves.transpose(y, [0, *(axis + 1 for axis in second)])

    return layer.make(lower, labels=[labels[i] for i in second])


def shuffle_and_reshape(
    input: Tensor,
    order1: Sequence[int] | None,
    shape: Dimensions | None,
    order2: Sequence[int] | None,
) -> Tensor:
    """Transposes, reshapes, transposes. A size of 0 is copied, and one of -1 inferred."""
    return _shuffled(Layer("shuffle_and_reshape", input), order1, shape, order2)


def shuffle(input: Tensor, order: Sequence[int]) -> Tensor:
    """The dimensions' types stay where they are."""
    layer = Layer("shuffle", input)
    return _shuffled(layer, order, Dimensions((0, label) for label in layer.labels), None)


def reshape(input: Tensor, shape: Dimensions) -> Tensor:
    return _shuffled(
        Layer("reshape", input), None, instance("reshape: shape", shape, Dimensions), None
    )
