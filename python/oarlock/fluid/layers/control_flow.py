"""Loops, and the arrays that collect their results."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from oarlock._dtypes import DType, VarType
from oarlock.errors import InvalidTypeError, InvalidValueError
from oarlock.fluid._variable import Variable
from oarlock.fluid.layers import _blocks
from oarlock.fluid.layers._helper import Layer, simple, without_gradient
from oarlock.fluid.layers.tensor import assign


class While:
    """Repeats what is built under `with loop.block():` for as long as `cond` holds.

    The block hands on its results, `cond` among them, by writing variables made before it.
    """

    def __init__(self, cond: Variable, is_test: bool = False, name: str | None = None) -> None:
        _blocks.check_condition("While", cond)
        self._cond = cond
        self._is_test = is_test

    @contextlib.contextmanager
    def block(self) -> Iterator[None]:
        with self._cond.block.program._child_block() as body:
            yield
        _blocks.append_owner("while", body, self._cond, {"is_test": self._is_test})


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
    state: list[Any] = _blocks.copied("while_loop", list(loop_vars))
    first = cond(*state)
    _blocks.check_condition("while_loop", first)
    going = assign(first)
    with While(going, is_test, name).block():
        results = body(*state)
        if not isinstance(results, list | tuple):
            results = [results]
        _blocks.write_back("while_loop", state, results)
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


def tensor_array_to_tensor(
    input: Variable, axis: int = 1, name: str | None = None, use_stack: bool = False
) -> tuple[Variable, Variable]:
    """The array's elements joined or stacked, and the size of each along `axis`."""
    _check_array("tensor_array_to_tensor", input)
    layer = Layer("tensor_array_to_tensor", name)
    given = {"Out": layer.temporary(dtype=input.dtype)}
    outputs = layer.append(layer.key, {"X": input}, {"axis": axis, "use_stack": use_stack}, **given)
    return outputs["Out"], outputs["OutIndex"]


def is_empty(x: Variable, cond: Variable | None = None) -> Variable:
    """Whether x has no element."""
    return simple("is_empty", x, out=cond)
