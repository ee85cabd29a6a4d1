"""Runs a Case on one place, forward and backward, through Operator."""

import contextlib
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from oarlock import registry
from oarlock.fluid import core
from oarlock.fluid.op import Operator
from oarlock.testing._case import GRAD, Case, Value, names_by_slot, output_variable
from oarlock.testing._flags import audited
from oarlock.testing._precision import Array, is_inexact
from oarlock.testing._program import dense

_UNWANTED = "@EMPTY@"


def place_named(name: str) -> core.Place:
    """The first device of a place in `registry.places()`."""
    host = {"cpu": core.CPUPlace(), "mkldnn": core.MKLDNNPlace()}
    return host.get(name) or core.CustomPlace(name, 0)


def places_for(case: Case) -> list[core.Place]:
    """The CPU, and each other place that has a kernel for the first input's dtype."""
    dtype = case.inputs[0].data.dtype.name if case.inputs else "float32"
    names = {kernel.place for kernel in registry.kernels(case.op_type) if kernel.dtype == dtype}
    others = names.intersection(registry.places()) - {"cpu"}
    return [place_named(name) for name in ["cpu", *sorted(others)]]


def describe(case: Case, place: core.Place, kernels: Sequence[registry.KernelUse] = ()) -> str:
    dtype = f" in {case.inputs[0].data.dtype}" if case.inputs else ""
    names = ", ".join(dict.fromkeys(f"{kernel.name} ({kernel.dtype})" for kernel in kernels))
    return f"{case.op_type}{dtype} on {place}" + (f" [{names}]" if names else "")


class Run:
    """A Scope that holds the case's inputs, and the outputs of its latest forward pass."""

    def __init__(self, case: Case, place: core.Place, audit: bool = True) -> None:
        self.case = case
        self.place = place
        self.backward_kernels: list[registry.KernelUse] = []
        self._scope = core.Scope()
        for value in case.inputs:
            self.set_input(value, value.data)
        self._slots = names_by_slot(
            [(value.slot, value.name) for value in case.inputs]
            + [(value.slot, output_variable(value.name)) for value in case.outputs]
        )
        self._operator = Operator(case.op_type, **self._slots, **case.attrs)
        with audited(describe(case, place)) if audit else contextlib.nullcontext():
            self.forward()
        self.forward_kernels: list[registry.KernelUse] = list(self._operator.last_kernels())

    def widened(self, place: core.Place, dtype: str) -> "Run":
        return Run(self.case.widened(dtype), place, audit=False)

    def set_input(self, value: Value, array: Array) -> None:
        tensor = self._scope.var(value.name).get_tensor()
        tensor.set(array, self.place)
        if value.lod:
            tensor.set_recursive_sequence_lengths(value.lod)

    def forward(self) -> None:
        self._operator.run(self._scope, self.place)

    def tensor(self, name: str) -> core.LoDTensor:
        return self._scope.var(output_variable(name)).get_tensor()

    def output(self, name: str) -> Array:
        return np.array(self.tensor(name))

    def backward(self, seeds: Mapping[str, Array], unwanted: Collection[str]) -> dict[str, Array]:
        """The gradient of each floating input, given those of some outputs."""
        grad_type = f"{self.case.op_type}_grad"
        schema = registry.schema(grad_type)
        takes = {slot.name for slot in schema.inputs}
        gives = {slot.name for slot in schema.outputs}
        slots = {slot: names for slot, names in self._slots.items() if slot in takes}
        slots |= names_by_slot(
            (value.slot + GRAD, self._seed(value.name, seeds.get(value.name)))
            for value in self.case.outputs
            if value.slot + GRAD in takes
        )
        is_secure = self.case.op_type.startswith("mpc_")
        # A variable that fills several places gets a part from each.
        parts = [
            (value, f"{value.name}{GRAD}@{position}")
            if (is_inexact(value.data.dtype) or is_secure) and value.name not in unwanted
            else (value, _UNWANTED)
            for position, value in enumerate(self.case.inputs)
            if value.slot + GRAD in gives
        ]
        slots |= names_by_slot((value.slot + GRAD, part) for value, part in parts)
        slots = {slot: names for slot, names in slots.items() if set(names) != {_UNWANTED}}
        operator = Operator(grad_type, **slots, **self.case.attrs)
        with contextlib.nullcontext() if is_secure else audited(describe(self.case, self.place)):
            operator.run(self._scope, self.place)
        self.backward_kernels = list(operator.last_kernels())

        gradients: dict[str, Array] = {}
        for value, part in parts:
            if part != _UNWANTED:
                array, name = self._dense(part), value.name
                gradients[name] = gradients[name] + array if name in gradients else array
        return gradients

    def describe(self, backward: bool = False) -> str:
        kernels = self.backward_kernels if backward else self.forward_kernels
        return describe(self.case, self.place, kernels)

    def _seed(self, name: str, gradient: Array | None) -> str:
        if gradient is None:
            return _UNWANTED
        variable = output_variable(name) + GRAD
        self._scope.var(variable).get_tensor().set(gradient, self.place)
        return variable

    def _dense(self, name: str) -> Array:
        variable = self._scope.var(name)
        is_sparse = variable._kind() == core.VarDesc.VarType.SELECTED_ROWS
        return dense(variable.get_selected_rows() if is_sparse else variable.get_tensor())
