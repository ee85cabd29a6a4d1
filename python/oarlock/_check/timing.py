"""Times a case's forward and backward op on one place."""

import functools
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from oarlock import registry
from oarlock._check.judge import gradient_slots
from oarlock.fluid import core
from oarlock.fluid.op import Operator
from oarlock.testing._case import GRAD, Case, names_by_slot, output_variable
from oarlock.testing._precision import Array
from oarlock.testing._run import Run, place_named

_LEAST_RUNS = 3


@dataclass(frozen=True)
class Timing:
    median_seconds: float
    kernels: list[registry.KernelUse]


def median_seconds(call: Callable[[], object], seconds: float) -> float:
    """Of the calls that fit into that time."""
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < _LEAST_RUNS or time.perf_counter() < deadline:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def time_case(case: Case, place: str, seconds: float) -> dict[str, Timing]:
    """By direction. Inputs are on the place and kernels are prepared before the clock starts."""
    run = Run(case, place_named(place), audit=False)
    scope = core.Scope()

    def store(name: str, array: Array, lod: list[list[int]] | None = None) -> str:
        tensor = scope.var(name).get_tensor()
        tensor.set(array, run.place)
        tensor.set_recursive_sequence_lengths(lod or [])
        return name

    slots = names_by_slot((v.slot, store(v.name, v.data, v.lod)) for v in case.inputs)
    slots |= names_by_slot((v.slot, output_variable(v.name)) for v in case.outputs)
    operators = {"forward": Operator(case.op_type, **slots, **case.attrs)}
    inputs, outputs = gradient_slots(run)
    if inputs and outputs:
        backward = registry.schema(f"{case.op_type}_grad")
        slots = {slot.name: slots[slot.name] for slot in backward.inputs if slot.name in slots}
        slots |= names_by_slot((case.input(name).slot + GRAD, name + GRAD) for name in inputs)
        slots |= names_by_slot(
            (case.output(name).slot + GRAD, store(f"{name}@SEED", np.ones_like(run.output(name))))
            for name in outputs
        )
        operators["backward"] = Operator(backward.type, **slots, **case.attrs)
    timings = {}
    for direction, operator in operators.items():
        operator.run(scope, run.place)
        median = median_seconds(functools.partial(operator.run, scope, run.place), seconds)
        timings[direction] = Timing(median, operator.last_kernels())
    return timings
