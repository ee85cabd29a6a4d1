"""Runs the sides of one workload in turn."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from statistics import median
from typing import Any, NamedTuple

from benchmarks import instructions, peer, worker
from benchmarks.training_step import check_same_losses
from benchmarks.workloads.shared import Workload
from benchmarks.workloads.side import Job
from tools.shell import PYTHON

SECONDS_PER_ROUND = 0.5


class Side(NamedTuple):
    label: str
    framework: str
    variant: str

    def start(
        self, workload: str, threads: int, **changes: Any
    ) -> AbstractContextManager[worker.Worker]:
        find = {"torch": peer.torch_python, "paddle": peer.paddle_python}.get(self.framework)
        job = Job(workload, self.variant, threads, changes)
        module = f"benchmarks.workloads.in_{self.framework}"
        return worker.start(find() if find else PYTHON, module, job, threads)


OURS = Side("oarlock", "oarlock", "float32")
BFLOAT16 = Side("oarlock in bfloat16", "oarlock", "bfloat16")
EAGER = "PyTorch eager"


@dataclass
class Result:
    side: Side
    rounds: list[float] = field(default_factory=list)
    peak_bytes: int = 0

    @property
    def seconds(self) -> float:
        return median(self.rounds)


def sides_of(workload: Workload) -> list[Side]:
    formats = ["contiguous", "channels_last"] if len(workload.sample) == 3 else ["contiguous"]
    narrows = workload.name in ("resnet", "encoder") and instructions.has_bfloat16()
    return [
        OURS,
        *[BFLOAT16] * narrows,
        *(Side(EAGER, "torch", memory_format) for memory_format in formats),
        Side("torch.compile", "torch", "compile"),
        *(Side("PaddlePaddle", "paddle", variant) for variant in ("plain", "onednn")),
    ]


def _check_losses(sides: Sequence[Side], losses: Sequence[list[float]]) -> None:
    for side, theirs in zip(sides[1:], losses[1:]):
        tolerances = (1e-2, 5e-2) if side == BFLOAT16 else (1e-5, 5e-3)
        check_same_losses(f"{side.label} ({side.variant})", theirs, losses[0], tolerances)


def _first_losses(side: Side, workload: Workload, threads: int) -> list[float]:
    with side.start(workload.name, threads, dropout=0) as process:
        return process.run(side.variant, 3).losses


def race(workload: Workload, threads: int, rounds: int) -> dict[str, Result]:
    """The fastest variant under each label. It raises unless all compute the same losses."""
    sides = sides_of(workload)
    if workload.dropout:
        _check_losses(sides, [_first_losses(side, workload, threads) for side in sides])
    with ExitStack() as stack:
        processes = {s: stack.enter_context(s.start(workload.name, threads)) for s in sides}
        losses = [process.run(side.variant, 3).losses for side, process in processes.items()]
        if not workload.dropout:
            _check_losses(sides, losses)
        results = [Result(side) for side in sides]
        for _ in range(rounds):
            for result in results:
                process, variant = processes[result.side], result.side.variant
                time.sleep(worker.SECONDS_TO_SETTLE)
                timing = process.run(variant, 1)
                # A step that outlasts a round needs no warming up.
                if timing.seconds < 2 * SECONDS_PER_ROUND:
                    timing = process.run(variant, math.ceil(SECONDS_PER_ROUND / timing.seconds))
                result.rounds.append(timing.seconds)
                result.peak_bytes = timing.peak_bytes
    return {
        label: min((r for r in results if r.side.label == label), key=lambda r: r.seconds)
        for label in dict.fromkeys(side.label for side in sides)
    }
