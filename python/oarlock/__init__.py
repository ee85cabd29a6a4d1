"""A C++ operator framework in the style of PaddlePaddle's fluid."""

import importlib
from types import ModuleType

from oarlock import _load_core  # noqa: F401

# isort: split
from oarlock import _core, _plugins, errors, ops, registry
from oarlock._dlpack import from_dlpack
from oarlock._op_library import get_include, load_ops
from oarlock._places import (
    CPUPlace,
    CUDAPlace,
    CustomPlace,
    MKLDNNPlace,
    MLUPlace,
    NPUPlace,
    XPUPlace,
)
from oarlock._plugins import load_plugin
from oarlock._python_op import TensorSpec, register_op
from oarlock._settings import get_flags, seed, set_flags
from oarlock.errors import Error

__version__ = "0.1.0"

__all__ = [
    "CPUPlace",
    "CUDAPlace",
    "CustomPlace",
    "Error",
    "MKLDNNPlace",
    "MLUPlace",
    "NPUPlace",
    "TensorSpec",
    "XPUPlace",
    "errors",
    "from_dlpack",
    "get_flags",
    "get_include",
    "load_ops",
    "load_plugin",
    "ops",
    "register_op",
    "registry",
    "seed",
    "set_flags",
]

# These load on first use, to keep `import oarlock` quick.
_LARGER_PARTS = "compat dataset distributed fluid mpc ngraph onnx reader testing turret"

_core.load_flags_from_environment()
_plugins.load_plugins_from_environment()


def __getattr__(name: str) -> ModuleType:
    if name in _LARGER_PARTS.split():
        return importlib.import_module(f"oarlock.{name}")
    raise AttributeError(f"module 'oarlock' has no attribute {name!r}")
