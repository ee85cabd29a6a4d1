"""The flags of `./dev gpu-check`, what it says before it starts, and its verdict."""

from __future__ import annotations

import argparse
import contextlib
import math
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from tools.gpu_check import archive, machine
from tools.gpu_check.runner import PASSED, Log, run_stages, summary
from tools.gpu_check.stages import Check
from tools.shell import ROOT, DevError, cores

# It leaves time for the summary within ten.
_MINUTES_ON_16_CORES = 9.5
_MARK = "made-by-gpu-check"
_REHEARSAL = "A REHEARSAL on the CPU and the simulator: none of this is a result of a GPU"


def _parse(arguments: list[str]) -> argparse.Namespace:
    optional = [stage.name for stage in Check(ROOT, ROOT, False).stages() if not stage.is_vital]
    parser = argparse.ArgumentParser(prog="./dev gpu-check", description="See docs/gpu-check.md.")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--pack", action="store_true", help="make the archive, and do no more")
    mode.add_argument("--rehearse", action="store_true", help="do what can be done without a GPU")
    parser.add_argument("--archive", type=Path, default=archive.PATH, metavar="FILE")
    parser.add_argument("--log", type=Path, default=ROOT / "dist/gpu-check.log", metavar="FILE")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="build there, to run again")
    parser.add_argument("--only", nargs="+", choices=optional, help="these stages after the build")
    parser.add_argument(
        "--minutes",
        type=float,
        default=_MINUTES_ON_16_CORES * max(1, 16 / cores()),
        help="for the whole run (default here: %(default).1f)",
    )
    options = parser.parse_args(arguments)
    if not 0 < options.minutes < math.inf:
        parser.error(f"--minutes: expected a positive number, but got {options.minutes}")
    return options


@contextlib.contextmanager
def work_folder(keep: Path | None) -> Iterator[Path]:
    if keep is None:
        with tempfile.TemporaryDirectory(prefix="oarlock-gpu-check-") as scratch:
            yield Path(scratch).resolve()
        return
    folder = keep.resolve()
    if folder.is_relative_to(ROOT):
        raise DevError(f"--keep: expected a folder outside the checkout, but got {keep}")
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()) and not (folder / _MARK).exists():
        raise DevError(f"--keep: expected an empty folder or an earlier run's, but got {keep}")
    (folder / _MARK).touch()
    yield folder


def _refuse_if_it_cannot_start(options: argparse.Namespace, cards: list[str]) -> None:
    missing = machine.missing_for_the_build()
    if absent := archive.why_unusable(options.archive):
        missing.append(absent)
    if not (cards or options.rehearse):
        missing.append("a GPU that nvidia-smi lists. --rehearse does without one.")
    if missing:
        lines = [*missing, *(f"(also {text})" for text in machine.missing_for_some_stages())]
        raise DevError("\n  ".join([f"gpu-check cannot start. {sys.executable} lacks:", *lines]))


def main(arguments: list[str]) -> int:
    started = time.monotonic()
    options = _parse(arguments)
    if options.pack:
        archive.pack(options.archive.absolute())
        return 0
    cards = machine.cards()
    _refuse_if_it_cannot_start(options, cards)
    # The stages' processes have groups of their own, so they must be ended from here.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    heading = [_REHEARSAL] if options.rehearse else [f"GPU: {card}" for card in cards]
    heading += [machine.description()]
    heading += [f"Missing: {text}" for text in machine.missing_for_some_stages()]
    with work_folder(options.keep) as folder:
        log = Log(options.log.absolute())
        log.say("\n".join([*heading, f"All output goes to {log.path}"]))
        stages = Check(folder, options.archive.absolute(), options.rehearse).stages()
        chosen = [s for s in stages if s.is_vital or s.name in (options.only or [s.name])]
        outcomes = run_stages(chosen, log, options.minutes * 60)
        log.say("\n".join(["", *heading, summary(outcomes)]))

    passed = all(outcome.verdict == PASSED for outcome in outcomes)
    subject = "The rehearsal, without a GPU," if options.rehearse else "gpu-check"
    part = f", with {len(chosen)} of its {len(stages)} stages" if chosen != stages else ""
    seconds = time.monotonic() - started
    log.say(f"{subject} {'passed' if passed else 'FAILED'} in {seconds:.0f} s{part}")
    return int(not passed)
