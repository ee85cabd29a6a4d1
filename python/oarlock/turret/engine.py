"""Builds, stores and runs engines."""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from oarlock import _core, registry
from oarlock._graph.runnable import is_host
from oarlock._places import CPUPlace, Place
from oarlock.errors import InvalidTypeError, InvalidValueError, StateError
from oarlock.turret import _quantization, _stages, _stored
from oarlock.turret._checks import instance, whole
from oarlock.turret._stages import PluginStage, ProgramStage, Run, Schedule
from oarlock.turret.buffer import Allocation, InferenceBuffer, as_array
from oarlock.turret.foundational import DataType
from oarlock.turret.graph import Binding, Bindings, NetworkDefinition, Tensor
from oarlock.turret.loggers import Logger, Severity
from oarlock.turret.plugin import PluginFactory

__all__ = ["ExecutionContext", "InferenceEngine", "InferenceEngineBuilder", "InferenceRuntime"]


def _checked(place: Place | None) -> Place:
    place = CPUPlace() if place is None else instance("place", place, Place)
    # It raises if the place is not there.
    _core.Executor(place)
    return place


class InferenceEngine:
    """From `InferenceEngineBuilder.build` or `InferenceRuntime.deserialize_engine`."""

    def __init__(
        self, bindings: Bindings, max_batch_size: int, schedule: Schedule, place: Place
    ) -> None:
        self._bindings, self._max_batch_size = bindings, max_batch_size
        self._schedule, self._place = schedule, place
        self._plugins = [stage for stage in schedule.stages if isinstance(stage, PluginStage)]
        self._endings = []
        for stage in self._plugins:
            stage.plugin.initialize()
            self._endings.append(weakref.finalize(self, stage.plugin.terminate))

    @property
    def bindings(self) -> Bindings:
        return self._bindings

    @property
    def max_batch_size(self) -> int:
        return self._max_batch_size

    @property
    def nlayers(self) -> int:
        """Of the network's layers, those that the outputs need."""
        return self._schedule.nlayers

    @property
    def workspace_size(self) -> int:
        """The most bytes that a plug-in asked for."""
        return max((stage.workspace_size for stage in self._plugins), default=0)

    def serialize(self, stream: BinaryIO) -> None:
        stream.write(_stored.serialized(self._bindings, self._max_batch_size, self._schedule))

    def last_kernels(self) -> list[registry.KernelUse]:
        programs = (stage for stage in self._schedule.stages if isinstance(stage, ProgramStage))
        return [use for stage in programs for use in stage.runnable.last_kernels()]


class ExecutionContext:
    """Runs one batch at a time. Threads that have one each share the engine's weights."""

    def __init__(self, engine: InferenceEngine) -> None:
        self._engine: InferenceEngine | None = instance("engine", engine, InferenceEngine)
        sizes = [
            engine.max_batch_size * math.prod(slot.shape) * np.dtype(slot.dtype).itemsize
            for slot in engine._schedule.slots[len(engine.bindings) :]
        ]
        # The last is the workspace.
        self._memory = [Allocation(size, engine._place) for size in (*sizes, engine.workspace_size)]
        self._lock = threading.Lock()

    def __enter__(self) -> ExecutionContext:
        self._open_engine()
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._engine, self._memory = None, []

    def _open_engine(self) -> InferenceEngine:
        if self._engine is None:
            raise StateError("the ExecutionContext is closed, as its `with` block has ended")
        return self._engine

    def create_buffer(self) -> InferenceBuffer:
        engine = self._open_engine()
        return InferenceBuffer(engine.bindings, engine.max_batch_size, engine._place)

    def execute(self, buf: InferenceBuffer) -> bool:
        """Gives True, since a failure raises."""
        return self.enqueue(buf, None)

    def enqueue(self, buf: InferenceBuffer, stream: Any) -> bool:
        """Waits for the stream, which plug-ins get, and is done when it returns."""
        with self._lock:
            engine = self._open_engine()
            instance("the buffer", buf, InferenceBuffer)
            buf._check_serves(engine.bindings, engine.max_batch_size, engine._place)
            *between, workspace = self._memory
            memory = [*buf._memory.values(), *between]
            run = Run(engine._schedule.slots, memory, workspace, buf.batch_size, stream)
            run.wait()
            for stage in engine._schedule.stages if buf.batch_size else ():
                stage.run(run)
        return True


class InferenceEngineBuilder:
    """Its engines run on `place`, by default the CPU."""

    def __init__(self, logger: Logger, place: Place | None = None) -> None:
        self._logger = instance("InferenceEngineBuilder: logger", logger, Logger)
        self._place = _checked(place)
        self._max_batch_size = 1
        self.int8_calibrator: Any = None
        # These tune TensorRT's search for kernels, and change nothing here.
        self.max_workspace_size = 0
        self.average_find_iterations = 1
        self.min_find_iterations = 1
        self.debug_sync = False

    @property
    def max_batch_size(self) -> int:
        return self._max_batch_size

    @max_batch_size.setter
    def max_batch_size(self, size: int) -> None:
        self._max_batch_size = whole("max_batch_size", size, 1)

    def platform_has_fast_fp16(self) -> bool:
        """A HALF network computes in float32."""
        return False

    def platform_has_fast_int8(self) -> bool:
        return is_host(self._place) and _core.has_vnni()

    def create_network(self, dtype: DataType = DataType.FLOAT) -> NetworkDefinition:
        return NetworkDefinition(self, dtype)

    def build(self, network: NetworkDefinition) -> InferenceEngine:
        if instance("build: network", network, NetworkDefinition)._builder is not self:
            raise InvalidValueError("expected a network of this builder, but got another's")
        if not network._outputs:
            raise StateError("the network needs an output: call mark_output")
        outputs, most = list(network._outputs.values()), self._max_batch_size
        if network.dtype is DataType.INT8:
            schedule = _stages.schedule(
                network, outputs, self._place, most, self._calibrate(network)
            )
        else:
            schedule = _stages.schedule(network, outputs, self._place, most)
        self._logger.log(Severity.INFO, f"built {schedule.nlayers} layers for {self._place}")
        return InferenceEngine(network._bindings(), most, schedule, self._place)

    def _calibrate(self, network: NetworkDefinition) -> _stages.Adjust:
        if self.int8_calibrator is None:
            raise StateError("an INT8 network needs the builder's int8_calibrator, but it is None")
        coder = _quantization.ActivationCoder(network)
        count = coder.calibrate(self._watch(network, coder.watched))
        self._logger.log(
            Severity.INFO, f"calibrated {len(coder.watched)} tensors on {count} batches"
        )
        return coder.adjust

    def _watch(
        self, network: NetworkDefinition, watched: Sequence[Tensor]
    ) -> Iterator[list[NDArray[Any]]]:
        """Their values, for each of the calibrator's batches."""
        calibrator, inputs = self.int8_calibrator, list(network.input_bindings.values())
        calibrator.network = network
        size = whole("the calibrator's batch size", calibrator.get_batch_size(), 1)
        # Longer than any input's name, and so different.
        prefix = "".join(network._inputs) + " watched "
        outputs = [
            Binding(f"{prefix}{index}", index, False, tensor.type, tensor.dimensions)
            for index, tensor in enumerate(watched, len(inputs))
        ]
        schedule = _stages.schedule(network, watched, self._place, size)
        engine = InferenceEngine(Bindings([*inputs, *outputs]), size, schedule, self._place)
        context = ExecutionContext(engine)
        buffer = context.create_buffer()
        try:
            while (batch := calibrator.get_batch(list(network._inputs))) is not None:
                if len(batch) != len(inputs):
                    raise InvalidValueError(
                        f"get_batch must give {len(inputs)} allocations, but gave {len(batch)}"
                    )
                for binding, given in zip(inputs, batch):
                    if not isinstance(given, np.ndarray):
                        given = as_array(
                            given, [size, *binding.dimensions.shape], binding.type.nptype
                        )
                    buffer.put(binding.name, given)
                buffer.batch_size = size
                context.execute(buffer)
                yield [buffer.get(binding.name) for binding in outputs]
        finally:
            for ending in engine._endings:
                ending()


class InferenceRuntime:
    """Its engines run on `place`, whichever they were built for."""

    def __init__(self, logger: Logger, place: Place | None = None) -> None:
        self._logger = instance("InferenceRuntime: logger", logger, Logger)
        self._place = _checked(place)

    def deserialize_engine(
        self, stream: BinaryIO, plugin_factory: PluginFactory | None = None
    ) -> InferenceEngine:
        content = stream.read() if hasattr(stream, "read") else None
        if not isinstance(content, bytes):
            raise InvalidTypeError(f"expected a binary stream, but got {type(stream).__name__}")
        try:
            parts = _stored.parsed(content, self._place, plugin_factory)
        except StateError as error:
            message = f"cannot load {getattr(stream, 'name', 'the stream')}: {error}"
            self._logger.log(Severity.ERROR, message)
            raise StateError(message) from None
        return InferenceEngine(*parts, self._place)
