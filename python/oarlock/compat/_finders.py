"""The import hooks, and the modules that they make."""

import importlib
import importlib.abc
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from oarlock.compat import _names, _siblings
from oarlock.compat._missing import Missing, is_probe

_TESTS = "paddle.fluid.tests.unittests"


class Alias(ModuleType):
    """Reads through to `sources`, and gives a `Missing` for the rest. Writes stay in the alias."""

    def __init__(self, name: str, sources: Sequence[Mapping[str, Any]] = ()) -> None:
        super().__init__(name)
        self.__path__ = []
        self.__spec__ = ModuleSpec(name, None, is_package=True)
        self.__sources = sources

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return sorted({n for source in self.__sources for n in _public(source)})
        if is_probe(name):
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        path = f"{self.__name__}.{name}"
        if _names.is_module(path):
            return importlib.import_module(path)
        for source in self.__sources:
            if name in source:
                return _seen_from_paddle(source[name])
        return self._lacking(path)

    def __dir__(self) -> list[str]:
        return sorted({*self.__all__, *filter(lambda name: name[0] != "_", vars(self))})

    def _lacking(self, path: str) -> Any:
        return Missing(path)


class _AbsentTests(Alias):
    """A test file that is not there, or a folder of test files."""

    def _lacking(self, path: str) -> Any:
        parts = _parts(path)
        if _siblings.locate(parts) or parts[0] in _names.HELPERS or self.__name__ == _TESTS:
            return importlib.import_module(path)
        return Missing(path, absent_file="/".join(parts[:-1]) + ".py")


def _public(source: Mapping[str, Any]) -> Sequence[str]:
    return source.get("__all__") or [name for name in source if not name.startswith("_")]


def _seen_from_paddle(value: Any) -> Any:
    if isinstance(value, ModuleType) and value.__name__.startswith("oarlock.fluid"):
        return importlib.import_module(value.__name__.replace("oarlock", "paddle", 1))
    return value


def _parts(name: str) -> list[str]:
    return name.removeprefix(f"{_TESTS}.").split(".")


def _test_module(name: str) -> ModuleType:
    parts = _parts(name)
    if name != parts[0] and parts[-1] in _names.HELPERS:
        return importlib.import_module(parts[-1])
    if name != "op_test" and (file := _siblings.locate(parts)):
        return _siblings.load(file, name)
    if name in _names.HELPERS:
        helper = importlib.import_module(f"oarlock.compat._{name}")
        return Alias(name, [vars(helper)])
    return _AbsentTests(name)


class Loader(importlib.abc.Loader):
    """Swaps the finished module in, so that one with two names keeps its own attributes."""

    def __init__(self, make: Callable[[], ModuleType]) -> None:
        self._make = make

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        # Else a sibling that is loaded under this very name would find it taken.
        del sys.modules[name]
        sys.modules[name] = self._make()


class AliasFinder(importlib.abc.MetaPathFinder):
    """Comes first, so that it wins over an installed Paddle and over Paddle's own op_test.py."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name == "op_test" or name.startswith(f"{_TESTS}."):
            return ModuleSpec(name, Loader(lambda: _test_module(name)))
        if name == _TESTS:
            return ModuleSpec(name, Loader(lambda: _AbsentTests(name)))
        if name.partition(".")[0] != "paddle":
            return None
        parent, _, last = name.rpartition(".")
        taken = (source[last] for source in _names.sources(parent) if last in source)
        # Importing would put a module in the place of that function or class.
        if not _names.is_module(name) and any(not isinstance(v, ModuleType) for v in taken):
            return None
        if same := _names.SAME_AS.get(name):
            return ModuleSpec(name, Loader(lambda: importlib.import_module(same)))
        return ModuleSpec(name, Loader(lambda: Alias(name, _names.sources(name))))


class SiblingFinder(importlib.abc.MetaPathFinder):
    """Comes last, for the modules of Paddle's test folder that are not on the path."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        first, dot, _ = name.partition(".")
        if dot:
            is_ours = isinstance(sys.modules.get(first), _AbsentTests)
        else:
            is_ours = name.startswith("test_") or name in (*_names.HELPERS, *_names.OTHER_SIBLINGS)
        return ModuleSpec(name, Loader(lambda: _test_module(name))) if is_ours else None
