"""Writes a C++ op in one file, with its test."""

from __future__ import annotations

import argparse
import keyword
import re
import shlex
import string
from pathlib import Path

from oarlock import registry
from oarlock.errors import InvalidValueError

_TEMPLATES = Path(__file__).parent / "templates"


def add_command(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the op's type, such as soft_gate")
    parser.add_argument(
        "--output",
        type=Path,
        default=Path(),
        metavar="FOLDER",
        help="for NAME.cc and test_NAME.py (default: the current one)",
    )
    parser.set_defaults(run=run)


def _check_name(name: str) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,99}", name):
        raise InvalidValueError(
            "expected a name of at most 100 lower-case letters, digits and underscores that begins "
            f"with a letter, but got {name!r}"
        )
    if keyword.iskeyword(name):
        raise InvalidValueError(f"'{name}' is a Python keyword, so oarlock.ops could not have it")
    if name.endswith("_grad"):
        raise InvalidValueError(f"'{name}' ends in _grad, which is kept for the gradients of ops")
    if name in registry.op_types():
        raise InvalidValueError(f"the op type '{name}' is already registered")


def run(options: argparse.Namespace) -> None:
    name, folder = options.name, options.output
    _check_name(name)
    source, test = folder / f"{name}.cc", folder / f"test_{name}.py"
    folder.mkdir(parents=True, exist_ok=True)
    written: list[Path] = []
    try:
        for path, template in ((source, "op.cc.in"), (test, "test.py.in")):
            text = string.Template((_TEMPLATES / template).read_text())
            with path.open("x") as file:
                written.append(path)
                file.write(text.substitute(name=name, title=name.title().replace("_", "")))
    except OSError as error:
        for path in written:
            path.unlink()
        if isinstance(error, FileExistsError):
            raise FileExistsError(f"{error.filename} exists, so nothing was written") from None
        raise
    print(f"Wrote {source} and {test}. To compile the op and check its output and gradient:")
    print(f"  python {shlex.quote(str(test))}")
