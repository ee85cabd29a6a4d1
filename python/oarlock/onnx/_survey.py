"""Checks a model's structure before any of it is converted, and puts its nodes in order."""

from __future__ import annotations

import graphlib
from collections.abc import Collection, Iterable, MutableSequence
from typing import Any

import onnx
from onnx import GraphProto, NodeProto

from oarlock._blame import blaming
from oarlock._origin import warn
from oarlock.errors import InvalidValueError, UnimplementedError
from oarlock.onnx import _ops, _schemas
from oarlock.onnx._node import CONVERTERS
from oarlock.onnx._schemas import Opsets, describe, domain_of
from oarlock.onnx._source import all_nodes, subgraphs

Functions = dict[tuple[str, str, str], onnx.FunctionProto]

_MOST_NODES = 1_000_000


class UndefinedNameError(InvalidValueError, IndexError):
    """A node reads a value that nothing gives."""


def functions_of(model: onnx.ModelProto) -> Functions:
    return {(domain_of(each.domain), each.name, each.overload): each for each in model.functions}


def opsets_of(model: onnx.ModelProto) -> Opsets:
    # They come last in a file, so one that is cut short would else pass for opset 1.
    if not model.opset_import and model.ir_version >= 3:
        raise InvalidValueError("expected an opset_import, but got none; the file may be cut short")
    return _schemas.opsets_of(model.opset_import) or {"": 1}


def _lack(node: NodeProto, opsets: Opsets) -> str | None:
    """Why it cannot be converted."""
    domain = domain_of(node.domain)
    name = f"{domain}.{node.op_type}" if domain else node.op_type
    if domain not in opsets:
        return f"{name} (its domain is not imported)"
    opset = opsets[domain]
    if not domain and opset > onnx.defs.onnx_opset_version():
        return f"{name} (opset {opset}, which onnx {onnx.__version__} does not know)"
    schema = _schemas.schema_of(domain, node.op_type, opset)
    if schema is None:
        is_known = not domain and node.op_type in _ops.WITHDRAWN
    else:
        with blaming(describe(node)):
            schema.check(node)
        is_known = schema.has_body or (
            (domain, node.op_type) in CONVERTERS and schema.version <= _schemas.NEWEST_REVIEWED
        )
    return None if is_known else f"{name} (opset {opset})"


def _require_text(names: Iterable[str]) -> None:
    """Protobuf hands on as bytes what it cannot decode."""
    if garbled := [name for name in names if isinstance(name, bytes)]:
        raise InvalidValueError(f"expected names in UTF-8, but got {garbled[0]!r}")


def _order(nodes: MutableSequence[NodeProto] | Any, given: Collection[str]) -> set[str]:
    """Sorts the nodes. Returns the names that they read from outside."""
    producers: dict[str, int] = {}
    for index, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in given or name in producers:
                raise InvalidValueError(
                    f"{describe(node)} gives '{name}', which has a value already"
                )
            producers[name] = index
    _require_text([*given, *producers])
    reads = [
        set(filter(None, node.input)).union(*map(_order_graph, subgraphs(node))) for node in nodes
    ]
    needs = {
        i: [producers[name] for name in each if name in producers] for i, each in enumerate(reads)
    }
    if any(need >= index for index, each in needs.items() for need in each):
        try:
            order = list(graphlib.TopologicalSorter(needs).static_order())
        except graphlib.CycleError as error:
            cycle = ", ".join(describe(nodes[index]) for index in error.args[1][1:9])
            raise InvalidValueError(f"the graph has a cycle through {cycle}") from None
        ordered = [NodeProto.FromString(nodes[index].SerializeToString()) for index in order]
        del nodes[:]
        nodes.extend(ordered)
    return set().union(*reads).difference(producers, given)


def _order_graph(graph: GraphProto) -> set[str]:
    given = {each.name for each in graph.input}
    if len(given) != len(graph.input):
        raise InvalidValueError(
            f"the inputs' names must differ, but got {[i.name for i in graph.input]}"
        )
    given.update(each.name for each in graph.initializer)
    given.update(each.values.name for each in graph.sparse_initializer)
    free = _order(graph.node, given)
    made = (name for node in graph.node for name in node.output)
    return free | {each.name for each in graph.output}.difference(given, made)


def _limit_expansion(model: onnx.ModelProto, functions: Functions) -> None:
    """A few functions that each call the next twice would unfold for ever."""

    def keys(nodes: Iterable[NodeProto]) -> list[tuple[str, str, str]]:
        return [(domain_of(n.domain), n.op_type, n.overload) for n in all_nodes(nodes)]

    bodies = {key: keys(function.node) for key, function in functions.items()}
    sizes: dict[tuple[str, str, str], int] = {}
    try:
        for key in graphlib.TopologicalSorter(bodies).static_order():
            sizes[key] = 1 + sum(sizes[called] for called in bodies.get(key, ()))
    except graphlib.CycleError as error:
        raise InvalidValueError(f"the function {error.args[1][0][1]} calls itself") from None
    if (total := sum(sizes.get(key, 1) for key in keys(model.graph.node))) > _MOST_NODES:
        raise InvalidValueError(
            f"its functions may unfold to {_MOST_NODES:,} nodes, but give {total:,}"
        )


def survey(model: onnx.ModelProto) -> None:
    # No error, since a newer onnx stamps its version on models that use nothing new.
    if model.ir_version > onnx.IR_VERSION:
        warn(
            f"the model has ir_version {model.ir_version}, but onnx {onnx.__version__} knows "
            f"{onnx.IR_VERSION} at most; fields that were added since are ignored"
        )
    functions, opsets = functions_of(model), opsets_of(model)
    bodies = [(model.graph.node, opsets)]
    bodies += [(f.node, opsets | _schemas.opsets_of(f.opset_import)) for f in functions.values()]
    lacking = {
        _lack(node, own)
        for nodes, own in bodies
        for node in all_nodes(nodes)
        if (domain_of(node.domain), node.op_type, node.overload) not in functions
    }
    if listed := sorted(filter(None, lacking)):
        raise UnimplementedError(f"these ops are not supported: {', '.join(listed)}")
    for function in functions.values():
        if free := _order(function.node, set(function.input)):
            raise UndefinedNameError(
                f"the function {function.name} reads {free}, which nothing gives"
            )
    _require_text(undefined := _order_graph(model.graph))
    if functions:
        _limit_expansion(model, functions)
    for name in sorted(undefined):
        for node in all_nodes(model.graph.node):
            if name in node.input:
                raise UndefinedNameError(f"{describe(node)} reads '{name}', which nothing gives")
        raise InvalidValueError(f"nothing gives the output '{name}'")
