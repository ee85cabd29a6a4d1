"""`paddle.compat`: what Paddle used to bridge Python 2 and 3."""

import math
from collections.abc import Callable
from typing import Any

__all__ = [
    "floor_division",
    "get_exception_message",
    "int_type",
    "long_type",
    "round",
    "to_bytes",
    "to_text",
]

int_type = long_type = int


def _converted(given: Any, convert: Callable[[Any], Any], inplace: bool) -> Any:
    if isinstance(given, dict):
        fresh: Any = {convert(key): convert(value) for key, value in given.items()}
    elif isinstance(given, list | set):
        fresh = type(given)(map(convert, given))
    else:
        return convert(given)
    if not inplace:
        return fresh
    given.clear()
    (given.extend if isinstance(given, list) else given.update)(fresh)
    return given


def to_text(obj: Any, encoding: str = "utf-8", inplace: bool = False) -> Any:
    """Decodes bytes, or those in a list, set or dict."""
    return _converted(obj, lambda x: x.decode(encoding) if isinstance(x, bytes) else x, inplace)


def to_bytes(obj: Any, encoding: str = "utf-8", inplace: bool = False) -> Any:
    """Encodes a string, or those in a list, set or dict."""
    return _converted(obj, lambda x: x.encode(encoding) if isinstance(x, str) else x, inplace)


def round(x: float, d: int = 0) -> float:
    """Rounds halves away from zero, as Python 2 did."""
    scale = 10.0**d
    return math.copysign(math.floor(abs(x) * scale + 0.5), x) / scale


def floor_division(x: Any, y: Any) -> Any:
    return x // y


def get_exception_message(exc: BaseException) -> str:
    return str(exc)
