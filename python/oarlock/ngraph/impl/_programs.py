"""The Programs that compute a Function."""

from __future__ import annotations

import re
import threading
from collections.abc import Collection, Hashable, Sequence
from typing import Any

from numpy.typing import NDArray

from oarlock import registry
from oarlock._graph.builder import Builder
from oarlock._graph.deferred import replay
from oarlock._graph.runnable import Runnable
from oarlock._graph.tensor import NotStatic, Tensor
from oarlock._places import Place
from oarlock.errors import StateError
from oarlock.ngraph.impl._function import Function

_MOST_PROGRAMS = 16
_PREFIX = "ngraph."

Arrays = Sequence[NDArray[Any]]


def _variable_names(function: Function) -> list[str]:
    """For the parameters and then the results: their nodes' names, where those will do."""
    names: list[str] = []
    for node in (*function.get_parameters(), *function.get_results()):
        named = node.name != node.get_unique_name() or node.get_type_name() == "Parameter"
        name = re.sub(r"@|^ngraph\.", "_", (node if named else node.get_argument(0)).name)
        while name in names:
            name += "_"
        names.append(name)
    return names


class Programs:
    """One for all calls; or, where ranks follow from values, one for each kind of call."""

    def __init__(self, function: Function, place: Place) -> None:
        self._function, self._place = function, place
        names, count = _variable_names(function), len(function.get_parameters())
        self._feeds, self._fetches = names[:count], names[count:]
        self._special: dict[Hashable, Runnable] = {}
        self._pinned: frozenset[str] = frozenset()
        self._lock = threading.Lock()
        self._general: Runnable | None = None
        self._obstacle = ""
        try:
            self._general = self._build(None, ())
        except NotStatic as error:
            self._obstacle = str(error)
        self._latest = self._general

    def whole(self) -> Runnable:
        if self._general is None:
            raise StateError(
                f"no one program computes '{self._function.get_name()}': it needs {self._obstacle}"
            )
        return self._general

    def run(self, arrays: Arrays) -> list[NDArray[Any]]:
        runnable = self._latest = self._general or self._specialized(arrays)
        fed = dict(zip(self._feeds, arrays))
        return runnable.run([fed[name] for name in runnable.feeds], as_arrays=True)

    def last_kernels(self) -> list[registry.KernelUse]:
        return self._latest.last_kernels() if self._latest else []

    def _build(self, arrays: Arrays | None, pinned: Collection[str]) -> Runnable:
        builder, given = Builder(_PREFIX), list[Tensor]()
        for index, (name, value) in enumerate(zip(self._feeds, self._function._inputs)):
            dims = value.dims if arrays is None else arrays[index].shape
            if dims is None:
                raise NotStatic(f"the rank of '{name}'")
            given.append(
                builder.constant(arrays[index].copy())
                if arrays and name in pinned
                else builder.feed(name, value.dtype, dims)
            )
        results = replay(builder, dict(zip(self._function._inputs, given)), self._function._outputs)
        feeds = [name for name in self._feeds if name not in pinned]
        return Runnable.finish(builder, feeds, dict(zip(self._fetches, results)), self._place)

    def _specialized(self, arrays: Arrays) -> Runnable:
        with self._lock:
            while True:
                values = [a.tobytes() for n, a in zip(self._feeds, arrays) if n in self._pinned]
                key = (self._pinned, *(array.shape for array in arrays), *values)
                try:
                    # The one used last comes last.
                    self._special[key] = (
                        self._special.pop(key)
                        if key in self._special
                        else self._build(arrays, self._pinned)
                    )
                except NotStatic as error:
                    if error.feeds <= self._pinned:
                        raise StateError(f"{error} cannot be known before the run") from None
                    self._pinned |= error.feeds
                    continue
                if len(self._special) > _MOST_PROGRAMS:
                    del self._special[next(iter(self._special))]
                return self._special[key]
