"""The helpers of nGraph's tests."""

from __future__ import annotations

import string
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oarlock.ngraph.impl._node import Node
from oarlock.ngraph.impl.onnx_import import _as_runtime_errors, import_onnx_model
from oarlock.ngraph.ops import constant
from oarlock.ngraph.runtime import get_runtime

if TYPE_CHECKING:
    import onnx

__all__ = [
    "all_arrays_equal",
    "get_node_model",
    "get_runtime",
    "import_onnx_model",
    "run_model",
    "run_node",
    "run_op_node",
    "run_op_numeric_data",
]


def run_op_node(
    input_data: Sequence[ArrayLike], op_fun: Callable[..., Node], *args: Any
) -> list[NDArray[Any]]:
    """Each item becomes a constant."""
    return get_runtime().computation(op_fun(*map(constant, input_data), *args))()


def run_op_numeric_data(
    input_data: ArrayLike, op_fun: Callable[..., Node], *args: Any
) -> list[NDArray[Any]]:
    return get_runtime().computation(op_fun(input_data, *args))()


def run_model(onnx_model: onnx.ModelProto, data_inputs: Sequence[ArrayLike]) -> list[NDArray[Any]]:
    return get_runtime().computation(import_onnx_model(onnx_model))(*data_inputs)


def run_node(
    onnx_node: onnx.NodeProto, data_inputs: Sequence[ArrayLike], **kwargs: Any
) -> list[NDArray[Any]]:
    """In the opset `opset_version`, by default the newest. `outputs_info` is not needed."""
    from oarlock.onnx._one_node import model_of_node

    with _as_runtime_errors(onnx_node.op_type):
        arrays = [np.asarray(each) for each in data_inputs]
        model, feeds = model_of_node(onnx_node, arrays, kwargs.get("opset_version"))
    return run_model(model, list(feeds.values()))


def get_node_model(
    op_type: str,
    *input_data: ArrayLike,
    opset: int = 1,
    num_outputs: int = 1,
    **node_attributes: Any,
) -> onnx.ModelProto:
    """Its inputs are A, B, ..., and its outputs take the next letters. All are float32."""
    from onnx import TensorProto, helper

    shapes = [*map(np.shape, input_data), *[()] * num_outputs]
    infos = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name, shape in zip(string.ascii_uppercase, shapes)
    ]
    inputs, outputs = infos[: len(input_data)], infos[len(input_data) :]
    node = helper.make_node(
        op_type, [i.name for i in inputs], [o.name for o in outputs], **node_attributes
    )
    graph = helper.make_graph([node], op_type, inputs, outputs)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])


def all_arrays_equal(first_list: Sequence[ArrayLike], second_list: Sequence[ArrayLike]) -> bool:
    return len(first_list) == len(second_list) and all(map(np.array_equal, first_list, second_list))
