from __future__ import annotations

import argparse
import re
import sys
from pathlib import Path

from benchmarks import (
    batch_sizes,
    build_time,
    gradient_checks,
    import_time,
    instructions,
    training_step,
)
from benchmarks.inference import agreement, fine_tuning, front_ends, int8
from benchmarks.inference import speed as inference
from benchmarks.kernels import speed as kernels
from benchmarks.ranks import cost_model
from benchmarks.ranks import speed as ranks
from benchmarks.secure import accuracy, costs
from benchmarks.workloads import growth
from benchmarks.workloads import speed as workloads
from benchmarks.workloads.shared import WORKLOADS
from tools.shell import BUILD, DevError, cores

BENCHMARKS = {
    "workloads": workloads.report,
    "kernels": kernels.report,
    "onnx": inference.report,
    "agreement": agreement.report,
    "int8": int8.report,
    "finetune": fine_tuning.report,
    "frontends": front_ends.report,
    "ranks": ranks.report,
    "network": cost_model.report,
    "mpc": costs.report,
    "secure": accuracy.report,
    "scaling": growth.report_scaling,
    "memory": growth.report_memory,
    "step": training_step.report,
    "shapes": batch_sizes.report,
    "import": import_time.report,
    "gradcheck": gradient_checks.report_speed,
    "faults": gradient_checks.report_faults,
    "build": build_time.report,
}
DEFAULT = ["workloads", "kernels", "onnx"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench")
    parser.add_argument(
        "names", nargs="*", help=f"of {', '.join(BENCHMARKS)} (default: {' '.join(DEFAULT)})"
    )
    parser.add_argument("--threads", type=int, default=cores(), help="or jobs, for a build")
    parser.add_argument("--rounds", type=int, default=7, help="a figure is the median of these")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, help="only these")
    parser.add_argument("--avx2", action="store_true", help="hold every side to AVX2")
    parser.add_argument("--chart", type=Path, default=BUILD / "speed.svg", help="where to draw it")
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"expected some of {list(BENCHMARKS)}, but got {sorted(unknown)}")
    if min(options.threads, options.rounds) < 1:
        parser.error("--threads and --rounds must be 1 or more")
    if options.avx2:
        instructions.limit_to_avx2()

    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(
        f"{cpu[1] if cpu else 'Unknown CPU'}, {options.threads} threads{', AVX2' * options.avx2}",
        flush=True,
    )
    for name in options.names or DEFAULT:
        print(flush=True)
        BENCHMARKS[name](options)


if __name__ == "__main__":
    try:
        main()
    except DevError as error:
        sys.exit(f"dev: {error}")
