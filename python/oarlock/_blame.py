"""Adds to an error where it happened."""

import contextlib
from collections.abc import Iterator

from oarlock.errors import Error


@contextlib.contextmanager
def blaming(context: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise type(error)(f"{context}: {error}") from None
