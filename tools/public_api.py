"""`python -m tools.public_api` prints all that oarlock promises to keep, a line for each name."""

from __future__ import annotations

import argparse
import enum
import importlib
import inspect
import pkgutil
import re
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import oarlock
from oarlock._cli import main
from tools.shell import ROOT


def _signature(function: Any) -> str:
    """Without annotations, whose text differs among versions of Python."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return ""
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    text = str(signature.replace(parameters=bare, return_annotation=signature.empty))
    return re.sub(r" at 0x\w+", "", text)


def _is_ours(value: Any) -> bool:
    return str(getattr(value, "__module__", "")).startswith("oarlock")


def _members(path: str, owner: type) -> Iterator[str]:
    for base in filter(_is_ours, owner.__mro__):
        for name, value in vars(base).items():
            is_method = inspect.isfunction(value) or isinstance(value, staticmethod | classmethod)
            if not name.startswith("_") and inspect.getattr_static(owner, name) is value:
                yield f"{path}.{name}{_signature(getattr(owner, name)) if is_method else ''}"


def _names(module: ModuleType, seen: dict[int, str]) -> Iterator[str]:
    own = [n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__]
    for name in sorted(getattr(module, "__all__", None) or (n for n in own if n[0] != "_")):
        path, value = f"{module.__name__}.{name}", getattr(module, name)
        if not callable(value) or not _is_ours(value):
            yield path
        elif (first := seen.setdefault(id(value), path)) != path:
            yield f"{path} is {first}"
        elif isinstance(value, type):
            is_python = inspect.isfunction(value.__init__) and not issubclass(value, enum.Enum)  # type: ignore[misc]
            yield path + (_signature(value) if is_python else "")
            yield from _members(path, value)
        else:
            yield path + _signature(value)


def _commands() -> Iterator[str]:
    (commands,) = (
        a for a in main.make_parser()._actions if isinstance(a, argparse._SubParsersAction)
    )
    for name, parser in commands.choices.items():
        for action in parser._actions[1:]:
            yield f"oarlock {name} {' '.join(action.option_strings) or action.dest.upper()}"


def lines() -> list[str]:
    """The ops' schemas are in docs/op-reference.md, which a test also compares."""
    found = (each.name for each in pkgutil.walk_packages(oarlock.__path__, "oarlock."))
    modules = [
        oarlock,
        *(importlib.import_module(name) for name in sorted(found) if "._" not in name),
    ]
    seen: dict[int, str] = {}
    flags = re.findall(r"oarlock_(\w+)", (ROOT / "platform/flags.cc").read_text())
    names = [line for module in modules for line in _names(module, seen)]
    return sorted({*names, *_commands(), *(f"FLAGS_{name}" for name in flags)})


if __name__ == "__main__":
    print("\n".join(lines()))
