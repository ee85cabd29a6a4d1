"""Element types, dimensions and weights."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from oarlock.errors import InvalidTypeError, InvalidValueError
from oarlock.turret._checks import Numbered, instance, numbers_in, whole

__all__ = ["DataType", "Dimension", "DimensionType", "Dimensions", "Weights"]


class DataType(Numbered):
    FLOAT = enum.auto()
    HALF = enum.auto()
    INT8 = enum.auto()
    INT32 = enum.auto()

    @property
    def nptype(self) -> type[np.generic]:
        return (np.float32, np.float16, np.int8, np.int32)[int(self)]

    @property
    def size(self) -> int:
        return np.dtype(self.nptype).itemsize


class DimensionType(Numbered):
    """A label, on which no layer's result depends."""

    SPATIAL = enum.auto()
    CHANNEL = enum.auto()
    INDEX = enum.auto()
    SEQUENCE = enum.auto()


@dataclass(frozen=True)
class Dimension:
    size: int
    type: DimensionType

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", whole("a dimension's size", self.size))
        instance("a dimension's type", self.type, DimensionType)

    def __str__(self) -> str:
        return f"({self.size}, {self.type})"

    def __repr__(self) -> str:
        return f"<Dimension: {self}>"


def _dimension(given: object) -> Dimension:
    if isinstance(given, tuple) and len(given) == 2:
        return Dimension(*given)
    if not isinstance(given, Dimension):
        raise InvalidTypeError(f"expected a Dimension or (size, DimensionType), but got {given!r}")
    return given


class Dimensions:
    """The shape of one sample."""

    def __init__(self, dims: Iterable[Dimension | tuple[int, DimensionType]]) -> None:
        self._dims = tuple(map(_dimension, dims))
        self._shape = tuple(each.size for each in self._dims)

    @classmethod
    def HW(cls, h: int, w: int) -> Dimensions:
        return cls((size, DimensionType.SPATIAL) for size in (h, w))

    @classmethod
    def CHW(cls, c: int, h: int, w: int) -> Dimensions:
        return cls([(c, DimensionType.CHANNEL), *cls.HW(h, w)])

    @classmethod
    def NCHW(cls, n: int, c: int, h: int, w: int) -> Dimensions:
        """`n` is not the batch."""
        return cls([(n, DimensionType.INDEX), *cls.CHW(c, h, w)])

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return len(self._dims)

    def __iter__(self) -> Iterator[Dimension]:
        return iter(self._dims)

    @overload
    def __getitem__(self, key: int) -> Dimension: ...
    @overload
    def __getitem__(self, key: slice) -> Dimensions: ...
    def __getitem__(self, key: int | slice) -> Dimension | Dimensions:
        return Dimensions(self._dims[key]) if isinstance(key, slice) else self._dims[key]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dimensions) and self._dims == other._dims

    def __hash__(self) -> int:
        return hash(self._dims)

    def __reduce__(self) -> tuple[Any, ...]:
        # Stored plug-ins hold these, so their pickles name nothing private.
        return Dimensions, ([(each.size, each.type) for each in self],)

    def __repr__(self) -> str:
        return repr(self._dims)


class Weights:
    """`values` is a flat copy, of a DataType or its dtype. By default it is their own, or FLOAT."""

    def __init__(
        self, values: ArrayLike | None = None, dtype: DataType | DTypeLike | None = None
    ) -> None:
        array = numbers_in("Weights", () if values is None else values)
        types = {np.dtype(each.nptype): each for each in DataType}
        if dtype is None:
            dtype = types.get(array.dtype, DataType.FLOAT)
        if not isinstance(dtype, DataType) and np.dtype(dtype) not in types:
            raise InvalidValueError(f"Weights: expected one of {list(types)}, but got {dtype}")
        self.type = dtype if isinstance(dtype, DataType) else types[np.dtype(dtype)]
        self.values: NDArray[Any] = array.astype(self.type.nptype, "C").ravel()
