"""Each kernel as a Program of one op, whose inputs stay in the Scope."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import worker
from benchmarks.kernels import cases
from benchmarks.workloads.in_oarlock import configure
from oarlock import fluid, registry
from oarlock.fluid.op import Operator


def op(op_type: str, result: str = "Out", **arguments: Any) -> Any:
    block, schema = fluid.default_main_program().global_block(), registry.schema(op_type)
    inputs = {s.name: arguments.pop(s.name) for s in schema.inputs if s.name in arguments}
    states = len(inputs.get("PreState", []))
    outputs = {
        slot.name: [block.create_var() for _ in range(states if slot.list else 1)]
        for slot in schema.outputs
    }
    block.append_op(op_type, inputs, outputs, arguments)
    return outputs[result][0]


def prepare(case: cases.Case, backward: bool) -> Callable[[], list[Any]]:
    program, scope = fluid.Program(), fluid.core.Scope()

    def stored(shape: Any, seed: int) -> Any:
        array = cases.drawn(shape, seed)
        variable = program.global_block().create_var(
            shape=array.shape, dtype=array.dtype, persistable=True
        )
        scope.var(variable.name).get_tensor().set(array)
        return variable

    with fluid.program_guard(program):
        inputs = [stored(shape, i) for i, shape in enumerate(case.inputs)]
        results = [case.ours(op, *inputs)]
        if backward:
            reals = [x for x, s in zip(inputs, case.inputs) if not isinstance(s, cases.Labels)]
            results += fluid.gradients(results[0], reals, stored(tuple(results[0].shape), 99))
    executor = fluid.Executor(fluid.CPUPlace())
    return lambda: executor.run(program, fetch_list=results, scope=scope)


def small_addition() -> worker.Step:
    scope, place = fluid.core.Scope(), fluid.CPUPlace()
    for name in "xy":
        scope.var(name).get_tensor().set(np.ones(4, np.float32))
    addition = Operator("elementwise_add", X="x", Y="y", Out="sum")

    def step(_: int) -> float:
        for _ in range(cases.CALLS):
            addition.run(scope, place)
        return float(np.array(scope.var("sum").get_tensor())[0])

    return step


if __name__ == "__main__":
    configure(cases.given_threads())
    steps = cases.variants(prepare, np.asarray)
    worker.serve(lambda: {**steps, cases.SMALL_ADDITION: small_addition()})
