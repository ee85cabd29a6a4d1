"""Speed, loading time and peak memory of ONNX models, beside ONNX Runtime and OpenVINO."""

from __future__ import annotations

import argparse
import contextlib
import math
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import numpy as np

from benchmarks import figures, peer, worker
from benchmarks.inference import models
from tools import environment
from tools.shell import PYTHON, DevError

OURS, ORT, OPENVINO = "oarlock.onnx", "onnxruntime", "openvino"
_SECONDS_PER_TURN = 0.25
_LOADS = 5


class Result(NamedTuple):
    seconds: list[float]  # Of each round.
    first: float  # The output's first number.
    peak_bytes: int


@contextlib.contextmanager
def _started(
    runtime: str, path: Path, feeds: dict[str, Any], threads: int
) -> Iterator[worker.Worker]:
    python = PYTHON if runtime == OURS else peer.inference_python()
    with tempfile.TemporaryDirectory() as folder:
        np.savez(inputs := f"{folder}/inputs.npz", **feeds)
        task = (runtime, str(path), inputs, threads)
        with worker.start(python, "benchmarks.inference.side", task, threads) as side:
            yield side


def race(
    sides: Sequence[tuple[str, Path]], feeds: dict[str, Any], options: argparse.Namespace
) -> list[Result]:
    """Each runtime runs its file in turn."""
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(_started(*side, feeds, options.threads)) for side in sides]
        steps = math.ceil(_SECONDS_PER_TURN / workers[0].run("run", 1).seconds)
        timings: list[list[worker.Timing]] = [[] for _ in sides]
        for _ in range(options.rounds):
            for side, own in zip(workers, timings):
                time.sleep(worker.SECONDS_TO_SETTLE)
                side.run("run", math.ceil(steps / 4))
                own.append(side.run("run", steps))
    return [
        Result([t.seconds for t in own], own[0].losses[0], own[-1].peak_bytes) for own in timings
    ]


def ratio(slower: Result, faster: Result) -> float:
    return median(a / b for a, b in zip(slower.seconds, faster.seconds))


def _loading_seconds(name: str, threads: int) -> list[float]:
    seconds: dict[str, list[float]] = {OURS: [], ORT: []}
    for _ in range(_LOADS):
        for runtime, own in seconds.items():
            with _started(runtime, models.path_of(name), models.feeds_of(name, 1), threads) as side:
                own.append(side.setup_seconds)
    return [median(own) for own in seconds.values()]


def report(options: argparse.Namespace) -> None:
    environment.install_group("test")
    print("ONNX models: our time, and how many times as fast as each peer that is")
    ratios: dict[str, list[float]] = {"ONNX Runtime": [], "OpenVINO": []}
    loading, memory = [], []
    for name in models.TIMED:
        path = models.path_of(name)
        for batch in (1, 8):
            sides = [(runtime, path) for runtime in (OURS, ORT, OPENVINO)]
            ours, *peers = race(sides, models.feeds_of(name, batch), options)
            if not all(
                math.isclose(ours.first, each.first, rel_tol=1e-3, abs_tol=1e-3) for each in peers
            ):
                raise DevError(f"{name} gives {[each.first for each in (ours, *peers)]}")
            for own, result in zip(ratios.values(), peers):
                own.append(ratio(result, ours))
            memory.append(ours.peak_bytes / peers[0].peak_bytes)
            against = "".join(f"  {label} {own[-1]:.2f}" for label, own in ratios.items())
            print(
                f"  {name:11} batch {batch}{median(ours.seconds) * 1e3:9.1f} ms "
                f"{figures.spread(ours.seconds):5}{against}  peak MiB {ours.peak_bytes >> 20} "
                f"against ONNX Runtime's {peers[0].peak_bytes >> 20}",
                flush=True,
            )
        own_load, their_load = _loading_seconds(name, options.threads)
        loading.append(own_load / their_load)
        print(
            f"  {name:11} load and first run {own_load * 1e3:.0f} ms against {their_load * 1e3:.0f}"
        )
    for (label, own), goal in zip(ratios.items(), (1.15, 1.0)):
        figures.print_goal(f"geometric mean against {label}", geometric_mean(own), least=goal)
        figures.print_goal(f"least against {label}", min(own), least=0.9)
    figures.print_goal("most loading time, over ONNX Runtime's", max(loading), most=1)
    figures.print_goal("most peak memory, over ONNX Runtime's", max(memory), most=1)
