"""The arguments by which the commands name ops, places and files to load."""

from __future__ import annotations

import argparse
import difflib
import fnmatch
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from oarlock import _core, registry
from oarlock._places import CPUPlace, CUDAPlace, CustomPlace, MKLDNNPlace, Place
from oarlock.errors import InvalidValueError

HOST_PLACES = {"cpu": CPUPlace(), "mkldnn": MKLDNNPlace()}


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
        help="such as cpu, mkldnn or gpu; may be repeated (default: each that has a kernel)",
    )


def add_one_place(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--place", default="cpu", help="such as gpu, gpu:1 or a plug-in's (default: %(default)s)"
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


def place(text: str) -> Place:
    """Of `NAME` or `NAME:DEVICE`. It may lack a device, which an Executor then explains."""
    name, colon, number = text.partition(":")
    if colon and not re.fullmatch(r"[0-9]{1,9}", number):
        raise InvalidValueError(f"expected a place such as gpu or gpu:1, but got '{text}'")
    device = int(number or 0)
    if name in HOST_PLACES:
        if device != 0:
            raise InvalidValueError(f"expected {name} without a device number, but got '{text}'")
        return HOST_PLACES[name]
    if name == CUDAPlace.name:
        return CUDAPlace(device)
    if name not in (known := registry.places()):
        hint = f"There are {known}, and OARLOCK_PLUGINS loads more."
        raise unknown("place", name, [*known, CUDAPlace.name], hint)
    return CustomPlace(name, device)


def usable_place(text: str) -> Place:
    chosen = place(text)
    _core.Executor(chosen)  # Raises the cause: no driver, no such device, or not built.
    return chosen


def places(texts: Sequence[str]) -> tuple[str, ...]:
    """Their names, for the commands that run on the first device of each."""
    chosen = [usable_place(text) for text in texts]
    for text, found in zip(texts, chosen):
        if found.device != 0:
            hint = ". CUDA_VISIBLE_DEVICES chooses that" if found.name == CUDAPlace.name else ""
            raise InvalidValueError(
                f"expected {found.name}, but got '{text}': this command uses a place's first "
                f"device{hint}"
            )
    return tuple(dict.fromkeys(found.name for found in chosen))
