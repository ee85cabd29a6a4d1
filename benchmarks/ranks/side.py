"""`python -m benchmarks.ranks.side TASK`: a rank. Rank 0 is asked for steps, and leads."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable
from typing import Any

from benchmarks import worker
from benchmarks.workloads import shared

# Gives all ranks the number that rank 0 gave.
Tell = Callable[[int], int]


def _in_oarlock(workload: shared.Workload, variant: str, folder: str) -> tuple[worker.Step, Tell]:
    from benchmarks.workloads.in_oarlock import Trainer
    from oarlock import distributed

    trainer, batches = Trainer(workload, is_joint=variant == "joint"), shared.batches(workload)
    return lambda index: trainer.step(*batches[index % len(batches)]), distributed.broadcast


def _in_torch(workload: shared.Workload, variant: str, folder: str) -> tuple[worker.Step, Tell]:
    import torch

    from benchmarks.workloads.in_torch import make_step

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    rank, size = (int(os.environ[f"OMPI_COMM_WORLD_{name}"]) for name in ("RANK", "SIZE"))
    torch.distributed.init_process_group(
        "gloo", f"file://{folder}/store", rank=rank, world_size=size
    )

    def tell(number: int) -> int:
        told: Any = torch.tensor(number)
        torch.distributed.broadcast(told, 0)
        return int(told)

    return make_step(workload, variant, is_joint=True), tell


def main() -> None:
    framework, workload, variant, folder = json.loads(sys.argv[1])
    make = _in_torch if framework == "torch" else _in_oarlock
    step, tell = make(shared.WORKLOADS[workload], variant, folder)
    if os.environ["OMPI_COMM_WORLD_RANK"] == "0":
        worker.serve(lambda: {"step": lambda index: step(tell(index))})
        tell(-1)
    else:
        while (index := tell(0)) >= 0:
            step(index)


if __name__ == "__main__":
    main()
