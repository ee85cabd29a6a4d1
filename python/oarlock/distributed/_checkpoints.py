"""Checkpoints of all ranks together, in the file that one process would write."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from oarlock import _core
from oarlock._files import AnyPath
from oarlock.distributed._values import on_first_rank
from oarlock.distributed._world import world
from oarlock.fluid.executor import Executor
from oarlock.fluid.framework import Program, default_main_program
from oarlock.fluid.io import _checkpoints, _streams

T = TypeVar("T")


def _partial_sums(program: Program) -> list[str]:
    """The gradients that each rank accumulates by itself."""
    starts = (op for block in program.blocks for op in block.ops if op.type == "prim.start_sum")
    return sorted({name for op in starts for name in op.attr("partial_sums")})


def _as_tensor(array: Any) -> _core.LoDTensor:
    tensor = _core.LoDTensor()
    tensor.set(array)
    return tensor


def _on_all_or_none(what: str, function: Callable[[], T]) -> T:
    """If it raises on any rank, it does on all."""
    result: Any = None
    failure: Exception | None = None
    try:
        result = function()
    except Exception as error:
        failure = error
    for each in (failure, *world().all_gather(what, failure)):
        if each is not None:
            raise each
    given: T = result
    return given


def save_checkpoint(
    executor: Executor, path: AnyPath, main_program: Program | None = None, extra: Any = None
) -> None:
    """As `fluid.io.save_checkpoint`, by rank 0 and with its `extra`. Every rank must call it."""
    program, ranks, what = main_program or default_main_program(), world(), "save_checkpoint()"
    values = _on_all_or_none(what, lambda: _checkpoints.values_to_save(executor, path, program))
    for name in _partial_sums(program):
        own = np.array(values[name])
        ranks.exchange(what, "sum", 0, own, own)
        values[name] = _as_tensor(own)
    first_has = set(ranks.broadcast(what, list(values), 0))
    own_streams = {
        name: _streams.serialize(v) for name, v in values.items() if name not in first_has
    }
    parts = ranks.gather(what, (own_streams, _checkpoints.random_states(program)))

    def write() -> None:
        streams = {name: stream for part, _ in parts for name, stream in part.items()}
        _checkpoints.write(path, {**values, **streams}, [states for _, states in parts], extra)

    on_first_rank(write)


def load_checkpoint(executor: Executor, path: AnyPath, main_program: Program | None = None) -> Any:
    """As `fluid.io.load_checkpoint`, of any number of ranks. Only rank 0 reads the file."""
    program, ranks = main_program or default_main_program(), world()
    manifest, streams = on_first_rank(lambda: _checkpoints.read(path))
    values = _on_all_or_none(
        "load_checkpoint()", lambda: _checkpoints.values_to_load(executor, path, program, streams)
    )
    for name in _partial_sums(program) if ranks.rank else ():
        values[name] = _as_tensor(np.zeros_like(values[name]))
    # A rank that the saving job did not have keeps its own random numbers.
    states = None
    with contextlib.suppress(IndexError):
        states = [manifest.get("random"), *manifest.get("random_of_others", ())][ranks.rank] or {}
    _checkpoints.restore(executor, path, program, values, states)
    return manifest.get("extra")
