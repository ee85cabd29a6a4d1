"""Converts the nodes of graphs and functions, one after another."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from typing import Any

import onnx
from onnx import AttributeProto, NodeProto

from oarlock._graph import moves
from oarlock._graph.arithmetic import widened
from oarlock._graph.builder import Builder
from oarlock._graph.tensor import FLOAT32, NotStatic, Tensor, is_half
from oarlock.errors import Error, InvalidValueError
from oarlock.onnx import _schemas, _survey, _tensors
from oarlock.onnx._node import CONVERTERS, Converter, Node, Value
from oarlock.onnx._ops.normalization import fold_norm_into_convolution
from oarlock.onnx._schemas import Opsets, describe, domain_of
from oarlock.onnx._source import Source, norms_after_convolutions

_MOST_DEPTH = 48


@dataclasses.dataclass
class _Context:
    values: MutableMapping[str, Value]
    opsets: Opsets
    # Within a function: the attributes of its call, and the node that errors name.
    attributes: Mapping[str, AttributeProto]
    caller: str = ""
    depth: int = 0


class Importer:
    def __init__(self, source: Source, builder: Builder, unrolls: bool) -> None:
        self._source = source
        self._builder = builder
        self._unrolls = unrolls
        self._functions = _survey.functions_of(source.proto)
        # An error's message has been given its node.
        self._has_blamed = False

    def convert(self, values: dict[str, Value]) -> None:
        """Adds those of the main graph's nodes to the values of its inputs and initializers."""
        graph = self._source.graph
        context = _Context(values, _survey.opsets_of(self._source.proto), {})
        norms = norms_after_convolutions(graph)
        for proto in graph.node:
            self._add(
                proto, context, norms.get(proto.output[0]) if norms and proto.output else None
            )

    def _add(self, proto: NodeProto, context: _Context, norm: NodeProto | None = None) -> None:
        if (
            proto.op_type == "BatchNormalization"
            and context.depth == 0
            and proto.output[0] in context.values
        ):
            return
        origin = self._builder.origin = context.caller or describe(proto)
        inputs = [context.values[name] if name else None for name in proto.input]
        try:
            if norm is not None and all(name in context.values for name in norm.input[1:]):
                settings = [None, *(context.values[name] for name in norm.input[1:])]
                if folded := fold_norm_into_convolution(
                    inputs, self._node(norm, settings, context)
                ):
                    context.values[norm.output[0]] = self._results(proto, folded, context)[0]
                    return
            results = self._results(proto, inputs, context)
            if any(proto.output[len(results) :]):
                raise InvalidValueError(f"expected {len(results)} outputs, but got {proto.output}")
        except NotStatic as error:
            if not self._has_blamed:
                error.args = (f"{origin} needs {error}",)
            self._has_blamed = True
            raise
        except Error as error:
            if self._has_blamed or origin in str(error):
                raise
            self._has_blamed = True
            raise type(error)(f"{origin}: {error}") from None
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise InvalidValueError(
                f"{origin}: its attributes do not fit its inputs, {inputs} ({error!r})"
            ) from error
        context.values.update(zip(proto.output, results))

    def _results(self, proto: NodeProto, inputs: list[Value], context: _Context) -> list[Value]:
        domain = domain_of(proto.domain)
        if self._functions and (
            own := self._functions.get((domain, proto.op_type, proto.overload))
        ):
            defaults = {each.name: each for each in own.attribute_proto}
            return self._call(own, defaults | _attributes(proto, context), inputs, context)
        schema = _schemas.schema_of(domain, proto.op_type, context.opsets[domain])
        converter = CONVERTERS.get((domain, proto.op_type))
        if converter and (schema is None or schema.version <= _schemas.NEWEST_REVIEWED):
            results = _apply(converter, self._node(proto, inputs, context))
            if results is not None:
                return results
        if schema is None or not schema.has_body:
            raise InvalidValueError(
                f"there is no {proto.op_type} in opset {context.opsets[domain]}"
            )
        given = _attributes(proto, context)
        resolved = NodeProto(op_type=proto.op_type, input=proto.input, output=proto.output)
        for name, attribute in given.items():
            resolved.attribute.append(attribute)
            resolved.attribute[-1].name = name
        body = schema.body(resolved, context.opsets[domain], inputs)
        return self._call(body, schema.defaults | given, inputs, context)

    def _node(self, proto: NodeProto, inputs: list[Value], context: _Context) -> Node:
        domain = domain_of(proto.domain)
        schema = _schemas.schema_of(domain, proto.op_type, context.opsets[domain])
        attributes = (schema.defaults if schema else {}) | _attributes(proto, context)
        return Node(
            self._builder,
            proto.op_type,
            schema.version if schema else 1,
            list(inputs),
            {name: self._attribute_value(each) for name, each in attributes.items()},
            [bool(name) for name in proto.output],
            lambda graph, given: self._inline(graph, given, context),
            self._unrolls,
        )

    def _attribute_value(self, attribute: AttributeProto) -> Any:
        value = onnx.helper.get_attribute_value(attribute)
        if attribute.type == AttributeProto.TENSOR:
            return self._builder.constant(*_tensors.read_tensor(value, self._source.path))
        if attribute.type == AttributeProto.SPARSE_TENSOR:
            return self._builder.constant(*_tensors.read_sparse(value, self._source.path))
        if attribute.type == AttributeProto.STRINGS:
            return [each.decode(errors="replace") for each in value]
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def _run(
        self, nodes: Iterable[NodeProto], outputs: Iterable[str], context: _Context
    ) -> list[Value]:
        if context.depth > _MOST_DEPTH:
            raise InvalidValueError(f"graphs and functions may nest at most {_MOST_DEPTH} deep")
        origin = self._builder.origin
        for proto in nodes:
            self._add(proto, context)
        self._builder.origin = origin
        return [context.values.get(name) for name in outputs]

    def _inline(
        self, graph: onnx.GraphProto, inputs: Sequence[Value], outer: _Context
    ) -> list[Value]:
        path = self._source.path
        stored = {each.name: _tensors.read_tensor(each, path) for each in graph.initializer}
        stored |= {s.values.name: _tensors.read_sparse(s, path) for s in graph.sparse_initializer}
        names = [each.name for each in graph.input if each.name not in stored]
        if len(names) != len(inputs):
            raise InvalidValueError(f"its graph must take {len(inputs)} inputs, but takes {names}")
        values = dict(zip(names, inputs)) | {
            n: self._builder.constant(*s) for n, s in stored.items()
        }
        context = dataclasses.replace(
            outer, values=collections.ChainMap(values, outer.values), depth=outer.depth + 1
        )
        return self._run(graph.node, (each.name for each in graph.output), context)

    def _call(
        self,
        function: onnx.FunctionProto,
        attributes: Mapping[str, AttributeProto],
        inputs: list[Value],
        outer: _Context,
    ) -> list[Value]:
        if len(inputs) > len(function.input):
            raise InvalidValueError(f"expected the inputs {function.input}, but got {inputs}")
        values: dict[str, Value] = dict.fromkeys(function.input)
        values.update(zip(function.input, inputs))
        opsets = outer.opsets | _schemas.opsets_of(function.opset_import)
        context = _Context(values, opsets, attributes, self._builder.origin, outer.depth + 1)
        return self._run(function.node, function.output, context)


def _attributes(proto: NodeProto, context: _Context) -> dict[str, AttributeProto]:
    return {
        each.name: context.attributes[each.ref_attr_name] if each.ref_attr_name else each
        for each in proto.attribute
        if not each.ref_attr_name or each.ref_attr_name in context.attributes
    }


def _apply(converter: Converter, node: Node) -> list[Value] | None:
    for index in converter.settings:
        if (setting := node.optional(index)) and setting.initial:
            node.inputs[index] = setting.initial
    dtype = node[0].dtype if converter.widens else FLOAT32
    if converter.widens:
        node.inputs = [widened(each) if isinstance(each, Tensor) else each for each in node.inputs]
    given = converter.convert(node)
    if given is NotImplemented:
        return None
    results = list(given) if isinstance(given, tuple) else [given]
    if not is_half(dtype):
        return results
    return [moves.cast(each, dtype) if each and each.dtype == FLOAT32 else each for each in results]
