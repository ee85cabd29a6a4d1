"""One side of a comparison: a process that runs training steps when it is asked to."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tools.shell import ROOT, DevError

RATE = 1e-3
# Idle OpenMP threads spin for up to 0.2 s, on the cores that the other side is about to use.
SECONDS_TO_SETTLE = 0.3

# Takes the number of a batch, trains on it, and returns the loss.
Step = Callable[[int], float]


class Task(NamedTuple):
    """What both sides are told, as JSON in their one argument."""

    inputs: str
    threads: int
    place: str
    tf32: bool


def given_task() -> Task:
    return Task(*json.loads(sys.argv[1]))


class Timing(NamedTuple):
    seconds: float  # Of one step.
    losses: list[float]
    # Resident, beyond what the imports took.
    peak_bytes: int
    present_bytes: int


def resident_bytes(field: str = "VmRSS") -> int:
    line = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert line
    return int(line[1]) * 1024


def serve(make_variants: Callable[[], Mapping[str, Step]]) -> None:
    # Libraries print too, so the replies take standard output for themselves.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    imported, started = resident_bytes(), time.perf_counter()
    variants = make_variants()
    print(json.dumps([list(variants), time.perf_counter() - started]), file=replies, flush=True)
    for line in sys.stdin:
        name, count = json.loads(line)
        step = variants[name]
        started = time.perf_counter()
        losses = [step(index) for index in range(count)]
        seconds = (time.perf_counter() - started) / count
        del losses[16:]
        peak, present = (resident_bytes(field) - imported for field in ("VmHWM", "VmRSS"))
        timing = Timing(seconds, losses, peak, present)
        print(json.dumps(timing), file=replies, flush=True)


class Worker:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process
        variants, seconds = json.loads(self._reply())
        self.variants: list[str] = variants
        self.setup_seconds: float = seconds

    def _reply(self) -> str:
        assert self._process.stdout
        if line := self._process.stdout.readline():
            return str(line)
        raise DevError(f"{self._process.args!r} ended with status {self._process.wait()}")

    def run(self, variant: str, steps: int) -> Timing:
        print(json.dumps([variant, steps]), file=self._process.stdin, flush=True)
        return Timing(*json.loads(self._reply()))


@contextmanager
def start(
    python: Path, module: str, task: tuple[object, ...], threads: int, launcher: Sequence[str] = ()
) -> Iterator[Worker]:
    with subprocess.Popen(
        [*launcher, python, "-m", module, json.dumps(task)],
        cwd=ROOT,
        env={**os.environ, "OMP_NUM_THREADS": str(threads)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        yield Worker(process)
