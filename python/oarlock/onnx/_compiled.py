"""One Program for a model."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oarlock import _core
from oarlock._graph.builder import Builder
from oarlock._graph.tensor import Tensor, is_float, is_narrow, stored_type
from oarlock.onnx._feeds import Fed
from oarlock.onnx._importer import Importer
from oarlock.onnx._node import Value
from oarlock.onnx._source import Source

# Takes the Builder, and gives the values of the graph's inputs.
MakeInputs = Callable[[Builder], Mapping[str, Value]]

_numbers = itertools.count()


def arrays_of(feeds: Mapping[str, Fed]) -> dict[str, NDArray[Any]]:
    """A variable for each tensor."""
    arrays = {}
    for name, fed in feeds.items():
        if isinstance(fed, list):
            arrays.update({f"{name}[{index}]": each for index, each in enumerate(fed)})
        elif fed is not None:
            arrays[name] = fed
    return arrays


def inputs_like(feeds: Mapping[str, Fed], pinned: Collection[str]) -> MakeInputs:
    """Of just these shapes. The pinned ones are constants."""

    def make(builder: Builder) -> dict[str, Value]:
        tensors = {
            name: builder.constant(array.copy())
            if name in pinned
            else builder.feed(name, array.dtype, array.shape)
            for name, array in arrays_of(feeds).items()
        }
        return {
            name: [tensors[each] for each in arrays_of({name: fed})]
            if isinstance(fed, list)
            else tensors.get(name)
            for name, fed in feeds.items()
        }

    return make


def trainable_initializers(source: Source) -> list[str]:
    return [
        name
        for name, (value, dtype) in source.initializers.items()
        if is_float(dtype)
        and not is_narrow(dtype)
        and (not isinstance(value, np.ndarray) or value.ndim > 0)
    ]


class Compiled:
    """`parameters` has the variable for each initializer that is to be trained."""

    def __init__(
        self, source: Source, make_inputs: MakeInputs, parameters: Mapping[str, str], unrolls: bool
    ) -> None:
        graph = source.graph
        names = [each.name for each in (*graph.input, *graph.output)] + list(parameters.values())
        prefixes = (f"onnx_{number}." for number in _numbers)
        builder = Builder(next(p for p in prefixes if not any(n.startswith(p) for n in names)))
        values: dict[str, Value] = {}
        for name, stored in source.initializers.items():
            constant = builder.constant(*stored)
            values[name] = (
                builder.parameter(parameters[name], constant) if name in parameters else constant
            )
        inputs = make_inputs(builder)
        values.update(inputs)
        Importer(source, builder, unrolls).convert(values)

        self.builder = builder
        self.values = values
        block = builder.block
        self._outputs = [values[each.name] for each in graph.output]
        self.fetches: list[str] = []
        for info, value in zip(graph.output, self._outputs):
            builder.origin = f"the output '{info.name}'"
            for index, tensor in enumerate(_tensors_in(value)):
                self.fetches.append(
                    f"{info.name}[{index}]" if isinstance(value, list) else info.name
                )
                if not block.has_var(self.fetches[-1]):
                    builder.assign(self.fetches[-1], tensor)
        self.feeds = [
            tensor.name
            for each in inputs.values()
            for tensor in _tensors_in(each)
            if not tensor.is_constant
        ]
        self._drop_unread(parameters.values())

    def _drop_unread(self, parameters: Collection[str]) -> None:
        """Those that only served as settings have nothing to learn."""
        desc = self.builder.program.desc
        blocks = [desc.block(index) for index in range(desc.num_blocks())] if parameters else []
        read = {
            name for b in blocks for i in range(b.op_size()) for name in b.op(i).input_arg_names()
        }
        for name in set(parameters).difference(read, self.fetches):
            desc.block(0)._remove_var(name)
            del self.builder.stored[name]

    def run(
        self, executor: _core.Executor, scope: _core.Scope, feeds: Mapping[str, Fed]
    ) -> tuple[list[Fed], _core.RunReport]:
        arrays = arrays_of(feeds)
        given = {name: arrays[name].view(stored_type(arrays[name].dtype)) for name in self.feeds}
        fetched, report = executor.run(self.builder.program.desc, scope, given, self.fetches, True)
        results: list[Fed] = []
        remaining = iter(fetched)
        for value in self._outputs:
            typed = [next(remaining).view(tensor.dtype) for tensor in _tensors_in(value)]
            results.append(typed if isinstance(value, list) else typed[0] if typed else None)
        return results, report


def _tensors_in(value: Value) -> list[Tensor]:
    return [value] if isinstance(value, Tensor) else value or []
