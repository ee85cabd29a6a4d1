"""Paddle's older spelling of an Executor with a CompiledProgram."""

from collections.abc import Sequence
from typing import Any

from oarlock.fluid import core
from oarlock.fluid._variable import Variable
from oarlock.fluid.compiler import BuildStrategy, ExecutionStrategy
from oarlock.fluid.executor import Executor, global_scope
from oarlock.fluid.framework import Program, default_main_program

__all__ = ["ParallelExecutor"]


class ParallelExecutor:
    """Runs one program on one place. The feeds of several places run as one batch."""

    device_count = 1

    def __init__(
        self,
        use_cuda: bool,
        loss_name: str | None = None,
        main_program: Program | None = None,
        share_vars_from: "ParallelExecutor | None" = None,
        exec_strategy: ExecutionStrategy | None = None,
        build_strategy: BuildStrategy | None = None,
        *,
        scope: core.Scope | None = None,
    ) -> None:
        self._executor = Executor(core.CUDAPlace(0) if use_cuda else core.CPUPlace())
        self._program, self._scope = main_program or default_main_program(), scope or global_scope()

    def run(
        self,
        fetch_list: Sequence[Variable | str],
        feed: Any = None,
        feed_dict: Any = None,
        return_numpy: bool = True,
    ) -> list[Any]:
        return self._executor.run(
            self._program,
            feed or feed_dict,
            fetch_list,
            scope=self._scope,
            return_numpy=return_numpy,
        )
