"""Opt-in import aliases, under which files written for Paddle run. docs/compat.md is the manual."""

import sys
from typing import Any

from oarlock import _core
from oarlock.compat._missing import MissingNameError
from oarlock.errors import StateError

__all__ = ["MissingNameError", "install"]


def install() -> None:
    """From now on `paddle`, `op_test`, `ngraph`, `turret` and their kin import as oarlock's."""
    from oarlock.compat._finders import AliasFinder, SiblingFinder
    from oarlock.compat._front_ends import FrontEndFinder

    if any(isinstance(finder, AliasFinder) for finder in sys.meta_path):
        return
    for name in ("paddle", "op_test"):
        if (module := sys.modules.get(name)) is not None:
            raise StateError(
                f"cannot alias '{name}': it is already imported, as {module!r}. "
                "Call oarlock.compat.install() before anything imports it"
            )
    _core.convert_arrays_of_one_element()
    sys.meta_path[:0] = [AliasFinder(), FrontEndFinder()]
    sys.meta_path.append(SiblingFinder())


def pytest_addoption() -> None:
    """For `pytest -p oarlock.compat`. No other hook is sure to precede every conftest.py."""
    install()


def pytest_configure(config: Any) -> None:
    config.pluginmanager.import_plugin("oarlock.compat._fixtures")
