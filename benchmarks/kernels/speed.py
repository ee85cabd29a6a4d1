"""The table of single kernels, and its goals."""

from __future__ import annotations

import argparse
import math
import os
import time
from collections import defaultdict
from statistics import median
from unittest import mock

from benchmarks import worker
from benchmarks.figures import print_goal, spread
from benchmarks.kernels.cases import CALLS, CASES, PASSES, SMALL_ADDITION
from benchmarks.peer import torch_python
from tools.shell import PYTHON, DevError

# Short turns let both sides meet the same noise. PyTorch's idle threads must then stop spinning
# sooner than they would; it still leaves them awake between calls.
SECONDS_PER_ROUND, SECONDS_TO_SETTLE, MILLISECONDS_TO_SPIN = 0.04, 0.03, "10"


def _check(ours: worker.Worker, theirs: worker.Worker) -> None:
    for name, case in CASES.items():
        a, b = (side.run(f"{name}/check", 1).losses[0] for side in (ours, theirs))
        if not math.isclose(a, b, rel_tol=1e-2 if case.is_random else 1e-4):
            raise DevError(f"the results of {name} differ: {a} in oarlock, {b} in PyTorch")


def _measure(options: argparse.Namespace) -> dict[str, tuple[list[float], list[float]]]:
    task, threads = (options.threads,), options.threads
    variants = [*(f"{name}/{kind}" for name in CASES for kind in PASSES), SMALL_ADDITION]
    times: dict[str, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    with (
        mock.patch.dict(os.environ, KMP_BLOCKTIME=MILLISECONDS_TO_SPIN),
        worker.start(PYTHON, "benchmarks.kernels.in_oarlock", task, threads) as ours,
        worker.start(torch_python(), "benchmarks.kernels.in_torch", task, threads) as theirs,
    ):
        _check(ours, theirs)
        for _ in range(options.rounds):
            for variant in variants:
                for index, side in enumerate((ours, theirs)):
                    time.sleep(SECONDS_TO_SETTLE)
                    count = math.ceil(SECONDS_PER_ROUND / side.run(variant, 4).seconds)
                    times[variant][index].append(side.run(variant, count).seconds)
    return times


def report(options: argparse.Namespace) -> None:
    times = _measure(options)
    ratios = {variant: median(theirs) / median(ours) for variant, (ours, theirs) in times.items()}
    print(f"Single kernels, in ms; median of {options.rounds} rounds")
    print(f"  {'':26}{'Forward':>38}{'Forward and backward':>38}")
    print(f"  {'':26}" + f"{'oarlock':>15}{'PyTorch':>15}{'ratio':>8}" * len(PASSES))
    for name in CASES:
        cells = (
            "".join(f"{median(side) * 1e3:9.3f}{spread(side):>6}" for side in times[variant])
            + f"{ratios[variant]:8.2f}"
            for variant in (f"{name}/{kind}" for kind in PASSES)
        )
        print(f"  {name:26}{''.join(cells)}")
    small = ratios.pop(SMALL_ADDITION)
    print_goal("Times as fast as PyTorch, at the least", min(ratios.values()), least=0.9)
    ours, theirs = (median(side) / CALLS * 1e6 for side in times[SMALL_ADDITION])
    print_goal(f"Operator.run ({ours:.2f} µs) / torch.add ({theirs:.2f} µs)", 1 / small, most=1)
