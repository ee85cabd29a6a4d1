"""Time an op, forward and backward, on each place that has a kernel; or an ONNX model."""

from __future__ import annotations

import argparse
import functools
import re
import reprlib
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from oarlock import _core, registry
from oarlock._check.results import load
from oarlock._cli import onnx_model, selection
from oarlock.errors import Error, InvalidValueError


def add_command(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("op", metavar="OP", help="such as conv2d, or a model's .onnx file")
    parser.add_argument(
        "--shape",
        action="append",
        default=[],
        metavar="[SLOT=]SIZES",
        help="such as 8,64,56,56 for the first input, or Filter=64,64,3,3; may be repeated",
    )
    parser.add_argument("--dtype", help="of the data (default: float32, if the op takes it)")
    parser.add_argument(
        "--attr",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="such as strides=2,2 or data_format=NHWC; may be repeated",
    )
    parser.add_argument(
        "--milliseconds",
        type=selection.at_least(1),
        default=500,
        help="to spend on each measurement (default: %(default)s)",
    )
    selection.add_place(parser)
    selection.add_load(parser)
    parser.set_defaults(run=run)


def _shapes(subject: str, slots: Sequence[str], entries: Sequence[str]) -> dict[str, Any]:
    shapes = {}
    for entry in entries:
        slot, _, sizes = entry.rpartition("=")
        slot = slot or next(iter(slots), "")
        if slot not in slots:
            raise selection.unknown(f"input of {subject} named", slot, slots)
        if not re.fullmatch(r"\[?(\d{1,18}([,x] ?\d{1,18})*)?\]?", sizes):
            raise InvalidValueError(f"--shape: expected sizes such as 8,64, but got '{sizes}'")
        shapes[slot] = tuple(int(size) for size in re.findall(r"\d+", sizes))
    return shapes


def _attrs(schema: registry.Schema, entries: Sequence[str]) -> dict[str, Any]:
    types, attrs = {attr.name: attr.type for attr in schema.attrs}, {}
    for entry in entries:
        name, equals, text = entry.partition("=")
        if not equals:
            raise InvalidValueError(f"--attr: expected NAME=VALUE, but got '{entry}'")
        if name not in types:
            raise selection.unknown(f"attribute of {schema.type} named", name, list(types))
        kind = types[name].removesuffix("[]")
        try:
            if kind == types[name]:
                attrs[name] = _parsed(kind, text)
            else:
                words = filter(None, text.strip("[]()").split(","))
                attrs[name] = [_parsed(kind, word.strip()) for word in words]
        except (ValueError, KeyError):
            raise InvalidValueError(
                f"--attr: {name} of {schema.type} must be {types[name]}, but got '{text}'"
            ) from None
    return attrs


def _parsed(kind: str, text: str) -> Any:
    if kind == "bool":
        return {"true": True, "1": True, "false": False, "0": False}[text.lower()]
    return {"int": int, "float": float, "string": str}[kind](text)


def _time_model(options: argparse.Namespace) -> None:
    from oarlock._check.timing import median_seconds

    if options.attr or options.dtype:
        raise InvalidValueError(f"--attr and --dtype are for an op, but got the model {options.op}")
    for name in options.place or ["cpu"]:
        started = time.perf_counter()
        model = onnx_model.load(Path(options.op), selection.usable_place(name))
        feeds = onnx_model.zeros_for(
            model, 1, _shapes(options.op, model.input_names, options.shape)
        )
        model.run(feeds)
        first = time.perf_counter() - started
        seconds = median_seconds(functools.partial(model.run, feeds), options.milliseconds / 1000)
        inputs = ", ".join(
            f"{key}: {array.dtype}{list(array.shape)}" for key, array in feeds.items()
        )
        print(f"{options.op}({inputs}) on {name}, {_core.num_threads()} threads")
        print(f"  load and first run {first * 1e3:.1f} ms, then {seconds * 1e3:.3f} ms a run")


def run(options: argparse.Namespace) -> None:
    # Imported here, since they bring the whole harness.
    from oarlock._check.cases import Drawer, dtypes_of
    from oarlock._check.one_op import why_not_alone
    from oarlock._check.timing import time_case

    for file in options.load:
        load(file)
    if onnx_model.is_onnx(options.op):
        return _time_model(options)
    op_type, *others = selection.op_types([options.op])
    if others:
        raise InvalidValueError(f"expected one op, but '{options.op}' matches {1 + len(others)}")
    schema = registry.schema(op_type)
    if reason := why_not_alone(schema):
        raise InvalidValueError(f"op '{op_type}' cannot be timed alone: {reason}")
    dtypes = dtypes_of(schema)
    dtype = options.dtype or ("float32" if "float32" in dtypes else dtypes[0])
    if dtype not in dtypes:
        raise selection.unknown(f"dtype of {op_type} named", dtype, dtypes)
    with_kernel = {"cpu"} | {k.place for k in registry.kernels(op_type) if k.dtype == dtype}
    places = selection.places(options.place) or [p for p in registry.places() if p in with_kernel]

    drawer = Drawer(
        op_type,
        0,
        _shapes(op_type, [slot.name for slot in schema.inputs], options.shape)
        | _attrs(schema, options.attr),
    )
    try:
        case = drawer.draw_timed(dtype)
    except Error:
        raise
    except (ArithmeticError, LookupError, MemoryError, ValueError) as error:
        raise InvalidValueError(
            f"cannot make inputs of {op_type} from these shapes and attributes: {error}"
        ) from error
    if case is None:
        said = "".join(f"\n  {text}" for text, _ in drawer.refusals.most_common(3))
        raise InvalidValueError(
            f"no valid case of {op_type} was found; give one with --shape and --attr{said}"
        )
    words = [f"{v.name}={v.data.dtype}{list(v.data.shape)}" for v in case.inputs]
    words += [f"{name}={reprlib.repr(value)}" for name, value in case.attrs.items()]
    print(f"{op_type}({', '.join(words)})")
    print(f"Medians, with {_core.num_threads()} threads:")
    width = max(map(len, places))
    for place in places:
        for direction, timing in time_case(case, place, options.milliseconds / 1000).items():
            names = (
                k.name + (f" (on {k.place})" if k.place != place else "") for k in timing.kernels
            )
            milliseconds = f"{timing.median_seconds * 1000:9.3f} ms"
            kernels = ", ".join(dict.fromkeys(names)) or "no kernel"
            print(f"{place:{width}}  {direction:8} {milliseconds}  {kernels}", flush=True)
