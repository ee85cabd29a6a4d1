"""The modules that the ONNX tests of Halide and nGraph import."""

import importlib
import importlib.abc
import re
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from oarlock.compat._finders import Loader

_SAME_AS = {
    "model": "oarlock.onnx",
    "model_cpp": "oarlock.onnx",
    "tests.runtime": "oarlock.ngraph.testing",
    "tests.test_onnx.utils": "oarlock.ngraph.testing",
    **{
        f"ngraph{part}": f"oarlock.ngraph{part}"
        for part in ("", ".exceptions", ".impl", ".impl.onnx_import")
    },
}


class _Tests(ModuleType):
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


class OnnxTestFinder(importlib.abc.MetaPathFinder):
    """These names are common, so a user's own file or package of the name wins."""

    def find_spec(self, name: str, path: Any = None, target: object = None) -> ModuleSpec | None:
        if name not in (*_SAME_AS, "tests", "tests.test_onnx"):
            return None
        own = None if name.startswith("ngraph") else PathFinder.find_spec(name, path)
        if own and own.loader:
            return None
        if name in _SAME_AS:
            return ModuleSpec(name, Loader(lambda: importlib.import_module(_SAME_AS[name])))
        folders = list(own.submodule_search_locations or ()) if own else []
        return ModuleSpec(name, Loader(lambda: _package(name, folders)))
