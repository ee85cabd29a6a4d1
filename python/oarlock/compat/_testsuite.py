"""`testsuite`: an Operator and its variables, from the dicts of an OpTest."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from oarlock.fluid import core
from oarlock.fluid.op import Operator

__all__ = ["create_op", "set_input"]


def _variables(slot: str, entry: Any) -> list[tuple[str, Any]]:
    return entry if isinstance(entry, list) else [(slot, entry)]


def create_op(
    scope: core.Scope,
    op_type: str,
    inputs: Mapping[str, Any],
    outputs: Mapping[str, Any],
    attrs: Mapping[str, Any] | None,
    cache_list: Iterable[str] | None = None,
) -> Operator:
    """Variables are named after their slots, or by the inner names of a list."""
    slots = {
        slot: [name for name, _ in _variables(slot, entry)]
        for slot, entry in (*inputs.items(), *outputs.items())
    }
    for names in (*slots.values(), cache_list or ()):
        for name in names:
            scope.var(name).get_tensor()
    return Operator(op_type, **{**(attrs or {}), **slots})


def set_input(
    scope: core.Scope, op: Operator, inputs: Mapping[str, Any], place: core.Place
) -> None:
    for slot, entry in inputs.items():
        for name, value in _variables(slot, entry):
            array, lengths = value if isinstance(value, tuple) else (value, [])
            tensor = scope.var(name).get_tensor()
            tensor.set(np.asarray(array), place)
            tensor.set_recursive_sequence_lengths(lengths)
