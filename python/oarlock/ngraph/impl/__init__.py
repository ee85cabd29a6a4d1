"""What nGraph's Python API takes from its C++."""

from oarlock.ngraph.impl import onnx_import
from oarlock.ngraph.impl._function import Function

__all__ = ["Function", "onnx_import"]
