"""Turret's API, a wrapper of TensorRT 5, on oarlock's ops. docs/turret.md is the manual."""

from oarlock.turret import caffe, foundational, layers, loggers, testing
from oarlock.turret.buffer import InferenceBuffer, as_array, as_tensor
from oarlock.turret.engine import (
    ExecutionContext,
    InferenceEngine,
    InferenceEngineBuilder,
    InferenceRuntime,
)
from oarlock.turret.foundational import DataType, Dimension, Dimensions, DimensionType
from oarlock.turret.graph import Binding, NetworkDefinition, Tensor
from oarlock.turret.int8 import Int8Calibrator
from oarlock.turret.layers.builtin import (
    ElementWiseOperation,
    ReduceOperation,
    ScaleMode,
    TopKOperation,
    UnaryOperation,
)
from oarlock.turret.loggers import Logger, Severity
from oarlock.turret.plugin import PluginBase, PluginFactory, auto_register

__all__ = [
    "Binding",
    "DataType",
    "Dimension",
    "DimensionType",
    "Dimensions",
    "ElementWiseOperation",
    "ExecutionContext",
    "InferenceBuffer",
    "InferenceEngine",
    "InferenceEngineBuilder",
    "InferenceRuntime",
    "Int8Calibrator",
    "Logger",
    "NetworkDefinition",
    "PluginBase",
    "PluginFactory",
    "ReduceOperation",
    "ScaleMode",
    "Severity",
    "Tensor",
    "TopKOperation",
    "UnaryOperation",
    "as_array",
    "as_tensor",
    "auto_register",
    "caffe",
    "foundational",
    "layers",
    "loggers",
    "testing",
]
