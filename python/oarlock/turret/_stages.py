"""What an engine runs: Programs, and between them plug-ins. They pass values in slots."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oarlock._graph import moves
from oarlock._graph.builder import Builder
from oarlock._graph.deferred import Inputs, Step, Value, replay, steps_between
from oarlock._graph.runnable import Runnable, is_host
from oarlock._graph.tensor import UINT8
from oarlock._places import Place
from oarlock.turret._checks import whole
from oarlock.turret.buffer import Allocation
from oarlock.turret.foundational import Dimensions
from oarlock.turret.graph import Binding, NetworkDefinition, Tensor, is_shared
from oarlock.turret.plugin import PluginBase

Adjust = Callable[[Step, Inputs], Inputs]


@dataclass(frozen=True)
class Slot:
    """Memory for a batch. The first slots are the bindings, in their order."""

    dtype: str
    shape: tuple[int, ...]


@dataclass
class PluginLayer:
    """The owner of a plug-in's Step."""

    plugin: PluginBase
    in_dims: list[Dimensions]
    out_dims: list[Dimensions]


@dataclass
class Run:
    slots: Sequence[Slot]
    memory: Sequence[Allocation]
    workspace: Allocation
    batch_size: int
    stream: Any

    def tensor(self, index: int, samples: int) -> Any:
        slot = self.slots[index]
        return self.memory[index]._tensor(slot.dtype, [samples, *slot.shape])

    def wait(self) -> None:
        if hasattr(self.stream, "synchronize"):
            self.stream.synchronize()


class ProgramStage:
    """Of a slot in `shared`, it reads the first sample alone."""

    def __init__(
        self,
        runnable: Runnable,
        inputs: list[int],
        shared: list[int],
        outputs: list[int],
        place: Place,
    ) -> None:
        self.runnable, self.inputs, self.shared, self.outputs = runnable, inputs, shared, outputs
        # Fetches would pass through the host, so a device's results stay in the Scope.
        self._scope_lock = None if is_host(place) else threading.Lock()
        for name in runnable.fetches:
            runnable.program.desc.block(0).var(name).set_persistable(not is_host(place))

    def run(self, run: Run) -> None:
        feeds = [run.tensor(i, 1 if i in self.shared else run.batch_size) for i in self.inputs]
        targets = [run.tensor(index, run.batch_size) for index in self.outputs]
        if self._scope_lock is None:
            for target, result in zip(targets, self.runnable.run(feeds, as_arrays=False)):
                target._copy_from(result)
            return
        with self._scope_lock:
            self.runnable.run(feeds, as_arrays=False, fetches=[])
            for target, name in zip(targets, self.runnable.fetches):
                target._copy_from(self.runnable.scope.var(name).get_tensor())


@dataclass
class PluginStage:
    plugin: PluginBase
    inputs: list[int]
    outputs: list[int]
    workspace_size: int

    def run(self, run: Run) -> None:
        inputs, outputs = (
            [np.intp(int(run.memory[index])) for index in slots]
            for slots in (self.inputs, self.outputs)
        )
        self.plugin.enqueue(
            run.batch_size, inputs, outputs, np.intp(int(run.workspace)), run.stream
        )
        run.wait()


Stage = ProgramStage | PluginStage


@dataclass
class Schedule:
    slots: list[Slot]
    stages: list[Stage]
    nlayers: int


def slot_of(tensor: Tensor | Binding) -> Slot:
    return Slot(np.dtype(tensor.type.nptype).name, tensor.dimensions.shape)


def layers_of(network: NetworkDefinition, outputs: Sequence[Value]) -> list[Step]:
    """In an order in which they can run."""
    given = {tensor._value for tensor in network._inputs.values()}
    read = [value for step in network._sinks for value in step.inputs if value]
    return steps_between(given, [*outputs, *read]) + network._sinks


class _Scheduler:
    def __init__(self, network: NetworkDefinition, place: Place, adjust: Adjust) -> None:
        self._place, self._adjust = place, adjust
        self.slots = list(map(slot_of, network._inputs.values()))
        self.stages: list[Stage] = []
        self._held = {tensor._value: i for i, tensor in enumerate(network._inputs.values())}

    def add_slot(self, slot: Slot) -> int:
        self.slots.append(slot)
        return len(self.slots) - 1

    def _slot_for(self, value: Value) -> int:
        assert value.dims is not None
        return self.add_slot(Slot(value.dtype.name, value.dims[1:]))

    def add_program(self, results: Mapping[int, Value]) -> None:
        steps = steps_between(self._held, results.values())
        read = {*results.values(), *(value for step in steps for value in step.inputs)}
        fed = {value: index for value, index in self._held.items() if value in read}
        builder, inputs = Builder("turret."), list(fed.values())
        given = {
            value: moves.cast(
                builder.feed(f"in{index}", np.dtype(self.slots[index].dtype), value.dims or ()),
                value.dtype,
            )
            for value, index in fed.items()
        }
        tensors = replay(builder, given, list(results.values()), self._adjust)
        if any(map(is_shared, results.values())):
            # Only its size is read.
            inputs.append(self.add_slot(Slot("uint8", ())))
            batch = moves.size_of(builder.feed(f"in{inputs[-1]}", UINT8, [-1]), 0)
            tensors = [
                moves.expand(each, [batch, *each.dims[1:]]) if is_shared(value) else each
                for each, value in zip(tensors, results.values())
            ]
        named = {
            f"out{index}": moves.cast(tensor, np.dtype(self.slots[index].dtype))
            for index, tensor in zip(results, tensors)
        }
        runnable = Runnable.finish(builder, [f"in{i}" for i in inputs], named, self._place)
        shared = [index for value, index in fed.items() if is_shared(value)]
        self.stages.append(ProgramStage(runnable, inputs, shared, list(results), self._place))

    def add_plugin(self, step: Step, read: set[Value | None], max_batch_size: int) -> None:
        """`read` is what the network's outputs and the layers still to run read."""
        operands = [value for value in step.inputs if value]
        slots: dict[Value, int] = {}
        results: dict[int, Value] = {}
        for value in dict.fromkeys(operands):
            index = self._held.get(value)
            if index is None or is_shared(value) or self.slots[index].dtype != "float32":
                index = self._slot_for(value)
                results[index] = value
            slots[value] = index
        for before in steps_between(self._held, operands):
            for value in before.outputs:
                if value in read and value not in slots:
                    results[self._slot_for(value)] = value
        if results:
            self.add_program(results)
        self._held |= {value: index for index, value in results.items()}
        self._held |= {value: self._slot_for(value) for value in step.outputs}

        layer: PluginLayer = step.owner
        layer.plugin.configure(list(layer.in_dims), list(layer.out_dims), max_batch_size)
        size = layer.plugin.get_workspace_size(max_batch_size)
        self.stages.append(
            PluginStage(
                layer.plugin,
                [slots[value] for value in operands],
                [self._held[value] for value in step.outputs],
                whole(f"{step.origin}: the size of the workspace", size, 0),
            )
        )

    def steps_to_run(self, step: Step) -> set[Step]:
        return {step, *steps_between(self._held, filter(None, step.inputs))}


def schedule(
    network: NetworkDefinition,
    outputs: Sequence[Tensor],
    place: Place,
    max_batch_size: int,
    adjust: Adjust = lambda step, inputs: inputs,
) -> Schedule:
    scheduler = _Scheduler(network, place, adjust)
    results = {scheduler.add_slot(slot_of(tensor)): tensor._value for tensor in outputs}
    layers = layers_of(network, list(results.values()))
    remaining = set(layers)
    for step in layers:
        if isinstance(step.owner, PluginLayer):
            remaining -= scheduler.steps_to_run(step)
            read = {*results.values(), *(value for each in remaining for value in each.inputs)}
            scheduler.add_plugin(step, read, max_batch_size)
    scheduler.add_program(results)
    return Schedule(scheduler.slots, scheduler.stages, len(layers))
