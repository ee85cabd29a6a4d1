"""The command line that runs one test again."""

import shlex
import sys
import unittest
from pathlib import Path


def command_for(test: unittest.TestCase) -> str | None:
    """None for a class that no file defines by its name."""
    cls, method = type(test), test.id().rpartition(".")[2]
    module = sys.modules.get(cls.__module__)
    file = getattr(module, "__file__", None)
    # A factory may have put the class into its module under another name than its own.
    name = next((key for key, value in vars(module or cls).items() if value is cls), None)
    if not file or not name or not hasattr(cls, method):
        return None
    path = Path(file).absolute()
    is_aliased = "oarlock.compat" in sys.modules and "paddle" in sys.modules
    if "_pytest" in sys.modules:
        words = ["-m", "pytest", *(["-p", "oarlock.compat"] if is_aliased else [])]
        return shlex.join([sys.executable, *words, f"{path}::{name}::{method}"])
    if is_aliased:
        return shlex.join(
            [sys.executable, "-m", "oarlock", "compat", str(path), f"{name}.{method}"]
        )
    run = [sys.executable, "-m", "unittest", f"{path.stem}.{name}.{method}"]
    return f"cd {shlex.quote(str(path.parent))} && {shlex.join(run)}"
