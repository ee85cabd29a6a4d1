"""Variables in nested lists, tuples and dicts."""

from collections.abc import Callable, Mapping
from typing import Any

from oarlock.errors import InvalidValueError


def _is_nested(value: Any) -> bool:
    return isinstance(value, Mapping | list | tuple)


def map_nested(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Applies `function` to the leaves at the same place in each. The result is like the first."""
    if not any(map(_is_nested, (first, *others))):
        return function(first, *others)
    if isinstance(first, Mapping) and all(
        isinstance(other, Mapping) and other.keys() == first.keys() for other in others
    ):
        return {key: map_nested(function, first[key], *(o[key] for o in others)) for key in first}
    if isinstance(first, list | tuple) and all(
        isinstance(other, list | tuple) and len(other) == len(first) for other in others
    ):
        items = [map_nested(function, *items) for items in zip(first, *others)]
        return type(first)(*items) if hasattr(first, "_fields") else type(first)(items)
    raise InvalidValueError(
        f"expected values nested alike, but got {' and '.join(map(repr, (first, *others)))}"
    )


def leaves(nested: Any) -> list[Any]:
    found: list[Any] = []
    map_nested(found.append, nested)
    return found
