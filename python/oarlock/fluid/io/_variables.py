"""Saves and loads the values of variables, in Paddle's format.

Each variable goes into a file of its name. With `filename`, all go into that one file, in the order
of their names. The values are those of the global scope.
"""

import functools
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import BinaryIO, TypeAlias

from oarlock._blame import blaming
from oarlock._dtypes import VarType
from oarlock._files import AnyPath, Writer, write_all
from oarlock._origin import warn
from oarlock._places import Place
from oarlock.errors import InvalidTypeError, InvalidValueError
from oarlock.fluid._variable import Parameter, Variable
from oarlock.fluid.executor import Executor, global_scope
from oarlock.fluid.framework import Program, _checked, default_main_program
from oarlock.fluid.io import _streams

_Predicate: TypeAlias = Callable[[Variable], bool]


def is_parameter(var: Variable) -> bool:
    return isinstance(var, Parameter)


def is_persistable(var: Variable) -> bool:
    return var.persistable and var.type not in (VarType.FEED_MINIBATCH, VarType.FETCH_LIST)


def _chosen(
    executor: Executor,
    program: Program | None,
    variables: Iterable[Variable] | None,
    predicate: _Predicate | None,
) -> list[Variable]:
    if not isinstance(executor, Executor):
        raise InvalidTypeError(f"expected an Executor as the first argument, but got {executor!r}")
    if variables is None:
        program = default_main_program() if program is None else _checked(program)
        variables = filter(predicate, program.list_vars())
    by_name = {}
    for variable in variables:
        if not isinstance(variable, Variable):
            raise InvalidTypeError(f"vars must be Variables, but got {variable!r}")
        _streams.check_kind(variable)
        by_name[variable.name] = variable
    if not by_name:
        warn("there is no variable to save or load. Is main_program the program that has them?")
    return [by_name[name] for name in sorted(by_name)]


def _files(
    dirname: AnyPath, filename: AnyPath | None, variables: list[Variable]
) -> dict[Path, list[Variable]]:
    if filename is not None:
        return {Path(dirname, filename): variables} if variables else {}
    for variable in variables:
        if "\0" in variable.name or {"", ".", ".."} & set(variable.name.split("/")):
            raise InvalidValueError(
                f"the name {variable.name!r} is not a path within {os.fspath(dirname)!r}; "
                "pass filename= to keep all variables in one file"
            )
    return {Path(dirname, variable.name): [variable] for variable in variables}


def _write_values(values: list[_streams.Value], file: BinaryIO) -> None:
    file.writelines(map(_streams.serialize, values))


def writers_of(
    dirname: AnyPath, filename: AnyPath | None, variables: list[Variable]
) -> dict[Path, Writer]:
    writers: dict[Path, Writer] = {}
    for path, members in _files(dirname, filename, variables).items():
        values = []
        for variable in members:
            with blaming(f"cannot save '{variable.name}' to {path}"):
                values.append(_streams.value_in(global_scope(), variable))
        writers[path] = functools.partial(_write_values, values)
    return writers


def check_scope_takes(variable: Variable) -> None:
    held = global_scope().find_var(variable.name)
    if held is not None and held._kind() not in (0, variable.type):
        raise InvalidTypeError(f"the scope holds it as {VarType(held._kind()).name}")


def store_all(values: Mapping[str, _streams.Value], place: Place) -> None:
    scope = global_scope()
    for name, value in values.items():
        _streams.store(scope.find_var(name) or scope.var(name), value, place)


def save_vars(
    executor: Executor,
    dirname: AnyPath,
    main_program: Program | None = None,
    vars: Iterable[Variable] | None = None,
    predicate: _Predicate | None = None,
    filename: AnyPath | None = None,
) -> None:
    """Saves `vars`, or else the program's variables that `predicate` accepts.

    No file is replaced before all are written, and each is replaced in one step.
    """
    write_all(writers_of(dirname, filename, _chosen(executor, main_program, vars, predicate)))


def load_vars(
    executor: Executor,
    dirname: AnyPath,
    main_program: Program | None = None,
    vars: Iterable[Variable] | None = None,
    predicate: _Predicate | None = None,
    filename: AnyPath | None = None,
) -> None:
    """Loads what save_vars saved. If any value is missing or does not fit, none is changed."""
    loaded = {}
    for path, variables in _files(
        dirname, filename, _chosen(executor, main_program, vars, predicate)
    ).items():
        stream, offset = path.read_bytes(), 0
        for variable in variables:
            with blaming(f"cannot load '{variable.name}' from {path}"):
                loaded[variable.name], offset = _streams.parse(variable, stream, offset)
                check_scope_takes(variable)
        if offset != len(stream):
            raise InvalidValueError(
                f"cannot load {path}: expected it to end after '{variables[-1].name}', "
                f"at {offset} bytes, but it has {len(stream)}"
            )
    store_all(loaded, executor.place)


def save_params(
    executor: Executor,
    dirname: AnyPath,
    main_program: Program | None = None,
    filename: AnyPath | None = None,
) -> None:
    """Saves the parameters, running statistics included: enough to predict."""
    save_vars(executor, dirname, main_program, None, is_parameter, filename)


def load_params(
    executor: Executor,
    dirname: AnyPath,
    main_program: Program | None = None,
    filename: AnyPath | None = None,
) -> None:
    load_vars(executor, dirname, main_program, None, is_parameter, filename)


def save_persistables(
    executor: Executor,
    dirname: AnyPath,
    main_program: Program | None = None,
    filename: AnyPath | None = None,
) -> None:
    """Saves the parameters and the optimizer's state: enough to go on training."""
    save_vars(executor, dirname, main_program, None, is_persistable, filename)


def load_persistables(
    executor: Executor,
    dirname: AnyPath,
    main_program: Program | None = None,
    filename: AnyPath | None = None,
) -> None:
    load_vars(executor, dirname, main_program, None, is_persistable, filename)
