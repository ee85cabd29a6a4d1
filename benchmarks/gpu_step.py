"""The training step on a GPU, against eager PyTorch's on the same card. `./dev gpu-check` runs it.

Both sides use the running interpreter, whose torch must be built for CUDA.
"""

from __future__ import annotations

import argparse
import dataclasses
import sys
from pathlib import Path

from benchmarks.training_step import Method, compare
from tools.shell import DevError

# cuDNN's algorithms round more than the CPU's do, and TF32 keeps 10 bits of each factor.
_TOLERANCES = {False: (1e-4, 5e-3), True: (5e-3, 3e-2)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_step")
    parser.add_argument("--rehearse", action="store_true", help="a few steps on the CPU instead")
    rehearses = parser.parse_args().rehearse
    for tf32, tolerances in _TOLERANCES.items():
        method = Method(
            threads=1,
            rounds=7,
            place="gpu",
            tf32=tf32,
            steps_to_warm_up=10,
            steps_per_round=100,
            seconds_to_settle=0,  # An idle card lowers its clock.
            tolerances=tolerances,
        )
        if rehearses:
            method = dataclasses.replace(
                method, place="cpu", rounds=1, steps_to_warm_up=1, steps_per_round=1
            )
        where = "the CPU, which has no TF32" if rehearses else "the GPU"
        print(f"TF32 {'on' if tf32 else 'off'} on both sides, on {where}")
        compare(Path(sys.executable), Path(sys.executable), method)


if __name__ == "__main__":
    try:
        main()
    except DevError as error:
        sys.exit(f"dev: {error}")
