"""Runs Programs."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from oarlock import _core, _dtypes, registry
from oarlock._dtypes import VarType
from oarlock._places import CPUPlace, Place
from oarlock.errors import InvalidTypeError, InvalidValueError, StateError, UnimplementedError
from oarlock.fluid import core
from oarlock.fluid._paddle_tensor import PaddleTensor
from oarlock.fluid._variable import Variable, name_of
from oarlock.fluid.compiler import CompiledProgram
from oarlock.fluid.framework import Program, default_main_program

__all__ = ["Executor", "global_scope", "scope_guard"]

_scope = core.Scope()
_told_of_failures: list[Callable[[Program], None]] = []


def global_scope() -> core.Scope:
    return _scope


@contextlib.contextmanager
def scope_guard(scope: core.Scope) -> Iterator[None]:
    """Makes `scope` the global one for the block."""
    global _scope
    if not isinstance(scope, core.Scope):
        raise InvalidTypeError(f"expected a Scope, but got {scope!r}")
    before, _scope = _scope, scope
    try:
        yield
    finally:
        _scope = before


def _without_last_axis(tensor: core.LoDTensor, rank: int) -> core.LoDTensor:
    """create_lod_tensor ends lists of ids with an axis of 1, which an input need not declare."""
    if not tensor.lod() or tensor.shape()[rank:] != [1]:
        return tensor
    flat = core.LoDTensor()
    flat.set(np.asarray(tensor)[..., 0])
    flat.set_lod(tensor.lod())
    return flat


def _feed_value(program: Program, name: str, value: Any) -> Any:
    """Python's numbers and lists have no dtype, so they take the variable's."""
    if isinstance(value, core.LoDTensor) and not value.has_valid_recursive_sequence_lengths():
        raise InvalidValueError(
            f"the feed '{name}' has shape {value.shape()}, which does not fit its sequence "
            f"lengths {value.recursive_sequence_lengths()}"
        )
    desc = program.global_block().desc.find_var(name)
    if desc is not None and desc.need_check_feed() and isinstance(value, core.LoDTensor):
        return _without_last_axis(value, len(desc.shape()))
    if desc is None or not isinstance(value, int | float | complex | list | tuple | np.generic):
        return value
    dtype = _dtypes.to_numpy(desc.dtype())
    try:
        given = np.array(value, ndmin=min(len(desc.shape()), 1))
        if given.dtype.kind not in "biufc":
            raise TypeError(f"these are not numbers, but {given.dtype}")
        converted = np.array(given.tolist(), dtype).reshape(given.shape)
        if dtype.kind in "biu" and not np.array_equal(converted, given):
            raise ValueError("its values would change")
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidValueError(f"the feed '{name}' cannot become {dtype}: {error}") from None
    return converted


def _joined(feeds: Sequence[Any]) -> Mapping[str, Any]:
    """The feeds of several places as one batch."""
    if not feeds or not all(isinstance(f, Mapping) and f.keys() == feeds[0].keys() for f in feeds):
        kinds = [list(f) if isinstance(f, Mapping) else type(f) for f in feeds[:4]]
        raise InvalidTypeError(
            f"feed must be a dict by name, or a list of dicts with the same names, but got {kinds}"
        )
    joined = dict(feeds[0])
    for name in joined if len(feeds) > 1 else ():
        parts = [feed[name] for feed in feeds]
        joined[name] = tensor = core.LoDTensor()
        tensor.set(np.concatenate([np.asarray(part) for part in parts]))
        lods = [
            part.recursive_sequence_lengths() for part in parts if isinstance(part, core.LoDTensor)
        ]
        tensor.set_recursive_sequence_lengths(
            [list(itertools.chain(*level)) for level in zip(*lods)]
        )
    return joined


def _as_array(name: str, tensor: core.LoDTensor) -> Any:
    if tensor.lod():
        raise StateError(f"'{name}' has a LoD, which an array would lose: use return_numpy=False")
    return tensor.__array__(copy=False) if tensor._is_initialized() else None


def _fetched_value(name: str, variable: core.Variable, return_numpy: bool) -> Any:
    if variable._kind() == VarType.LOD_TENSOR_ARRAY:
        array = variable.get_lod_tensor_array()
        return [_as_array(name, tensor) for tensor in array] if return_numpy else array
    if variable._kind() == VarType.SELECTED_ROWS:
        sparse = variable.get_selected_rows()
        if not return_numpy:
            return sparse
        rows = np.asarray(sparse.get_tensor())
        dense = np.zeros((sparse.height(), *rows.shape[1:]), rows.dtype)
        np.add.at(dense, np.array(sparse.rows(), np.int64), rows)
        return dense
    if variable._kind() != VarType.LOD_TENSOR:
        raise InvalidTypeError(f"cannot fetch '{name}', which is {VarType(variable._kind()).name}")
    return _as_array(name, variable.get_tensor()) if return_numpy else variable.get_tensor()


class Executor:
    """Compiles a Program once, and binds it once for each set of shapes. Threads may share it."""

    def __init__(self, place: Place | None = None) -> None:
        self.place = CPUPlace() if place is None else place
        self._executor = _core.Executor(self.place)
        self._last_report: _core.RunReport | None = None
        self._models: dict[str, list[Any]] = {}

    def run(
        self,
        program: Program | CompiledProgram | None = None,
        feed: Mapping[str, Any] | Sequence[Any] | None = None,
        fetch_list: Sequence[Variable | str] | Variable | str | None = None,
        feed_var_name: str = "feed",
        fetch_var_name: str = "fetch",
        scope: core.Scope | None = None,
        return_numpy: bool = True,
        use_program_cache: bool = False,
        return_merged: bool = True,
        use_prune: bool = False,
    ) -> list[Any]:
        """Runs the ops that write a persistable variable or lead to a fetch; returns the fetches.

        Plans are always cached, and feeds and fetches pass through no variable, so
        `use_program_cache`, `feed_var_name` and `fetch_var_name` change nothing.
        """
        if use_prune or not return_merged:
            raise UnimplementedError("Executor.run has no use_prune=True or return_merged=False")
        if program is None:
            program = default_main_program()
        elif isinstance(program, CompiledProgram):
            if program._model_dir is not None:
                return self._predict(program._model_dir, feed)
            program = program._program
        elif not isinstance(program, Program):
            raise InvalidTypeError(f"Executor.run expected a Program, but got {program!r}")
        if scope is None:
            scope = _scope
        elif not isinstance(scope, core.Scope):
            raise InvalidTypeError(f"Executor.run expected a Scope, but got {scope!r}")
        try:
            return self._run(program, feed, fetch_list, scope, return_numpy)
        except BaseException:
            for tell in _told_of_failures:
                tell(program)
            raise

    def _run(
        self, program: Program, feed: Any, fetch_list: Any, scope: core.Scope, return_numpy: bool
    ) -> list[Any]:
        feeds = {}
        if isinstance(feed, list | tuple):
            feed = _joined(feed)
        if feed is not None:
            if type(feed) is not dict and not isinstance(feed, Mapping):
                raise InvalidTypeError(f"feed must be a dict by name, but got {type(feed)}")
            for key, value in feed.items():
                name = key if type(key) is str else name_of(key, "feed")
                feeds[name] = (
                    value if type(value) is np.ndarray else _feed_value(program, name, value)
                )
        if not feeds:
            for source in program._feed_sources:
                feeds.update(source())
        if isinstance(fetch_list, (Variable, str)):
            fetch_list = [fetch_list]
        names = [name_of(variable, "fetch_list") for variable in fetch_list or ()]

        values, self._last_report = self._executor.run(
            program.desc, scope, feeds, names, return_numpy
        )
        for index, value in enumerate(values):
            if type(value) is not np.ndarray:
                values[index] = _fetched_value(names[index], value, return_numpy)
        return values

    def _predict(self, model_dir: str, inputs: Any) -> list[PaddleTensor]:
        """As Paddle's native predictor: the saved model, on PaddleTensors by name or in order."""
        from oarlock.fluid.io import load_inference_model

        if model_dir not in self._models:
            with scope_guard(core.Scope()):
                self._models[model_dir] = [_scope, *load_inference_model(model_dir, self)]
        scope, program, names, targets = self._models[model_dir]
        feed = {given.name or name: given._to_tensor() for name, given in zip(names, inputs)}
        results = self.run(program, feed, targets, scope=scope, return_numpy=False)
        return [PaddleTensor(np.array(r), t.name, r.lod()) for r, t in zip(results, targets)]

    def last_kernels(self) -> list[registry.KernelUse]:
        """The kernels of the latest run that succeeded, in order. A loop's appear once."""
        return registry._kernels_used(self._last_report)

    def close(self) -> None:
        """Frees the cached Plans. A later run compiles anew."""
        self._executor = _core.Executor(self.place)
        self._last_report = None
