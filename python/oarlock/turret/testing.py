"""The helpers of Turret's tests."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import ArrayLike, NDArray

from oarlock._places import Place
from oarlock.turret.engine import ExecutionContext, InferenceEngineBuilder
from oarlock.turret.graph import NetworkDefinition
from oarlock.turret.loggers import ConsoleLogger

__all__ = ["build_network", "execute_inference"]

Generator = Callable[[NetworkDefinition], Any]


def build_network(network_generator: Generator) -> NetworkDefinition:
    network = InferenceEngineBuilder(ConsoleLogger()).create_network()
    network_generator(network)
    return network


def execute_inference(
    inputs: Mapping[str, ArrayLike],
    network_generator: Generator,
    max_batch_size: int = 128,
    place: Place | None = None,
) -> NDArray[Any]:
    """The output named "output"."""
    builder = InferenceEngineBuilder(ConsoleLogger(), place)
    network = builder.create_network()
    network_generator(network)
    builder.max_batch_size = max_batch_size
    with ExecutionContext(builder.build(network)) as context:
        buffer = context.create_buffer()
        buffer.batch_size = 1
        for name, batch in inputs.items():
            buffer.put(name, batch)
        context.execute(buffer)
        return buffer.get("output")
