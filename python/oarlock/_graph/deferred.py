"""Graphs whose shapes are inferred step by step, and which become Programs once they are whole."""

from __future__ import annotations

import collections
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from numpy.typing import NDArray

from oarlock import _core
from oarlock._graph.builder import Builder
from oarlock._graph.tensor import DType, NotStatic, Tensor
from oarlock.errors import Error, StateError

# Takes a Tensor for each input, or None for one that is left out. Gives one, or a sequence.
Lower: TypeAlias = Callable[..., Any]
Inputs: TypeAlias = list[Tensor | None]


class Value:
    """An output of a Step. `dims` is None while even its rank is unknown."""

    def __init__(self, step: Step, dtype: DType, dims: Iterable[int] | None) -> None:
        self.step = step
        self.dtype = dtype
        self.dims = None if dims is None else tuple(dims)
        self.constant: NDArray[Any] | _core.LoDTensor | None = None


class Step:
    """Without `lower`, its outputs are constants, or are given from outside."""

    def __init__(
        self, origin: str, inputs: Sequence[Value | None] = (), lower: Lower | None = None
    ) -> None:
        self.origin = origin
        self.inputs = list(inputs)
        self.outputs: list[Value] = []
        self.lower = lower
        # What stands for it in its front end.
        self.owner: Any = None

    def add_output(self, dtype: DType, dims: Iterable[int] | None) -> Value:
        self.outputs.append(Value(self, dtype, dims))
        return self.outputs[-1]

    def add_constant(self, array: NDArray[Any]) -> Value:
        """Keeps a copy."""
        value = self.add_output(array.dtype, array.shape)
        held = Builder("").constant(array).value
        value.constant = held if isinstance(held, _core.LoDTensor) else array.copy()
        return value

    def infer(self, outline: Lower | None = None) -> None:
        """Adds the outputs that `lower` gives, or that have the types and shapes of `outline`'s."""
        builder, inputs = Builder("trial."), Inputs()
        for value in self.inputs:
            if value is None:
                inputs.append(None)
            elif value.constant is not None:
                inputs.append(builder.constant(value.constant, value.dtype))
            elif value.dims is None:
                raise NotStatic("the rank of an input")
            else:
                inputs.append(builder.feed(builder.fresh_name(), value.dtype, value.dims))
        for result in self.apply(builder, inputs, outline):
            self.add_output(result.dtype, result.dims).constant = None if outline else result.value

    def apply(self, builder: Builder, inputs: Inputs, lower: Lower | None = None) -> list[Tensor]:
        """Whatever does not fit is a RuntimeError that names the step."""
        lower = lower or self.lower
        if lower is None:
            raise StateError(f"the results depend on {self.origin}, which is not among the inputs")
        builder.origin, described = self.origin, [each for each in inputs if each]
        try:
            results = lower(*inputs)
        except MemoryError:
            raise
        except Error as error:
            message = str(error)
            raise StateError(
                message if self.origin in message else f"{self.origin}: {message}"
            ) from None
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise StateError(
                f"{self.origin}: its arguments do not fit its inputs, {described} ({error})"
            ) from error
        return [results] if isinstance(results, Tensor) else list(results)


def in_order(wanted: Iterable[Value], is_known: Callable[[Value], bool]) -> Iterator[Step]:
    """The steps that lead to these values, each after those that it reads."""
    seen: set[Step] = set()
    stack: list[tuple[Step | None, Iterator[Value | None]]] = [(None, iter(wanted))]
    while stack:
        step, remaining = stack[-1]
        value = next((v for v in remaining if v and v.step not in seen and not is_known(v)), None)
        if value is not None:
            seen.add(value.step)
            stack.append((value.step, iter(value.step.inputs)))
            continue
        stack.pop()
        if step is not None:
            yield step


def steps_between(given: Collection[Value], wanted: Iterable[Value]) -> list[Step]:
    return list(in_order(wanted, lambda value: value in given or value.constant is not None))


def replay(
    builder: Builder,
    given: Mapping[Value, Tensor],
    wanted: Sequence[Value],
    adjust: Callable[[Step, Inputs], Inputs] = lambda step, inputs: inputs,
) -> list[Tensor]:
    """Appends the ops from `given` to `wanted`. `adjust` may replace what a step reads."""
    tensors, steps = dict(given), steps_between(given, wanted)
    readers = collections.Counter([*wanted, *(value for step in steps for value in step.inputs)])

    def tensor_of(value: Value) -> Tensor:
        if value not in tensors:
            assert value.constant is not None
            tensors[value] = builder.constant(value.constant, value.dtype)
        if readers[value] > 1:
            # The product would be computed twice.
            tensors[value].rescaled = None
        return tensors[value]

    for step in steps:
        inputs = adjust(step, [tensor_of(value) if value else None for value in step.inputs])
        tensors.update(zip(step.outputs, step.apply(builder, inputs), strict=True))
    return [tensor_of(value) for value in wanted]
