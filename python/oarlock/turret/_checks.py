"""Checks of arguments. `what` names the function and the argument."""

from __future__ import annotations

import enum
import numbers
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from oarlock.errors import InvalidTypeError, InvalidValueError

T = TypeVar("T")


class Numbered(enum.Enum):
    """The members count from 0."""

    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[Any]) -> int:
        return count

    def __int__(self) -> int:
        return int(self.value)

    def __str__(self) -> str:
        return self.name


def instance(what: str, given: object, kind: Callable[..., T]) -> T:
    """`kind` is a class, which may be abstract."""
    if not isinstance(given, cast(type, kind)):
        raise InvalidTypeError(f"{what} must be a {kind.__name__}, but got {type(given).__name__}")
    return cast(T, given)


def listed(what: str, given: Iterable[T]) -> list[T]:
    if not isinstance(given, Iterable):
        raise InvalidTypeError(f"{what} must be a list, but got {given!r}")
    return list(given)


def whole(what: str, given: object, least: int | None = None) -> int:
    if not isinstance(given, numbers.Integral):
        raise InvalidTypeError(f"{what} must be an integer, but got {given!r}")
    if least is not None and int(given) < least:
        raise InvalidValueError(f"{what} must be {least} or more, but got {given!r}")
    return int(given)


def number(what: str, given: object) -> float:
    if not isinstance(given, numbers.Real):
        raise InvalidTypeError(f"{what} must be a number, but got {given!r}")
    return float(given)


def numbers_in(what: str, given: object) -> NDArray[Any]:
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise InvalidValueError(f"{what} must be an array: {error}") from None
    if not np.can_cast(array.dtype, np.longdouble, "same_kind"):
        raise InvalidTypeError(f"{what} must hold real numbers, but got {array.dtype}")
    return array
