"""Shares each batch out among the ranks."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from oarlock.distributed._world import world
from oarlock.errors import InvalidTypeError, InvalidValueError

_Batch = TypeVar("_Batch")
_SHUFFLED_AT_ONCE = 10_000


def own_part(batch: _Batch) -> _Batch:
    """This rank's slice of a list or an array. The ranks' lengths differ by one at most."""
    whole: Any = batch
    rank, size = world().rank, world().size
    part: _Batch = whole[len(whole) * rank // size : len(whole) * (rank + 1) // size]
    return part


def _at_least(least: int, name: str, given: Any) -> int:
    if not isinstance(given, numbers.Integral) or int(given) < least:
        raise InvalidValueError(f"{name} must be an integer from {least} on, but got {given!r}")
    return int(given)


class ShardedReader:
    """A reader of batches. Each call gives an epoch, in which this rank has its part of each batch.

    `samples` is a sequence, or a reader of samples that gives all ranks the same. The batches do
    not depend on the number of ranks.
    """

    def __init__(
        self,
        samples: Sequence[Any] | Callable[[], Iterable[Any]],
        batch_size: int,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
        buffer_size: int = _SHUFFLED_AT_ONCE,
    ) -> None:
        if not callable(samples) and not hasattr(samples, "__getitem__"):
            raise InvalidTypeError(f"expected a sequence or a reader, but got {type(samples)}")
        self._samples, self._shuffles, self._drops_last = samples, shuffle, drop_last
        self._batch_size = _at_least(1, "batch_size", batch_size)
        self._buffer_size = _at_least(1, "buffer_size", buffer_size)
        self._seed = _at_least(0, "seed", seed)
        self._next_epoch = self._position = 0
        self._is_resuming = False

    @property
    def epoch(self) -> int:
        """The one that is being read, or else the next."""
        return self._next_epoch

    def state(self) -> dict[str, int]:
        """For a checkpoint's `extra`: the epoch, and how many of its samples have been given."""
        return {"epoch": self._next_epoch, "position": self._position}

    def set_state(self, state: Mapping[str, int]) -> None:
        """The next call goes on from there."""
        epoch, position = (_at_least(0, key, state.get(key)) for key in ("epoch", "position"))
        self._next_epoch, self._position, self._is_resuming = epoch, position, True

    def _ordered(self) -> Iterator[Any]:
        """A reader's samples, or a sequence's indices."""
        random = np.random.default_rng([self._seed, self._next_epoch])
        if not callable(self._samples):
            count = len(self._samples)
            yield from random.permutation(count).tolist() if self._shuffles else range(count)
            return
        stream = iter(self._samples())
        while buffer := list(itertools.islice(stream, self._buffer_size)):
            if self._shuffles:
                random.shuffle(buffer)
            yield from buffer

    def __call__(self) -> Iterator[list[Any]]:
        if self._position and not self._is_resuming:
            # The last epoch was left before its end.
            self._next_epoch, self._position = self._next_epoch + 1, 0
        self._is_resuming = False
        stream = itertools.islice(self._ordered(), self._position, None)
        while batch := list(itertools.islice(stream, self._batch_size)):
            if self._drops_last and len(batch) < self._batch_size:
                break
            self._position += len(batch)
            part = own_part(batch)
            yield part if callable(self._samples) else [self._samples[index] for index in part]
        self._next_epoch, self._position = self._next_epoch + 1, 0
