"""A value of a Program that is being built."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from oarlock import _core
from oarlock.errors import InvalidValueError

if TYPE_CHECKING:
    from oarlock._graph.builder import Builder

DType: TypeAlias = np.dtype[Any]
# A number, or the name of a variable and the axis whose size it is, or else None.
Known: TypeAlias = int | tuple[str, int] | None

BOOL, UINT8, INT64, FLOAT32, FLOAT64 = (
    np.dtype(name) for name in ("bool", "uint8", "int64", "float32", "float64")
)


class NotStatic(Exception):
    """The Program would depend on what is known only at run time, from these feeds."""

    def __init__(self, what: str, feeds: Iterable[str] = ()) -> None:
        super().__init__(what)
        self.feeds = frozenset(feeds)


def is_narrow(dtype: DType) -> bool:
    """Whether it is one of ml_dtypes' types of 8 bits or fewer. A Program holds their codes."""
    return dtype.itemsize == 1 and dtype.isbuiltin == 2


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or (dtype.isbuiltin == 2 and "float" in dtype.name)


def is_half(dtype: DType) -> bool:
    return dtype.itemsize == 2 and is_float(dtype)


def stored_type(dtype: DType) -> DType:
    return UINT8 if is_narrow(dtype) else dtype


class Tensor:
    """A variable, or a constant that is an array or a LoDTensor. A size of -1 is free."""

    def __init__(
        self,
        builder: Builder,
        dtype: DType,
        dims: Iterable[int],
        name: str = "",
        value: NDArray[Any] | _core.LoDTensor | None = None,
        feeds: frozenset[str] = frozenset(),
    ) -> None:
        self.builder = builder
        self.dtype = dtype
        self.dims = tuple(dims)
        self.name = name
        self.value = value
        self.feeds = feeds
        # Of a list of sizes that is no constant: what is known of each.
        self.known: tuple[Known, ...] | None = None
        # Of a parameter: the constant that it starts as.
        self.initial: Tensor | None = None
        # What it is the `~` of.
        self.negation: Tensor | None = None
        # Of a product with constant weights: makes it again, with each channel scaled and shifted.
        self.rescaled: Callable[[Tensor, Tensor], Tensor] | None = None

    def __repr__(self) -> str:
        return f"{self.dtype.name}{list(self.dims)}"

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def is_constant(self) -> bool:
        return self.value is not None

    def axis(self, axis: int, added: int = 0) -> int:
        """Counted from the front, of a tensor that has `added` more axes."""
        rank = self.rank + added
        if not -rank <= axis < rank:
            raise InvalidValueError(f"an axis must be in [{-rank}, {rank}), but got {axis}")
        return axis % rank

    def array(self) -> NDArray[Any]:
        if self.initial is not None:
            return self.initial.array()
        if self.value is None:
            raise NotStatic(f"the elements of {self}", self.feeds)
        if isinstance(self.value, np.ndarray):
            return self.value.view(self.dtype)
        return self.value.__array__(copy=False).view(self.dtype)

    def ints(self) -> list[int]:
        return [int(item) for item in self.array().ravel().tolist()]

    def number(self) -> float:
        if self.array().size != 1:
            raise InvalidValueError(f"expected one number, but got {self}")
        return float(self.array().astype(FLOAT64).item())

    def holds_one_number(self) -> bool:
        return self.is_constant and math.prod(self.dims) == 1

    def fixed(self, axis: int) -> int:
        if self.dims[axis] < 0:
            raise NotStatic(f"the size of axis {axis} of {self}", self.feeds)
        return self.dims[axis]

    def viewed_as(self, dtype: DType) -> Tensor:
        """Between a narrow type and its codes."""
        view = copy.copy(self)
        view.dtype = dtype
        return view

    def like(self, other: Operand) -> Tensor:
        """A number takes this one's dtype."""
        return other if isinstance(other, Tensor) else self.builder.constant(other, self.dtype)

    def _apply(self, name: str, first: Operand, second: Operand) -> Tensor:
        return self.builder.call(f"prim.{name}", self.like(first), self.like(second))

    def __add__(self, other: Operand) -> Tensor:
        return self if _is(other, 0) else self._apply("add", self, other)

    def __radd__(self, other: float) -> Tensor:
        return self + other

    def __sub__(self, other: Operand) -> Tensor:
        return self if _is(other, 0) else self._apply("sub", self, other)

    def __rsub__(self, other: float) -> Tensor:
        return self._apply("sub", other, self)

    def __mul__(self, other: Operand) -> Tensor:
        return self if _is(other, 1) else self._apply("mul", self, other)

    def __rmul__(self, other: float) -> Tensor:
        return self * other

    def __truediv__(self, other: Operand) -> Tensor:
        """Integers round towards zero."""
        return self if _is(other, 1) else self._apply("div", self, other)

    def __rtruediv__(self, other: float) -> Tensor:
        return self._apply("div", other, self)

    def __floordiv__(self, other: Operand) -> Tensor:
        return self._apply("floordiv", self, other)

    def __rfloordiv__(self, other: float) -> Tensor:
        return self._apply("floordiv", other, self)

    def __mod__(self, other: Operand) -> Tensor:
        return self._apply("mod", self, other)

    def __neg__(self) -> Tensor:
        return self * -1 if is_float(self.dtype) else 0 - self

    def __lt__(self, other: Operand) -> Tensor:
        return self._apply("less", self, other)

    def __le__(self, other: Operand) -> Tensor:
        return self._apply("less_equal", self, other)

    def __gt__(self, other: Operand) -> Tensor:
        return self._apply("less", other, self)

    def __ge__(self, other: Operand) -> Tensor:
        return self._apply("less_equal", other, self)

    def equals(self, other: Operand) -> Tensor:
        return self._apply("equal", self, other)

    def __and__(self, other: Operand) -> Tensor:
        return self._apply("bitwise_and", self, other)

    def __or__(self, other: Operand) -> Tensor:
        return self._apply("bitwise_or", self, other)

    def __xor__(self, other: Operand) -> Tensor:
        return self._apply("bitwise_xor", self, other)

    def __invert__(self) -> Tensor:
        inverse = self.map("bitwise_not")
        inverse.negation = self
        return inverse

    def map(self, op_type: str, **attrs: Any) -> Tensor:
        return self.builder.call(op_type, self, **attrs)


Operand: TypeAlias = Tensor | float
# A number, or an int64 of rank 0.
Size: TypeAlias = Tensor | int


def _is(operand: Operand, number: int) -> bool:
    return not isinstance(operand, Tensor) and operand == number
