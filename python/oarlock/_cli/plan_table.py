"""The steps of an Executor's Plan, with what each makes and how long it takes."""

from __future__ import annotations

import time
from collections.abc import Callable
from statistics import median
from typing import Protocol

from oarlock import _core, registry
from oarlock._cli.table import aligned

_MOST_RUNS, _MOST_SECONDS = 9, 2
_HEAD = ("Op", "Place", "Dtype", "Kernel", "Result", "Layout", "KiB", "Time/us", "Fuses")


class Runner(Protocol):
    """An Executor, or an ONNX model."""

    _last_report: _core.RunReport | None

    def last_kernels(self) -> list[registry.KernelUse]: ...


def _report(executor: Runner) -> _core.RunReport:
    assert executor._last_report
    return executor._last_report


def microseconds(executor: Runner, run: Callable[[], object]) -> list[float]:
    """Each step's median over a few runs."""
    runs: list[list[float]] = []
    kernels, deadline = executor.last_kernels(), time.monotonic() + _MOST_SECONDS
    _core.enable_profiler(True)
    try:
        while not runs or (len(runs) < _MOST_RUNS and time.monotonic() < deadline):
            run()
            # A branch on random numbers takes other steps from run to run.
            if executor.last_kernels() != kernels:
                kernels, runs = executor.last_kernels(), []
            runs.append([step[-1] for step in _report(executor).steps()])
    finally:
        _core.enable_profiler(False)
    return [median(times) for times in zip(*runs)]


def _layout(order: list[int]) -> str:
    if order and order == [0, *range(2, len(order)), 1]:
        return "channels-last"
    return ",".join(map(str, order)) or "plain"


def lines(executor: Runner, times: list[float] | None) -> list[str]:
    """The table, an empty line, and its totals."""
    rows, report = [], _report(executor)
    for index, (kernel, step) in enumerate(zip(executor.last_kernels(), report.steps())):
        fused, results, scratch_bytes, _ = step
        shape, order, _ = results[0]
        rows.append(
            (
                *(kernel.op_type, kernel.place, kernel.dtype, kernel.name),
                f"[{','.join(map(str, shape))}]",
                _layout(order),
                f"{(scratch_bytes + sum(result[2] for result in results)) / 1024:.0f}",
                f"{times[index]:.1f}" if times else "-",
                " + ".join(fused),
            )
        )
    totals = [f"Memory: an arena of {report.arena_bytes / 2**20:.1f} MiB on the host"]
    if times:
        totals.append(f"Time: {sum(times) / 1000:.3f} ms in kernels")
    return [*aligned([_HEAD, *rows]), "", *totals]
