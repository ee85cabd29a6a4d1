"""Runs a saved inference model on arrays from .npy files."""

from __future__ import annotations

import argparse
import re
from pathlib import Path
from typing import Any

import numpy as np

from oarlock._cli import selection
from oarlock.errors import InvalidValueError

_SHOWN_ELEMENTS = 20


def add_command(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", type=Path, metavar="MODEL", help="its folder, or its .pdmodel file"
    )
    parser.add_argument(
        "--input", action="append", default=[], metavar="NAME=FILE", help="once for each input"
    )
    parser.add_argument(
        "--lengths",
        action="append",
        default=[],
        metavar="NAME=N,N,...",
        help="of an input's sequences; once for each level, the outermost first",
    )
    parser.add_argument(
        "--output", type=Path, metavar="FOLDER", help="write a .npy for each result there"
    )
    selection.add_one_place(parser)
    parser.set_defaults(run=run)


def _read_array(path: str) -> Any:
    with open(path, "rb") as file:
        try:
            return np.lib.format.read_array(file, allow_pickle=False)
        except (EOFError, MemoryError, ValueError) as error:
            raise InvalidValueError(
                f"{path}: expected a whole .npy file of numbers, but {error}"
            ) from None


def _feed(options: argparse.Namespace, names: list[str]) -> dict[str, Any]:
    from oarlock.fluid import core

    files = [entry.partition("=")[::2] for entry in options.input]
    if sorted(name for name, path in files if path) != sorted(names) or len(files) != len(names):
        raise InvalidValueError(
            f"expected --input NAME=FILE for each of {names}, but got {options.input}"
        )
    feed = {name: core.LoDTensor() for name in names}
    for name, path in files:
        feed[name].set(_read_array(path))
    for entry in options.lengths:
        name, _, numbers = entry.partition("=")
        if name not in feed or not re.fullmatch(r"\d{1,18}(,\d{1,18})*", numbers):
            raise InvalidValueError(
                f"expected --lengths NAME=N,N,... for one of {names}, but got {entry!r}"
            )
        lengths = [*feed[name].recursive_sequence_lengths(), [int(n) for n in numbers.split(",")]]
        feed[name].set_recursive_sequence_lengths(lengths)
    return feed


def run(options: argparse.Namespace) -> None:
    from oarlock import fluid

    executor = fluid.Executor(selection.usable_place(options.place))
    with fluid.scope_guard(fluid.Scope()):
        program, names, targets = fluid.io.load_inference_model(options.model, executor)
        results = executor.run(program, _feed(options, names), targets, return_numpy=False)
    for index, (target, result) in enumerate(zip(targets, results)):
        array, lengths = np.array(result), result.recursive_sequence_lengths()
        print(
            f"{target.name}: {array.dtype}{list(array.shape)}"
            + f", lengths {lengths}" * bool(lengths)
        )
        if options.output is None:
            print(np.array2string(array, threshold=_SHOWN_ELEMENTS))
            continue
        options.output.mkdir(parents=True, exist_ok=True)
        # A variable's name need not be a file's.
        np.save(path := options.output / f"output_{index}.npy", array)
        print(f"  written to {path}")
