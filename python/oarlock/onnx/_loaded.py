"""A loaded model, and the Programs that it runs."""

from __future__ import annotations

import itertools
import re
import threading
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from oarlock import _core, registry
from oarlock._blame import blaming
from oarlock._graph.builder import Builder
from oarlock._graph.tensor import NotStatic, Tensor
from oarlock._places import CPUPlace, MKLDNNPlace, Place
from oarlock.errors import InvalidValueError, StateError, UnimplementedError
from oarlock.fluid._variable import Variable
from oarlock.fluid.executor import global_scope
from oarlock.fluid.framework import Program
from oarlock.onnx import _compiled, _feeds
from oarlock.onnx._compiled import Compiled, MakeInputs
from oarlock.onnx._feeds import Fed, Input
from oarlock.onnx._source import ModelLike, Source, label_of
from oarlock.onnx._survey import survey

_MOST_PROGRAMS = 16
# A feed of so few floats is likelier to be a setting than data.
_MOST_SETTINGS = 16


class LoadedModel:
    """What `load` returns. Threads may share it."""

    def __init__(
        self,
        model: ModelLike,
        place: Place | None,
        trainable: bool,
        shapes: Mapping[str, Sequence[int]] | None,
        scope: _core.Scope | None,
    ) -> None:
        self.place = CPUPlace() if place is None else place
        self.scope = global_scope() if scope is None else scope
        self._executor = _core.Executor(self.place)
        self._label = label_of(model)
        self._lock = threading.Lock()
        self._last_report: _core.RunReport | None = None
        self._program: Program | None = None
        # Until `program` is asked for, weights stay out of the user's Scope, and go with the model.
        self._weights = self.scope if trainable else _core.Scope()
        self._special: dict[Hashable, tuple[Compiled, _core.Scope]] = {}
        self._pinned: frozenset[str] = frozenset()
        self._unrolls = False
        self._obstacle = ""
        with blaming(self._label):
            self._source = source = Source(model)
            survey(source.proto)
            declared = {each.name: Input(each) for each in source.graph.input}
            self._inputs = {each.name: declared.pop(each.name) for each in source.inputs}
            self._defaults = declared
            self._fix_shapes(shapes or {})
            self._parameters = self._name_parameters() if trainable else {}
            self._general = self._compile_general()
            if trainable:
                self._share(self._whole(), self.scope)
            elif self._general:
                self._share(self._general, self._weights)
                for tensor in self._general.builder.stored.values():
                    tensor._seal()

    @property
    def input_names(self) -> list[str]:
        """Without those that have an initializer."""
        return list(self._inputs)

    @property
    def output_names(self) -> list[str]:
        return [each.name for each in self._source.graph.output]

    @property
    def program(self) -> Program:
        """Its feeds and fetches have the graph's names, and its weights are in `scope`.

        Ops that are added to it do not change what `run` computes, but for the weights they update.
        """
        with self._lock, blaming(self._label):
            if self._program is None:
                if self._weights is not self.scope:
                    self._share(self._whole(), self.scope)
                    self._weights = self.scope
                self._program = self._whole().builder.program.clone()
            return self._program

    def variable(self, name: str) -> Variable:
        """The variable of `program` that holds a value of the main graph."""
        block = self.program.global_block()
        value = self._whole().values.get(name)
        for candidate in (name, value.name if isinstance(value, Tensor) else ""):
            if value is not None and block.has_var(candidate):
                return block.var(candidate)
        raise InvalidValueError(
            f"{self._label}: expected the name of a tensor that the program computes, "
            f"but got {name!r}"
        )

    def run(self, feeds: Mapping[str, Any] | Sequence[Any]) -> list[Any]:
        """Takes arrays by name or in order, and gives the graph's outputs in order."""
        with blaming(self._label):
            fed = _feeds.by_name(feeds, self._inputs, self._defaults)
            if self._general and len(fed) == len(self._inputs):
                compiled, scope = self._general, self._weights
            else:
                with self._lock:
                    compiled, scope = self._specialized(fed)
            results, self._last_report = compiled.run(self._executor, scope, fed)
        return results

    def last_kernels(self) -> list[registry.KernelUse]:
        return registry._kernels_used(self._last_report)

    def _as_proto(self) -> onnx.ModelProto:
        """The graph as it came, with the weights as they are."""
        trained = {}
        for name, variable in self._parameters.items():
            if variable in self._whole().builder.stored:
                if (found := self.scope.find_var(variable)) is None:
                    raise StateError(f"the parameter '{variable}' is no longer in the scope")
                trained[name] = np.asarray(found.get_tensor())
        return self._source.whole(trained)

    def _whole(self) -> Compiled:
        if self._general is None:
            raise StateError(
                f"no one program serves all its inputs: {self._obstacle}. If sizes are the cause, "
                "give them as load(..., shapes={name: sizes})"
            )
        return self._general

    def _fix_shapes(self, shapes: Mapping[str, Sequence[int]]) -> None:
        for name, shape in shapes.items():
            if name not in self._inputs:
                raise InvalidValueError(f"expected shapes of {self.input_names}, but got '{name}'")
            self._inputs[name].check_shape(shape)
            self._inputs[name].dims = [int(size) if size >= 0 else "" for size in shape]

    def _name_parameters(self) -> dict[str, str]:
        """As in the graph, unless that is taken in the Scope or would not do for a file."""
        graph = self._source.graph
        taken = {*self._inputs, *(each.name for each in graph.output)}
        names = {}
        for name in _compiled.trainable_initializers(self._source):
            plain = re.sub(r"[/\\@]", ".", name).lstrip(".") or "weight"
            candidates = itertools.chain([plain], (f"{plain}_{n}" for n in itertools.count(1)))
            names[name] = next(
                n for n in candidates if n not in taken and not self.scope.find_var(n)
            )
            taken.add(names[name])
        return names

    def _share(self, compiled: Compiled, scope: _core.Scope) -> None:
        for name, tensor in compiled.builder.stored.items():
            is_shared = isinstance(self.place, CPUPlace | MKLDNNPlace) and not self._parameters
            scope.var(name).get_tensor()._share_data_with(
                tensor if is_shared else tensor._copy(self.place)
            )

    def _compile_general(self) -> Compiled | None:
        def make_inputs(builder: Builder) -> dict[str, Tensor]:
            for each in self._inputs.values():
                if each.dims is None or each.is_optional or each.is_sequence:
                    raise NotStatic(f"the input '{each.name}' is no tensor of one rank")
            return {n: builder.feed(n, each.dtype, each.sizes) for n, each in self._inputs.items()}

        for unrolls in (False, True):
            try:
                return self._compile(make_inputs, unrolls)
            except NotStatic as error:
                self._obstacle = str(error)
        return None

    def _compile(self, make_inputs: MakeInputs, unrolls: bool) -> Compiled:
        return Compiled(self._source, make_inputs, self._parameters, unrolls)

    def _specialized(self, fed: Mapping[str, Fed]) -> tuple[Compiled, _core.Scope]:
        """For these shapes, and for the values of as few feeds as will do."""
        if self._parameters:
            raise InvalidValueError(
                f"a trainable model takes only {self.input_names}, but got {list(fed)}"
            )
        arrays = _compiled.arrays_of(fed)
        kinds = tuple((name, type(each)) for name, each in fed.items())
        while True:
            pinned = [a.tobytes() for name, a in arrays.items() if name in self._pinned]
            key = (kinds, self._pinned, *((name, a.shape) for name, a in arrays.items()), *pinned)
            if key in self._special:
                self._special[key] = self._special.pop(key)
                return self._special[key]
            try:
                compiled = self._compile(_compiled.inputs_like(fed, self._pinned), self._unrolls)
            except NotStatic as error:
                self._give_way(error, arrays)
                continue
            self._special[key] = (compiled, _core.Scope())
            self._share(*self._special[key])
            if len(self._special) > _MOST_PROGRAMS:
                del self._special[next(iter(self._special))]

    def _give_way(self, error: NotStatic, arrays: Mapping[str, np.ndarray[Any, Any]]) -> None:
        free = error.feeds - self._pinned
        settings = {
            n for n in free if arrays[n].dtype.kind in "biu" or arrays[n].size <= _MOST_SETTINGS
        }
        if not self._unrolls and not settings:
            self._unrolls = True
        elif free:
            self._pinned |= settings or free
        else:
            raise UnimplementedError(f"{error}, which is not known before the model runs")


def load(
    model: ModelLike,
    place: Place | None = None,
    *,
    trainable: bool = False,
    shapes: Mapping[str, Sequence[int]] | None = None,
    scope: _core.Scope | None = None,
) -> LoadedModel:
    """Reads a path, bytes or a ModelProto.

    With `trainable`, its float initializers are parameters in `scope`, by default the global one.
    `shapes` fixes sizes that the inputs leave free.
    """
    return LoadedModel(model, place, trainable, shapes, scope)
