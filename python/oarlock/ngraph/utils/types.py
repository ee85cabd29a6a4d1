"""Between NumPy's types and arrays and nGraph's."""

from typing import Any, TypeAlias

from numpy.typing import ArrayLike, DTypeLike

from oarlock.ngraph.impl._node import Node
from oarlock.ngraph.impl._types import dtype_of as get_dtype
from oarlock.ngraph.impl._types import type_of as get_element_type
from oarlock.ngraph.ops import constant as make_constant_node

__all__ = [
    "NodeInput",
    "NumericData",
    "NumericType",
    "as_node",
    "as_nodes",
    "get_dtype",
    "get_element_type",
    "make_constant_node",
]

NumericData: TypeAlias = ArrayLike
NumericType: TypeAlias = DTypeLike
NodeInput: TypeAlias = Node | ArrayLike


def as_node(input_value: Any) -> Node:
    return input_value if isinstance(input_value, Node) else make_constant_node(input_value)


def as_nodes(*input_values: Any) -> list[Node]:
    return [as_node(each) for each in input_values]
