"""What loops and branches share: their op, and the variables that outlive their block."""

import math
from collections.abc import Mapping
from typing import Any

from oarlock._dtypes import VarType
from oarlock.errors import InvalidTypeError, InvalidValueError
from oarlock.fluid._variable import Variable
from oarlock.fluid.framework import Block
from oarlock.fluid.layers._helper import Layer
from oarlock.fluid.layers._nested import map_nested
from oarlock.fluid.layers.tensor import assign


def check_condition(layer: str, cond: Any) -> None:
    if not isinstance(cond, Variable) or cond.dtype != VarType.BOOL:
        raise InvalidTypeError(f"{layer}: the condition must be a bool Variable, but got {cond!r}")
    if abs(math.prod(cond.desc.shape())) != 1:
        raise InvalidValueError(f"{layer}: the condition must have one element, but got {cond}")


def append_owner(op_type: str, body: Block, cond: Variable, attrs: Mapping[str, Any]) -> None:
    """Appends the `while` or `conditional_block` that runs `body` to the block around it."""
    reads_slot, cond_slot, tape_slot = (
        ("X", "Condition", "StepScopes") if op_type == "while" else ("Input", "Cond", "Scope")
    )
    writes = {name for op in body.ops for name in op.output_arg_names if not body.has_var(name)}
    reads = {name for op in body.ops for name in op.input_arg_names if not body.has_var(name)}
    layer = Layer(op_type, block=body.program.block(body.parent_idx))
    layer.block.append_op(
        op_type,
        # What the block only writes is an input too: without a pass it keeps its value.
        {reads_slot: sorted(reads | writes), cond_slot: cond},
        {"Out": sorted(writes), tape_slot: layer.temporary(type=VarType.STEP_SCOPES)},
        {"sub_block": body, **attrs},
    )


def overwrite(layer: str, target: Variable, value: Any) -> None:
    """Assigns a value that must be like the old one. A size that differs is unknown afterwards."""
    if value is target:
        return
    if not isinstance(value, Variable):
        raise InvalidTypeError(f"{layer}: expected the like of {target}, but got {value!r}")
    if not (target.desc.has_shape() and value.desc.has_shape()):
        assign(value, target)
        return
    if (target.dtype, target.type) != (value.dtype, value.type):
        raise InvalidTypeError(f"{layer}: expected the like of {target}, but got {value}")
    before, after = target.shape, value.shape
    assign(value, target)
    if len(before) == len(after):
        target.desc.set_shape([a if a == b else -1 for a, b in zip(before, after)])


def copied(layer: str, nested: Any) -> Any:
    """New variables with the same values. Arrays are written in place, and so are not copied."""

    def copy(variable: Any) -> Variable:
        if not isinstance(variable, Variable):
            raise InvalidValueError(
                f"{layer}: a loop's state must be Variables, but got {variable!r}"
            )
        return variable if variable.type == VarType.LOD_TENSOR_ARRAY else assign(variable)

    return map_nested(copy, nested)


def write_back(layer: str, states: Any, values: Any) -> None:
    try:
        # All values are copied before any is written: one may be another's old value.
        map_nested(lambda *pair: overwrite(layer, *pair), states, copied(layer, values))
    except InvalidValueError as error:
        raise InvalidValueError(
            f"{layer}: a pass must give the like of its state: {error}"
        ) from None
