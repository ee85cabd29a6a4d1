"""Appends ops to a Program, or runs them at once if all their inputs are constants."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from oarlock import _core, _dtypes, registry
from oarlock._graph.tensor import UINT8, DType, Tensor, is_narrow, stored_type
from oarlock._places import CPUPlace
from oarlock.errors import InvalidTypeError
from oarlock.fluid.framework import Program

# A constant of so many elements is an op, which a Plan can read. A larger one is in the Scope.
MOST_INLINE = 32

# These do not look at the elements of their first input.
_MOVES = {
    *(f"prim.{name}" for name in ("reshape_to", "regroup", "expand", "slice_by", "pad_by", "take")),
    *("prim.concat", "prim.transpose", "prim.where", "prim.shape", "assign", "take_along_axis"),
}

Input: TypeAlias = Tensor | Sequence[Tensor] | None

_schema = functools.cache(registry.schema)
_code_of = functools.cache(_dtypes.to_var_type)
_numpy_type = functools.cache(_dtypes.to_numpy)


def code_of(dtype: DType) -> int:
    return int(_code_of(stored_type(dtype)))


class Builder:
    """Its own variables' names begin with `prefix`. `origin` tells errors where an op is from."""

    def __init__(self, prefix: str) -> None:
        self.program = Program()
        self.block = self.program.desc.block(0)
        self.origin = ""
        # The values of the persistable variables.
        self.stored: dict[str, _core.LoDTensor] = {}
        self._names = (f"{prefix}{number}" for number in itertools.count())

    def fresh_name(self) -> str:
        return next(self._names)

    def constant(
        self, value: ArrayLike | _core.LoDTensor, dtype: DTypeLike | None = None
    ) -> Tensor:
        if not isinstance(value, _core.LoDTensor):
            array = np.asarray(value, dtype)
            if array.size <= MOST_INLINE and array.dtype.kind != "c":
                return Tensor(self, array.dtype, array.shape, value=array)
            value, dtype = as_stored(array), array.dtype
        kind = np.dtype(_numpy_type(value._dtype()) if dtype is None else dtype)
        dims = value.shape()
        if math.prod(dims) <= MOST_INLINE and kind.kind != "c":
            return Tensor(self, kind, dims, value=np.array(value).view(kind))
        return Tensor(self, kind, dims, self.fresh_name(), value)

    def feed(self, name: str, dtype: DType, dims: Iterable[int]) -> Tensor:
        tensor = Tensor(self, dtype, dims, name, feeds=frozenset([name]))
        declared = self.declare(tensor)
        declared.set_need_check_feed(True)
        declared.set_stop_gradient(True)
        return tensor

    def parameter(self, name: str, initial: Tensor) -> Tensor:
        tensor = Tensor(self, initial.dtype, initial.dims, name)
        tensor.initial = initial
        declared = self.declare(tensor)
        declared.set_persistable(True)
        declared.set_is_parameter(True)
        self.stored[name] = _lod_tensor(initial)
        return tensor

    def declare(self, tensor: Tensor, block: _core.BlockDesc | None = None) -> _core.VarDesc:
        declared = (block or self.program.desc.block(0)).var(tensor.name)
        declared.set_dtype(code_of(tensor.dtype))
        declared.set_shape(tensor.dims)
        return declared

    def refine(self, tensor: Tensor, dims: Iterable[int]) -> Tensor:
        """Notes sizes of an op's result that its InferShape could not tell."""
        if not tensor.is_constant:
            tensor.dims = tuple(max(pair) for pair in zip(tensor.dims, dims, strict=True))
            self.block.var(tensor.name).set_shape(tensor.dims)
        return tensor

    def name_of(self, tensor: Tensor) -> str:
        """The variable that holds it for the next op."""
        if tensor.value is None:
            return tensor.name
        if isinstance(tensor.value, np.ndarray):
            # Anew for each reader, which may be in another segment of the Plan.
            name = self.fresh_name()
            self.append("prim.constant", {}, {"Out": [name]}, _spelled_out(tensor))
            return name
        if tensor.name not in self.stored:
            self.stored[tensor.name] = tensor.value
            declared = self.declare(tensor)
            declared.set_persistable(True)
            declared.set_stop_gradient(True)
        return tensor.name

    def append(
        self,
        op_type: str,
        inputs: dict[str, list[str]],
        outputs: dict[str, list[str]],
        attrs: dict[str, Any],
    ) -> None:
        desc = _core.OpDesc(op_type, inputs, outputs, attrs, self.origin)
        self.block._insert_checked(self.block.op_size(), desc)

    def assign(self, name: str, tensor: Tensor) -> None:
        self.append("assign", {"X": [self.name_of(tensor)]}, {"Out": [name]}, {})

    def call(self, op_type: str, *inputs: Input, folds: bool = True, **attrs: Any) -> Tensor:
        return self.call_all(op_type, *inputs, folds=folds, **attrs)[0]

    def call_all(
        self,
        op_type: str,
        *inputs: Input,
        folds: bool = True,
        count: int | None = None,
        **attrs: Any,
    ) -> list[Tensor]:
        """Takes the inputs in the order of the op's slots. Gives so many outputs, but no lists."""
        schema = _schema(op_type)
        given = {
            slot.name: [each] if isinstance(each, Tensor) else each
            for slot, each in zip(schema.inputs, inputs)
            if each is not None
        }
        tensors = [tensor for each in given.values() for tensor in each]
        narrow = next((tensor.dtype for tensor in tensors if is_narrow(tensor.dtype)), None)
        if narrow is not None and op_type not in _MOVES:
            raise InvalidTypeError(f"{narrow.name} can be moved and cast, but not computed with")
        outputs = {
            slot.name: [self.fresh_name()] for slot in schema.outputs[:count] if not slot.list
        }
        if folds and not schema.random and all(tensor.is_constant for tensor in tensors):
            results = self._compute(op_type, given, outputs, attrs)
        else:
            names = {slot: [self.name_of(t) for t in each] for slot, each in given.items()}
            self.append(op_type, names, outputs, attrs)
            feeds = frozenset().union(*(tensor.feeds for tensor in tensors))
            results = [self.variable(name, feeds) for (name,) in outputs.values()]
        if narrow is not None and results[0].dtype == UINT8:
            results[0].dtype = narrow
        return results

    def variable(self, name: str, feeds: frozenset[str]) -> Tensor:
        declared = self.block.var(name)
        return Tensor(self, _numpy_type(declared.dtype()), declared.shape(), name, feeds=feeds)

    def _compute(
        self,
        op_type: str,
        given: dict[str, Sequence[Tensor]],
        outputs: dict[str, list[str]],
        attrs: dict[str, Any],
    ) -> list[Tensor]:
        scope = _core.Scope()
        names = {slot: [f"{slot} {i}" for i in range(len(each))] for slot, each in given.items()}
        for slot, each in given.items():
            for name, tensor in zip(names[slot], each):
                scope.var(name).get_tensor()._share_data_with(_lod_tensor(tensor))
        desc = _core.OpDesc(op_type, names, outputs, attrs, self.origin)
        _core.Operator(desc).run(scope, CPUPlace())
        return [self.constant(scope.var(name).get_tensor()) for (name,) in outputs.values()]

    @contextlib.contextmanager
    def child_block(self) -> Iterator[_core.BlockDesc]:
        outer, origin = self.block, self.origin
        self.block = self.program.desc.append_block(outer)
        try:
            yield self.block
        finally:
            self.block, self.origin = outer, origin


def as_stored(array: np.ndarray[Any, Any]) -> _core.LoDTensor:
    tensor = _core.LoDTensor()
    tensor.set(array.view(stored_type(array.dtype)))
    return tensor


def _lod_tensor(constant: Tensor) -> _core.LoDTensor:
    value = constant.value
    return value if isinstance(value, _core.LoDTensor) else as_stored(constant.array())


def _spelled_out(constant: Tensor) -> dict[str, Any]:
    array = constant.array().view(stored_type(constant.dtype)).ravel()
    name, wide = ("ints", np.int64) if array.dtype.kind in "biu" else ("floats", np.float64)
    return {
        "shape": constant.dims,
        "dtype": code_of(array.dtype),
        name: array.astype(wide).tolist(),
    }
