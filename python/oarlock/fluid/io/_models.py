"""Inference models: a program cut down to what its results need, with its parameters."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from oarlock import _core
from oarlock._dtypes import VarType
from oarlock._files import AnyPath, holding, write_all
from oarlock.errors import InvalidTypeError, InvalidValueError, UnimplementedError
from oarlock.fluid._variable import Variable, name_of
from oarlock.fluid.executor import Executor, global_scope
from oarlock.fluid.framework import Program, default_main_program
from oarlock.fluid.io._variables import is_persistable, writers_of
from oarlock.fluid.layers._helper import listed


def _pruned(program: Program, feeds: list[str], fetches: list[str]) -> Program:
    model = program.clone(for_test=True)
    main, needed = model.global_block(), set(fetches) - set(feeds)
    if absent := [name for name in feeds + fetches if not main.has_var(name)]:
        raise InvalidValueError(
            f"a model's inputs and results must be in its forward pass, but {absent} are not"
        )
    for index, op in reversed(list(enumerate(main.ops))):
        if needed.isdisjoint(op.output_arg_names):
            main._remove_op(index)
            continue
        # A block also lists what it only writes.
        reads = set(op.input_arg_names) - set(feeds)
        optional = reads.intersection(op.output_arg_names) if op.has_attr("sub_block") else set()
        needed = needed - set(op.output_arg_names) | reads
        needed -= {
            name
            for name in optional
            if not any(name in o.output_arg_names for o in main.ops[:index])
        }
    inputs = [main.var(name) for name in sorted(needed)]
    if unfed := [v.name for v in inputs if not v.persistable and v.type == VarType.LOD_TENSOR]:
        raise InvalidValueError(
            f"the results {fetches} also need the inputs {unfed}, but got only {feeds}"
        )

    reached, used = {0}, {*feeds, *fetches}
    for block in model.blocks:
        for index, op in reversed(list(enumerate(block.ops))):
            if block.idx not in reached:
                block._remove_op(index)
                continue
            if op.type == "py_func":
                raise UnimplementedError(
                    "a model cannot hold py_func, whose function is in this process"
                )
            used.update(op.input_arg_names, op.output_arg_names)
            if op.has_attr("sub_block"):
                reached.add(op.attr("sub_block"))
    for block in model.blocks:
        for name in set(block.vars) - used:
            block._remove_var(name)
    for name in feeds:
        main.var(name).persistable = False
    return model


def save_inference_model(
    dirname: AnyPath,
    feeded_var_names: str | Sequence[str],
    target_vars: Variable | Sequence[Variable],
    executor: Executor,
    main_program: Program | None = None,
    model_filename: AnyPath | None = None,
    params_filename: AnyPath | None = None,
    export_for_deployment: bool = True,
    program_only: bool = False,
) -> list[str]:
    """Saves `__model__` or model_filename, and the values as save_persistables does.

    Returns the names of the results. The caller's program stays as it is.
    """
    if not isinstance(executor, Executor):
        raise InvalidTypeError(f"save_inference_model expected an Executor, but got {executor!r}")
    feeds = [name_of(name, "feeded_var_names") for name in listed(feeded_var_names)]
    fetches = [name_of(target, "target_vars") for target in listed(target_vars)]
    if not fetches:
        raise InvalidValueError("save_inference_model needs a result in target_vars, but got none")
    model = _pruned(main_program or default_main_program(), feeds, fetches)
    values = sorted(filter(is_persistable, model.list_vars()), key=lambda variable: variable.name)
    writers = writers_of(dirname, params_filename, [] if program_only else values)
    path = Path(dirname, model_filename or "__model__")
    if path in writers:
        raise InvalidValueError(
            f"the program and its values need different files, but both got {path}"
        )
    write_all(writers | {path: holding(_core.serialize_model(model.desc, feeds, fetches))})
    return fetches


def load_inference_model(
    dirname: AnyPath,
    executor: Executor,
    model_filename: AnyPath | None = None,
    params_filename: AnyPath | None = None,
    pserver_endpoints: None = None,
) -> list[Any]:
    """Returns [program, names of its inputs, its results], and loads its values into the scope.

    Without the file names, `dirname` is a folder of one model, or a `.pdmodel` file or its prefix.
    """
    if not isinstance(executor, Executor):
        raise InvalidTypeError(f"load_inference_model expected an Executor, but got {executor!r}")
    if pserver_endpoints:
        raise UnimplementedError("load_inference_model: there is no parameter server")
    program_file, values = _core.find_model(os.fsencode(Path(dirname, model_filename or "")))
    if params_filename is not None:
        values = os.fsencode(Path(dirname, params_filename))
    desc, feeds, fetches = _core.load_model(program_file, values, global_scope(), executor.place)
    program = Program()._adopt(desc)
    return [program, feeds, [program.global_block().var(name) for name in fetches]]
