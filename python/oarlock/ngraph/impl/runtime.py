"""Backends, which are places, and the tensors that a compiled Function reads and writes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oarlock import _core, registry
from oarlock._places import CPUPlace, CUDAPlace, CustomPlace, MKLDNNPlace, Place
from oarlock.errors import Error, StateError
from oarlock.ngraph.exceptions import UserInputError
from oarlock.ngraph.impl._function import Function
from oarlock.ngraph.impl._node import Node
from oarlock.ngraph.impl._programs import Programs
from oarlock.ngraph.impl._shapes import PartialShape, Shape
from oarlock.ngraph.impl._types import Type, dtype_of, type_of

__all__ = ["Backend", "Executable", "Tensor"]

_ON_THE_CPU = ("CPU", "INTERPRETER", "IE", "IE:CPU")


def _place_of(backend: str) -> Place:
    name, _, number = str(backend).partition(":")
    if str(backend).upper() in _ON_THE_CPU:
        return CPUPlace()
    if name.upper() == "MKLDNN" and not number:
        return MKLDNNPlace()
    if not number or number.isdecimal():
        if name.upper() in ("GPU", "CUDA"):
            return CUDAPlace(int(number or 0))
        if known := [each for each in registry.places() if each.lower() == name.lower()]:
            return CustomPlace(known[0], int(number or 0))
    raise StateError(
        f"expected a backend among {Backend.get_registered_devices()}, but got {backend!r}"
    )


class Tensor:
    """Elements on the host. A run copies them to the backend's place, and back."""

    def __init__(self, element_type: Type, shape: PartialShape) -> None:
        self.element_type, self._bounds = type_of(element_type), shape
        self._array = np.zeros(shape.get_min_shape(), dtype_of(element_type))

    @property
    def shape(self) -> Shape:
        return Shape(self._array.shape)

    @property
    def element_count(self) -> int:
        return math.prod(self.shape)

    def _spans(self, memory: Any, counts: Sequence[int]) -> tuple[memoryview, memoryview]:
        offset, size = (0, *counts)[-2:]
        ours, theirs = self._array.reshape(-1).view(np.uint8).data, memoryview(memory).cast("B")
        if min(offset, size) < 0 or offset + size > len(ours) or size > len(theirs):
            raise UserInputError(
                f"expected a part of the tensor's {len(ours)} bytes and the array's {len(theirs)}, "
                f"but got {size} bytes at {offset}"
            )
        return ours[offset : offset + size], theirs[:size]

    def write(self, memory: Any, *counts: int) -> None:
        """Takes `util.numpy_to_c(array)`, perhaps an offset, and the number of bytes."""
        ours, theirs = self._spans(memory, counts)
        ours[:] = theirs

    def read(self, memory: Any, *counts: int) -> None:
        ours, theirs = self._spans(memory, counts)
        theirs[:] = ours


class Executable:
    def __init__(self, function: Function, place: Place) -> None:
        self._function, self._programs = function, Programs(function, place)

    def _run(self, arrays: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        for parameter, array in zip(self._parameters_for(arrays), arrays):
            shape, dtype = parameter.get_output_partial_shape(0), parameter._value(0).dtype
            if array.dtype != dtype or not shape.relaxes(PartialShape(array.shape)):
                raise UserInputError(
                    f"the parameter '{parameter.name}' must be {dtype}{shape}, "
                    f"but got {array.dtype}{list(array.shape)}"
                )
        try:
            return self._programs.run(arrays)
        except MemoryError:
            raise
        except Error as error:
            raise StateError(str(error)) from error

    def _parameters_for(self, values: Sequence[Any]) -> list[Node]:
        parameters = self._function.get_parameters()
        if len(values) != len(parameters):
            names = [each.name for each in parameters]
            raise UserInputError(f"expected values for {names}, but got {len(values)}")
        return parameters

    def call(self, outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> bool:
        results = self._run([tensor._array for tensor in inputs])
        if len(outputs) != len(results) or any(
            tensor._array.dtype != result.dtype
            or not tensor._bounds.relaxes(PartialShape(result.shape))
            for tensor, result in zip(outputs, results)
        ):
            raise UserInputError(
                f"expected tensors for {[f'{r.dtype}{list(r.shape)}' for r in results]}, "
                f"but got {[f'{t._array.dtype}{t._bounds}' for t in outputs]}"
            )
        for tensor, result in zip(outputs, results):
            tensor._array = result
        return True

    call_with_validate = call


class Backend:
    """By a name such as "CPU", "MKLDNN", "GPU:1" or a plug-in's."""

    def __init__(self, name: str) -> None:
        self.place = _place_of(name)
        # It raises if the place is not there.
        _core.Executor(self.place)

    @staticmethod
    def create(name: str) -> Backend:
        return Backend(name)

    create_dynamic = create

    @staticmethod
    def get_registered_devices() -> list[str]:
        return list(dict.fromkeys([*_ON_THE_CPU, *map(str.upper, registry.places())]))

    def create_tensor(self, element_type: Type, shape: Iterable[int]) -> Tensor:
        return Tensor(element_type, PartialShape(Shape(shape)))

    def create_dynamic_tensor(self, element_type: Type, shape: PartialShape) -> Tensor:
        return Tensor(element_type, shape)

    def compile(self, function: Function) -> Executable:
        return Executable(function, self.place)
