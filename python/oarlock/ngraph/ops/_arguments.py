"""Reads the arguments of ops, and tells the API's generations apart."""

from __future__ import annotations

import contextlib
import functools
import inspect
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from oarlock._graph import moves
from oarlock._graph.deferred import Lower
from oarlock._graph.tensor import FLOAT64, INT64, DType, Tensor, is_float
from oarlock.errors import InvalidTypeError, InvalidValueError, StateError
from oarlock.ngraph.exceptions import NgraphTypeError, UserInputError
from oarlock.ngraph.impl._node import Node, plain
from oarlock.ngraph.impl._types import dtype_of

Ints = Iterable[int]
Form = Callable[..., Node]
Arguments = Mapping[str, Any]


def generations(
    name: str, old: Form, new: Form, is_new: Callable[[Arguments], bool], *renamed: Form
) -> Form:
    """Calls the one whose parameters fit. If both do, `is_new` judges the new one's arguments."""
    signatures = {form: inspect.signature(form) for form in (old, new, *renamed)}
    listed = " or ".join(f"{name}({', '.join(each.parameters)})" for each in signatures.values())

    def call(*args: Any, **kwargs: Any) -> Node:
        fitting = {}
        for form, signature in signatures.items():
            with contextlib.suppress(TypeError):
                fitting[form] = signature.bind(*args, **kwargs).arguments
        if not fitting:
            raise NgraphTypeError(
                f"expected {listed}, but got {len(args)} arguments and the keywords {list(kwargs)}"
            )
        chosen = (
            new
            if new in fitting and (old not in fitting or is_new(fitting[new]))
            else next(iter(fitting))
        )
        return chosen(*args, **kwargs)

    call.__name__ = call.__qualname__ = name
    call.__doc__ = listed
    return call


@contextlib.contextmanager
def as_node_error(op: str) -> Iterator[None]:
    """For a check that comes before the node is made."""
    try:
        yield
    except InvalidValueError as error:
        raise StateError(f"{op}: {error}") from None


def is_flag(given: Any) -> bool:
    return isinstance(given, bool | np.bool_)


def is_list_of_numbers(given: Any) -> bool:
    return isinstance(given, list) and all(isinstance(each, numbers.Real) for each in given)


def is_word(given: Any, *words: str) -> bool:
    return isinstance(given, str) and given.lower() in words


def whole(given: Any, what: str, least: int | None = None) -> int:
    if not isinstance(given, numbers.Real) or float(given) % 1 != 0:
        raise InvalidValueError(f"{what} must be a whole number, but got {given!r}")
    if least is not None and float(given) < least:
        raise InvalidValueError(f"{what} must be {least} or more, but got {given!r}")
    return int(float(given))


def wholes(given: Any, what: str, count: int | None = None, least: int | None = None) -> list[int]:
    """None stands for `count` times the least, or zeros."""
    if given is None and count is not None:
        return [least or 0] * count
    listed = given if isinstance(given, list) else [given]
    if count not in (None, len(listed)):
        raise InvalidValueError(f"{what} must be {count} numbers, but got {given!r}")
    return [whole(each, what, least) for each in listed]


def choice(given: Any, what: str, *allowed: str) -> str:
    if not is_word(given, *allowed):
        raise InvalidValueError(f"{what} must be one of {list(allowed)}, but got {given!r}")
    return str(given).lower()


def index_type(op: str, given: Any) -> DType:
    dtype = dtype_of(given)
    if dtype.name not in ("int32", "int64"):
        raise StateError(f"{op}: the type of the indices must be i32 or i64, but got {given!r}")
    return dtype


def indices(x: Tensor) -> Tensor:
    return moves.cast(x, INT64)


def ints_of(x: Tensor) -> list[int]:
    return wholes(x.array().ravel().tolist(), "each axis, size and bound")


def int_of(x: Tensor) -> int:
    return whole(x.number(), "an axis or size")


def fixed_dims(x: Tensor, rank: int | None = None) -> list[int]:
    if rank not in (None, x.rank):
        raise InvalidValueError(f"expected a tensor of rank {rank}, but got {x}")
    return [x.fixed(axis) for axis in range(x.rank)]


def check_dims(what: str, x: Tensor, *dims: int) -> None:
    """-1 fits any size."""
    if x.rank != len(dims) or any(a != b and -1 not in (a, b) for a, b in zip(x.dims, dims)):
        raise InvalidValueError(f"{what} must have the shape {list(dims)}, but got {x}")


def check_one_type(*tensors: Tensor) -> None:
    if len({each.dtype for each in tensors}) > 1:
        raise InvalidTypeError(f"expected inputs of one element type, but got {list(tensors)}")


def stand_in(like: Tensor, dims: Sequence[int], dtype: DType | None = None) -> Tensor:
    """For an outline: a tensor that has only a shape and a type."""
    return like.builder.feed(
        like.builder.fresh_name(), like.dtype if dtype is None else dtype, dims
    )


def real(x: Tensor) -> Tensor:
    return x if is_float(x.dtype) else moves.cast(x, FLOAT64)


def restored(x: Tensor, dtype: DType) -> Tensor:
    """Integers are truncated, and then wrap."""
    return moves.cast(indices(x) if dtype.kind in "iu" and dtype.itemsize < 8 else x, dtype)


def in_floats(lower: Lower) -> Lower:
    """For inputs of one type, which constants take on. Integers are computed in float64."""

    @functools.wraps(lower)
    def lowered(x: Tensor, *others: Tensor | None, **attrs: Any) -> Any:
        check_one_type(x, *(each for each in others if each and not each.is_constant))
        first = real(x)
        results = lower(
            first, *(each and moves.cast(each, first.dtype) for each in others), **attrs
        )
        if first is x:
            return results
        if isinstance(results, Tensor):
            return restored(results, x.dtype)
        return [restored(each, x.dtype) for each in results]

    return lowered


class Key:
    """An entry of `attrs`: its type, default and bound. It is required if it has no default."""

    def __init__(
        self, kind: type, default: Any = None, least: float | None = None, is_list: bool = False
    ) -> None:
        self.kind, self.default, self.least = kind, default, least
        self.is_list = is_list or isinstance(default, list)

    def fits(self, value: Any) -> bool:
        is_typed = type(value) is self.kind or (self.kind is float and type(value) is int)
        return is_typed and (self.least is None or value >= self.least)


# The least number above 0.
POSITIVE = 5e-324


def read_attrs(op: str, attrs: Any, keys: Mapping[str, Key]) -> dict[str, Any]:
    """Keys may begin with "attrs."."""
    if not isinstance(attrs, Mapping):
        raise UserInputError(f"{op}: attrs must be a dict, but got {attrs!r}")
    given = {str(key).removeprefix("attrs."): plain(value) for key, value in attrs.items()}
    if strays := sorted(given.keys() - keys.keys()):
        raise UserInputError(f"{op}: expected attributes among {list(keys)}, but got {strays}")
    read = {}
    for name, key in keys.items():
        if name not in given and key.default is None:
            raise UserInputError(f"{op}: the attribute {name} is required, but got {list(given)}")
        value = given.get(name, key.default)
        values = value if isinstance(value, list) else [value]
        if name in given and not (all(map(key.fits, values)) and (key.is_list or len(values) == 1)):
            bound = {None: "", POSITIVE: " above 0"}.get(key.least, f" from {key.least} on")
            raise UserInputError(
                f"{op}: {name} must be of the type {key.kind.__name__}{bound}, but got {value!r}"
            )
        read[name] = values if key.is_list else values[0]
    return read
