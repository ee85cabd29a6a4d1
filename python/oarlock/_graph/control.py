"""Branches and loops. Their values keep their dtypes and ranks, but may change their sizes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from oarlock import _core
from oarlock._dtypes import VarType
from oarlock._graph import moves
from oarlock._graph.builder import Builder
from oarlock._graph.tensor import BOOL, INT64, NotStatic, Size, Tensor
from oarlock.errors import InvalidTypeError, InvalidValueError

# Takes the pass's number and the states. Gives whether to go on, if that is in doubt, the next
# states, and the values to stack.
Body = Callable[[Tensor, list[Tensor]], tuple[Tensor | None, Sequence[Tensor], Sequence[Tensor]]]


def _flag(condition: Tensor) -> Tensor:
    if condition.dtype != BOOL or any(size not in (1, -1) for size in condition.dims):
        raise InvalidTypeError(f"a condition must be one bool, but got {condition}")
    return moves.scalar(condition)


def holds(condition: Tensor) -> bool:
    return bool(_flag(condition).array())


def _append_owner(
    builder: Builder, op_type: str, body: _core.BlockDesc, condition: str, **attrs: Any
) -> None:
    ops = [body.op(index) for index in range(body.op_size())]
    writes = {name for op in ops for name in op.output_arg_names() if not body.has_var(name)}
    reads = {name for op in ops for name in op.input_arg_names() if not body.has_var(name)}
    slots = ("X", "Condition", "StepScopes") if op_type == "while" else ("Input", "Cond", "Scope")
    tape = builder.fresh_name()
    builder.block.var(tape).set_type(VarType.STEP_SCOPES)
    inputs = {slots[0]: sorted(reads | writes), slots[1]: [condition]}
    builder.append(
        op_type, inputs, {"Out": sorted(writes), slots[2]: [tape]}, {"sub_block": body, **attrs}
    )


def _check_alike(before: Sequence[Tensor], after: Sequence[Tensor]) -> None:
    if [each.dtype for each in before] != [each.dtype for each in after]:
        raise InvalidValueError(f"expected the like of {list(before)}, but got {list(after)}")
    if [each.rank for each in before] != [each.rank for each in after]:
        raise NotStatic(f"the ranks of {list(before)} or {list(after)}")


def branch(
    condition: Tensor, taken: Callable[[], Sequence[Tensor]], other: Callable[[], Sequence[Tensor]]
) -> list[Tensor]:
    builder, outer = condition.builder, condition.builder.block
    names: list[str] = []
    results = []
    for flag, build in ((_flag(condition), taken), (~_flag(condition), other)):
        with builder.child_block() as body:
            results.append(build())
            _check_alike(results[0], results[-1])
            names = names or [outer.var(builder.fresh_name()).name() for _ in results[0]]
            for name, value in zip(names, results[-1]):
                builder.assign(name, value)
        _append_owner(
            builder, "conditional_block", body, builder.name_of(flag), is_scalar_condition=True
        )
    merged = []
    for name, first, second in zip(names, *results):
        dims = [a if a == b else -1 for a, b in zip(first.dims, second.dims)]
        feeds = condition.feeds | first.feeds | second.feeds
        merged.append(Tensor(builder, first.dtype, dims, name, feeds=feeds))
        builder.declare(merged[-1], outer)
    return merged


def _state(initial: Tensor) -> Tensor:
    builder = initial.builder
    dims = [-1] * initial.rank
    state = Tensor(builder, initial.dtype, dims, builder.fresh_name(), feeds=initial.feeds)
    builder.assign(state.name, initial)
    builder.declare(state, builder.block)
    return state


def _stacked(array: str, element: Tensor, passes: Tensor) -> Tensor:
    builder = element.builder

    def joined() -> list[Tensor]:
        name, sizes = builder.fresh_name(), builder.fresh_name()
        outputs = {"Out": [name], "OutIndex": [sizes]}
        builder.append("tensor_array_to_tensor", {"X": [array]}, outputs, {"use_stack": True})
        return [builder.variable(name, element.feeds).viewed_as(element.dtype)]

    empty = [0, *(max(size, 0) for size in element.dims)]
    return branch(passes > 0, joined, lambda: [moves.full(builder, empty, 0, element.dtype)])[0]


def loop(
    builder: Builder,
    trips: Size | None,
    goes_on: Tensor | None,
    initial: Sequence[Tensor],
    body: Body,
) -> tuple[list[Tensor], list[Tensor]]:
    """The last states, and the values of all passes stacked."""

    def condition(passes: Tensor, flag: Tensor | None) -> Tensor:
        is_set = builder.constant(True) if flag is None else _flag(flag)
        return is_set if trips is None else is_set & (passes < trips)

    outer = builder.block
    start = builder.constant(0, INT64)
    carried = [_state(each) for each in (start, condition(start, goes_on), *initial)]
    passes, is_running, *states = carried
    with builder.child_block() as block:
        flag, updated, elements = body(passes, list(states))
        _check_alike(states, updated)
        arrays = [builder.fresh_name() for _ in elements]
        for array, element in zip(arrays, elements):
            # In the main block, where an array that nothing has written is empty.
            builder.program.desc.block(0).var(array).set_type(VarType.LOD_TENSOR_ARRAY)
            inputs = {"X": [builder.name_of(element)], "I": [passes.name], "Array": [array]}
            builder.append("write_to_array", inputs, {"Out": [array]}, {})
        following = passes + 1
        # All are read before any is written: one may be another's old value.
        values = [
            builder.call("assign", each)
            for each in (following, condition(following, flag), *updated)
        ]
        for state, value in zip(carried, values):
            builder.assign(state.name, value)
    feeds = frozenset().union(*(each.feeds for each in (*carried, *values)))
    for state in carried:
        state.feeds = feeds
        builder.declare(state, outer)
    _append_owner(builder, "while", block, is_running.name)
    return states, [_stacked(array, element, passes) for array, element in zip(arrays, elements)]
