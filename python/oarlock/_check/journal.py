"""A worker's note of the case that it is about to run, which outlives a crash or a hang."""

import os
import pickle
import signal
from pathlib import Path

from oarlock.testing._case import Case
from oarlock.testing._gradients import GradientCheck

Entry = tuple[Case, str, GradientCheck | None]

_file: int | None = None
_seconds = 0


def keep(path: Path, seconds: int) -> None:
    """From now on, SIGALRM ends this process if one case takes longer than `seconds`."""
    global _file, _seconds
    _file, _seconds = os.open(path, os.O_WRONLY), seconds


def note(case: Case, place: str, gradient_check: GradientCheck | None = None) -> None:
    if _file is not None:
        os.pwrite(_file, pickle.dumps((case, place, gradient_check)), 0)
        signal.alarm(_seconds)


def clear() -> None:
    if _file is not None:
        signal.alarm(0)
        os.ftruncate(_file, 0)


def last(path: Path) -> Entry | None:
    written = path.read_bytes()
    return pickle.loads(written) if written else None
