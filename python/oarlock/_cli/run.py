"""Runs a saved inference model on arrays from .npy files."""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from oarlock._cli import onnx_model, selection
from oarlock.errors import InvalidValueError

_SHOWN_ELEMENTS = 20

# A name, an array, and the lengths of its sequences.
_Result = tuple[str, Any, list[list[int]]]


def add_command(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", type=Path, metavar="MODEL", help="its folder, or its .pdmodel or .onnx file"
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


def _arrays(options: argparse.Namespace, names: list[str]) -> dict[str, Any]:
    files = [entry.partition("=")[::2] for entry in options.input]
    if sorted(name for name, path in files if path) != sorted(names) or len(files) != len(names):
        raise InvalidValueError(
            f"expected --input NAME=FILE for each of {names}, but got {options.input}"
        )
    return {name: _read_array(path) for name, path in files}


def _feed(options: argparse.Namespace, names: list[str]) -> dict[str, Any]:
    from oarlock.fluid import core

    feed = {name: core.LoDTensor() for name in names}
    for name, array in _arrays(options, names).items():
        feed[name].set(array)
    for entry in options.lengths:
        name, _, numbers = entry.partition("=")
        if name not in feed or not re.fullmatch(r"\d{1,18}(,\d{1,18})*", numbers):
            raise InvalidValueError(
                f"expected --lengths NAME=N,N,... for one of {names}, but got {entry!r}"
            )
        lengths = [*feed[name].recursive_sequence_lengths(), [int(n) for n in numbers.split(",")]]
        feed[name].set_recursive_sequence_lengths(lengths)
    return feed


def _run_saved(options: argparse.Namespace) -> Iterator[_Result]:
    from oarlock import fluid

    executor = fluid.Executor(selection.usable_place(options.place))
    with fluid.scope_guard(fluid.Scope()):
        program, names, targets = fluid.io.load_inference_model(options.model, executor)
        results = executor.run(program, _feed(options, names), targets, return_numpy=False)
    for target, result in zip(targets, results):
        yield target.name, np.array(result), result.recursive_sequence_lengths()


def _run_onnx(options: argparse.Namespace) -> Iterator[_Result]:
    if options.lengths:
        raise InvalidValueError(f"an ONNX model takes no --lengths, but got {options.lengths}")
    model = onnx_model.load(options.model, selection.usable_place(options.place))
    for name, result in zip(model.output_names, model.run(_arrays(options, model.input_names))):
        if isinstance(result, list):
            yield from ((f"{name}[{index}]", each, []) for index, each in enumerate(result))
        elif result is not None:
            yield name, result, []


def run(options: argparse.Namespace) -> None:
    results = (_run_onnx if onnx_model.is_onnx(options.model) else _run_saved)(options)
    for index, (name, array, lengths) in enumerate(results):
        print(f"{name}: {array.dtype}{list(array.shape)}" + f", lengths {lengths}" * bool(lengths))
        if options.output is None:
            print(np.array2string(array, threshold=_SHOWN_ELEMENTS))
            continue
        options.output.mkdir(parents=True, exist_ok=True)
        # A variable's name need not be a file's.
        np.save(path := options.output / f"output_{index}.npy", array)
        print(f"  written to {path}")
