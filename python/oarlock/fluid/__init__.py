"""Paddle's fluid API: programs built from layers, and the Executor that runs them."""

from oarlock._places import (
    CPUPlace,
    CUDAPlace,
    CustomPlace,
    MKLDNNPlace,
    MLUPlace,
    NPUPlace,
    XPUPlace,
)
from oarlock._settings import get_flags, set_flags
from oarlock.fluid import (
    backward,
    average,
    clip,
    compiler,
    contrib,
    data_feeder,
    debugger,
    metrics,
    profiler,
    reader,
    core,
    executor,
    framework,
    initializer,
    io,
    layers,
    nets,
    op,
    optimizer,
    regularizer,
    unique_name,
)
from oarlock.fluid.backward import append_backward, gradients
from oarlock.fluid.compiler import BuildStrategy, CompiledProgram, ExecutionStrategy
from oarlock.fluid.data_feeder import DataFeeder
from oarlock.fluid.framework import cpu_places, cuda_places, name_scope
from oarlock.fluid.input import one_hot
from oarlock.fluid.io import load, load_program_state, save, set_program_state
from oarlock.fluid.parallel_executor import ParallelExecutor
from oarlock.fluid.core import LoDTensor, LoDTensorArray, Scope, is_compiled_with_cuda
from oarlock.fluid.executor import Executor, global_scope, scope_guard
from oarlock.fluid.framework import (
    Program,
    Variable,
    default_main_program,
    default_startup_program,
    program_guard,
)
from oarlock.fluid.input import data, embedding
from oarlock.fluid.lod_tensor import create_lod_tensor, create_random_int_lodtensor
from oarlock.fluid.param_attr import ParamAttr

__all__ = [
    "average",
    "clip",
    "compiler",
    "contrib",
    "data_feeder",
    "debugger",
    "metrics",
    "profiler",
    "reader",
    "BuildStrategy",
    "CompiledProgram",
    "ExecutionStrategy",
    "DataFeeder",
    "cpu_places",
    "cuda_places",
    "name_scope",
    "one_hot",
    "load",
    "load_program_state",
    "save",
    "set_program_state",
    "ParallelExecutor",
    "CPUPlace",
    "CUDAPlace",
    "CustomPlace",
    "Executor",
    "LoDTensor",
    "LoDTensorArray",
    "MKLDNNPlace",
    "MLUPlace",
    "NPUPlace",
    "ParamAttr",
    "Program",
    "Scope",
    "Variable",
    "XPUPlace",
    "append_backward",
    "backward",
    "core",
    "create_lod_tensor",
    "create_random_int_lodtensor",
    "data",
    "default_main_program",
    "default_startup_program",
    "embedding",
    "executor",
    "framework",
    "get_flags",
    "global_scope",
    "gradients",
    "initializer",
    "io",
    "is_compiled_with_cuda",
    "layers",
    "nets",
    "op",
    "optimizer",
    "program_guard",
    "regularizer",
    "scope_guard",
    "set_flags",
    "unique_name",
]
