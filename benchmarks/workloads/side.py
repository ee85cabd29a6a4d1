"""The process that runs one variant of one workload."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from benchmarks.worker import Step, serve
from benchmarks.workloads.shared import WORKLOADS, Workload


class Job(NamedTuple):
    workload: str
    variant: str
    threads: int
    changes: dict[str, Any]  # To the workload's fields.


def serve_workload(
    make_step: Callable[[Workload, str], Step], use_threads: Callable[[int], object]
) -> None:
    job = Job(*json.loads(sys.argv[1]))
    use_threads(job.threads)
    workload = WORKLOADS[job.workload]._replace(**job.changes)
    serve(lambda: {job.variant: make_step(workload, job.variant)})
