"""Paddle's wrappers around a program. Every Executor compiles, and uses all the threads it has."""

import types
from collections.abc import Sequence
from typing import Any

from oarlock._places import Place
from oarlock.fluid._paddle_tensor import NativeConfig
from oarlock.fluid.framework import Program, _checked

__all__ = ["BuildStrategy", "CompiledProgram", "ExecutionStrategy"]


class BuildStrategy(types.SimpleNamespace):
    """Takes any setting, and changes nothing: the Plan decides on fusions and memory."""


class ExecutionStrategy(types.SimpleNamespace):
    """Takes any setting, and changes nothing: FLAGS_num_threads decides on threads."""


class CompiledProgram:
    """Runs as its program does."""

    def __init__(
        self, program_or_graph: Program, build_strategy: BuildStrategy | None = None
    ) -> None:
        self._program = _checked(program_or_graph)
        self._model_dir: str | None = None

    def with_data_parallel(
        self,
        loss_name: str | None = None,
        build_strategy: BuildStrategy | None = None,
        exec_strategy: ExecutionStrategy | None = None,
        share_vars_from: Any = None,
        places: Sequence[Place] | None = None,
    ) -> "CompiledProgram":
        """The feeds of several places run as one batch, on the Executor's place."""
        return self

    def _with_inference_optimize(self, config: NativeConfig) -> "CompiledProgram":
        """From now on it runs the model that `config` names, on a list of PaddleTensors."""
        self._model_dir = config.model_dir
        return self
