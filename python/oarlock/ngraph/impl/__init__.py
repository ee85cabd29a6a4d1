"""What nGraph's Python API takes from its C++."""

from oarlock.ngraph.impl import onnx_import, op, runtime, util
from oarlock.ngraph.impl._function import Function, NodeVector, serialize
from oarlock.ngraph.impl._node import Node, Output
from oarlock.ngraph.impl._shapes import (
    AxisSet,
    AxisVector,
    Coordinate,
    CoordinateDiff,
    Dimension,
    PartialShape,
    Shape,
    Strides,
)
from oarlock.ngraph.impl._types import Type

__all__ = [
    "AxisSet",
    "AxisVector",
    "Coordinate",
    "CoordinateDiff",
    "Dimension",
    "Function",
    "Node",
    "NodeVector",
    "Output",
    "PartialShape",
    "Shape",
    "Strides",
    "Type",
    "onnx_import",
    "op",
    "runtime",
    "serialize",
    "util",
]
