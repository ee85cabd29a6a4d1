"""nGraph's Python API, in all its generations. docs/ngraph.md is the manual."""

from oarlock.ngraph import exceptions, impl, ops, utils
from oarlock.ngraph.impl import Function, Node, NodeVector
from oarlock.ngraph.impl.onnx_import import import_onnx_model
from oarlock.ngraph.ops import *  # noqa: F403
from oarlock.ngraph.runtime import BackendMode, Computation, Runtime, get_runtime, runtime
from oarlock.ngraph.testing import all_arrays_equal, get_node_model, run_model, run_node

__all__ = [
    "BackendMode",
    "Computation",
    "Function",
    "Node",
    "NodeVector",
    "Runtime",
    "all_arrays_equal",
    "exceptions",
    "get_node_model",
    "get_runtime",
    "impl",
    "import_onnx_model",
    "ops",
    "run_model",
    "run_node",
    "runtime",
    "utils",
]
__all__ += ops.__all__
