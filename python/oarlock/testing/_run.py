"""Runs a Case on one place, forward and backward, through Operator."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from oarlock import registry
from oarlock.fluid import core
from oarlock.fluid.op import Operator
from oarlock.testing._case import Case, Value
from oarlock.testing._precision import Array, is_float

_GRAD = "@GRAD"
_UNWANTED = "@EMPTY@"


def output_variable(name: str) -> str:
    """Keeps an output apart from an input of its name, so that a run can be repeated."""
    return f"{name}@OUT"


def names_by_slot(names: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    slots: dict[str, list[str]] = {}
    for slot, name in names:
        slots.setdefault(slot, []).append(name)
    return slots


class Run:
    """A Scope that holds the case's inputs, and the outputs of its latest forward pass."""

    def __init__(self, case: Case, place: core.Place) -> None:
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
        self.forward()
        self.forward_kernels: list[registry.KernelUse] = list(self._operator.last_kernels())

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
            (value.slot + _GRAD, self._seed(value.name, seeds.get(value.name)))
            for value in self.case.outputs
            if value.slot + _GRAD in takes
        )
        # A variable that fills several places gets a part from each.
        parts = [
            (value, f"{value.name}{_GRAD}@{position}")
            if is_float(value.data.dtype) and value.name not in unwanted
            else (value, _UNWANTED)
            for position, value in enumerate(self.case.inputs)
            if value.slot + _GRAD in gives
        ]
        slots |= names_by_slot((value.slot + _GRAD, part) for value, part in parts)
        slots = {slot: names for slot, names in slots.items() if set(names) != {_UNWANTED}}
        operator = Operator(grad_type, **slots, **self.case.attrs)
        operator.run(self._scope, self.place)
        self.backward_kernels = list(operator.last_kernels())

        gradients: dict[str, Array] = {}
        for value, part in parts:
            if part != _UNWANTED:
                dense, name = self._dense(part), value.name
                gradients[name] = gradients[name] + dense if name in gradients else dense
        return gradients

    def describe(self, backward: bool = False) -> str:
        kernels = self.backward_kernels if backward else self.forward_kernels
        names = ", ".join(dict.fromkeys(f"{kernel.name} ({kernel.dtype})" for kernel in kernels))
        return f"{self.case.op_type} on {self.place} [{names or 'no kernel: a view'}]"

    def _seed(self, name: str, gradient: Array | None) -> str:
        if gradient is None:
            return _UNWANTED
        variable = output_variable(name) + _GRAD
        self._scope.var(variable).get_tensor().set(gradient, self.place)
        return variable

    def _dense(self, name: str) -> Array:
        variable = self._scope.var(name)
        if variable._kind() != core.VarDesc.VarType.SELECTED_ROWS:
            return np.array(variable.get_tensor())
        sparse = variable.get_selected_rows()
        rows = np.array(sparse.get_tensor())
        dense = np.zeros((sparse.height(), *rows.shape[1:]), rows.dtype)
        np.add.at(dense, np.array(sparse.rows(), np.int64), rows)
        return dense
