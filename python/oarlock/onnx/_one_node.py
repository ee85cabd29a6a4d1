"""A model of one node."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from oarlock.errors import InvalidValueError

_OTHER_OPSETS = {"ai.onnx.ml": 5}


def _type_of(value: Any) -> onnx.TypeProto:
    if isinstance(value, list):
        element = _type_of(value[0] if value else np.float32(0))
        element.tensor_type.ClearField("shape")
        return helper.make_sequence_type_proto(element)
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


def model_of_node(
    node: onnx.NodeProto, values: Sequence[Any], opset: int | None
) -> tuple[onnx.ModelProto, dict[str, Any]]:
    """With inputs like these values, and those as feeds. A list of arrays is a sequence."""
    names = [name for name in node.input if name]
    if len(values) != len(names):
        raise InvalidValueError(
            f"the {node.op_type} node expected the inputs {names}, but got {len(values)} values"
        )
    feeds = {
        name: value
        if isinstance(value, list) and all(isinstance(each, np.ndarray) for each in value)
        else np.asarray(value)
        for name, value in zip(names, values)
    }
    graph = helper.make_graph(
        [node],
        node.op_type,
        [helper.make_value_info(name, _type_of(value)) for name, value in feeds.items()],
        [onnx.ValueInfoProto(name=name) for name in node.output if name],
    )
    newest = _OTHER_OPSETS.get(node.domain, 1) if node.domain else onnx.defs.onnx_opset_version()
    imports = [helper.make_opsetid(node.domain, opset or newest)]
    return helper.make_model(graph, opset_imports=imports), feeds
