"""Names of the form `key_N`, from a counter for each key."""

import collections
import contextlib
from collections.abc import Iterator

__all__ = ["UniqueNameGenerator", "generate", "guard", "switch"]


class UniqueNameGenerator:
    def __init__(self, prefix: str | None = None) -> None:
        self._prefix = prefix or ""
        self._counts: collections.Counter[str] = collections.Counter()

    def __call__(self, key: str) -> str:
        self._counts[key] += 1
        return f"{self._prefix}{key}_{self._counts[key] - 1}"


_generator = UniqueNameGenerator()


def generate(key: str) -> str:
    return _generator(key)


def switch(new_generator: UniqueNameGenerator | None = None) -> UniqueNameGenerator:
    """Goes on with another generator, by default a fresh one, and returns the old."""
    global _generator
    old, _generator = _generator, new_generator or UniqueNameGenerator()
    return old


@contextlib.contextmanager
def guard(new_generator: UniqueNameGenerator | str | None = None) -> Iterator[None]:
    """Fresh counters for the block. A string becomes the prefix of every name."""
    if isinstance(new_generator, str):
        new_generator = UniqueNameGenerator(new_generator)
    old = switch(new_generator)
    try:
        yield
    finally:
        switch(old)
