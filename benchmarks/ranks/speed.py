"""ResNet-20 on two ranks of one thread, beside one rank and PyTorch's DistributedDataParallel."""

from __future__ import annotations

import argparse
import contextlib
import math
import tempfile
import time
from collections.abc import Mapping, Sequence
from statistics import median
from typing import NamedTuple

from benchmarks import figures, peer, worker
from tools import environment, launch
from tools.shell import PYTHON, DevError

_SECONDS_PER_TURN, _TURNS_PER_ROUND = 0.6, 3


class Side(NamedTuple):
    launcher: Sequence[str]
    framework: str
    variant: str


def race(sides: Mapping[str, Side], workload: str, rounds: int) -> dict[str, list[float]]:
    """The seconds of a step, in each turn."""
    with contextlib.ExitStack() as stack:
        workers = {}
        for label, (launcher, framework, variant) in sides.items():
            python = peer.torch_python() if framework == "torch" else PYTHON
            task = framework, workload, variant, stack.enter_context(tempfile.TemporaryDirectory())
            command = [*launcher, "-x", "OMP_NUM_THREADS"]
            workers[label] = stack.enter_context(
                worker.start(python, "benchmarks.ranks.side", task, 1, command)
            )
        firsts = [side.run("step", 2).losses[0] for side in workers.values()]
        if not all(math.isclose(each, firsts[0], rel_tol=1e-3) for each in firsts):
            raise DevError(f"the sides' first losses differ: {firsts}")
        seconds: dict[str, list[float]] = {label: [] for label in sides}
        for _ in range(rounds * _TURNS_PER_ROUND):
            for label, side in workers.items():
                time.sleep(worker.SECONDS_TO_SETTLE)
                steps = math.ceil(_SECONDS_PER_TURN / side.run("step", 1).seconds)
                seconds[label].append(side.run("step", steps).seconds)
    return seconds


def _ratio(slower: Sequence[float], faster: Sequence[float]) -> float:
    return median(a / b for a, b in zip(slower, faster))


def report(options: argparse.Namespace) -> None:
    environment.install_group("test")
    environment.install_mpi()
    two = launch.mpirun(2)
    sides = {
        "one rank": Side(launch.mpirun(1), "oarlock", "joint"),
        "two ranks": Side(two, "oarlock", "joint"),
        "two that share no gradients": Side(two, "oarlock", "apart"),
        "DistributedDataParallel": Side(two, "torch", "contiguous"),
        "DistributedDataParallel, channels last": Side(two, "torch", "channels_last"),
    }
    print("ResNet-20, with one thread and 64 images on each rank")
    one, joint, apart, *peers = (seconds := race(sides, "resnet", options.rounds)).values()
    for label, own in seconds.items():
        figures.print_time(label, own)
    print(f"  {'without sharing, over twice the rate of one':50}{_ratio(one, apart):9.2f}")
    figures.print_goal("two ranks, over twice the rate of one", _ratio(one, joint), least=0.9)
    faster = min(_ratio(each, joint) for each in peers)
    figures.print_goal("over DistributedDataParallel's faster form", faster, least=1)
