"""OpTest beside Paddle's rule and PyTorch's gradcheck: what each catches, and how fast."""

from __future__ import annotations

import argparse
import json
import time
from statistics import median

import numpy as np

import oarlock
from benchmarks import fault_checks
from benchmarks.figures import print_time
from benchmarks.peer import torch_python
from benchmarks.planted_faults import FAULTS, OPS, Op
from oarlock.testing import OpTest
from tools.shell import run

IMAGE, FILTERS = [2, 3, 16, 16], [4, 3, 3, 3]
DTYPES = ("float32", "float64")


def _passes_op_test(op: Op, right: Op, dtype: str) -> bool:
    try:
        fault_checks.check(fault_checks.register(op), right, dtype, seed=0)
    except (AssertionError, oarlock.Error):
        return False
    return True


def report_faults(options: argparse.Namespace) -> None:
    theirs = json.loads(run(torch_python(), "-m", "benchmarks.gradcheck_side", "faults"))

    def verdicts(name: str, op: Op, right: Op) -> list[bool]:
        return [
            *(_passes_op_test(op, right, dtype) for dtype in DTYPES),
            *(fault_checks.passes_paddles_rule(op, right, dtype, 0) for dtype in DTYPES),
            *(theirs[dtype][name] for dtype in DTYPES),
        ]

    twins = {op.name: verdicts(op.name, op, op) for op in OPS}
    names = [
        f"{checker} {dtype}" for checker in ("OpTest", "Paddle", "gradcheck") for dtype in DTYPES
    ]
    print("| Fault |", " | ".join(names), "|")
    print("|---" * (1 + len(names)) + "|")
    rows = []
    for fault in (fault for fault in FAULTS if fault.is_in_gradient):
        passed = zip(verdicts(fault.name, fault.wrong, fault.right), twins[fault.right.name])
        rows.append(
            [
                "**missed**" if wrong else "caught" if right else "fails both"
                for wrong, right in passed
            ]
        )
        print(f"| {fault.name.replace('the gradient ', '')} |", " | ".join(rows[-1]), "|")
    print(
        f"| **Caught, of {len(rows)}** |",
        " | ".join(str(c.count("caught")) for c in zip(*rows)),
        "|",
    )
    passing = (str(sum(column)) for column in zip(*twins.values()))
    print(f"| **Right ops that pass, of {len(OPS)}** |", " | ".join(passing), "|")


def _time_op_test(dtype: str) -> float:
    test = OpTest()
    test.op_type, test.outputs = "conv2d", {}
    shapes = {"Input": IMAGE, "Filter": FILTERS}
    test.inputs = {slot: np.random.random(shape).astype(dtype) for slot, shape in shapes.items()}
    started = time.perf_counter()
    test.check_grad(["Input", "Filter"], "Output")
    return time.perf_counter() - started


def report_speed(options: argparse.Namespace) -> None:
    shapes = json.dumps([IMAGE, FILTERS])
    theirs = json.loads(run(torch_python(), "-m", "benchmarks.gradcheck_side", shapes))
    print(f"Checking both gradients of conv2d on {IMAGE} with filters {FILTERS}")
    print_time("PyTorch's gradcheck, float64", theirs)
    for dtype in DTYPES[::-1]:
        ours = [_time_op_test(dtype) for _ in range(options.rounds)]
        print_time(f"check_grad, {dtype}", ours)
        ratio = median(theirs) / median(ours)
        print(f"  {'gradcheck / check_grad':44}{ratio:9.1f}     goal: at least 20")
