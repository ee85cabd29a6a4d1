"""Runs a saved Program and its parameters on zeros, finding its inputs and results by itself."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from oarlock import _dtypes, fluid, registry
from oarlock.errors import Error, InvalidValueError, OutOfMemoryError


def zeros(name: str, shape: Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
    try:
        return np.zeros(shape, dtype)
    except (MemoryError, ValueError) as error:
        raise OutOfMemoryError(f"cannot make the input '{name}' of {shape}: {error}") from None


def _read_program(folder: Path) -> fluid.Program:
    path = folder / "__model__"
    if not path.is_file():
        within = folder / "model"
        hint = f". Did you mean {within}?" if (within / path.name).is_file() else ""
        raise InvalidValueError(f"{folder}: expected a folder that holds {path.name}{hint}")
    try:
        program = fluid.Program.parse_from_string(path.read_bytes())
    except Error as error:
        raise type(error)(f"{path}: {error}") from None
    if not any(op.type == "fetch" for op in program.global_block().ops):
        return program
    with fluid.scope_guard(fluid.core.Scope()):
        model: fluid.Program = fluid.io.load_inference_model(folder, fluid.Executor())[0]
    return model


def _is_tensor(variable: fluid.Variable) -> bool:
    return variable.type == _dtypes.VarType.LOD_TENSOR


def _inputs(program: fluid.Program) -> list[fluid.Variable]:
    """The tensors that are read before any op writes them, and are no parameters."""
    block, written = program.global_block(), set[str]()
    found: dict[str, None] = {}
    for op in block.ops:
        found |= dict.fromkeys(name for name in op.input_arg_names if name not in written)
        written.update(op.output_arg_names)
    variables = [block.var(name) for name in found if block.has_var(name)]
    return [v for v in variables if not v.persistable and _is_tensor(v)]


def _results(program: fluid.Program) -> list[str]:
    """The tensors that no op reads after their last write, but not those kept for a gradient."""
    block = program.global_block()
    unread: dict[str, None] = {}
    for op in block.ops:
        for name in op.input_arg_names:
            unread.pop(name, None)
        for slot in registry.schema(op.type).outputs:
            if not slot.intermediate and slot.name in op.output_names:
                unread |= dict.fromkeys(op.output(slot.name))
    variables = [block.var(name) for name in unread if block.has_var(name)]
    return [v.name for v in variables if not v.persistable and _is_tensor(v)]


def _feed(variable: fluid.Variable, batch_size: int) -> fluid.core.LoDTensor:
    shape = [batch_size if size < 0 else size for size in variable.shape]
    tensor = fluid.core.LoDTensor()
    tensor.set(zeros(variable.name, shape, _dtypes.to_numpy(variable.dtype)))
    if shape and variable.lod_level:
        tensor.set_recursive_sequence_lengths([[1] * shape[0]] * variable.lod_level)
    return tensor


def _load_parameters(folder: Path, program: fluid.Program, executor: fluid.Executor) -> None:
    """What a run stores is on its place. That holds for a sketch too, which cannot be loaded to."""
    parameters = list(filter(fluid.io.is_persistable, program.list_vars()))
    if not parameters:
        return
    fluid.io.load_vars(fluid.Executor(), folder, vars=parameters)
    mover = fluid.Program()
    block = mover.global_block()
    for parameter in filter(_is_tensor, parameters):
        moved = block.create_var(parameter.name, parameter.shape, parameter.dtype, persistable=True)
        block.append_op("assign", {"X": moved}, {"Out": moved})
    executor.run(mover)


def runner_on_zeros(
    folder: Path, executor: fluid.Executor, batch_size: int, fetches: Sequence[str]
) -> Callable[[], object]:
    program = _read_program(folder)
    fetches = fetches or _results(program)
    if not fetches:
        raise InvalidValueError(
            f"{folder}: expected a program with a result that no op reads; name one with --fetch"
        )
    scope = fluid.core.Scope()
    with fluid.scope_guard(scope):
        _load_parameters(folder, program, executor)
    feed = {variable.name: _feed(variable, batch_size) for variable in _inputs(program)}
    return lambda: executor.run(program, feed, fetches, scope=scope, return_numpy=False)
