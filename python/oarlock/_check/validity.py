"""Tells a call that the op refuses from one that it should be able to run."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from oarlock import _core, errors, registry
from oarlock._check import journal
from oarlock.fluid import core
from oarlock.testing._case import Case, Value, names_by_slot
from oarlock.testing._run import Run

_INTERNAL = re.compile(r"no kernel|is not declared|expected a dtype among|decomposition")
# A function in Python can refuse only by raising. Without infer_shape it has promised no shape.
_REFUSED_IN_PYTHON = re.compile(
    r"its (forward|infer_shape) raised "
    r"(Value|Type|Index|Axis|ZeroDivision|Overflow|Assertion|LinAlg|NotImplemented|UFunc\w*)Error"
    r"|Without infer_shape"
)


class Refused(Exception):
    """The op does not take this call, and says so properly."""


def first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0]


def inputs_of(schema: registry.Schema, arguments: Mapping[str, Any]) -> tuple[Value, ...]:
    """Case.read would take uint16 for bfloat16."""
    values = []
    for slot in schema.inputs:
        if (given := arguments.get(slot.name)) is not None:
            for index, entry in enumerate(given if slot.list else [given]):
                array, lod = entry if isinstance(entry, tuple) else (entry, None)
                name = f"{slot.name}{index}" if slot.list else slot.name
                values.append(Value(slot.name, name, array, lod))
    return tuple(values)


def accepted(case: Case) -> Case:
    """The case with the outputs that InferShape gives it. Raises Refused.

    A call on which the op breaks is accepted, so that the checks report it.
    """
    counts = {slot.name: int(not slot.optional) for slot in case.schema.outputs}
    journal.note(_with_outputs(case, counts), "cpu")
    try:
        counts = _count_outputs(case)
        journal.note(_with_outputs(case, counts), "cpu")
        Run(_with_outputs(case, counts), core.CPUPlace(), audit=False)
    except errors.Error as error:
        if _is_refusal(error):
            raise Refused(first_line(error)) from None
    return _with_outputs(case, counts)


def _with_outputs(case: Case, counts: Mapping[str, int]) -> Case:
    outputs = tuple(
        Value(slot.name, f"{slot.name}{index}" if slot.list else slot.name)
        for slot in case.schema.outputs
        for index in range(counts.get(slot.name, 0))
    )
    return replace(case, outputs=outputs)


def _count_outputs(case: Case) -> dict[str, int]:
    scope = core.Scope()
    for value in case.inputs:
        tensor = scope.var(value.name).get_tensor()
        tensor.set(value.data)
        if value.lod:
            tensor.set_recursive_sequence_lengths(value.lod)
    inputs = names_by_slot((value.slot, value.name) for value in case.inputs)
    outputs = {slot.name: [f"{slot.name}@OUT"] for slot in case.schema.outputs}
    return _core.count_outputs(_core.OpDesc(case.op_type, inputs, outputs, case.attrs, ""), scope)


def _is_refusal(error: errors.Error) -> bool:
    message = first_line(error)
    if _REFUSED_IN_PYTHON.search(message):
        return True
    if "its forward must" in message:
        # NumPy may give floats for integers; a wrong shape or slot is the op's fault.
        return isinstance(error, TypeError) or "do not fit" in message
    return isinstance(error, ValueError | TypeError | IndexError) and not _INTERNAL.search(message)
