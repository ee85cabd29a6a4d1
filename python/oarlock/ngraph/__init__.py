"""The part of nGraph's Python API that imports and runs ONNX models."""

from oarlock.ngraph import exceptions, impl
from oarlock.ngraph._runtime import Computation, Runtime, get_runtime, runtime
from oarlock.ngraph.impl.onnx_import import import_onnx_model
from oarlock.ngraph.testing import all_arrays_equal, get_node_model, run_model, run_node

__all__ = [
    "Computation",
    "Runtime",
    "all_arrays_equal",
    "exceptions",
    "get_node_model",
    "get_runtime",
    "impl",
    "import_onnx_model",
    "run_model",
    "run_node",
    "runtime",
]
