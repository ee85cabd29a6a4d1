"""The training step of `oarlock train`, against the fastest of PyTorch's eager forms of it."""

from __future__ import annotations

import argparse
import math
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks import worker
from benchmarks.figures import print_goal, print_time
from benchmarks.peer import torch_python
from tools.shell import PYTHON, DevError


@dataclass(frozen=True)
class Method:
    """The defaults are the CPU's."""

    threads: int
    rounds: int
    place: str = "cpu"
    tf32: bool = False
    steps_to_warm_up: int = 2
    steps_per_round: int = 16
    seconds_to_settle: float = worker.SECONDS_TO_SETTLE
    # For the first loss, and the later ones: those depend on Adam, which magnifies rounding.
    tolerances: tuple[float, float] = (1e-5, 5e-3)


def check_same_losses(
    name: str,
    theirs: list[float],
    ours: list[float],
    tolerances: tuple[float, float] = Method.tolerances,
) -> None:
    each = [tolerances[0]] + [tolerances[1]] * (len(ours) - 1)
    if not all(math.isclose(a, b, rel_tol=t) for a, b, t in zip(theirs, ours, each)):
        raise DevError(
            f"from the same weights, oarlock's losses are {ours}, but {name} has {theirs}"
        )


def compare(our_python: Path, their_python: Path, method: Method) -> None:
    with tempfile.TemporaryDirectory() as folder:
        task = worker.Task(f"{folder}/inputs.npz", method.threads, method.place, method.tf32)
        with (
            worker.start(our_python, "benchmarks.oarlock_side", task, method.threads) as ours,
            worker.start(their_python, "benchmarks.torch_side", task, method.threads) as theirs,
        ):
            sides = {name: side for side in (ours, theirs) for name in side.variants}
            losses = {name: side.run(name, 4).losses for name, side in sides.items()}
            for name in theirs.variants:
                check_same_losses(name, losses[name], losses["oarlock"], method.tolerances)
            times: dict[str, list[float]] = {name: [] for name in sides}
            for _ in range(method.rounds):
                for name, side in sides.items():
                    time.sleep(method.seconds_to_settle)
                    side.run(name, method.steps_to_warm_up)
                    times[name].append(side.run(name, method.steps_per_round).seconds)

    best = min(theirs.variants, key=lambda name: median(times[name]))
    print(f"A training step at batch 128; median (and range) of {method.rounds} rounds")
    for name, seconds in times.items():
        print_time(name, seconds, decimals=1 if method.place == "cpu" else 3)
    print_goal("oarlock / the fastest PyTorch", median(times["oarlock"]) / median(times[best]), 1)
    for label, name in (("oarlock", "oarlock"), ("PyTorch", best)):
        print(f"  First losses of {label}: {' '.join(f'{loss:.5f}' for loss in losses[name])}")


def report(options: argparse.Namespace) -> None:
    compare(PYTHON, torch_python(), Method(options.threads, options.rounds))
