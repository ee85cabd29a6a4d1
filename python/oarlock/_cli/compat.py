"""Runs a Python file that was written for Paddle, such as an operator test."""

from __future__ import annotations

import argparse
import contextlib
import sys
import traceback
import types
import unittest
from collections.abc import Iterator
from pathlib import Path

from oarlock import _plugins, compat
from oarlock.errors import StateError


def add_command(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--plugin",
        action="append",
        default=[],
        metavar="NAME=PATH",
        help="load a plug-in as this place first, such as npu=example; may be repeated",
    )
    parser.add_argument("file", type=Path, metavar="FILE")
    rest = parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to the file")
    # Else argparse names them among what is missing when FILE is.
    rest.required = False
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    file = options.file.absolute()
    source = file.read_bytes()
    for entry in options.plugin:
        _plugins.load_entry(entry)
    compat.install()

    script = types.ModuleType("__main__")
    script.__file__ = str(file)
    sys.modules["__main__"] = script
    sys.argv = [str(options.file), *options.arguments]
    sys.path.insert(0, str(file.resolve().parent))
    with _watching_tests() as results:
        try:
            exec(compile(source, file, "exec", dont_inherit=True), vars(script))
        except Exception as error:
            below_this_frame = error.__traceback__ and error.__traceback__.tb_next
            traceback.print_exception(type(error), error, below_this_frame)
            sys.exit(1)
    if not results and unittest.defaultTestLoader.loadTestsFromModule(script).countTestCases():
        unittest.main(script)
    if not all(result.wasSuccessful() for result in results):
        sys.exit(1)
    if not results and b"__main__" not in source and _has_test_functions(file, script):
        sys.exit(_run_pytest(file, options.arguments))


def _has_test_functions(file: Path, script: types.ModuleType) -> bool:
    """As pytest finds them."""
    return (file.stem.startswith("test_") or file.stem.endswith("_test")) and any(
        name.startswith(("test", "Test")) and getattr(value, "__module__", "") == "__main__"
        for name, value in vars(script).items()
    )


def _run_pytest(file: Path, arguments: list[str]) -> int:
    try:
        import pytest
    except ImportError:
        raise StateError(f"the tests of {file} need pytest, which is not installed") from None
    return int(pytest.main([str(file), *arguments], plugins=[compat]))


@contextlib.contextmanager
def _watching_tests() -> Iterator[list[unittest.TestResult]]:
    """The results of whatever tests the file runs by itself, with any runner."""
    results: list[unittest.TestResult] = []
    start = unittest.TestResult.startTest

    def note_and_start(self: unittest.TestResult, test: unittest.TestCase) -> None:
        if self not in results:
            results.append(self)
        start(self, test)

    unittest.TestResult.startTest = note_and_start  # type: ignore[method-assign]
    try:
        yield results
    finally:
        unittest.TestResult.startTest = start  # type: ignore[method-assign]
