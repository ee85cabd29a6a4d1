"""The arguments by which `check`, `ops` and `bench` name ops, places and files to load."""

from __future__ import annotations

import argparse
import difflib
import fnmatch
from collections.abc import Callable, Sequence
from pathlib import Path

from oarlock import registry
from oarlock.errors import InvalidValueError


def add_load(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--load",
        action="append",
        default=[],
        type=lambda text: Path(text).absolute(),
        metavar="FILE",
        help="a .py file that registers ops or recipes, or a .cc or .so of ops; may be repeated",
    )


def add_place(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--place",
        action="append",
        default=[],
        help="such as cpu or mkldnn; may be repeated (default: each that has a kernel)",
    )


def at_least(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) < 2**31):
            expected = f"a whole number from {least} to {2**31 - 1}"
            raise argparse.ArgumentTypeError(f"expected {expected}, but got '{text}'")
        return int(text)

    return parse


def unknown(what: str, name: str, known: Sequence[str], hint: str = "") -> InvalidValueError:
    nearest = difflib.get_close_matches(name, known, 1, 0.5)
    advice = f" Did you mean '{nearest[0]}'?" if nearest else ""
    listed = hint or f"There are {list(known)}."
    return InvalidValueError(f"there is no {what} '{name}'.{advice} {listed}")


def op_types(patterns: Sequence[str]) -> list[str]:
    """Those that the names or wildcards match, in their order; without any, all."""
    known, chosen = registry.op_types(), []
    for pattern in patterns or ["*"]:
        if not (matches := [name for name in known if fnmatch.fnmatchcase(name, pattern)]):
            raise unknown("op", pattern, known, "`oarlock ops` lists them.")
        chosen += matches
    return list(dict.fromkeys(chosen))


def places(names: Sequence[str]) -> tuple[str, ...]:
    known = registry.places()
    for name in names:
        if name not in known:
            hint = f"There are {known}, and OARLOCK_PLUGINS loads more."
            raise unknown("place", name, known, hint)
    return tuple(dict.fromkeys(names))
