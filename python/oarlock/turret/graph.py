"""A network that is being defined.

Its values have the batch as a first axis: free, or of size 1 where all samples share the value.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oarlock._graph.deferred import Step, Value
from oarlock._graph.tensor import FLOAT32
from oarlock.errors import InvalidValueError, StateError
from oarlock.turret._checks import instance, numbers_in
from oarlock.turret.foundational import DataType, Dimensions, DimensionType

__all__ = ["Binding", "Bindings", "NetworkDefinition", "Tensor"]


@dataclass(frozen=True)
class Binding:
    """An input or an output."""

    name: str
    index: int
    is_input: bool
    type: DataType
    dimensions: Dimensions


class Bindings:
    """By index or by name. Inputs come first."""

    def __init__(self, bindings: Iterable[Binding]) -> None:
        self._named = {binding.name: binding for binding in bindings}

    def __len__(self) -> int:
        return len(self._named)

    def __iter__(self) -> Iterator[Binding]:
        return iter(self._named.values())

    def __contains__(self, key: object) -> bool:
        return key in self._named or key in self._named.values()

    def __getitem__(self, key: int | str) -> Binding:
        if isinstance(key, int | np.integer):
            return list(self)[key]
        if key not in self._named:
            raise KeyError(f"expected a binding among {list(self._named)}, but got {key!r}")
        return self._named[key]


class Tensor:
    """What an input, a constant or a layer gives."""

    def __init__(
        self,
        network: NetworkDefinition,
        value: Value,
        labels: Iterable[DimensionType],
        type: DataType | None = None,
    ) -> None:
        assert value.dims is not None
        self._network, self._value = network, value
        self._dimensions = Dimensions(zip(value.dims[1:], labels, strict=True))
        self._type = type or (DataType.FLOAT if value.dtype == FLOAT32 else DataType.INT32)

    @property
    def network(self) -> NetworkDefinition:
        return self._network

    @property
    def dimensions(self) -> Dimensions:
        return self._dimensions

    @property
    def type(self) -> DataType:
        return self._type

    @property
    def is_network_input(self) -> bool:
        return self in self._network._inputs.values()

    @property
    def is_network_output(self) -> bool:
        return self in self._network._outputs.values()

    @property
    def broadcast_across_batch(self) -> bool:
        return is_shared(self._value)

    def __repr__(self) -> str:
        return f"{self.type}{list(self.dimensions.shape)}"


def is_shared(value: Value) -> bool:
    return value.dims is not None and value.dims[0] == 1


def labels_of(tensor: Tensor) -> list[DimensionType]:
    return [each.type for each in tensor.dimensions]


def check_sizes(what: str, dimensions: Dimensions) -> None:
    if any(size < 1 for size in dimensions.shape):
        raise StateError(f"{what} must have sizes of 1 or more, but has {list(dimensions.shape)}")


class NetworkDefinition:
    """From `InferenceEngineBuilder.create_network`."""

    def __init__(self, builder: object, dtype: DataType) -> None:
        if instance("create_network: dtype", dtype, DataType) is DataType.INT32:
            raise InvalidValueError("expected a network of FLOAT, HALF or INT8, but got INT32")
        self._builder, self._dtype = builder, dtype
        self._inputs: dict[str, Tensor] = {}
        self._outputs: dict[str, Tensor] = {}
        # Plug-ins without outputs, which run though nothing reads them.
        self._sinks: list[Step] = []
        self._kept: list[object] = []

    @property
    def dtype(self) -> DataType:
        return self._dtype

    @property
    def weight_type(self) -> DataType:
        return DataType.HALF if self._dtype is DataType.HALF else DataType.FLOAT

    @property
    def input_bindings(self) -> dict[str, Binding]:
        return {binding.name: binding for binding in self._bindings() if binding.is_input}

    def add_input(
        self, name: str, type: DataType, dims: Dimensions, broadcast_across_batch: bool = False
    ) -> Tensor:
        """One that is broadcast is read from the first sample of its buffer."""
        what = f"the input {instance('add_input: name', name, str)!r}"
        check_sizes(what, instance(f"{what}: dims", dims, Dimensions))
        if instance(f"{what}: type", type, DataType) is DataType.INT8:
            raise StateError(f"{what} must be FLOAT, HALF or INT32, even in an INT8 network")
        if name in self._inputs or name in self._outputs:
            raise StateError(f"{what} needs a name of its own, but the network has that one")
        dtype = np.dtype(np.int32) if type is DataType.INT32 else FLOAT32
        value = Step(what).add_output(dtype, [1 if broadcast_across_batch else -1, *dims.shape])
        self._inputs[name] = Tensor(self, value, (each.type for each in dims), type)
        return self._inputs[name]

    def add_constant(self, weights: ArrayLike, dims: Dimensions | None = None) -> Tensor:
        if dims is None:
            shape = numbers_in("add_constant: weights", weights).shape
            dims = Dimensions((size, DimensionType.SPATIAL) for size in shape)
        instance("add_constant: dims", dims, Dimensions)
        array = self._weights("add_constant: weights", weights, dims.shape)
        check_sizes("a constant", dims)
        value = Step("a constant").add_constant(array[np.newaxis])
        return Tensor(self, value, (each.type for each in dims), self.weight_type)

    def mark_output(self, name: str, tensor: Tensor) -> None:
        what = f"the output {instance('mark_output: name', name, str)!r}"
        if instance(what, tensor, Tensor).network is not self:
            raise InvalidValueError(f"{what} must be a tensor of this network, but is another's")
        if name in self._inputs or self._outputs.setdefault(name, tensor) is not tensor:
            raise InvalidValueError(f"{what} needs a name of its own, but the network has that one")

    def add_plugin(self, plugin: object) -> None:
        """Keeps it alive."""
        self._kept.append(plugin)

    def add_resource(self, resource: object) -> None:
        """Keeps it alive."""
        self._kept.append(resource)

    def _bindings(self) -> Bindings:
        return Bindings(
            Binding(name, index, name in self._inputs, tensor.type, tensor.dimensions)
            for index, (name, tensor) in enumerate((self._inputs | self._outputs).items())
        )

    def _weights(
        self, what: str, given: object, shape: Sequence[int | str], is_exact: bool = False
    ) -> NDArray[Any]:
        """As float32, by way of the weight type unless exact. A word in the shape fits any size."""
        array = numbers_in(what, given)
        sizes = zip(shape, array.shape)
        if array.ndim != len(shape) or any(isinstance(a, int) and a != b for a, b in sizes):
            raise InvalidValueError(
                f"{what} must have the shape [{', '.join(map(str, shape))}], "
                f"but got {list(array.shape)}"
            )
        kind = DataType.FLOAT if is_exact else self.weight_type
        try:
            with np.errstate(over="raise"):
                return array.astype(kind.nptype, copy=False).astype(FLOAT32, copy=False)
        except FloatingPointError:
            raise InvalidValueError(
                f"{what} must fit {kind}, but reach {np.abs(array).max()}"
            ) from None
