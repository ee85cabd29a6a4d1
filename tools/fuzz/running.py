"""Runs a target's cases in a child, under a cap on memory, and notes what is no clean refusal."""

from __future__ import annotations

import contextlib
import faulthandler
import multiprocessing
import os
import re
import resource
import signal
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

import oarlock

Case = Callable[[Random], None]
# From a scratch folder, to what runs one case.
Target = Callable[[Path], Case]

_MEMORY_CAP = 4 << 30
# A sanitizer reserves terabytes of addresses, is slower, and has a cap of its own.
_IS_SANITIZED = "libasan" in os.environ.get("LD_PRELOAD", "")
_HANG_SECONDS = 90 if _IS_SANITIZED else 30
_PATIENCE_SECONDS = 1
# There `new` ends the process, where it would throw.
_SANITIZERS_REFUSAL = re.compile("allocation-size-too-big|out-of-memory|hard rss limit")


class _CtrlC(BaseException):
    pass


@contextlib.contextmanager
def interrupted_if_long() -> Iterator[None]:
    """A damaged loop may rightly never end, but Ctrl-C must end it."""

    def interrupt(*_: object) -> None:
        raise _CtrlC

    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, _PATIENCE_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


@contextlib.contextmanager
def naming(path: Path, may_lack_memory: bool = False) -> Iterator[None]:
    """A reader's refusal must say where the file is, and not come from a lack of memory."""
    try:
        yield
    except MemoryError as error:
        if may_lack_memory:
            raise
        raise AssertionError(f"memory was taken for a small file: {error}") from error
    except (oarlock.Error, OSError) as error:
        if str(path) not in str(error):
            raise AssertionError(f"the file is not named in: {error}") from error
        raise


def describe(*facts: object) -> None:
    """For the report of a crash, which shows what the case last wrote to stderr."""
    os.write(2, f"{' '.join(map(str, facts))}\n".encode(errors="replace"))


def run_case(case: Case, seed: int, index: int) -> bool:
    """Whether it was taken. It raises unless it was refused properly."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            case(Random(f"{seed} {index}"))
        except (oarlock.Error, MemoryError, OSError):
            return False
        except _CtrlC:
            pass
    return True


@dataclass
class Report:
    cases: int = 0
    taken: int = 0
    # The first case of each kind, and what it did.
    findings: dict[str, tuple[int, str]] = field(default_factory=dict)


def _work(
    case: Case, seed: int, counts: Any, end: int, deadline: float, log: Path, notes: Any
) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    faulthandler.enable(2, all_threads=False)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if not _IS_SANITIZED:
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_CAP, _MEMORY_CAP))
    while counts[0] < end and time.monotonic() < deadline:
        os.ftruncate(2, 0)
        try:
            counts[1] += run_case(case, seed, counts[0])
        except Exception as error:
            cause = error.__cause__ if isinstance(error, AssertionError) else None
            frame = traceback.extract_tb((cause or error).__traceback__)[-1]
            kind = f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
            notes.send(
                (
                    kind,
                    counts[0],
                    log.read_text(errors="replace")[:1000] + traceback.format_exc(-3)[-1500:],
                )
            )
        counts[0] += 1


def fuzz(target: Target, seed: int, cases: int, seconds: float = float("inf")) -> Report:
    """It ends after `cases` or `seconds`. A case depends on the seed and its index alone."""
    context, report = multiprocessing.get_context("fork"), Report()
    counts = context.RawArray("q", 2)
    with tempfile.TemporaryDirectory(prefix="oarlock-fuzz-") as scratch:
        case, log = target(Path(scratch)), Path(scratch, "log")
        deadline = time.monotonic() + seconds
        while counts[0] < cases and time.monotonic() < deadline:
            heard, notes = context.Pipe(duplex=False)
            child = context.Process(
                target=_work, args=(case, seed, counts, cases, deadline, log, notes), daemon=True
            )
            with notes:
                child.start()
            with heard:
                has_hung = _listen(heard, child, counts, report)
            child.join()
            if child.exitcode != 0:
                said = log.read_text(errors="replace")
                if not (_IS_SANITIZED and _SANITIZERS_REFUSAL.search(said)):
                    kind = "a hang" if has_hung else f"a crash with status {child.exitcode}"
                    report.findings[f"{kind} in case {counts[0]}"] = counts[0], said[:2500]
                counts[0] += 1
    report.cases, report.taken = counts
    return report


def _listen(heard: Any, child: Any, counts: Any, report: Report) -> bool:
    """Until the child ends. Returns whether it had to be ended."""
    latest, since, has_hung = counts[0], time.monotonic(), False
    with contextlib.suppress(EOFError):
        while True:
            if heard.poll(1):
                kind, index, text = heard.recv()
                report.findings.setdefault(kind, (index, text))
            if counts[0] != latest:
                latest, since = counts[0], time.monotonic()
            elif time.monotonic() - since > _HANG_SECONDS:
                # The first lets it print its stack.
                os.kill(child.pid, signal.SIGKILL if has_hung else signal.SIGABRT)
                has_hung = True
    return has_hung
