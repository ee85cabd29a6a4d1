"""Times each kernel: a table by op, and a trace for chrome://tracing or Perfetto."""

import collections
import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from oarlock import _core
from oarlock.errors import InvalidValueError

__all__ = ["profiler", "reset_profiler", "start_profiler", "stop_profiler"]

_COLUMNS = ("calls", "total", "min", "max", "ave")


class _Event(NamedTuple):
    op_type: str
    kernel: str
    origin: str
    start: float  # In microseconds, as is the duration.
    duration: float
    thread: int


def _table(events: list[_Event], sorted_key: str | None) -> str:
    times = collections.defaultdict(list)
    for event in events:
        times[event.op_type].append(event.duration / 1000)
    rows = [(op, len(ms), sum(ms), min(ms), max(ms), sum(ms) / len(ms)) for op, ms in times.items()]
    if sorted_key in _COLUMNS:
        rows.sort(key=lambda row: row[1 + _COLUMNS.index(sorted_key)], reverse=True)
    width, whole = max(map(len, ["op", *times])), sum(row[2] for row in rows) or 1
    titles = ("kernels", "total ms", "min", "max", "mean", "share")
    lines = ["op".ljust(width) + "".join(f"{title:>11}" for title in titles)]
    for op, calls, *spans in rows:
        numbers = "".join(f"{span:11.3f}" for span in spans)
        lines.append(f"{op:{width}}{calls:11}{numbers}{spans[0] / whole:11.1%}")
    return "\n".join(lines)


def _trace(events: list[_Event]) -> str:
    entries = [
        {"name": event.op_type, "ph": "X", "ts": event.start, "dur": event.duration}
        | {
            "pid": os.getpid(),
            "tid": event.thread,
            "args": {"kernel": event.kernel, "line": event.origin},
        }
        for event in events
    ]
    return json.dumps({"traceEvents": entries})


def _check_key(sorted_key: str | None) -> None:
    if sorted_key not in (None, "default", *_COLUMNS):
        raise InvalidValueError(
            f"sorted_key must be None or among {_COLUMNS}, but got {sorted_key!r}"
        )


def start_profiler(state: str = "All", tracer_option: str = "Default") -> None:
    """Every place is timed, whatever `state` says."""
    if state not in ("CPU", "GPU", "All"):
        raise InvalidValueError(f"state must be 'CPU', 'GPU' or 'All', but got {state!r}")
    _core.enable_profiler(True)


def reset_profiler() -> None:
    """Forgets what has been timed so far."""
    _core.take_profile()


def stop_profiler(
    sorted_key: str | None = None, profile_path: str | os.PathLike[str] | None = None
) -> None:
    """Prints the table, and writes the trace if there is a path for it."""
    _check_key(sorted_key)
    _core.enable_profiler(False)
    events = [_Event(*record) for record in _core.take_profile()]
    print(_table(events, sorted_key))
    if profile_path is not None:
        Path(profile_path).write_text(_trace(events))


@contextlib.contextmanager
def profiler(
    state: str = "All",
    sorted_key: str | None = None,
    profile_path: str | os.PathLike[str] | None = None,
    tracer_option: str = "Default",
) -> Iterator[None]:
    """start_profiler and stop_profiler around the block."""
    _check_key(sorted_key)
    start_profiler(state)
    try:
        yield
    finally:
        stop_profiler(sorted_key, profile_path)
