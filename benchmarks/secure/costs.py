"""What the secure ops cost between three processes, and the ring's product beside NumPy's."""

from __future__ import annotations

import argparse
import functools
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np

from benchmarks import figures, instructions
from tools.parties import in_three_processes

_SIDE = 512
_ROWS = (128, 128)
_IMAGES = (8, 8, 16, 16)


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _report_ring_product(options: argparse.Namespace) -> None:
    import oarlock

    oarlock.set_flags({"FLAGS_num_threads": options.threads})
    oarlock._core.select_vector_target(instructions.our_target())
    a, b = np.random.default_rng(0).integers(-(2**63), 2**63, (2, _SIDE, _SIDE))
    sides: list[Callable[[], Any]] = [lambda: oarlock.ops.matmul_v2(X=a, Y=b), lambda: a @ b]
    if not np.array_equal(*(side() for side in sides)):
        raise AssertionError("the ring's product differs from NumPy's")
    ours, theirs = zip(*([_seconds(side) for side in sides] for _ in range(options.rounds)))
    print(f"The int64 matrix product at {_SIDE}^3")
    figures.print_time("oarlock", ours)
    figures.print_time("NumPy", theirs)
    figures.print_goal("times as fast", median(theirs) / median(ours), least=10)


def _cases() -> dict[str, tuple[str, dict[str, Any], dict[str, Any]]]:
    """A tuple stands for shares of that shape. Their values change no cost."""
    x, both, one = {"X": _ROWS}, {"X": _ROWS, "Y": _ROWS}, np.full(1, 0.5)
    public, images = {"X": _ROWS, "Y": np.zeros(_ROWS)}, {"X": _IMAGES}
    halving = {"ksize": [2, 2], "strides": [2, 2]}
    channels = dict.fromkeys(("Scale", "Bias", "Mean", "Variance"), _IMAGES[1:2])
    update = {"Param": _ROWS, "Grad": _ROWS, "LearningRate": one}
    moments = {"Moment1": _ROWS, "Moment2": _ROWS, "Beta1Pow": one, "Beta2Pow": one}
    owners = {**dict.fromkeys(("Min", "Max", "Mean"), _ROWS), "SampleNum": (128,), "TotalNum": (1,)}
    steps = (np.zeros((128, 2, 3 * 128), np.int64), [[8] * 16])
    ops: list[tuple[str, dict[str, Any], dict[str, Any]]] = [
        ("share", {"X": np.zeros(_ROWS)}, {}),
        ("reveal", x, {}),
        ("elementwise_add", both, {}),
        ("elementwise_sub", both, {}),
        ("sum", {"X": [_ROWS, _ROWS]}, {}),
        ("elementwise_mul", both, {}),
        ("square", x, {}),
        ("scale", x, {"scale": 0.3}),
        ("mean", x, {}),
        ("mul", both, {}),
        ("lookup_table_v2", {"W": _ROWS, "Ids": _ROWS}, {}),
        ("conv2d", {"Input": _IMAGES, "Filter": (8, 8, 3, 3)}, {"paddings": [1, 1]}),
        ("less_than", public, {}),
        ("equal", public, {}),
        ("relu", x, {}),
        ("pool2d", images, {"pooling_type": "avg", **halving}),
        ("pool2d", images, {"pooling_type": "max", **halving}),
        ("batch_norm", images | channels, {}),
        ("softmax_with_cross_entropy", {"Logits": _ROWS, "Label": _ROWS}, {"soft_label": True}),
        ("sigmoid_cross_entropy_with_logits", {"X": _ROWS, "Label": _ROWS}, {}),
        ("gru", {"Input": steps, "Weight": (128, 3 * 128)}, {}),
        ("sgd", update, {}),
        ("adam", update | moments, {}),
        ("mean_normalize", owners, {}),
        ("precision_recall", {"Predicts": _ROWS, "Labels": _ROWS}, {}),
    ]
    return {f"{op[0]} {op[2].get('pooling_type', '')}": op for op in ops}


def _time_ops(role: int, rounds: int) -> dict[str, tuple[float, int, int]]:
    from oarlock import fluid, mpc, registry
    from oarlock.fluid.op import Operator

    costs = {}
    for label, (name, inputs, attrs) in _cases().items():
        scope, slots = fluid.Scope(), {}
        for slot, given in inputs.items():
            values = given if isinstance(given, list) else [given]
            slots[slot] = [f"{slot}{index}" for index in range(len(values))]
            for variable, value in zip(slots[slot], values):
                is_shape = isinstance(value, tuple) and isinstance(value[0], int)
                array = np.zeros((2, *value), np.int64) if is_shape else value
                array, lengths = array if isinstance(array, tuple) else (array, [])
                scope.var(variable).get_tensor().set(array)
                scope.var(variable).get_tensor().set_recursive_sequence_lengths(lengths)
        outputs = {slot.name: [slot.name] for slot in registry.schema(f"mpc_{name}").outputs}
        operator = Operator(f"mpc_{name}", **slots, **outputs, **attrs)
        run = functools.partial(operator.run, scope, fluid.CPUPlace())
        run()
        before = mpc.traffic()
        seconds = median(_seconds(run) for _ in range(rounds))
        after = mpc.traffic()
        sent = after.bytes_sent - before.bytes_sent
        costs[label] = seconds, (after.rounds - before.rounds) // rounds, sent // rounds
    return costs


def report(options: argparse.Namespace) -> None:
    _report_ring_product(options)
    parties = in_three_processes(_time_ops, [[3 * options.rounds]] * 3)
    elements = _ROWS[0] * _ROWS[1]
    print(f"\nOne op on {elements:,} elements, between three processes over TLS")
    print(f"  {'':40}{'ms':>8}{'rounds':>8}{'bytes an element':>18}")
    for label in parties[0]:
        seconds, rounds, sent = zip(*(costs[label] for costs in parties))
        print(f"  {label:40}{max(seconds) * 1e3:8.2f}{rounds[0]:8}{sum(sent) / elements:18.1f}")
