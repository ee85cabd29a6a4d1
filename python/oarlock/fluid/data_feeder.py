"""Turns lists of samples into feeds."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from oarlock import _dtypes
from oarlock._places import Place
from oarlock.errors import InvalidValueError
from oarlock.fluid import core
from oarlock.fluid._variable import Variable
from oarlock.fluid.framework import Program, default_main_program

__all__ = ["DataFeeder"]


def _as_tensor(variable: Variable, items: Any, levels: int) -> core.LoDTensor:
    """`items` is nested `levels` deeper than the rows, and those levels become the LoD."""
    lengths, shape = [], variable.shape
    try:
        for _ in range(levels):
            lengths.append([len(sequence) for sequence in items])
            items = list(itertools.chain.from_iterable(items))
        array = np.asarray(items, _dtypes.to_numpy(variable.dtype))
        if array.ndim != len(shape) and shape.count(-1) <= 1:
            array = array.reshape(shape)
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidValueError(f"the batch does not fit {variable}: {error}") from None
    tensor = core.LoDTensor()
    tensor.set(array)
    tensor.set_recursive_sequence_lengths(lengths)
    return tensor


class DataFeeder:
    """A sample has an entry for each of feed_list, which gets that variable's dtype and shape."""

    def __init__(
        self,
        feed_list: Sequence[Variable | str],
        place: Place | None,
        program: Program | None = None,
    ) -> None:
        block = (program or default_main_program()).global_block()
        self._variables = [v if isinstance(v, Variable) else block.var(v) for v in feed_list]
        self.feed_names = [variable.name for variable in self._variables]
        self.place = place

    def _check_count(self, entries: Any, what: str) -> None:
        if not hasattr(entries, "__len__") or len(entries) != len(self._variables):
            given = len(entries) if hasattr(entries, "__len__") else type(entries)
            raise InvalidValueError(
                f"{what} must have an entry for each of {self.feed_names}, but got {given}"
            )

    def feed(self, iterable: Iterable[Any]) -> dict[str, core.LoDTensor]:
        samples = list(iterable)
        for sample in samples:
            self._check_count(sample, "a sample")
        return {
            variable.name: _as_tensor(
                variable, [sample[i] for sample in samples], variable.lod_level
            )
            for i, variable in enumerate(self._variables)
        }

    def _feed_batch(self, batch: Any) -> dict[str, core.LoDTensor]:
        """From an array or a LoDTensor for each variable, in order or by name."""
        self._check_count(batch, "a batch")
        values = [batch[name] for name in self.feed_names] if isinstance(batch, dict) else batch
        return {
            variable.name: value
            if isinstance(value, core.LoDTensor)
            else _as_tensor(variable, value, 0)
            for variable, value in zip(self._variables, values)
        }
