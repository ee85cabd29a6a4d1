"""Compares a compiled Program, whose passes fuse and share memory, with the single op."""

from collections.abc import Collection, Mapping

import numpy as np

from oarlock.testing._case import Value, output_variable
from oarlock.testing._outputs import Tolerance, difference
from oarlock.testing._precision import Array
from oarlock.testing._program import CaseProgram
from oarlock.testing._run import Run

_ROUNDING = Tolerance(atol=0, equal_nan=True)


def check_plan_outputs(run: Run) -> None:
    if _draws_anew(run):
        return
    names = [value.name for value in run.case.outputs]
    single = [run.output(name) for name in names]
    compiled = CaseProgram(run.case).run(run.place, [output_variable(name) for name in names])
    for name, actual, expected in zip(names, compiled, single):
        _compare(run.describe(), f"output {name}", actual, expected)


def check_plan_gradients(
    run: Run, seeds: Mapping[str, Array], gradients: Mapping[str, Array], blocked: Collection[str]
) -> None:
    if _draws_anew(run):
        return
    program = CaseProgram(run.case)
    given = {
        output_variable(name): Value(name, f"{name}@SEED", seed) for name, seed in seeds.items()
    }
    found = program.differentiate(given, list(gradients), blocked)
    names = {source: name for source, name in found.items() if name is not None}
    compiled = dict(zip(names, program.run(run.place, list(names.values()))))
    for name, single in gradients.items():
        actual = compiled.get(name, np.zeros_like(single))
        _compare(run.describe(backward=True), f"the gradient of {name}", actual, single)


def _draws_anew(run: Run) -> bool:
    """Whether the op is random and has no seed, so that no two runs need agree."""
    attrs = run.case.attrs
    declared = {attr.name for attr in run.case.schema.attrs}
    is_seeded = attrs.get("fix_seed") if "fix_seed" in declared else attrs.get("seed")
    return run.case.schema.random and not is_seeded and not attrs.get("is_test")


def _compare(where: str, what: str, compiled: Array, single: Array) -> None:
    problem: str | None = f"has shape {list(compiled.shape)}, expected {list(single.shape)}"
    if compiled.shape != single.shape or (problem := difference(compiled, single, _ROUNDING)):
        raise AssertionError(
            f"{where}: in a compiled Program, against the single op, {what} {problem}"
        )
