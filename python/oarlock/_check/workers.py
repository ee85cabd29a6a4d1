"""Checks ops in other processes, so that a crash or a hang is one op's failure."""

import concurrent.futures
import contextlib
import multiprocessing
import queue
import signal
import tempfile
import time
import traceback
from collections.abc import Callable, Generator, Sequence
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from oarlock._check import journal
from oarlock._check.judge import Verdict
from oarlock._check.one_op import check_op, verdict_on
from oarlock._check.printing import as_test_file
from oarlock._check.results import Cell, Failure, OpResult, Request, load
from oarlock._check.shrink import shrink
from oarlock.testing._case import Case

T = TypeVar("T")

# Each try that crashes costs the start of a process.
_SHRINKING_TRIES = 40


class _Died(Exception):
    def __init__(self, status: int, entry: journal.Entry | None) -> None:
        self.status, self.entry = status, entry


class _Raised(Exception):
    """What a recipe, or the checker itself, raised in the worker."""


def _serve(connection: Connection, request: Request, notes: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Ops in Python get NaN and infinity on purpose.
    np.seterr(all="ignore")
    for file in request.files:
        load(file)
    journal.keep(notes, request.timeout)
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            function, arguments = connection.recv()
            try:
                answer = function(*arguments)
            except Exception:
                answer = _Raised(traceback.format_exc(limit=-2).strip())
            journal.clear()
            connection.send(answer)


class _Worker:
    def __init__(self, request: Request, notes: Path) -> None:
        self._request, self._notes = request, notes
        self._running: tuple[BaseProcess, Connection] | None = None
        self._is_closed = False

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        process, connection = self._running or self._start()
        try:
            connection.send((function, arguments))
            answer: T = connection.recv()
        except (EOFError, OSError):
            process.join()
            self._running = None
            raise _Died(process.exitcode or 0, journal.last(self._notes)) from None
        if isinstance(answer, _Raised):
            raise answer
        return answer

    def close(self) -> None:
        self._is_closed = True
        if running := self._running:
            running[0].kill()
            running[0].join()

    def _start(self) -> tuple[BaseProcess, Connection]:
        if self._is_closed:
            raise concurrent.futures.CancelledError
        self._notes.write_bytes(b"")
        # A device's driver may not survive a fork.
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(
            target=_serve, args=(theirs, self._request, self._notes), daemon=True
        )
        process.start()
        theirs.close()
        self._running = process, ours
        return self._running


def check_ops(
    op_types: Sequence[str], request: Request, jobs: int
) -> Generator[OpResult, None, None]:
    """In the order of `op_types`."""
    idle: queue.LifoQueue[_Worker] = queue.LifoQueue()

    def check(op_type: str) -> OpResult:
        worker, started = idle.get(), time.perf_counter()
        try:
            result = worker.call(check_op, op_type, request)
        except _Died as death:
            result = _after_death(op_type, request, worker, death)
        except _Raised as raised:
            result = OpResult(op_type, failure=Failure(f"checking {op_type} raised:\n{raised}"))
        finally:
            idle.put(worker)
        result.seconds = time.perf_counter() - started
        return result

    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        threads = concurrent.futures.ThreadPoolExecutor(jobs)
        stack.callback(threads.shutdown, cancel_futures=True)
        for number in range(jobs):
            idle.put(worker := _Worker(request, folder / str(number)))
            stack.callback(worker.close)
        yield from threads.map(check, op_types)


def _after_death(op_type: str, request: Request, worker: _Worker, death: _Died) -> OpResult:
    if death.status == -signal.SIGALRM:
        fate = f"did not finish a case within {request.timeout} s"
    elif death.status < 0:
        fate = f"crashed the process with {signal.Signals(-death.status).name}"
    else:
        fate = f"ended the process with status {death.status}"
    if death.entry is None:
        return OpResult(op_type, failure=Failure(f"checking {op_type} {fate}"))
    entries = [death.entry]
    case, place, _ = death.entry

    def still_fails(candidate: Case) -> Case | None:
        try:
            worker.call(verdict_on, candidate, place)
        except _Died as again:
            if again.entry and again.status == death.status:
                entries.append(again.entry)
                return again.entry[0]
        except _Raised:
            pass
        return None

    message = f"{op_type} on {place} {fate}"
    if death.status != -signal.SIGALRM:
        if still_fails(case):
            shrink(case, still_fails, _SHRINKING_TRIES)
        else:
            message += ". This case does not do so alone: an earlier one may have spoilt memory"
    case, place, gradient_check = entries[-1]
    test = as_test_file(case, place, Verdict(gradient_check=gradient_check), request.set_up(place))
    dtype = case.inputs[0].data.dtype.name if case.inputs else "float32"
    return OpResult(op_type, {(place, dtype): Cell(cases=1, failure=Failure(message, test))})
