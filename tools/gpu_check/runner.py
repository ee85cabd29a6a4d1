"""Runs stages within one budget of time, keeps their output, and carries on past a failure."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import signal
import subprocess
import textwrap
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tools.shell import DevError

PASSED, FAILED, NOT_RUN = "passed", "FAILED", "not run"
_SECONDS_TO_WIND_UP = 5
_MOST_LINES, _WIDTH = 15, 200  # Of a failure, in the summary.


class Log:
    """One file for all output, written as it comes, so that it survives a killed run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"")

    def note(self, text: str) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            print(text, file=file)

    def say(self, text: str) -> None:
        self.note(text)
        print(text, flush=True)


def _end(process: subprocess.Popen[bytes]) -> None:
    """Interrupts first, which makes pytest report the failures that it has seen."""
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_SECONDS_TO_WIND_UP)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@dataclass(frozen=True)
class Shell:
    """Runs the programs of one stage."""

    log: Log
    deadline: float

    def run(
        self, *command: str | Path, cwd: Path, env: Mapping[str, str], telling: str = r"\S"
    ) -> str:
        """Returns all that it printed, or raises with the last lines that match `telling`."""
        self.log.note(f"$ {shlex.join(map(str, command))}")
        start = self.log.path.stat().st_size
        with self.log.path.open("ab") as file:
            process = subprocess.Popen(
                command,
                cwd=cwd,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        try:
            status = process.wait(max(self.deadline - time.monotonic(), 0))
            fault = f"ended with status {status}" if status else ""
        except subprocess.TimeoutExpired:
            fault = "ran out of time"
        finally:
            _end(process)
        output = self.log.path.read_bytes()[start:].decode(errors="replace")
        if fault:
            lines = output.splitlines()
            told = [line for line in lines if re.search(telling, line)] or lines
            raise DevError("\n".join([fault, *(line[:_WIDTH] for line in told[-_MOST_LINES:])]))
        return output


@dataclass(frozen=True)
class Stage:
    name: str
    # Returns its findings, or raises DevError.
    action: Callable[[Shell], str]
    # The part of the budget that earlier stages must leave to it, even if they hang.
    share: float = 0
    # Whether the later ones mean nothing without it.
    is_vital: bool = False


@dataclass(frozen=True)
class Outcome:
    name: str
    verdict: str
    seconds: float
    findings: str


def run_stages(stages: Sequence[Stage], log: Log, budget: float) -> list[Outcome]:
    end = time.monotonic() + budget
    outcomes, blocker = [], ""
    for index, stage in enumerate(stages):
        if blocker:
            outcomes.append(Outcome(stage.name, NOT_RUN, 0, f"it needs {blocker}"))
            continue
        log.say(f"== {stage.name}")
        started = time.monotonic()
        kept = budget * sum(later.share for later in stages[index + 1 :])
        try:
            verdict, findings = PASSED, stage.action(Shell(log, end - kept))
        except (DevError, OSError) as error:
            verdict, findings = FAILED, str(error)
            blocker = stage.name if stage.is_vital else ""
        outcomes.append(Outcome(stage.name, verdict, time.monotonic() - started, findings))
        log.say(f"   {verdict} in {outcomes[-1].seconds:.0f} s")
    return outcomes


def summary(outcomes: Sequence[Outcome]) -> str:
    lines = []
    for outcome in outcomes:
        first, *rest = outcome.findings.splitlines() or [""]
        lines.append(f"{outcome.name:10}{outcome.verdict:8}{outcome.seconds:5.0f} s  {first}")
        lines += [textwrap.indent(line, "    ") for line in rest]
    return "\n".join(lines)
