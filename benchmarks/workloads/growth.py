"""How oarlock's time grows with a model, and its memory with a run."""

from __future__ import annotations

import argparse

from benchmarks.figures import print_goal
from benchmarks.workloads.race import OURS
from benchmarks.workloads.shared import WORKLOADS

STEPS, SHAPES, PARTS = 10_000, 2_000, 8


def _times(name: str, threads: int, **changes: int) -> tuple[float, float]:
    """From the first layer to the end of the first step; and of a later step."""
    trials = []
    for _ in range(3):
        with OURS.start(name, threads, **changes) as process:
            first = process.run(OURS.variant, 1).seconds
            later = process.run(OURS.variant, max(2, int(0.5 / first))).seconds
            trials.append((process.setup_seconds + first, later))
    return min(trial[0] for trial in trials), min(trial[1] for trial in trials)


def report_scaling(options: argparse.Namespace) -> None:
    print("Ten times the size, as a multiple of the time; each is the least of 3 processes")
    for name in options.workloads or WORKLOADS:
        workload, usual = WORKLOADS[name], _times(name, options.threads)
        for size in ["batch"] if name == "lenet" else ["batch", "depth"]:
            first, later = _times(name, options.threads, **{size: 10 * getattr(workload, size)})
            print_goal(f"{name}, {size}: building and the first step", first / usual[0], most=11)
            print_goal(f"{name}, {size}: a later step", later / usual[1], most=11)


def _watch(label: str, name: str, variant: str, steps: int, threads: int, **changes: int) -> None:
    with OURS._replace(variant=variant).start(name, threads, **changes) as process:
        timings = [process.run(variant, steps // PARTS) for _ in range(PARTS)]
    print(f"  {label}: {' '.join(f'{t.present_bytes / 2**20:.1f}' for t in timings)}")
    growth = timings[-1].peak_bytes / timings[PARTS // 2 - 1].peak_bytes
    print_goal("The peak at the end / half way", growth, most=1.02)


def report_memory(options: argparse.Namespace) -> None:
    print(f"Resident MiB beyond the imports, after each of {PARTS} equal parts of a run")
    _watch(f"encoder, {SHAPES} shapes", "encoder", "shapes", SHAPES, options.threads)
    if not options.workloads:
        # At its own batch size it takes most of an hour.
        label = f"encoder at batch 1, {STEPS} steps"
        _watch(label, "encoder", OURS.variant, STEPS, options.threads, batch=1)
    for name in options.workloads or ["resnet"]:
        _watch(f"{name}, {STEPS} steps", name, OURS.variant, STEPS, options.threads)
