"""A Case as a Program of one op, perhaps with its gradients."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from oarlock import fluid, registry
from oarlock.fluid import core
from oarlock.testing._case import Case, Value, names_by_slot, output_variable
from oarlock.testing._flags import flag
from oarlock.testing._precision import Array


class CaseProgram:
    def __init__(
        self,
        case: Case,
        shape_of: Callable[[Value], Sequence[int]] = lambda value: value.data.shape,
    ) -> None:
        self.block = fluid.Program().global_block()
        self._uses_mkldnn = bool(case.attrs.get("use_mkldnn"))
        self._feed: dict[str, core.LoDTensor] = {}
        self._executor: fluid.Executor | None = None
        for value in {value.name: value for value in case.inputs}.values():
            self._declare(value, shape_of(value))
        for value in case.outputs:
            self.block.create_var(name=output_variable(value.name))
        self.block.append_op(
            type=case.op_type,
            inputs=names_by_slot((value.slot, value.name) for value in case.inputs),
            outputs=names_by_slot((v.slot, output_variable(v.name)) for v in case.outputs),
            attrs=case.attrs,
        )

    def feed(self, value: Value, array: Array) -> None:
        tensor = self._feed[value.name] = core.LoDTensor()
        tensor.set(array)
        tensor.set_recursive_sequence_lengths(value.lod or [])

    def differentiate(
        self, seeds: Mapping[str, Value], sources: Sequence[str], blocked: Collection[str] = ()
    ) -> dict[str, str | None]:
        """Gives each variable in `seeds` that gradient, and names those of `sources`."""
        gradients = fluid.gradients(
            [self.block.var(name) for name in seeds],
            [self.block.var(name) for name in sources],
            [self._declare(seed, self.block.var(name).shape) for name, seed in seeds.items()],
            set(blocked),
        )
        return {
            name: None if found is None else found.name for name, found in zip(sources, gradients)
        }

    def run(self, place: core.Place, names: Sequence[str]) -> list[Array]:
        """Runs on the kernels that the single op takes there."""
        if self._executor is None:
            self._executor = fluid.Executor(place)
        with flag("FLAGS_use_mkldnn", self._uses_mkldnn):
            values = self._executor.run(
                self.block.program, self._feed, names, scope=core.Scope(), return_numpy=False
            )
        return [dense(value) for value in values]

    def last_kernels(self) -> list[registry.KernelUse]:
        return self._executor.last_kernels() if self._executor else []

    def _declare(self, value: Value, shape: Sequence[int]) -> fluid.Variable:
        self.feed(value, value.data)
        return self.block.create_var(
            name=value.name, shape=shape, dtype=value.data.dtype, lod_level=len(value.lod or [])
        )


def dense(value: Any) -> Array:
    """A LoDTensor's elements, or those of the tensor that SelectedRows stands for."""
    if not isinstance(value, core.SelectedRows):
        return np.array(value)
    rows = np.array(value.get_tensor())
    whole = np.zeros((value.height(), *rows.shape[1:]), rows.dtype)
    np.add.at(whole, np.array(value.rows(), np.int64), rows)
    return whole
