"""Values as a dict of arrays by name: Paddle's `.pdparams` and `.pdopt`, and safetensors."""

import os
import pickle
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from oarlock import _dtypes, _pickles
from oarlock._blame import blaming
from oarlock._dtypes import VarType
from oarlock._files import AnyPath, holding, write_all
from oarlock._origin import warn
from oarlock._places import CPUPlace
from oarlock.errors import InvalidValueError, UnimplementedError
from oarlock.fluid import core
from oarlock.fluid._variable import Variable
from oarlock.fluid.executor import Executor, global_scope
from oarlock.fluid.framework import Program, _checked, default_main_program
from oarlock.fluid.io import _streams
from oarlock.fluid.io._variables import (
    check_scope_takes,
    is_parameter,
    is_persistable,
    load_vars,
    store_all,
)

State: TypeAlias = dict[str, NDArray[Any]]

_SAFETENSORS_DTYPES = {
    name.replace("bfloat", "BF").replace("float", "F").replace("uint", "U").replace("int", "I")
    .replace("complex", "C").upper(): name
    for name in _dtypes.NAMES.values()
}  # fmt: skip


def _persistables(program: Program) -> list[Variable]:
    return list(filter(is_persistable, _checked(program).list_vars()))


def _arrays(variables: Iterable[Variable], path: AnyPath) -> State:
    state = {}
    for variable in variables:
        with blaming(f"cannot save '{variable.name}' to {path}"):
            value = _streams.value_in(global_scope(), variable)
            if not isinstance(value, core.LoDTensor) or value.lod():
                raise UnimplementedError(
                    "this format has no LoD and no SelectedRows; use save_checkpoint"
                )
            state[variable.name] = np.array(value)
    return state


def _set(
    variables: Iterable[Variable],
    state: Mapping[str, Any],
    source: AnyPath,
    executor: Executor | None,
) -> None:
    values = {}
    for variable in variables:
        with blaming(f"cannot load '{variable.name}' from {source}"):
            if variable.name not in state:
                raise InvalidValueError(f"it is not among the {len(state)} values there")
            array = np.asarray(state[variable.name])
            if variable.dtype == VarType.BF16 and array.dtype == np.uint16:
                array = array.view(_dtypes.to_numpy(VarType.BF16))
            values[variable.name] = tensor = core.LoDTensor()
            tensor.set(array)
            _streams.check_fit(variable, tensor)
            check_scope_takes(variable)
    store_all(values, executor.place if executor else CPUPlace())


def _prefix(model_path: AnyPath) -> str:
    stem, suffix = os.path.splitext(model_path)
    return stem if suffix in (".pdparams", ".pdopt", ".pdmodel") else os.fspath(model_path)


def save(program: Program, model_path: AnyPath) -> None:
    """Writes the parameters to `<model_path>.pdparams`, the rest to `.pdopt`, and `.pdmodel`."""
    variables, writers = _persistables(program), {}
    for suffix, wanted in ((".pdparams", True), (".pdopt", False)):
        path = Path(_prefix(model_path) + suffix)
        state = _arrays([v for v in variables if is_parameter(v) == wanted], path)
        # Paddle keeps bfloat16 as uint16.
        state |= {
            name: a.view(np.uint16) for name, a in state.items() if a.dtype.name == "bfloat16"
        }
        writers[path] = holding(pickle.dumps(state, protocol=4))
    write_all(
        writers | {Path(_prefix(model_path) + ".pdmodel"): holding(program.serialize_to_string())}
    )


def _read_pickle(path: Path) -> State:
    with blaming(f"cannot load {path}"):
        content = _pickles.loads(path.read_bytes())
        if not isinstance(content, dict):
            raise InvalidValueError(
                f"expected a dict of arrays, but got a {type(content).__name__}"
            )
        try:
            for name, cuts in content.pop("UnpackBigParamInfor@@", {}).items():
                content[name] = np.concatenate(
                    [content.pop(key) for key in cuts["slices"]]
                ).reshape(cuts["OriginShape"])
            # A layer's state has the names of its attributes, and a table to the program's.
            names = dict(content.pop("StructuredToParameterName@@", {}))
            if not all(isinstance(name, str) for name in names.values()):
                raise TypeError("a name is no string")
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InvalidValueError(
                f"its tables of names and slices are damaged: {error!r}"
            ) from None
    state: dict[Any, Any] = {}
    for key, value in content.items():
        # paddle.save writes a tensor as (name, array).
        array = value[1] if isinstance(value, tuple) and len(value) == 2 else value
        if isinstance(array, np.ndarray):
            state[names.get(key, key)] = array
    return state


def load_program_state(model_path: AnyPath, var_list: Iterable[Variable] | None = None) -> State:
    """The arrays of `<model_path>.pdparams`, and of `.pdopt` if there is one. No code is run."""
    state = _read_pickle(Path(_prefix(model_path) + ".pdparams"))
    if (others := Path(_prefix(model_path) + ".pdopt")).exists():
        state |= _read_pickle(others)
    if var_list is None:
        return state
    return {v.name: state[v.name] for v in var_list if v.name in state}


def set_program_state(program: Program, state_dict: Mapping[str, Any]) -> None:
    """Sets those of the program's persistable variables that the dict has."""
    variables = [v for v in _persistables(program) if v.name in state_dict]
    _set(variables, state_dict, "the state", None)
    if unused := sorted(set(state_dict) - {v.name for v in variables}):
        warn(f"the program has no persistable variables named {unused}, so they are ignored")


def load(
    program: Program,
    model_path: AnyPath,
    executor: Executor | None = None,
    var_list: Iterable[Variable] | None = None,
) -> None:
    """Loads all persistable variables, or var_list, from what `save` or save_persistables wrote."""
    variables = _persistables(program) if var_list is None else list(var_list)
    if os.path.exists(_prefix(model_path) + ".pdparams") or not os.path.exists(model_path):
        _set(variables, load_program_state(model_path), model_path, executor)
    elif os.path.isdir(model_path):
        load_vars(executor or Executor(), model_path, vars=variables)
    else:
        load_vars(executor or Executor(), "", vars=variables, filename=model_path)


def save_safetensors(
    executor: Executor, path: AnyPath, main_program: Program | None = None
) -> None:
    """Saves the parameters, running statistics included."""
    import safetensors.numpy

    state = _arrays((main_program or default_main_program()).all_parameters(), path)
    if wide := [name for name, array in state.items() if array.dtype == np.complex128]:
        raise UnimplementedError(f"cannot save {wide} to {path}: safetensors has no complex128")
    write_all({Path(path): holding(safetensors.numpy.save(state))})


def load_safetensors(
    executor: Executor, path: AnyPath, main_program: Program | None = None
) -> None:
    """Loads every parameter by its name. The file may hold more."""
    import safetensors

    try:
        entries = safetensors.deserialize(Path(path).read_bytes())  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        raise InvalidValueError(f"cannot load {path}: expected safetensors, but {error}") from None
    parameters, state = (main_program or default_main_program()).all_parameters(), {}
    for name, entry in entries:
        if dtype := _SAFETENSORS_DTYPES.get(entry["dtype"]):
            state[name] = np.frombuffer(entry["data"], _dtypes.to_numpy(dtype)).reshape(
                entry["shape"]
            )
        elif any(parameter.name == name for parameter in parameters):
            raise UnimplementedError(
                f"cannot load '{name}' from {path}: it has the dtype {entry['dtype']}"
            )
    _set(parameters, state, path, executor)
