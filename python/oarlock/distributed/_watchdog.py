"""Ends this process if it waits too long. Nothing else can end a call into MPI."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator
from typing import NoReturn


def end_job(rank: int, message: str) -> NoReturn:
    """The launcher ends the other ranks, or else their own watchdogs do."""
    with contextlib.suppress(OSError, ValueError):
        sys.stdout.flush()
    os.write(2, f"oarlock: rank {rank}: {message}\n".encode())
    os._exit(1)


class Watchdog:
    def __init__(self, rank: int, timeout: float) -> None:
        self.timeout, self._rank = timeout, rank
        self._waiting: tuple[str, float] | None = None
        threading.Thread(target=self._watch, name="oarlock watchdog", daemon=True).start()

    @contextlib.contextmanager
    def watching(self, what: str) -> Iterator[None]:
        self._waiting = what, time.monotonic()
        try:
            yield
        finally:
            self._waiting = None

    def _watch(self) -> None:
        while True:
            time.sleep(min(self.timeout / 4, 1))
            if (waiting := self._waiting) and time.monotonic() - waiting[1] > self.timeout:
                end_job(
                    self._rank,
                    f"waited over {self.timeout:g} s for the other ranks in {waiting[0]}. "
                    "One has died or stalled, or the time-out is too short",
                )
