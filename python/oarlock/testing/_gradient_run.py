"""An op's gradient as a function of its own, so that it can be checked as an op is."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from oarlock import registry
from oarlock.fluid import core
from oarlock.testing._case import GRAD, Case, Value, output_variable
from oarlock.testing._flags import audited
from oarlock.testing._precision import Array, as_precise
from oarlock.testing._program import CaseProgram
from oarlock.testing._run import describe


class GradientRun:
    """Maps the op's inputs, and `<output>@GRAD` for each seed, to `<input>@GRAD` for `sources`."""

    def __init__(
        self, case: Case, place: core.Place, seeds: Mapping[str, Array], sources: Sequence[str]
    ) -> None:
        self._forward_case, self._seeds, self._sources = case, seeds, sources
        self._seed_values = {
            output_variable(name): Value(name, name + GRAD, seed) for name, seed in seeds.items()
        }
        self.case = replace(case, inputs=(*case.inputs, *self._seed_values.values()))
        self.place = place
        self.backward_kernels: list[registry.KernelUse] = []
        self._program, self._first = self._build()
        self.forward()
        self.forward_kernels = self._program.last_kernels()

    def widened(self, place: core.Place, dtype: str) -> "GradientRun":
        seeds = {name: as_precise(seed, dtype) for name, seed in self._seeds.items()}
        return GradientRun(self._forward_case.widened(dtype), place, seeds, self._sources)

    def set_input(self, value: Value, array: Array) -> None:
        self._program.feed(value, array)

    def forward(self) -> None:
        self._outputs = self._fetch(self._program, self._first)

    def output(self, name: str) -> Array:
        return self._outputs[name.removesuffix(GRAD)]

    def backward(self, seeds: Mapping[str, Array], unwanted: Collection[str]) -> dict[str, Array]:
        program, first = self._build()
        given = {
            found: Value(name, name + GRAD, seed)
            for name, seed in seeds.items()
            if (found := first[name.removesuffix(GRAD)])
        }
        sources = [*self._sources, *(seed.name for seed in self._seed_values.values())]
        second = program.differentiate(given, sources) if given else dict.fromkeys(sources)
        with audited(self.describe()):
            gradients = self._fetch(program, second)
        self.backward_kernels = program.last_kernels()
        return gradients

    def describe(self, backward: bool = False) -> str:
        kernels = self.backward_kernels if backward else self.forward_kernels
        return f"the second derivative of {describe(self.case, self.place, kernels)}"

    def _build(self) -> tuple[CaseProgram, dict[str, str | None]]:
        program = CaseProgram(self._forward_case)
        return program, program.differentiate(self._seed_values, self._sources)

    def _fetch(self, program: CaseProgram, gradients: Mapping[str, str | None]) -> dict[str, Array]:
        names = {source: name for source, name in gradients.items() if name is not None}
        zeros = {source: np.zeros_like(self.case.input(source).data) for source in gradients}
        return zeros | dict(zip(names, program.run(self.place, list(names.values()))))
