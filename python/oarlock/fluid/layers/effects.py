"""Layers that run for their effects, even if nothing reads their results."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oarlock._core import LoDTensor
from oarlock._python_op import TensorSpec, call_user, store_result
from oarlock.errors import InvalidTypeError, InvalidValueError, StateError
from oarlock.fluid._variable import Variable
from oarlock.fluid.layers._helper import Layer

Variables = Variable | Sequence[Variable] | None
_Tensors = Mapping[str, list[Any]]


def Print(
    input: Variable,
    first_n: int = -1,
    message: str | None = None,
    summarize: int = 20,
    print_tensor_name: bool = True,
    print_tensor_type: bool = True,
    print_tensor_shape: bool = True,
    print_tensor_layout: bool = True,
    print_tensor_lod: bool = True,
    print_phase: str = "both",
) -> Variable:
    """`input` itself, which is printed when it is computed, as is the result's gradient."""
    attrs = {
        "first_n": first_n,
        "message": message or "",
        "summarize": summarize,
        "print_tensor_name": print_tensor_name,
        "print_tensor_type": print_tensor_type,
        "print_tensor_shape": print_tensor_shape,
        "print_tensor_layout": print_tensor_layout,
        "print_tensor_lod": print_tensor_lod,
        "print_phase": print_phase.upper(),
    }
    return Layer("print").call("print", {"In": input}, attrs)


@dataclass(frozen=True)
class _Call:
    forward: Callable[..., Any]
    backward: Callable[..., Any] | None
    outputs: list[TensorSpec]
    # For each input, and then each output.
    is_skipped: list[bool]


_calls: dict[int, _Call] = {}


def py_func(
    func: Callable[..., Any],
    x: Variables,
    out: Variables,
    backward_func: Callable[..., Any] | None = None,
    skip_vars_in_backward_input: Variables = None,
) -> Variables:
    """Has `func(*x)` compute `out`, variables that were made with their dtypes and shapes.

    `backward_func` gets x and out, but for those to skip, and then the gradients of out. It returns
    those of x. None stands for zeros. Both get LoDTensors, and return those or arrays.
    """
    inputs, outputs, skipped = map(_listed, (x, out, skip_vars_in_backward_input))
    if not callable(func) or not (backward_func is None or callable(backward_func)):
        raise InvalidTypeError(f"py_func: expected functions, but got {func!r}, {backward_func!r}")
    names = [variable.name for variable in inputs + outputs]
    skipped_names = [variable.name for variable in skipped]
    if not set(skipped_names) <= set(names):
        raise InvalidValueError(f"py_func: can skip only {names}, but got {skipped_names}")
    # At random, so that a program of another process does not call whatever has its number here.
    while (number := secrets.randbits(31)) in _calls:
        pass
    specs = [TensorSpec(variable.desc.shape(), variable.dtype) for variable in outputs]
    _calls[number] = _Call(func, backward_func, specs, [name in skipped_names for name in names])
    attrs = {
        "forward_callable_id": number,
        "backward_callable_id": number if backward_func else -1,
        "backward_skip_vars": skipped_names,
    }
    Layer("py_func").block.append_op("py_func", {"X": inputs}, {"Out": outputs}, attrs)
    return out


def _listed(given: Variables) -> list[Variable]:
    variables = [] if given is None else given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(variable, Variable) for variable in variables):
        raise InvalidTypeError(f"py_func: expected Variables, but got {given!r}")
    return [variable for variable in variables if isinstance(variable, Variable)]


def _find(attrs: Mapping[str, Any]) -> _Call:
    number = attrs["forward_callable_id"]
    if number not in _calls:
        raise StateError(f"its function {number} was not given to layers.py_func in this process")
    return _calls[number]


def _run_forward(tensors: _Tensors, attrs: Mapping[str, Any]) -> list[LoDTensor]:
    call = _find(attrs)
    results = _results("func", call.forward, tensors["X"], len(call.outputs))
    return [_tensor(f"func must give Out[{i}]", r, call.outputs[i]) for i, r in enumerate(results)]


def _run_backward(tensors: _Tensors, attrs: Mapping[str, Any]) -> list[LoDTensor]:
    call = _find(attrs)
    if call.backward is None:
        raise StateError("a gradient is needed, but layers.py_func was given no backward_func")
    values = zip(tensors["X"] + tensors["Out"], call.is_skipped)
    arguments = [value for value, skipped in values if not skipped] + tensors["Out@GRAD"]
    specs = [TensorSpec(x.shape(), x._dtype()) for x in tensors["X"]]
    results = _results("backward_func", call.backward, arguments, len(specs))
    return [
        _tensor(
            f"backward_func must give the gradient of X[{i}]",
            np.zeros(spec, spec.dtype) if result is None else result,
            spec,
        )
        for i, (result, spec) in enumerate(zip(results, specs))
    ]


def _results(role: str, function: Callable[..., Any], arguments: list[Any], count: int) -> Any:
    returned = call_user(role, function, arguments)
    results = returned if isinstance(returned, list | tuple) else [returned]
    if count and len(results) != count:
        raise InvalidValueError(f"its {role} must return {count} values, but got {len(results)}")
    return results[:count]


def _tensor(duty: str, result: Any, spec: TensorSpec) -> LoDTensor:
    came = result.shape() if isinstance(result, LoDTensor) else np.shape(result)
    # A variable made without a shape takes any.
    sizes = [came[i] if size < 0 and i < len(came) else max(size, 0) for i, size in enumerate(spec)]
    array = np.empty(sizes or came, spec.dtype)
    store_result(duty, result, array)
    tensor = LoDTensor()
    tensor.set(array)
    if isinstance(result, LoDTensor):
        tensor.set_lod(result.lod())
    return tensor
