"""One side of a comparison: a process that runs training steps when it is asked to."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tools.shell import ROOT, DevError

RATE = 1e-3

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


def serve(variants: Mapping[str, Step]) -> None:
    print(json.dumps(list(variants)), flush=True)
    for line in sys.stdin:
        name, count = json.loads(line)
        started = time.perf_counter()
        losses = [variants[name](index) for index in range(count)]
        print(json.dumps([(time.perf_counter() - started) / count, losses]), flush=True)


class Worker:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process
        self.variants: list[str] = json.loads(self._reply())

    def _reply(self) -> str:
        assert self._process.stdout
        if line := self._process.stdout.readline():
            return str(line)
        raise DevError(f"{self._process.args!r} ended with status {self._process.wait()}")

    def run(self, variant: str, steps: int) -> tuple[float, list[float]]:
        """Returns the seconds a step, and the losses."""
        print(json.dumps([variant, steps]), file=self._process.stdin, flush=True)
        seconds, losses = json.loads(self._reply())
        return seconds, losses


@contextmanager
def start(python: Path, module: str, task: Task) -> Iterator[Worker]:
    with subprocess.Popen(
        [python, "-m", module, json.dumps(task)],
        cwd=ROOT,
        env={**os.environ, "OMP_NUM_THREADS": str(task.threads)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        yield Worker(process)
