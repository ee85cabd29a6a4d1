"""The training step of `oarlock train`, against the fastest of PyTorch's eager forms of it."""

from __future__ import annotations

import argparse
import math
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks import worker
from benchmarks.figures import print_goal, print_time
from benchmarks.peer import torch_python
from tools.shell import PYTHON, DevError

STEPS_PER_ROUND = 16
# Idle OpenMP threads spin for up to 0.2 s, on the cores that the other side is about to use.
SECONDS_TO_SETTLE = 0.3


def check_same_losses(name: str, theirs: list[float], ours: list[float]) -> None:
    """The later losses depend on the gradients and on Adam, which magnifies rounding."""
    tolerances = [1e-5] + [5e-3] * (len(ours) - 1)
    if not all(math.isclose(a, b, rel_tol=t) for a, b, t in zip(theirs, ours, tolerances)):
        raise DevError(
            f"from the same weights, oarlock's losses are {ours}, but {name} has {theirs}"
        )


def report(options: argparse.Namespace) -> None:
    peer = torch_python()
    with tempfile.TemporaryDirectory() as folder:
        inputs = Path(folder) / "inputs.npz"
        with (
            worker.start(PYTHON, "benchmarks.oarlock_side", inputs, options.threads) as ours,
            worker.start(peer, "benchmarks.torch_side", inputs, options.threads) as theirs,
        ):
            sides = {name: side for side in (ours, theirs) for name in side.variants}
            losses = {name: side.run(name, 4)[1] for name, side in sides.items()}
            for name in theirs.variants:
                check_same_losses(name, losses[name], losses["oarlock"])
            times: dict[str, list[float]] = {name: [] for name in sides}
            for _ in range(options.rounds):
                for name, side in sides.items():
                    time.sleep(SECONDS_TO_SETTLE)
                    side.run(name, 2)
                    times[name].append(side.run(name, STEPS_PER_ROUND)[0])

    best = min(theirs.variants, key=lambda name: median(times[name]))
    print(f"A training step at batch 128; median (and range) of {options.rounds} rounds")
    for name, seconds in times.items():
        print_time(name, seconds)
    print_goal("oarlock / the fastest PyTorch", median(times["oarlock"]) / median(times[best]), 1)
    for label, name in (("oarlock", "oarlock"), ("PyTorch", best)):
        print(f"  First losses of {label}: {' '.join(f'{loss:.5f}' for loss in losses[name])}")
