"""Decorators of readers. A reader is a function that makes a fresh iterator of samples."""

import collections
import functools
import itertools
import queue
import random
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from oarlock.errors import InvalidValueError

__all__ = [
    "ComposeNotAligned",
    "batch",
    "buffered",
    "cache",
    "chain",
    "compose",
    "firstn",
    "map_readers",
    "multiprocess_reader",
    "shuffle",
    "xmap_readers",
]

Reader: TypeAlias = Callable[[], Iterable[Any]]
_END = object()


class ComposeNotAligned(InvalidValueError):
    """Readers that should be equally long are not."""


def _positive(what: str, size: int) -> int:
    if int(size) < 1:
        raise InvalidValueError(f"{what} must be 1 or more, but got {size!r}")
    return int(size)


def batch(reader: Reader, batch_size: int, drop_last: bool = False) -> Reader:
    """Lists of batch_size samples. The last may be shorter, unless it is dropped."""
    size = _positive("batch_size", batch_size)

    def batches() -> Iterator[list[Any]]:
        samples = iter(reader())
        while (group := list(itertools.islice(samples, size))) and (
            len(group) == size or not drop_last
        ):
            yield group

    return batches


def shuffle(reader: Reader, buf_size: int) -> Reader:
    """Shuffles each run of buf_size samples, by Python's `random`."""
    runs = batch(reader, _positive("buf_size", buf_size))

    def samples() -> Iterator[Any]:
        for run in runs():
            random.shuffle(run)
            yield from run

    return samples


def cache(reader: Reader) -> Reader:
    """Reads once, and then from memory."""
    samples = functools.cache(lambda: list(reader()))
    return lambda: iter(samples())


def chain(*readers: Reader) -> Reader:
    """One after another."""
    return lambda: itertools.chain.from_iterable(reader() for reader in readers)


def firstn(reader: Reader, n: int) -> Reader:
    """The first n samples."""
    return lambda: itertools.islice(reader(), n)


def map_readers(func: Callable[..., Any], *readers: Reader) -> Reader:
    """`func` of a sample from each."""
    return lambda: map(func, *(reader() for reader in readers))


def compose(*readers: Reader, check_alignment: bool = True) -> Reader:
    """A sample from each, joined into one tuple."""

    def samples() -> Iterator[tuple[Any, ...]]:
        for parts in itertools.zip_longest(*(reader() for reader in readers), fillvalue=_END):
            if ended := [i for i, part in enumerate(parts) if part is _END]:
                if check_alignment:
                    raise ComposeNotAligned(
                        f"the readers must be equally long, but {ended} end first"
                    )
                return
            yield tuple(
                item for part in parts for item in (part if isinstance(part, tuple) else [part])
            )

    return samples


def _prefetched(reader: Reader, size: int, *others: Reader) -> Generator[Any, None, None]:
    """Each reader runs on a thread, which ends when this does. Its exception is raised here."""
    ready: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()
    room, stopped, running = threading.Semaphore(size), threading.Event(), 1 + len(others)

    def produce(source: Reader) -> None:
        try:
            for sample in source():
                room.acquire()
                if stopped.is_set():
                    return
                ready.put((sample, None))
            ready.put((_END, None))
        except BaseException as error:
            ready.put((_END, error))

    for source in (reader, *others):
        threading.Thread(target=produce, args=[source], name="oarlock reader", daemon=True).start()
    try:
        while running:
            sample, error = ready.get()
            if error is not None:
                raise error
            if sample is _END:
                running -= 1
            else:
                room.release()
                yield sample
    finally:
        stopped.set()
        room.release(1 + len(others))


def buffered(reader: Reader, size: int) -> Reader:
    """Keeps `size` samples ready, on a thread."""
    return functools.partial(_prefetched, reader, _positive("size", size))


def multiprocess_reader(
    readers: Sequence[Reader], use_pipe: bool = True, queue_size: int = 1000
) -> Reader:
    """The samples of all readers as they come. Each runs on a thread, not in a process."""
    if not readers:
        raise InvalidValueError("multiprocess_reader needs a reader, but got none")
    return functools.partial(
        _prefetched, readers[0], _positive("queue_size", queue_size), *readers[1:]
    )


def xmap_readers(
    mapper: Callable[[Any], Any],
    reader: Reader,
    process_num: int,
    buffer_size: int,
    order: bool = False,
) -> Reader:
    """`mapper` of each sample, on process_num threads. They always come in order."""
    # Imported here to keep `import oarlock.fluid` quick.
    from concurrent.futures import Future, ThreadPoolExecutor

    def samples() -> Iterator[Any]:
        pending: collections.deque[Future[Any]] = collections.deque()
        with ThreadPoolExecutor(_positive("process_num", process_num)) as pool:
            for sample in reader():
                pending.append(pool.submit(mapper, sample))
                if len(pending) > buffer_size:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    return samples
