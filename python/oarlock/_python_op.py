"""Ops whose kernels are Python functions of NumPy arrays."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from oarlock import _core, _dtypes
from oarlock.errors import (
    InvalidTypeError,
    InvalidValueError,
    OutOfMemoryError,
    OutOfRangeError,
    StateError,
)

Arrays: TypeAlias = dict[str, NDArray[Any]]
Attrs: TypeAlias = dict[str, Any]
Forward: TypeAlias = Callable[[Arrays, Attrs], Mapping[str, Any]]
Backward: TypeAlias = Callable[[Arrays, Arrays, Arrays, Attrs], Mapping[str, Any]]
InferShape: TypeAlias = Callable[[dict[str, "TensorSpec"], Attrs], Mapping[str, Any]]

_GRAD = "@GRAD"
_RAISED_AS = (
    (IndexError, OutOfRangeError),
    (ValueError, InvalidValueError),
    (TypeError, InvalidTypeError),
    (MemoryError, OutOfMemoryError),
    (Exception, StateError),
)


class TensorSpec(tuple[int, ...]):
    """A shape, with -1 for an unknown size, that also has an array's `shape`, `ndim`, `dtype`."""

    dtype: np.dtype[Any]

    def __new__(cls, shape: Sequence[int], dtype: _dtypes.DType) -> TensorSpec:
        spec = super().__new__(cls, shape)
        spec.dtype = _dtypes.to_numpy(dtype)
        return spec

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self)

    @property
    def ndim(self) -> int:
        return len(self)


def register_op(
    op_type: str,
    inputs: Sequence[str],
    outputs: Sequence[str],
    forward: Forward,
    backward: Backward | None = None,
    attrs: Mapping[str, Any] | None = None,
    infer_shape: InferShape | None = None,
) -> None:
    """Adds an op type that works in `ops`, Operator, OpTest and Programs like any other.

    `forward(inputs, attrs)` returns the outputs, and `backward(inputs, outputs, output_grads,
    attrs)` the inputs' gradients, each a dict of arrays by slot. `attrs` gives each attribute's
    default, and so its type. `infer_shape(inputs, attrs)` maps TensorSpecs to a shape or a
    TensorSpec for each output; without it, they are all like the first input.
    """
    if not isinstance(op_type, str) or not op_type.replace(".", "_").isidentifier():
        raise InvalidValueError(f"an op type must be a name such as 'my_op', but got {op_type!r}")
    if not isinstance(attrs, Mapping | None):
        raise InvalidTypeError(f"op '{op_type}': attrs must be a dict, but got {attrs!r}")
    _check_names(op_type, inputs, outputs, attrs or {})
    functions = {"forward": forward, "backward": backward, "infer_shape": infer_shape}
    for name, function in functions.items():
        if not callable(function) and (function is not None or name == "forward"):
            raise InvalidTypeError(f"op '{op_type}': {name} must be callable, but got {function!r}")
    if not inputs and (infer_shape is None or backward is not None):
        raise InvalidValueError(
            f"op '{op_type}' has no input, so it needs infer_shape and no backward"
        )
    op = _PythonOp(tuple(inputs), tuple(outputs), forward, backward, infer_shape)
    doc = (forward.__doc__ or "An op written in Python.").strip().partition("\n")[0]
    callbacks = (op.infer, op.run_forward, op.run_backward if backward else None)
    _core.register_python_op(op_type, doc, op.inputs, op.outputs, dict(attrs or {}), callbacks)


def _check_names(op_type: str, inputs: Any, outputs: Any, attrs: Mapping[str, Any]) -> None:
    for side, slots in (("inputs", inputs), ("outputs", outputs)):
        if not isinstance(slots, list | tuple):
            raise InvalidTypeError(
                f"op '{op_type}': {side} must be a list of names, but got {slots!r}"
            )
    # They share the keywords of Operator.
    names = [*inputs, *outputs, *attrs]
    if not all(isinstance(n, str) and n.isidentifier() and names.count(n) == 1 for n in names):
        raise InvalidValueError(
            f"op '{op_type}': its slots and attributes must be distinct names, but got {names}"
        )


@dataclass(frozen=True)
class _PythonOp:
    """What the C++ side calls. That adds the op's name and the user's line to an error."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    forward: Forward
    backward: Backward | None
    infer_shape: InferShape | None

    def infer(self, inputs: dict[str, Any], attrs: Attrs) -> dict[str, tuple[int, list[int]]]:
        if self.infer_shape is None:
            return dict.fromkeys(self.outputs, inputs[self.inputs[0]])
        specs = {slot: TensorSpec(shape, code) for slot, (code, shape) in inputs.items()}
        default = inputs[self.inputs[0]][0] if self.inputs else _dtypes.VarType.FP32
        given = _call("infer_shape", self.infer_shape, (specs, attrs), self.outputs, self.outputs)
        return {slot: _described(slot, given[slot], default) for slot in self.outputs}

    def run_forward(self, inputs: Arrays, outputs: Arrays, attrs: Attrs) -> None:
        results = _call("forward", self.forward, (inputs, attrs), self.outputs, self.outputs)
        hint = " Without infer_shape, it is like the first input." if not self.infer_shape else ""
        for slot, output in outputs.items():
            store_result(f"forward must give {slot}", results[slot], output, hint)

    def run_backward(self, given: Arrays, gradients: Arrays, attrs: Attrs) -> None:
        assert self.backward
        inputs = {slot: given[slot] for slot in self.inputs}
        outputs = {slot: given[slot] for slot in self.outputs}
        arrived = {
            slot: given[slot + _GRAD] if slot + _GRAD in given else np.zeros_like(output)
            for slot, output in outputs.items()
        }
        results = _call("backward", self.backward, (inputs, outputs, arrived, attrs), self.inputs)
        for name, gradient in gradients.items():
            slot = name.removesuffix(_GRAD)
            if results.get(slot) is None:
                gradient[...] = 0
            else:
                store_result(f"backward must give the gradient of {slot}", results[slot], gradient)


def call_user(role: str, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    """Its exception becomes one of ours, so that the op is named."""
    try:
        return function(*arguments)
    except Exception as error:
        kind = next(ours for builtin, ours in _RAISED_AS if isinstance(error, builtin))
        raise kind(f"its {role} raised {type(error).__name__}: {error}") from error


def _call(
    role: str,
    function: Callable[..., Any],
    arguments: tuple[Any, ...],
    allowed: tuple[str, ...],
    required: tuple[str, ...] = (),
) -> Mapping[str, Any]:
    results = call_user(role, function, arguments)
    if not isinstance(results, Mapping):
        raise InvalidTypeError(
            f"its {role} must return a dict by slot, but got {type(results).__name__}"
        )
    if not set(required) <= set(results) <= set(allowed):
        raise InvalidValueError(
            f"its {role} must return the slots {list(allowed)}, but got {list(results)}"
        )
    return results


def _described(slot: str, given: Any, default: int) -> tuple[int, list[int]]:
    shape = getattr(given, "shape", given)
    if not isinstance(shape, list | tuple) or not all(
        isinstance(size, numbers.Integral) for size in shape
    ):
        raise InvalidTypeError(
            f"its infer_shape must give {slot} a shape or a TensorSpec, but got {given!r}"
        )
    return _dtypes.to_var_type(getattr(given, "dtype", default)), [int(size) for size in shape]


def store_result(duty: str, result: Any, target: NDArray[Any], hint: str = "") -> None:
    try:
        array = np.asarray(result)
    except ValueError as error:
        raise InvalidValueError(f"its {duty} as an array, but got {result!r}") from error

    def problem() -> str:
        return (
            f"its {duty} as {target.dtype}{list(target.shape)}, "
            f"but got {array.dtype}{list(array.shape)}.{hint}"
        )

    if array.shape != target.shape:
        raise InvalidValueError(problem())
    # NumPy widens results by accident, which is harmless. A narrower float has lost digits.
    lost_digits = array.dtype.kind in "fc" and array.real.itemsize < target.real.itemsize
    if lost_digits or not np.can_cast(array.dtype, target.dtype, "same_kind"):
        raise InvalidTypeError(problem())
    with np.errstate(over="ignore"):
        target[...] = array
    if target.dtype.kind in "iu" and not np.array_equal(target, array):
        raise InvalidValueError(f"{problem()} Some of its values do not fit.")
