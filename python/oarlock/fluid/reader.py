"""Loaders, which prepare the next feeds on a thread while a step runs."""

from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, TypeAlias

from oarlock._places import Place
from oarlock.errors import InvalidValueError, StateError
from oarlock.fluid import core
from oarlock.fluid._variable import Variable
from oarlock.fluid.data_feeder import DataFeeder
from oarlock.reader import Reader, _prefetched, batch

__all__ = ["DataLoader", "GeneratorLoader", "PyReader"]

_Places: TypeAlias = Place | Sequence[Place] | None
_Feed: TypeAlias = dict[str, core.LoDTensor]


class GeneratorLoader:
    """Iterating gives a list with a feed for each place.

    One that is not `iterable` feeds its program by itself, from start() until EOFException.
    """

    def __init__(
        self,
        feed_list: Sequence[Variable] | None = None,
        capacity: int | None = None,
        use_double_buffer: bool = True,
        iterable: bool = True,
        return_list: bool = False,
        drop_last: bool = True,
    ) -> None:
        if not feed_list:
            raise InvalidValueError("a loader needs feed_list, the variables that it feeds")
        self.feed_list, self.iterable = list(feed_list), iterable
        self._feeder = DataFeeder(feed_list, None)
        self._capacity, self._return_list, self._drop_last = capacity or 2, return_list, drop_last
        self._groups: Reader | None = None
        self._running: Generator[Any, None, None] | None = None
        if not iterable:
            feed_list[0].block.program._feed_sources.append(self._next_feed)

    def _read(
        self, reader: Reader, convert: Callable[[Any], _Feed], places: _Places
    ) -> "GeneratorLoader":
        count = len(places) if self.iterable and isinstance(places, Sequence) else 1
        self._groups = batch(lambda: map(convert, reader()), count, self._drop_last)
        return self

    def set_batch_generator(self, reader: Reader, places: _Places = None) -> "GeneratorLoader":
        """The reader gives an array or a LoDTensor for each variable."""
        return self._read(reader, self._feeder._feed_batch, places)

    def set_sample_list_generator(
        self, reader: Reader, places: _Places = None
    ) -> "GeneratorLoader":
        """The reader gives lists of samples."""
        return self._read(reader, self._feeder.feed, places)

    def set_sample_generator(
        self, reader: Reader, batch_size: int, drop_last: bool = True, places: _Places = None
    ) -> "GeneratorLoader":
        """The reader gives samples."""
        return self.set_sample_list_generator(batch(reader, batch_size, drop_last), places)

    def _epoch(self) -> Generator[Any, None, None]:
        if self._groups is None:
            raise StateError(
                "the loader has no reader yet: call one of its set_*_generator methods"
            )
        return _prefetched(self._groups, self._capacity)

    def __iter__(self) -> Iterator[list[Any]]:
        for feeds in self._epoch():
            yield [list(feed.values()) for feed in feeds] if self._return_list else feeds

    __call__ = __iter__

    def start(self) -> None:
        self.reset()
        self._running = self._epoch()

    def reset(self) -> None:
        if self._running is not None:
            self._running.close()
        self._running = None

    def _next_feed(self) -> _Feed:
        feeds: list[_Feed] = [{}] if self._running is None else next(self._running, [])
        if not feeds:
            raise core.EOFException("the reader has no more batches")
        return feeds[0]


class PyReader(GeneratorLoader):
    """A loader under the names of earlier versions of Paddle."""

    decorate_sample_generator = GeneratorLoader.set_sample_generator
    decorate_sample_list_generator = decorate_paddle_reader = (
        GeneratorLoader.set_sample_list_generator
    )
    decorate_batch_generator = decorate_tensor_provider = GeneratorLoader.set_batch_generator


class DataLoader:
    @staticmethod
    def from_generator(
        feed_list: Sequence[Variable] | None = None,
        capacity: int | None = None,
        use_double_buffer: bool = True,
        iterable: bool = True,
        return_list: bool = False,
        use_multiprocess: bool = False,
        drop_last: bool = True,
    ) -> GeneratorLoader:
        """It keeps `capacity` batches ready. drop_last drops those that do not fill all places."""
        return GeneratorLoader(
            feed_list, capacity, use_double_buffer, iterable, return_list, drop_last
        )
