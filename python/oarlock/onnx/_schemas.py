"""What ONNX says of an op in an opset, and whether a node keeps to that."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import onnx
from onnx import AttributeProto, FunctionProto, NodeProto, defs

from oarlock._graph.tensor import Tensor
from oarlock.errors import InvalidTypeError, InvalidValueError
from oarlock.onnx._node import Value

Opsets = dict[str, int]

# Converters were written against the changes up to this opset.
NEWEST_REVIEWED = 29
_LEFT_OUT = defs.OpSchema.FormalParameterOption.Optional
_MANY = defs.OpSchema.FormalParameterOption.Variadic


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def opsets_of(imports: Iterable[onnx.OperatorSetIdProto]) -> Opsets:
    """Of a domain that is imported twice, the highest version binds."""
    return {
        domain_of(each.domain): each.version
        for each in sorted(imports, key=lambda each: each.version)
    }


def describe(node: NodeProto) -> str:
    name = f"'{node.name}'" if node.name else f"that gives '{next(iter(node.output), '')}'"
    return f"the {node.op_type} node {name}"


class Schema:
    """Read once, since each access to ONNX's own makes a copy."""

    def __init__(self, schema: defs.OpSchema) -> None:
        self._schema = schema
        self.version: int = schema.since_version
        attributes: dict[str, Any] = schema.attributes
        self.defaults = {
            name: each.default_value for name, each in attributes.items() if each.default_value.type
        }
        self._types = {name: int(each.type) for name, each in attributes.items()}
        self._required = [name for name, each in attributes.items() if each.required]
        self._inputs = [(each.name, each.option) for each in schema.inputs]
        self._counts = (schema.min_input, schema.max_input, schema.max_output)
        self.has_body = bool(schema.has_function or schema.has_context_dependent_function)  # type: ignore[attr-defined]

    def check(self, node: NodeProto) -> None:
        least, most, most_outputs = self._counts
        if not least <= len(node.input) <= most or len(node.output) > most_outputs:
            raise InvalidValueError(
                f"expected the inputs {[name for name, _ in self._inputs]} and at most "
                f"{most_outputs} outputs, but got {list(node.input)} and {list(node.output)}"
            )
        for (name, option), given in zip(self._inputs, node.input):
            if not given and option not in (_LEFT_OUT, _MANY):
                raise InvalidValueError(f"the input {name} is missing")
        given_types = {each.name: each.type for each in node.attribute}
        for name in self._required:
            if name not in given_types:
                raise InvalidValueError(f"the attribute {name} is missing")
        for name, kind in given_types.items():
            if name not in self._types and name[:1] != "_":
                raise InvalidValueError(
                    f"expected attributes among {sorted(self._types)}, but got {name}"
                )
            if self._types.get(name, kind) != kind:
                expected, got = map(AttributeProto.AttributeType.Name, (self._types[name], kind))
                raise InvalidTypeError(f"the attribute {name} must be {expected}, but got {got}")

    def body(self, node: NodeProto, opset: int, inputs: Sequence[Value]) -> FunctionProto:
        """The op in terms of others."""
        schema: Any = self._schema
        fixed = list(schema.function_opset_versions)
        versions = fixed or list(schema.context_dependent_function_opset_versions)
        version = max((each for each in versions if each <= opset), default=min(versions))
        if fixed:
            return FunctionProto.FromString(schema.get_function_with_opset_version(version))
        types = [_type_of(value).SerializeToString() for value in inputs]
        body = FunctionProto.FromString(
            schema.get_context_dependent_function_with_opset_version(
                version, node.SerializeToString(), types
            )
        )
        if not body.node:
            # It may only have lacked a size.
            for value in inputs:
                if isinstance(value, Tensor) and -1 in value.dims:
                    value.fixed(list(value.dims).index(-1))
            raise InvalidValueError(f"ONNX does not define it for these attributes and {inputs}")
        return body


def _type_of(value: Value) -> onnx.TypeProto:
    if isinstance(value, Tensor):
        code = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        return onnx.helper.make_tensor_type_proto(code, [None if n < 0 else n for n in value.dims])
    if value is None:
        return onnx.TypeProto()
    return onnx.helper.make_sequence_type_proto(_type_of(value[0] if value else None))


@functools.cache
def schema_of(domain: str, op_type: str, opset: int) -> Schema | None:
    try:
        return Schema(defs.get_schema(op_type, opset, domain))
    except (defs.SchemaError, TypeError):
        return None
