"""The time that an import takes in a fresh process, with warm file caches."""

from __future__ import annotations

import argparse
from pathlib import Path
from statistics import median

from benchmarks.figures import print_goal, print_time
from benchmarks.peer import torch_python
from tools.shell import PYTHON, run


def seconds_to_import(python: Path, module: str) -> float:
    code = f"from time import perf_counter as now; t = now(); import {module}; print(now() - t)"
    return float(run(python, "-I", "-c", code))


def report(options: argparse.Namespace) -> None:
    pythons = {"oarlock": PYTHON, "oarlock.fluid": PYTHON, "torch": torch_python()}
    times: dict[str, list[float]] = {module: [] for module in pythons}
    for _ in range(1 + options.rounds):
        for module, python in pythons.items():
            times[module].append(seconds_to_import(python, module))

    print("Imports, each in a fresh process")
    for module, seconds in times.items():
        del seconds[0]  # That round wrote the bytecode.
        print_time(f"import {module}", seconds)
    print_goal("oarlock / torch", median(times["oarlock"]) / median(times["torch"]), 0.3)
