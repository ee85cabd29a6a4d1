"""Sizes, and functions that move elements. Any size may be a tensor."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable, Sequence

from numpy.typing import DTypeLike

from oarlock._graph.builder import MOST_INLINE, Builder, code_of
from oarlock._graph.tensor import INT64, DType, Known, Operand, Size, Tensor
from oarlock.errors import InvalidTypeError, InvalidValueError

END = 2**62
# A constant that an op would make of next to nothing is left to each run from this size on.
_MOST_MADE = 1 << 16
MOST_UNROLLED = 1 << 14

Sizes = Tensor | Sequence[Size]


def unrolled(count: int, what: str) -> range:
    """For a number that a model merely declares, where each step adds ops to the Program."""
    if count > MOST_UNROLLED:
        raise InvalidValueError(f"expected at most {MOST_UNROLLED:,} {what}, but got {count:,}")
    return range(count)


def known_of(sizes: Tensor) -> tuple[Known, ...] | None:
    if sizes.is_constant and sizes.dtype.kind == "i" and sizes.rank <= 1:
        return tuple(sizes.ints()) if math.prod(sizes.dims) <= MOST_INLINE else None
    return sizes.known


def _knowing(tensor: Tensor, known: Sequence[Known] | None) -> Tensor:
    if known is None or tensor.is_constant or tensor.rank > 1 or tensor.dtype.kind != "i":
        return tensor
    numbers = [each for each in known if isinstance(each, int)]
    if len(numbers) == len(known):
        return tensor.builder.constant(numbers if tensor.rank else numbers[0], tensor.dtype)
    tensor.known = tuple(known)
    return tensor


def shape_of(x: Tensor) -> Tensor:
    if -1 not in x.dims:
        return x.builder.constant(x.dims, INT64)
    known: list[Known] = [(x.name, axis) if size < 0 else size for axis, size in enumerate(x.dims)]
    return _knowing(x.map("prim.shape"), known)


def size_of(x: Tensor, axis: int) -> Size:
    return x.dims[axis] if x.dims[axis] >= 0 else take(shape_of(x), axis)


def sizes_of(x: Tensor) -> list[Size]:
    return elements_of(shape_of(x))


def elements_of(vector: Tensor) -> list[Size]:
    if vector.is_constant:
        return list(vector.ints())
    vector = flat(cast(vector, INT64))
    return [as_size(take(vector, index)) for index in unrolled(vector.fixed(0), "sizes")]


def as_size(number: Tensor) -> Size:
    number = scalar(cast(number, INT64))
    return number.ints()[0] if number.is_constant else number


def product(sizes: Iterable[Size]) -> Size:
    one: Size = 1
    return functools.reduce(operator.mul, sizes, one)


def as_tensor(builder: Builder, size: Size, dtype: DType = INT64) -> Tensor:
    return cast(size, dtype) if isinstance(size, Tensor) else builder.constant(size, dtype)


def vector(builder: Builder, sizes: Sizes) -> Tensor:
    if isinstance(sizes, Tensor):
        return sizes
    numbers = [size for size in sizes if isinstance(size, int)]
    if len(numbers) == len(sizes):
        return builder.constant(numbers, INT64)
    return concat([flat(as_tensor(builder, size)) for size in sizes], 0)


def _given(builder: Builder, sizes: Sizes) -> tuple[Tensor | None, list[int]]:
    """As an op's input, and as its attribute: the numbers, or -1 for each that is not known."""
    sizes = vector(builder, sizes)
    if sizes.dtype.kind != "i" or sizes.rank > 1:
        raise InvalidTypeError(f"expected a list of integers, but got {sizes}")
    if sizes.is_constant:
        return None, sizes.ints()
    known = sizes.known or [None for _ in unrolled(flat(sizes).fixed(0), "sizes")]
    return sizes, [each if isinstance(each, int) else -1 for each in known]


def cast(x: Tensor, dtype: DType) -> Tensor:
    if x.dtype == dtype:
        return x
    return _knowing(
        x.map("prim.cast", dtype=code_of(dtype)), x.known if dtype.itemsize > 2 else None
    )


def count(builder: Builder, size: Size, dtype: DType = INT64, trailing: int = 0) -> Tensor:
    """0, 1, ..., followed by so many axes of size 1."""
    if isinstance(size, Tensor):
        numbers = builder.call("prim.count", size)
    else:
        numbers = builder.call("prim.count", size=size, folds=size < _MOST_MADE)
    return along(cast(numbers, dtype), 0, 1 + trailing)


def positions(like: Tensor, axis: int) -> Tensor:
    """Each element's index along the axis, to be broadcast over the others."""
    return along(count(like.builder, size_of(like, axis)), axis, like.rank)


def reshape(x: Tensor, sizes: Sizes, zero_copies: bool = False) -> Tensor:
    given, shape = _given(x.builder, sizes)
    if given is not None and zero_copies:
        shape = [x.dims[i] if size == 0 and i < x.rank else size for i, size in enumerate(shape)]
    result = x.builder.call("prim.reshape_to", x, given, shape=shape, zero_copies=zero_copies)
    return _knowing(result, x.known)


def reshape_like(x: Tensor, like: Tensor) -> Tensor:
    return x.builder.refine(reshape(x, shape_of(like)), like.dims)


def regroup(x: Tensor, groups: Sequence[int], dropped: Sequence[int] = ()) -> Tensor:
    """Each group merges so many axes, of those that are not dropped."""
    if not dropped and list(groups) == [1] * x.rank:
        return x
    if x.holds_one_number() and sum(groups) + len(set(dropped)) == x.rank:
        return x.builder.constant(x.array().reshape([1] * len(groups)))
    return _knowing(x.map("prim.regroup", groups=groups, dropped=dropped), x.known)


def flat(x: Tensor) -> Tensor:
    return regroup(x, [x.rank])


def scalar(x: Tensor) -> Tensor:
    return squeeze(x, range(x.rank))


def _distinct(x: Tensor, axes: Iterable[int], added: int = 0) -> list[int]:
    listed = [x.axis(axis, added) for axis in axes]
    if len(set(listed)) < len(listed):
        raise InvalidValueError(f"expected each axis once, but got {listed}")
    return listed


def squeeze(x: Tensor, axes: Iterable[int]) -> Tensor:
    dropped = _distinct(x, axes)
    return regroup(x, [1] * (x.rank - len(dropped)), dropped)


def unsqueeze(x: Tensor, axes: Sequence[int]) -> Tensor:
    added = _distinct(x, axes, len(axes))
    return regroup(x, [int(axis not in added) for axis in range(x.rank + len(axes))])


def along(x: Tensor, axis: int, rank: int) -> Tensor:
    """With axes of size 1 around its own, which then begin at `axis` of `rank`."""
    return regroup(x, [0] * axis + [1] * x.rank + [0] * (rank - axis - x.rank))


def transpose(x: Tensor, axes: Sequence[int]) -> Tensor:
    return x if list(axes) == list(range(x.rank)) else x.map("prim.transpose", axes=axes)


def move_axis(x: Tensor, source: int, target: int) -> Tensor:
    order = [axis for axis in range(x.rank) if axis != x.axis(source)]
    order.insert(x.axis(target), x.axis(source))
    return transpose(x, order)


def expand(x: Tensor, sizes: Sizes) -> Tensor:
    given, shape = _given(x.builder, sizes)
    return x.builder.call("prim.expand", x, given, shape=shape, folds=math.prod(shape) < _MOST_MADE)


def full(builder: Builder, sizes: Sizes, value: float, dtype: DTypeLike) -> Tensor:
    return expand(builder.constant(value, dtype), sizes)


def concat(parts: Sequence[Tensor], axis: int) -> Tensor:
    if len({part.dtype for part in parts}) != 1:
        raise InvalidTypeError(f"expected tensors of one dtype to join, but got {list(parts)}")
    axis = parts[0].axis(axis)
    if len(parts) == 1:
        return parts[0]
    joined = parts[0].builder.call("prim.concat", parts, axis=axis)
    if joined.rank != 1 or not 0 <= joined.dims[0] <= MOST_INLINE:
        return joined
    return _knowing(joined, [each for p in parts for each in known_of(p) or [None] * p.dims[0]])


def stack(parts: Sequence[Tensor], axis: int) -> Tensor:
    return concat([unsqueeze(part, [axis]) for part in parts], axis)


def slice_by(
    x: Tensor, axes: Sequence[int], starts: Sizes, ends: Sizes, steps: Sizes | None = None
) -> Tensor:
    bounds = [_given(x.builder, each) for each in (starts, ends, steps or [1] * len(axes))]
    inputs, (first, end, step) = zip(*bounds)
    part = x.builder.call(
        "prim.slice_by", x, *inputs, axes=axes, starts=first, ends=end, steps=step
    )
    if x.known is None or inputs != (None,) * 3 or list(step) != [1]:
        return part
    return _knowing(part, x.known[first[0] : end[0]])


def cut(x: Tensor, axis: int, start: Size, end: Size = END) -> Tensor:
    return slice_by(x, [axis], [start], [end])


def flip(x: Tensor, axis: int) -> Tensor:
    return slice_by(x, [axis], [-1], [-END], [-1])


def split(x: Tensor, axis: int, parts: int) -> list[Tensor]:
    size = size_of(x, axis) // parts
    return [cut(x, axis, size * part, size * (part + 1)) for part in unrolled(parts, "parts")]


def take(x: Tensor, index: Size, axis: int = 0) -> Tensor:
    index = index if isinstance(index, Tensor) else x.builder.constant(index, INT64)
    picks = known_of(index) if x.known is not None and index.is_constant else None
    taken = x.builder.call("prim.take", x, index, axis=axis)
    if x.known is None or picks is None:
        return taken
    size = len(x.known)
    known = [x.known[i] if isinstance(i, int) and -size <= i < size else None for i in picks]
    return _knowing(taken, known)


def checked(index: Tensor, size: Size) -> Tensor:
    """As int64 from 0 on. One that is not in [-size, size) raises when the Program runs."""
    return take(count(index.builder, size), index)


def take_along(x: Tensor, index: Tensor, axis: int) -> Tensor:
    """The other axes broadcast."""
    return x.builder.call("take_along_axis", x, index, Axis=axis)


def pad(x: Tensor, pads: Sizes, value: Operand | None = None) -> Tensor:
    """The pads go before each axis, then after each."""
    given, listed = _given(x.builder, pads)
    if len(listed) != 2 * x.rank:
        raise InvalidValueError(f"expected {2 * x.rank} pads for {x}, but got {len(listed)}")
    filler = None if value is None else x.like(value)
    if filler is not None and filler.is_constant and not any(filler.array().tobytes()):
        filler = None
    padded = x.builder.call("prim.pad_by", x, given, filler, pads=listed)
    kept = [size if listed[i] == listed[i + x.rank] == 0 else -1 for i, size in enumerate(x.dims)]
    return x.builder.refine(padded, kept)


def pad_axis(x: Tensor, axis: int, before: Size, after: Size, value: float = 0) -> Tensor:
    pads: list[Size] = [0] * (2 * x.rank)
    pads[x.axis(axis)], pads[x.rank + x.axis(axis)] = before, after
    return pad(x, pads, value)
