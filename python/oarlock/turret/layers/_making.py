"""Adds a layer to a network. Its lowering sees the batch as axis 0."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from oarlock._graph import moves
from oarlock._graph.deferred import Lower, Step, Value
from oarlock._graph.tensor import Tensor as Lowered
from oarlock.errors import InvalidValueError, StateError
from oarlock.turret._checks import instance, whole
from oarlock.turret.foundational import DataType, DimensionType
from oarlock.turret.graph import NetworkDefinition, Tensor, check_sizes, labels_of

Pair = int | Sequence[int]
Labels = Sequence[DimensionType]


class Layer:
    """Checks a layer's arguments in its name, and then makes it."""

    def __init__(self, name: str, *inputs: Tensor | None, least_rank: int = 0) -> None:
        self.name, self.inputs = name, inputs
        first = instance(f"{name}: the input", inputs[0] if inputs else None, Tensor)
        self.network: NetworkDefinition = first.network
        self.shape, self.labels = first.dimensions.shape, labels_of(first)
        for each in inputs:
            if (
                each is not None
                and instance(f"{name}: an input", each, Tensor).network is not self.network
            ):
                raise InvalidValueError(f"{name}: expected tensors of one network, but got two")
        self.require(len(self.shape) >= least_rank, f"{least_rank} dimensions or more", first)

    @classmethod
    def of_reals(cls, name: str, *inputs: Tensor, least_rank: int = 0) -> Layer:
        layer = cls.of_all(name, *inputs, least_rank=least_rank)
        layer.require_reals(*inputs)
        return layer

    @classmethod
    def of_all(cls, name: str, *inputs: Tensor, least_rank: int = 0) -> Layer:
        """None of the inputs is optional."""
        given = (instance(f"{name}: an input", each, Tensor) for each in inputs)
        return cls(name, *given, least_rank=least_rank)

    def require(self, holds: bool, expected: str, got: object) -> None:
        if not holds:
            raise StateError(f"{self.name}: expected {expected}, but got {got}")

    def require_reals(self, *tensors: Tensor | None) -> None:
        for each in filter(None, tensors):
            self.require(each.type is not DataType.INT32, "FLOAT or HALF", each)

    def require_integers(self, what: str, tensor: Tensor) -> None:
        self.require(tensor.type is DataType.INT32, f"{what} of INT32", tensor)

    def whole(self, what: str, given: object, least: int | None = None) -> int:
        number = whole(f"{self.name}: {what}", given)
        self.require(least is None or number >= least, f"a {what} of {least} or more", given)
        return number

    def pair(self, what: str, given: Any, least: int | None = None) -> list[int]:
        both = list(given) if isinstance(given, Iterable) else [given] * 2
        if len(both) != 2:
            raise InvalidValueError(
                f"{self.name}: {what} must be an int or (h, w), but got {given}"
            )
        return [self.whole(what, each, least) for each in both]

    def axis(self, given: object) -> int:
        """Of a sample. Negative ones count from the end."""
        axis, rank = whole(f"{self.name}: an axis", given), len(self.shape)
        self.require(-rank <= axis < rank, f"an axis of {self.inputs[0]}", axis)
        return axis % rank

    def axes(self, given: Any) -> list[int]:
        listed = sorted(set(map(self.axis, given if isinstance(given, Iterable) else [given])))
        self.require(bool(listed), "an axis or more", given)
        return listed

    def weights(self, what: str, given: object, *shape: int | str, is_exact: bool = False) -> Value:
        array = self.network._weights(f"{self.name}: {what}", given, shape, is_exact)
        return Step(what).add_constant(array)

    def optional(self, what: str, given: object, *shape: int) -> Value | None:
        return None if given is None else self.weights(what, given, *shape)

    def make_all(
        self,
        lower: Lower,
        *weights: Value | None,
        labels: Labels | None = None,
        role: str | None = None,
    ) -> list[Tensor]:
        step = Step(
            self.name, [*(each._value if each else None for each in self.inputs), *weights], lower
        )
        step.owner = role
        step.infer()
        made = [
            Tensor(self.network, v, self.labels if labels is None else labels) for v in step.outputs
        ]
        for tensor in made:
            check_sizes(f"{self.name}: the result for {self.inputs[0]}", tensor.dimensions)
        return made

    def make(self, lower: Lower, *weights: Value | None, **options: Any) -> Tensor:
        return self.make_all(lower, *weights, **options)[0]


def reshaped(x: Lowered, sizes: Sequence[int], like: Lowered | None = None) -> Lowered:
    """To the batch of `like`, by default its own, of samples of these sizes."""
    batch = moves.size_of(like or x, 0)
    return x.builder.refine(moves.reshape(x, [batch, *sizes]), [-1, *sizes])


def one_batch(*xs: Lowered | None) -> list[Any]:
    """What all samples share is repeated for each, unless they share it all."""
    batched = next((x for x in xs if x and x.dims[0] != 1), None)
    if batched is None:
        return list(xs)
    size = moves.size_of(batched, 0)
    return [moves.expand(x, [size, *x.dims[1:]]) if x and x.dims[0] == 1 else x for x in xs]
