"""The random source that cases are made from."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from oarlock import _dtypes, registry
from oarlock.errors import InvalidValueError

T = TypeVar("T")
Shape = tuple[int, ...]

_RANGES = {"unit": (0.05, 0.95), "positive": (0.2, 3.0), "above one": (1.1, 4.0)}
SMOOTH_STYLES = ("normal", *_RANGES)
# Past one, two, four and eight vectors of 16 lanes.
_LONG_SIZES = (17, 33, 67, 131)
_TIMED_SHAPES = ((), (1 << 18,), (512, 512), (16, 128, 128), (8, 32, 32, 32), (4, 16, 16, 16, 16))


class Draw:
    """Seeded choices for one case of `op_type`, whose data is of `dtype`.

    Its shapes and arrays are of the kind that the case is meant to try: empty, with NaN, and so on.
    """

    def __init__(
        self,
        op_type: str,
        dtype: str,
        random: np.random.Generator,
        form: str = "small",
        style: str = "normal",
        given: Mapping[str, Any] | None = None,
    ) -> None:
        self.op_type = op_type
        self.dtype = _dtypes.to_numpy(dtype)
        self.random = random
        self._form = form
        self._style = style
        # What the command line has fixed: shapes by slot, and attributes.
        self._given = given or {}

    def integer(self, low: int, high: int) -> int:
        """From `low` to `high`, both included."""
        return low + int(self.random.random() * (max(high, low) - low + 1))

    def integers(self, count: int, low: int, high: int) -> list[int]:
        return [self.integer(low, high) for _ in range(count)]

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def choice(self, options: Sequence[T]) -> T:
        return options[self.integer(0, len(options) - 1)]

    def attr(self, name: str, usual: T, *others: T) -> T:
        """A value for an attribute that shapes depend on. `oarlock bench` takes `usual`."""
        if name in self._given:
            given: T = self._given[name]
            return given
        return (
            usual if self._form == "timed" or self.chance(0.4) else self.choice(others or [usual])
        )

    def size(self) -> int:
        """The size of one more axis."""
        return 32 if self._form == "timed" else self.choice((1, 2, 2, 3, 3, 4, 5, 6, 7))

    def shape(self, rank: int | None = None) -> Shape:
        """A shape for the op's first input."""
        slots = registry.schema(self.op_type).inputs
        if slots and slots[0].name in self._given:
            given = tuple(self._given[slots[0].name])
            if rank not in (None, len(given)):
                raise InvalidValueError(
                    f"op '{self.op_type}': {slots[0].name} must have rank {rank}, "
                    f"but got {list(given)}"
                )
            return given
        if rank is None:
            rank = 0 if self._form == "rank 0" else self.choice((1, 1, 2, 2, 2, 3, 3, 4, 4, 5))
        if self._form == "timed":
            return _TIMED_SHAPES[rank]
        sizes = [1 if self._form == "single" else self.size() for _ in range(rank)]
        while math.prod(sizes) > (24 if self._form == "long" else 300):
            sizes[self.integer(0, rank - 1)] = self.integer(1, 3)
        if sizes and self._form in ("empty", "long"):
            odd = 0 if self._form == "empty" else self.choice(_LONG_SIZES)
            sizes[self.integer(0, rank - 1)] = odd
        return tuple(sizes)

    def array(
        self,
        shape: Sequence[int],
        low: float | None = None,
        high: float | None = None,
        dtype: _dtypes.DType | None = None,
    ) -> NDArray[Any]:
        """Data of the case's kind, or of the range from `low` to `high` if both are given."""
        kind = self.dtype if dtype is None else _dtypes.to_numpy(dtype)
        shape = tuple(shape)
        values: NDArray[Any]
        if low is not None and high is not None and kind.kind in "biu":
            values = self.random.integers(int(low), max(int(low), int(high)) + 1, shape)
        elif low is not None and high is not None:
            values = self.random.uniform(low, high, shape)
        elif kind.kind == "b":
            values = self.random.random(shape) < self.choice((0.1, 0.5, 0.9))
        elif kind.kind in "iu":
            values = self._whole(shape, kind)
        elif kind.kind == "c":
            values = np.empty(shape, np.complex128)
            values.real, values.imag = self._reals(shape), self._reals(shape)
            # Libraries disagree on whether a product with a complex infinity is infinite or NaN.
            values[np.isinf(values)] = np.nan
        else:
            values = self._reals(shape)
        return np.asarray(values).astype(kind)

    def lengths(self, rows: int) -> list[int]:
        """The lengths of some sequences, perhaps empty, that have `rows` rows in all."""
        cuts = sorted(self.integers(self.integer(0, 3), 0, rows))
        return [end - start for start, end in zip([0, *cuts], [*cuts, rows])]

    def _reals(self, shape: Shape) -> NDArray[Any]:
        if self._style in _RANGES:
            return self.random.uniform(*_RANGES[self._style], shape)
        if self._style == "ties":
            return np.asarray(self.random.integers(-4, 5, shape) / 2)
        values = np.asarray(self.random.standard_normal(shape))
        if self._style == "wide":
            # Past the ends of clamped activations, and past where float32's exp overflows.
            values = self._sprinkled(np.asarray(values * 4), (-100.0, -100.0, -25.0, 1e-3, 25.0))
            return self._sprinkled(values, (100.0,), most=1)
        if self._style == "special":
            values = self._sprinkled(values, (np.inf, np.inf, -np.inf, -np.inf, 0.0, -0.0))
            return self._sprinkled(values, (np.nan,), most=1) if self.chance(0.7) else values
        return values

    def _whole(self, shape: Shape, dtype: np.dtype[Any]) -> NDArray[Any]:
        low = 1 if self._style in _RANGES else 0 if dtype.kind == "u" else -6
        values = np.asarray(self.random.integers(low, 7, shape)).astype(dtype)
        if self._style not in ("special", "wide"):
            return values
        limits = np.iinfo(dtype)
        return self._sprinkled(values, (limits.min, limits.max, limits.max - 1))

    def _sprinkled(
        self, values: NDArray[Any], rare: Sequence[float], most: int = 3
    ) -> NDArray[Any]:
        for _ in range(self.integer(1, most) if values.size else 0):
            values.flat[self.integer(0, values.size - 1)] = self.choice(rare)
        return values
