"""Loops, and the arrays that collect their results."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from oarlock._dtypes import DType, VarType
from oarlock.errors import InvalidTypeError, InvalidValueError
from oarlock.fluid._variable import Variable
from oarlock.fluid.layers._helper import Layer, simple, without_gradient
from oarlock.fluid.layers.tensor import assign


def _check_condition(layer: str, cond: Any) -> None:
    if not isinstance(cond, Variable) or cond.dtype != VarType.BOOL:
        raise InvalidTypeError(f"{layer}: the condition must be a bool Variable, but got {cond!r}")
    if abs(math.prod(cond.desc.shape())) != 1:
        raise InvalidValueError(f"{layer}: the condition must have one element, but got {cond}")


class While:
    """Repeats what is built under `with loop.block():` for as long as `cond` holds.

    The block hands on its results, `cond` among them, by writing variables made before it.
    """

    def __init__(self, cond: Variable, is_test: bool = False, name: str | None = None) -> None:
        _check_condition("While", cond)
        self._layer = Layer("while", name)
        self._cond = cond
        self._is_test = is_test

    @contextlib.contextmanager
    def block(self) -> Iterator[None]:
        outer = self._layer.block.program.current_block()
        with outer.program._child_block() as body:
            yield
        writes = {name for op in body.ops for name in op.output_arg_names if not body.has_var(name)}
        reads = {name for op in body.ops for name in op.input_arg_names if not body.has_var(name)}
        tape = self._layer.temporary(type=VarType.STEP_SCOPES)
        outer.append_op(
            "while",
            # What the block only writes is an input too: without a pass it keeps its value.
            {"X": sorted(reads | writes), "Condition": self._cond},
            {"Out": sorted(writes), "StepScopes": tape},
            {"sub_block": body, "is_test": self._is_test},
        )


def _map_nested(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Applies `function` to the Variables at the same place in nested lists and dicts."""
    if isinstance(first, Variable) and all(isinstance(other, Variable) for other in others):
        return function(first, *others)
    if isinstance(first, Mapping) and all(
        isinstance(other, Mapping) and other.keys() == first.keys() for other in others
    ):
        return {key: _map_nested(function, first[key], *(o[key] for o in others)) for key in first}
    if isinstance(first, list | tuple) and all(
        isinstance(other, list | tuple) and len(other) == len(first) for other in others
    ):
        return [_map_nested(function, *items) for items in zip(first, *others)]
    raise InvalidValueError(
        "while_loop: loop_vars must be Variables, in lists or dicts, and the body must return "
        f"the like, but got {' and '.join(map(repr, (first, *others)))}"
    )


def _write_back(state: Variable, value: Variable) -> None:
    if value is state:
        return
    if state.desc.has_shape() and value.desc.has_shape():
        if (state.dtype, state.type) != (value.dtype, value.type):
            raise InvalidTypeError(
                f"while_loop: the body must return the like of {state}, but got {value}"
            )
        before, after = state.shape, value.shape
        assign(value, state)
        # A size that a pass changes is unknown afterwards.
        if len(before) == len(after):
            state.desc.set_shape([a if a == b else -1 for a, b in zip(before, after)])
    else:
        assign(value, state)


def _copy(variable: Variable) -> Variable:
    return variable if variable.type == VarType.LOD_TENSOR_ARRAY else assign(variable)


def while_loop(
    cond: Callable[..., Variable],
    body: Callable[..., Any],
    loop_vars: Sequence[Any],
    is_test: bool = False,
    name: str | None = None,
) -> list[Any]:
    """Repeats `loop_vars = body(*loop_vars)` while `cond(*loop_vars)`, and returns the last values.

    Tensors that were passed in keep their values. Arrays are written in place.
    """
    if not isinstance(loop_vars, list | tuple) or not loop_vars:
        raise InvalidValueError(
            f"while_loop: loop_vars must be a list of some, but got {loop_vars!r}"
        )
    state: list[Any] = _map_nested(_copy, loop_vars)
    first = cond(*state)
    _check_condition("while_loop", first)
    going = assign(first)
    with While(going, is_test, name).block():
        results = body(*state)
        if not isinstance(results, list | tuple):
            results = [results]
        # All results are copied before any is written back: one may be another's old value.
        _map_nested(_write_back, state, _map_nested(_copy, results))
        assign(cond(*state), going)
    return state


def create_array(dtype: DType) -> Variable:
    """An empty array of tensors."""
    return Layer("array").temporary(dtype=dtype, type=VarType.LOD_TENSOR_ARRAY)


def _check_array(layer: str, array: Any) -> None:
    if not isinstance(array, Variable) or array.type != VarType.LOD_TENSOR_ARRAY:
        raise InvalidTypeError(f"{layer}: expected a variable from create_array, but got {array!r}")


def array_write(x: Variable, i: Variable, array: Variable | None = None) -> Variable:
    """Makes x element i of the array, by default a new one, and returns the array."""
    layer = Layer("array_write")
    if array is None:
        array = layer.temporary(type=VarType.LOD_TENSOR_ARRAY)
    _check_array("array_write", array)
    return layer.call("write_to_array", {"X": x, "I": i, "Array": array}, out=array)


def array_read(array: Variable, i: Variable) -> Variable:
    """Element i of the array."""
    _check_array("array_read", array)
    layer = Layer("array_read")
    return layer.call(
        "read_from_array", {"X": array, "I": i}, out=layer.temporary(dtype=array.dtype)
    )


def array_length(array: Variable) -> Variable:
    """One more than the highest index written, as int64 of shape [1]."""
    _check_array("array_length", array)
    return without_gradient(simple("lod_array_length", array))
