"""Training while the batch size changes at every step, against the same steps at fixed sizes."""

from __future__ import annotations

import argparse
import time
from statistics import median

import oarlock
from benchmarks.figures import print_goal, print_time
from benchmarks.oarlock_side import BATCH_SIZE, make_batches
from benchmarks.worker import RATE
from oarlock._cli.network import Feed, Network

SIZES = list(range(BATCH_SIZE - 49, BATCH_SIZE + 1))


def report(options: argparse.Namespace) -> None:
    oarlock.set_flags({"FLAGS_num_threads": options.threads})
    network = Network(seed=1)
    batches = make_batches(SIZES)

    def timed(batch: Feed) -> float:
        started = time.perf_counter()
        network.step(batch, RATE)
        return time.perf_counter() - started

    def timed_after_itself(batch: Feed) -> float:
        network.step(batch, RATE)
        return timed(batch)

    cold = sum(map(timed, batches))
    cycling, fixed = [], []
    for _ in range(options.rounds):
        cycling.append(sum(map(timed, batches)))
        fixed.append(sum(map(timed_after_itself, batches)))

    print(f"One step at each batch size from {SIZES[0]} to {SIZES[-1]}")
    print_time("fixed: each after a step of its own size", fixed)
    print_time("cycling: each after another size", cycling)
    print_time("the first pass, which binds every size", [cold])
    print_goal("cycling / fixed", median(cycling) / median(fixed), 1.5)
    print(f"  {'first pass / fixed':50}{cold / median(fixed):9.2f}")
