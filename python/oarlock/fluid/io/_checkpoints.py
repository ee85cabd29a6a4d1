"""All that training needs to go on as if it had not stopped, in one file.

It is a ZIP archive, whose checksums reveal damage. `manifest.json` has the format's version, the
names of the variables, the random states and the user's own; `values/<i>` has the tensor stream of
the i-th name.
"""

import json
import random
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from oarlock import _core
from oarlock._blame import blaming
from oarlock._files import AnyPath, write_all
from oarlock.errors import InvalidTypeError, InvalidValueError
from oarlock.fluid.executor import Executor, global_scope
from oarlock.fluid.framework import Program, default_main_program
from oarlock.fluid.io import _streams
from oarlock.fluid.io._streams import Value
from oarlock.fluid.io._variables import _chosen, check_scope_takes, is_persistable, store_all

_FORMAT = "oarlock checkpoint"
_VERSION = 1
_MANIFEST = "manifest.json"


def random_states(program: Program) -> dict[str, Any]:
    numpy_state: Any = np.random.get_state()
    return {
        "oarlock": _core.random_state(global_scope(), program.desc),
        "python": random.getstate(),
        "numpy": [np.asarray(part).tolist() for part in numpy_state],
    }


def _restore_random_states(states: dict[str, Any], program: Program) -> None:
    version, words, spare = states["python"]
    random.setstate((version, tuple(words), spare))
    np.random.set_state(tuple(states["numpy"]))
    _core.set_random_state(global_scope(), program.desc, *states["oarlock"])


def values_to_save(executor: Executor, path: AnyPath, program: Program) -> dict[str, Value]:
    values = {}
    for variable in _chosen(executor, program, None, is_persistable):
        with blaming(f"cannot save '{variable.name}' to {path}"):
            values[variable.name] = _streams.value_in(global_scope(), variable)
    return values


def write(
    path: AnyPath, values: Mapping[str, Value | bytes], states: Sequence[Any], extra: Any
) -> None:
    """`states` are the random states of each rank."""
    manifest = {"format": _FORMAT, "version": _VERSION, "names": list(values), "random": states[0]}
    if states[1:]:
        manifest["random_of_others"] = states[1:]
    try:
        text = json.dumps(manifest | {"extra": extra})
    except (TypeError, ValueError) as error:
        raise InvalidTypeError(
            f"cannot save {path}: expected an `extra` that JSON takes: {error}"
        ) from None

    def fill(file: BinaryIO) -> None:
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(_MANIFEST, text)
            for index, value in enumerate(values.values()):
                stream = value if isinstance(value, bytes) else _streams.serialize(value)
                archive.writestr(f"values/{index}", stream)

    write_all({Path(path): fill})


def save_checkpoint(
    executor: Executor, path: AnyPath, main_program: Program | None = None, extra: Any = None
) -> None:
    """Replaces the file in one step. `extra` is yours, such as the step; JSON must take it."""
    program = main_program or default_main_program()
    write(path, values_to_save(executor, path, program), [random_states(program)], extra)


def _read(file: BinaryIO) -> tuple[dict[str, Any], dict[str, bytes]]:
    try:
        with zipfile.ZipFile(file) as archive:
            if any(entry.compress_type != zipfile.ZIP_STORED for entry in archive.infolist()):
                raise ValueError("it is compressed")
            manifest = json.loads(archive.read(_MANIFEST))
            if (manifest["format"], manifest["version"]) != (_FORMAT, _VERSION):
                raise ValueError(f"it is a {manifest['format']!r} of version {manifest['version']}")
            return manifest, {
                name: archive.read(f"values/{i}") for i, name in enumerate(manifest["names"])
            }
    except (
        zipfile.BadZipFile,
        EOFError,
        KeyError,
        OSError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise InvalidValueError(
            f"expected a whole checkpoint of version {_VERSION}: {error}"
        ) from None


def read(path: AnyPath) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The manifest, and each value's stream."""
    with open(path, "rb") as file, blaming(f"cannot load {path}"):
        return _read(file)


def values_to_load(
    executor: Executor, path: AnyPath, program: Program, streams: Mapping[str, bytes]
) -> dict[str, Value]:
    values = {}
    for variable in _chosen(executor, program, None, is_persistable):
        with blaming(f"cannot load '{variable.name}' from {path}"):
            if variable.name not in streams:
                raise InvalidValueError(f"it is not among the {len(streams)} values there")
            values[variable.name], _ = _streams.parse(variable, streams[variable.name], 0)
            check_scope_takes(variable)
    return values


def restore(
    executor: Executor,
    path: AnyPath,
    program: Program,
    values: Mapping[str, Value],
    states: dict[str, Any] | None,
) -> None:
    """None leaves the random states as they are."""
    before = random_states(program)
    try:
        _restore_random_states(before if states is None else states, program)
    except (IndexError, KeyError, OverflowError, TypeError, ValueError) as error:
        _restore_random_states(before, program)
        raise InvalidValueError(
            f"cannot load {path}: its random states are damaged: {error!r}"
        ) from None
    store_all(values, executor.place)


def load_checkpoint(executor: Executor, path: AnyPath, main_program: Program | None = None) -> Any:
    """Restores the values and random states, and returns `extra`. A failure changes nothing."""
    program, (manifest, streams) = main_program or default_main_program(), read(path)
    values = values_to_load(executor, path, program, streams)
    restore(executor, path, program, values, manifest.get("random") or {})
    return manifest.get("extra")
