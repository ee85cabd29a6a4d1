from __future__ import annotations

import itertools
import json
from collections.abc import Iterable, Sequence
from typing import Any

from oarlock._graph.deferred import Value, in_order, replay
from oarlock._graph.tensor import Tensor
from oarlock.errors import StateError
from oarlock.ngraph.exceptions import NgraphTypeError
from oarlock.ngraph.impl._node import Constant, Name, Node, Output, Parameter, is_node, make
from oarlock.ngraph.impl._shapes import PartialShape, Shape
from oarlock.ngraph.impl._types import Type

_numbers = itertools.count()


class NodeVector(list[Node]):
    """A list of nodes."""


def as_result(data: Any, name: Name = None) -> Node:
    return make("Result", name, lambda x: x, data)


def _results_of(item: Node | Output) -> list[Node]:
    if isinstance(item, Output):
        return [as_result(item)]
    return [item] if item.get_type_name() == "Result" else [*map(as_result, item.outputs())]


class Function:
    """A graph from its parameters to its results. Each output of a node is a result."""

    def __init__(self, results: Any, parameters: Iterable[Node], name: str = "") -> None:
        items = list(results) if isinstance(results, list | tuple) else [results]
        self._parameters = list(parameters)
        if not items or not all(map(is_node, items)):
            raise NgraphTypeError(f"a Function's results must be nodes, but got {results!r}")
        if not all(isinstance(each, Parameter) for each in self._parameters):
            raise NgraphTypeError(f"expected parameters, but got {self._parameters}")
        if len(set(self._parameters)) < len(self._parameters):
            raise StateError(f"expected each parameter once, but got {self._parameters}")
        self._results = [result for item in items for result in _results_of(item)]
        self._unique_name = f"Function_{next(_numbers)}"
        self._name = name or self._unique_name
        known = set(self._parameters)
        if strays := [n for n in self.get_ops() if isinstance(n, Parameter) and n not in known]:
            raise StateError(
                f"the results of '{self._name}' depend on {strays}, but got {self._parameters}"
            )

    @property
    def _inputs(self) -> list[Value]:
        return [each._value(0) for each in self._parameters]

    @property
    def _outputs(self) -> list[Value]:
        return [each._value(0) for each in self._results]

    def _inline(self, *arguments: Tensor) -> list[Tensor]:
        return replay(arguments[0].builder, dict(zip(self._inputs, arguments)), self._outputs)

    def get_parameters(self) -> list[Node]:
        return list(self._parameters)

    def get_results(self) -> list[Node]:
        return list(self._results)

    def get_result(self) -> Node:
        if len(self._results) != 1:
            raise StateError(f"'{self._name}' has not one result, but {len(self._results)}")
        return self._results[0]

    def get_ordered_ops(self) -> list[Node]:
        return [step.owner for step in in_order(self._inputs + self._outputs, lambda _: False)]

    get_ops = get_ordered_ops

    def get_output_size(self) -> int:
        return len(self._results)

    def get_output_op(self, index: int) -> Node:
        return self._results[index]

    def get_output_shape(self, index: int) -> Shape:
        return self._results[index].get_shape()

    def get_output_partial_shape(self, index: int) -> PartialShape:
        return self._results[index].get_output_partial_shape(0)

    def get_output_element_type(self, index: int) -> Type:
        return self._results[index].get_element_type()

    def get_name(self) -> str:
        return self._name

    get_friendly_name = get_name

    def get_unique_name(self) -> str:
        return self._unique_name

    def set_friendly_name(self, name: str) -> None:
        self._name = name

    def is_dynamic(self) -> bool:
        values = [value for node in self.get_ops() for value in node._step.outputs]
        return any(value.dims is None or -1 in value.dims for value in values)

    def __repr__(self) -> str:
        return f"<Function: '{self._name}' ({', '.join(r._described() for r in self._results)})>"


def _names(nodes: Sequence[Node]) -> list[str]:
    return [node.get_unique_name() for node in nodes]


def _record(node: Node) -> dict[str, Any]:
    inputs = [Output(value) for value in node._step.inputs if value]
    return {
        "name": node.get_unique_name(),
        "friendly_name": node.name,
        "op": node.get_type_name(),
        "inputs": [
            {"node": i.get_node().get_unique_name(), "index": i.get_index()} for i in inputs
        ],
        "outputs": [{"element_type": v.dtype.name, "shape": v.dims} for v in node._step.outputs],
        "attributes": node._attrs,
    } | ({"value": node.get_value_strings()} if isinstance(node, Constant) else {})


def serialize(function: Function, indent: int = 0) -> str:
    """A description in JSON, for reading. Nothing loads it."""
    described = {
        "name": function.get_name(),
        "parameters": _names(function.get_parameters()),
        "result": _names(function.get_results()),
        "ops": [_record(node) for node in function.get_ordered_ops()],
    }
    return json.dumps([described], indent=indent or None, default=str)
