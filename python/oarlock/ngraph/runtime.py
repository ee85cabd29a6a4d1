"""Runs, differentiates, saves and exports graphs."""

from __future__ import annotations

import enum
import logging
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from oarlock import fluid, registry
from oarlock._graph.tensor import is_float
from oarlock.ngraph.exceptions import NgraphTypeError, UserInputError
from oarlock.ngraph.impl._function import Function, serialize
from oarlock.ngraph.impl._node import Node, Output, as_array
from oarlock.ngraph.impl.runtime import Backend
from oarlock.ngraph.ops import gradients

if TYPE_CHECKING:
    import onnx

__all__ = ["BackendMode", "Computation", "Runtime", "get_runtime", "runtime"]

_log = logging.getLogger("oarlock.ngraph")


class BackendMode(enum.Enum):
    """Either runs shapes of both kinds."""

    STATIC = 0
    DYNAMIC = 1


class Runtime:
    def __init__(self, backend_name: str = "CPU", mode: BackendMode = BackendMode.STATIC) -> None:
        self.backend_name = backend_name
        self.backend = Backend(backend_name)

    def __repr__(self) -> str:
        return f"<Runtime: Backend='{self.backend_name}'>"

    def computation(self, node_or_function: Node | Output | Function, *inputs: Node) -> Computation:
        """Of a node and its parameters, in the order of a call's values; or of a Function."""
        graph = node_or_function
        if isinstance(graph, Node | Output):
            graph = Function(
                graph, inputs, (graph.get_node() if isinstance(graph, Output) else graph).name
            )
        if not isinstance(graph, Function):
            raise NgraphTypeError(f"expected a node or a Function, but got {type(graph)}")
        return Computation(self, graph)


def _fitted(value: Any, parameter: Node) -> NDArray[Any]:
    try:
        array = as_array(value)
    except (NgraphTypeError, UserInputError) as error:
        raise UserInputError(f"the parameter '{parameter.name}': {error}") from None
    if array.dtype != (dtype := parameter._value(0).dtype):
        _log.warning(
            "the value of '%s' is converted from %s to %s", parameter.name, array.dtype, dtype
        )
        array = array.astype(dtype)
    if array.ndim == 0:
        return np.broadcast_to(array, [abs(size) for size in parameter._value(0).dims or ()])
    return array


class Computation:
    """Takes a value for each parameter, and gives a list of new arrays. Threads may share it."""

    def __init__(self, runtime: Runtime, ng_function: Function) -> None:
        self.runtime, self.function = runtime, ng_function
        self.parameters, self.results = ng_function.get_parameters(), ng_function.get_results()
        self._executable = runtime.backend.compile(ng_function)

    def __repr__(self) -> str:
        names = ", ".join(parameter.name for parameter in self.parameters)
        return f"<Computation: {self.function.get_name()}({names})>"

    def __call__(self, *values: Any) -> list[NDArray[Any]]:
        parameters = self._executable._parameters_for(values)
        return self._executable._run(list(map(_fitted, values, parameters)))

    def serialize(self, indent: int = 0) -> str:
        return serialize(self.function, indent)

    def last_kernels(self) -> list[registry.KernelUse]:
        return self._executable._programs.last_kernels()

    def differentiate(self, parameters: Sequence[Node] | None = None) -> Computation:
        """Takes the same values, and gives the gradients of the sum of its real results.

        They are for these parameters, by default all the real ones.
        """

        def real(nodes: Sequence[Node]) -> list[Node]:
            return [node for node in nodes if is_float(node._value(0).dtype)]

        sources = real(self.parameters) if parameters is None else parameters
        name = f"{self.function.get_name()}_gradients"
        node = gradients(real(self.results), sources, name=name)
        return self.runtime.computation(node, *self.parameters)

    def save(self, dirname: str | os.PathLike[str]) -> None:
        """As a model for `fluid.io.load_inference_model`, `oarlock run` and `Predictor`."""
        whole = self._executable._programs.whole()
        with fluid.scope_guard(whole.scope):
            results = [whole.program.global_block().var(name) for name in whole.fetches]
            fluid.io.save_inference_model(
                dirname, whole.feeds, results, fluid.Executor(), whole.program
            )

    def export_onnx(self, path: str | os.PathLike[str] | None = None) -> onnx.ModelProto:
        from oarlock.onnx import export

        whole = self._executable._programs.whole()
        return export(whole.program, path, whole.feeds, whole.fetches, scope=whole.scope)


def runtime(backend_name: str = "CPU", mode: BackendMode = BackendMode.STATIC) -> Runtime:
    return Runtime(backend_name, mode)


def get_runtime() -> Runtime:
    return Runtime()
