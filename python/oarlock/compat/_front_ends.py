"""`ngraph`, `turret`, `paddle_fl`, and the helpers that their tests and those of Halide import."""

import importlib
import importlib.abc
import pkgutil
import re
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from oarlock.compat._finders import Loader

_HELPERS = {
    "model": "oarlock.onnx",
    "model_cpp": "oarlock.onnx",
    "mpc_data_utils": "oarlock.compat._mpc_data_utils",
    "test_op_base": "oarlock.mpc.testing",
    "test.ngraph.util": "oarlock.ngraph.testing",
    "tests.runtime": "oarlock.ngraph.testing",
    "tests.test_ngraph.util": "oarlock.ngraph.testing",
    "tests.test_onnx.utils": "oarlock.ngraph.testing",
    "util": "oarlock.turret.testing",
}
_TEST_PACKAGES = ("test", "test.ngraph", "tests", "tests.test_ngraph", "tests.test_onnx")
# Turret's modules whose names one of ours holds.
_MERGED = {
    "turret.caffe": "caffe plugin_factory",
    "turret.int8": "int8_calibrator",
    "turret.layers": "average_pooling_2d basic_math batch_normalization bias leaky_relu lstm "
    "lstm_v2 max_average_blend_pooling_2d max_pooling_2d pad relu repeat reshape rnn rnn_v2 "
    "shuffle sigmoid split tanh",
    "turret.loggers": "console_logger",
    "turret.plugin": "auto_register plugin_base plugin_factory",
}


def _front_end(name: str, parent: str = "") -> ModuleType:
    """With all its modules at once, as importing one would replace a function of its name."""
    package = importlib.import_module(f"oarlock.{name}")
    for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if "._" not in found.name:
            alias = parent + found.name.removeprefix("oarlock.")
            sys.modules[alias] = importlib.import_module(found.name)
            for part in _MERGED.get(alias, "").split():
                sys.modules[f"{alias}.{part}"] = sys.modules[alias]
    if name == "turret":
        sys.modules["turret.logger"] = package.loggers
    return package


def _paddle_fl() -> ModuleType:
    package = _package("paddle_fl", [])
    vars(package)["mpc"] = sys.modules["paddle_fl.mpc"] = mpc = _front_end("mpc", "paddle_fl.")
    sys.modules["paddle_fl.mpc.data_utils.aby3"] = mpc.data_utils.aby3
    return package


class _Tests(ModuleType):
    BACKEND_NAME = "CPU"

    def __getattr__(self, name: str) -> Any:
        # These mark what nGraph could not run.
        if re.fullmatch(r"xfail_issue_\d+", name):
            return lambda test: test
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")


def _package(name: str, folders: list[str]) -> ModuleType:
    package = _Tests(name)
    package.__path__ = folders
    package.__spec__ = ModuleSpec(name, None, is_package=True)
    return package


class FrontEndFinder(importlib.abc.MetaPathFinder):
    """The helpers' names are common, so a user's own file or package of the name wins."""

    def find_spec(self, name: str, path: Any = None, target: object = None) -> ModuleSpec | None:
        if name in ("ngraph", "turret"):
            return ModuleSpec(name, Loader(lambda: _front_end(name)))
        if name == "paddle_fl":
            return ModuleSpec(name, Loader(_paddle_fl))
        if name not in (*_HELPERS, *_TEST_PACKAGES):
            return None
        own = PathFinder.find_spec(name, path)
        if own and own.loader:
            return None
        if name in _HELPERS:
            return ModuleSpec(name, Loader(lambda: importlib.import_module(_HELPERS[name])))
        folders = list(own.submodule_search_locations or ()) if own else []
        return ModuleSpec(name, Loader(lambda: _package(name, folders)))
