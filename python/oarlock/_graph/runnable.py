"""A finished Program with its weights, on a place."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from oarlock import _core, registry
from oarlock._graph.builder import Builder
from oarlock._graph.tensor import Tensor
from oarlock._places import CPUPlace, MKLDNNPlace, Place
from oarlock.fluid.framework import Program


def is_host(place: Place) -> bool:
    return place.name in (CPUPlace.name, MKLDNNPlace.name)


class Runnable:
    """Threads may share it."""

    def __init__(
        self,
        program: Program,
        weights: Mapping[str, _core.LoDTensor],
        feeds: Sequence[str],
        fetches: Sequence[str],
        place: Place,
    ) -> None:
        self.program, self.feeds, self.fetches = program, list(feeds), list(fetches)
        self.weights, self.scope = list(weights), _core.Scope()
        for name, tensor in weights.items():
            placed = tensor if is_host(place) else tensor._copy(place)
            # A kernel that packs it then keeps only that form.
            placed._seal()
            self.scope.var(name).get_tensor()._share_data_with(placed)
        self._executor = _core.Executor(place)
        self._last_report: _core.RunReport | None = None

    @classmethod
    def finish(
        cls, builder: Builder, feeds: Sequence[str], results: Mapping[str, Tensor], place: Place
    ) -> Runnable:
        """Gives the results these names, and drops the ops and weights that they do not need."""
        for name, tensor in results.items():
            builder.assign(name, tensor)
        block, needed = builder.block, set(results)
        for index in reversed(range(block.op_size())):
            if needed.isdisjoint(block.op(index).output_arg_names()):
                block._remove_op(index)
            else:
                needed.update(block.op(index).input_arg_names())
        for name in builder.stored.keys() - needed:
            block._remove_var(name)
            del builder.stored[name]
        return cls(builder.program, builder.stored, feeds, list(results), place)

    def run(
        self, values: Sequence[Any], as_arrays: bool, fetches: Sequence[str] | None = None
    ) -> list[Any]:
        """Takes arrays or LoDTensors. Gives new arrays, or LoDTensors."""
        feeds = dict(zip(self.feeds, values, strict=True))
        names = self.fetches if fetches is None else fetches
        fetched, self._last_report = self._executor.run(
            self.program.desc, self.scope, feeds, names, as_arrays
        )
        return fetched if as_arrays else [each.get_tensor() for each in fetched]

    def last_kernels(self) -> list[registry.KernelUse]:
        return registry._kernels_used(self._last_report)
