"""Fits the cost of a sum to two machines, checks it on training, and predicts larger jobs."""

from __future__ import annotations

import argparse
import json
import math
import subprocess
import time
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from benchmarks.ranks.speed import Side, race
from benchmarks.workloads.shared import WORKLOADS
from tools import environment, launch
from tools.shell import PYTHON, ROOT, DevError

_RATE = "1gbit"
_BYTES = [8, *(2**power for power in range(18, 26))]
_MACHINES = (2, 8, 16, 32, 64, 128, 256)


class Cost(NamedTuple):
    latency: float
    per_byte: float

    def seconds(self, exchanges: int, size: int, machines: int) -> float:
        """By recursive halving and doubling."""
        traffic = 2 * (machines - 1) / machines * size
        return exchanges * self.latency * math.log2(machines) + traffic * self.per_byte


def _measure_sums() -> None:
    """On each rank. The first prints the bytes, seconds and bytes sent of each size."""
    from oarlock import distributed, ops

    rows = []
    for size in _BYTES:
        values, seconds = np.ones(size // 4, np.float32), []
        ops.c_allreduce_sum(X=values)
        before, turns = launch.bytes_sent(), min(max(2**25 // size, 5), 200)
        for _ in range(turns):
            started = time.perf_counter()
            ops.c_allreduce_sum(X=values)
            seconds.append(time.perf_counter() - started)
        rows.append([size, median(seconds), (launch.bytes_sent() - before) / turns])
    if distributed.rank() == 0:
        print(json.dumps(rows))


def _fitted(launcher: Sequence[str]) -> Cost:
    command = [*launcher, str(PYTHON), "-m", "benchmarks.ranks.cost_model"]
    printed = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    sizes, seconds, sent = np.array(json.loads(printed)).T
    # Least squares of the relative errors.
    terms = np.stack([np.ones_like(sizes), sizes], 1) / seconds[:, None]
    cost = Cost(*np.linalg.lstsq(terms, np.ones_like(sizes), rcond=None)[0])
    print(f"  {cost.latency * 1e6:.0f} µs and {cost.per_byte * 1e9:.2f} ns a byte")
    for size, own, wire in zip(sizes, seconds, sent):
        fitted = cost.seconds(1, size, 2)
        print(
            f"  {size:10.0f} bytes: {wire:10.0f} sent, {own * 1e3:8.2f} ms, "
            f"fitted {fitted * 1e3:8.2f}"
        )
    return cost


def _traffic(workload: str) -> tuple[int, int]:
    """The exchanges of a step, and the bytes of its gradients."""
    from benchmarks.workloads.in_oarlock import Trainer
    from oarlock.distributed import _rewrites
    from oarlock.distributed._optimizer import BUCKET_BYTES

    pairs = [(p, p) for p in Trainer(WORKLOADS[workload]).program.all_parameters() if p.trainable]
    buckets = len(list(_rewrites._buckets(pairs[::-1], BUCKET_BYTES)))
    return 1 + buckets, 4 * sum(math.prod(p.shape) for p, _ in pairs)


def report(options: argparse.Namespace) -> None:
    if not launch.can_make_machines():
        raise DevError("this benchmark makes network namespaces, which needs root, `ip` and `tc`")
    environment.install_group("test")
    environment.install_mpi()
    print(f"A sum between two network namespaces, at {_RATE} each way")
    with launch.two_machines(_RATE) as launcher:
        cost = _fitted(launcher)
        for workload in ("resnet", "lstm"):
            sides = {name: Side(launcher, "oarlock", name) for name in ("apart", "joint")}
            apart, joint = map(median, race(sides, workload, options.rounds).values())
            exchanges, size = _traffic(workload)
            print(
                f"{workload}: {size} bytes in {exchanges} exchanges. A step takes "
                f"{apart * 1e3:.0f} ms apart, and {joint * 1e3:.0f} together. "
                "Predicted, without overlap:"
            )
            for machines in _MACHINES:
                step = apart + cost.seconds(exchanges, size, machines)
                print(
                    f"  {machines:4} machines: {step * 1e3:6.0f} ms, efficiency {apart / step:.2f}"
                )


if __name__ == "__main__":
    _measure_sums()
