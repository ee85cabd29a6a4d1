"""Lists of integers, and shapes that are known in part."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from oarlock.errors import InvalidValueError
from oarlock.ngraph.exceptions import NgraphTypeError

_UNBOUNDED = 2**63 - 1


class _Integers(tuple[int, ...]):
    """Equal to any sequence of the same numbers."""

    _least = 0

    def __new__(cls, values: Iterable[int] = ()) -> Any:
        try:
            numbers = [operator.index(value) for value in values]
        except TypeError:
            numbers = None
        if numbers is None or not all(cls._least <= each <= _UNBOUNDED for each in numbers):
            raise NgraphTypeError(
                f"a {cls.__name__} holds integers from {cls._least} on, but got {values!r}"
            )
        return super().__new__(cls, sorted(set(numbers)) if cls is AxisSet else numbers)

    def __eq__(self, other: object) -> bool:
        return tuple(self) == tuple(other) if isinstance(other, list | tuple) else NotImplemented

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __str__(self) -> str:
        return f"{type(self).__name__}{{{', '.join(map(str, self))}}}"

    def __repr__(self) -> str:
        return f"<{self}>"


class Shape(_Integers):
    """A size for each axis."""


class Strides(_Integers):
    """A step for each axis."""


class Coordinate(_Integers):
    """An index for each axis."""


class CoordinateDiff(_Integers):
    """An offset for each axis."""

    _least = -_UNBOUNDED


class AxisVector(_Integers):
    """Axes in an order."""


class AxisSet(_Integers):
    """Axes, each once and ascending."""


class Dimension:
    """A size, or the sizes from one to another. -1 sets no bound."""

    def __init__(self, least: int = -1, most: int | None = None) -> None:
        least, most = operator.index(least), operator.index(least if most is None else most)
        self._least, self._most = max(least, 0), _UNBOUNDED if most == -1 else most
        if least < -1 or self._least > self._most:
            raise InvalidValueError(f"expected ascending sizes or -1, but got {least} and {most}")

    @staticmethod
    def dynamic() -> Dimension:
        return Dimension()

    @property
    def is_static(self) -> bool:
        return self._least == self._most

    @property
    def is_dynamic(self) -> bool:
        return not self.is_static

    def get_length(self) -> int:
        if self.is_dynamic:
            raise InvalidValueError(f"Cannot get length of dynamic dimension {self}")
        return self._least

    __len__ = get_length

    def __bool__(self) -> bool:
        return True

    def get_min_length(self) -> int:
        return self._least

    def get_max_length(self) -> int:
        return -1 if self._most == _UNBOUNDED else self._most

    def compatible(self, other: Dimension) -> bool:
        return max(self._least, other._least) <= min(self._most, other._most)

    def relaxes(self, other: Dimension) -> bool:
        return self._least <= other._least and other._most <= self._most

    def refines(self, other: Dimension) -> bool:
        return other.relaxes(self)

    def same_scheme(self, other: Dimension) -> bool:
        return self == other or (self.is_dynamic and other.is_dynamic)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Dimension):
            return (self._least, self._most) == (other._least, other._most)
        return bool(self.is_static and self._least == other)

    def __hash__(self) -> int:
        return hash(self._least)

    def __str__(self) -> str:
        if self.is_static:
            return str(self._least)
        return "?" if self._most == _UNBOUNDED else f"[{self._least}, {self._most}]"

    def __repr__(self) -> str:
        return f"<Dimension: {self}>"


class PartialShape:
    """Of None, even the rank is unknown."""

    def __init__(self, dimensions: Iterable[Dimension | int] | None) -> None:
        self._has_rank = dimensions is not None
        listed = () if dimensions is None else dimensions
        self._dimensions = [d if isinstance(d, Dimension) else Dimension(d) for d in listed]

    @staticmethod
    def dynamic(r: Dimension | int = -1) -> PartialShape:
        rank = r if isinstance(r, Dimension) else Dimension(r)
        return PartialShape([-1] * len(rank) if rank.is_static else None)

    @property
    def _sizes(self) -> list[int] | None:
        return [len(d) if d.is_static else -1 for d in self] if self._has_rank else None

    @property
    def rank(self) -> Dimension:
        return Dimension(len(self._dimensions) if self._has_rank else -1)

    @property
    def is_static(self) -> bool:
        return self._has_rank and all(each.is_static for each in self)

    @property
    def is_dynamic(self) -> bool:
        return not self.is_static

    @property
    def all_non_negative(self) -> bool:
        return all(each._least >= 0 for each in self)

    def _on_each_axis(self, other: PartialShape, holds: Callable[[Any, Any], bool]) -> bool:
        return self.rank == other.rank and all(map(holds, self, other))

    def compatible(self, other: PartialShape) -> bool:
        have_ranks = self._has_rank and other._has_rank
        return not have_ranks or self._on_each_axis(other, Dimension.compatible)

    def relaxes(self, other: PartialShape) -> bool:
        return not self._has_rank or self._on_each_axis(other, Dimension.relaxes)

    def refines(self, other: PartialShape) -> bool:
        return other.relaxes(self)

    def same_scheme(self, other: PartialShape) -> bool:
        return self._on_each_axis(other, Dimension.same_scheme)

    def get_min_shape(self) -> Shape:
        return Shape(each._least for each in self)

    def get_max_shape(self) -> Shape:
        return Shape(each._most for each in self)

    def to_shape(self) -> Shape:
        if self.is_dynamic:
            raise InvalidValueError(f"expected a static shape, but got {self}")
        return self.get_min_shape()

    get_shape = to_shape

    def __iter__(self) -> Iterator[Dimension]:
        return iter(self._dimensions)

    def __getitem__(self, axis: int) -> Dimension:
        return self._dimensions[axis]

    def __eq__(self, other: object) -> bool:
        other = PartialShape(other) if isinstance(other, list | tuple) else other
        return isinstance(other, PartialShape) and self._on_each_axis(other, operator.eq)

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __str__(self) -> str:
        return f"{{{','.join(map(str, self))}}}" if self._has_rank else "?"

    def __repr__(self) -> str:
        return f"<PartialShape: {self}>"
