"""Show the steps that run a model: their kernels, places, layouts, memory and time."""

from __future__ import annotations

import argparse
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from oarlock import _core, fluid, registry
from oarlock._check.results import load
from oarlock._cli import onnx_model, plan_table, saved_model, selection
from oarlock._cli.network import Network
from oarlock._places import Place
from oarlock.dataset._images import SIDE
from oarlock.errors import InvalidValueError, StateError
from oarlock.registry import KernelUse

_TO_DEVICE, _TO_HOST = "transfer/to_device", "transfer/to_host"


class _Sketch(fluid.Executor):
    """Plans as on a place that has no device, and runs none of its kernels."""

    def __init__(self, place: Place) -> None:
        super().__init__()
        self._executor = _core.Executor(place, sketch=True)


def add_command(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model",
        nargs="?",
        type=Path,
        metavar="MODEL",
        help="an .onnx file, or a folder with __model__ and the parameters "
        "(default: a training step of `oarlock train`)",
    )
    selection.add_one_place(parser)
    parser.add_argument(
        "--batch-size",
        type=selection.at_least(1),
        help="stands for each unknown size of an input (default: 128, or 1 in an .onnx file)",
    )
    parser.add_argument(
        "--fetch",
        action="append",
        default=[],
        metavar="NAME",
        help="a variable to compute; may be repeated (default: those that no op reads)",
    )
    selection.add_load(parser)
    parser.set_defaults(run=run)


def _why_only_a_sketch(place: Place) -> str:
    """Empty if the place can run. Raises the cause if it cannot even be sketched."""
    try:
        fluid.Executor(place)
    except StateError as cause:
        # A place in the list lacks only this device, and one without kernels is not built.
        kernels = (kernel for name in registry.op_types() for kernel in registry.kernels(name))
        if place.name in registry.places() or all(k.place != place.name for k in kernels):
            raise
        return str(cause)
    return ""


def _training_step(
    place: Place, executor_type: type[fluid.Executor], batch_size: int
) -> tuple[fluid.Executor, Callable[[], object]]:
    network = Network(1, place, executor_type)
    batch = {
        "image": saved_model.zeros("image", [batch_size, 1, SIDE, SIDE], np.float32),
        "label": saved_model.zeros("label", [batch_size, 1], np.int64),
    }
    return network.executor, lambda: network.step(batch, rate=0)


def _onnx_run(
    path: Path, place: Place, is_sketch: bool, batch_size: int
) -> tuple[plan_table.Runner, Callable[[], object]]:
    model = onnx_model.load(path, fluid.CPUPlace() if is_sketch else place)
    if is_sketch:
        model._executor = _core.Executor(place, sketch=True)
    feeds = onnx_model.zeros_for(model, batch_size, {})
    return model, lambda: model.run(feeds)


def fallback_line(kernels: Sequence[KernelUse], place: str) -> str:
    on_host = [k for k in kernels if k.place != place and k.name not in (_TO_DEVICE, _TO_HOST)]
    if not on_host:
        return f"On {place}: no host fallback"
    count = f"{len(on_host)} host fallback{'s' * (len(on_host) > 1)}"
    return f"On {place}: {count}, in {', '.join(dict.fromkeys(k.op_type for k in on_host))}"


def _counts(kernels: Sequence[KernelUse], place: Place) -> list[str]:
    places = Counter(k.place for k in kernels if k.name not in (_TO_DEVICE, _TO_HOST))
    lines = [f"Kernels: {', '.join(f'{n} on {name}' for name, n in places.items()) or 'none'}"]
    if place.name not in selection.HOST_PLACES:
        names = Counter(k.name for k in kernels)
        lines.append(f"Transfers: {names[_TO_DEVICE]} to the device, {names[_TO_HOST]} to the host")
        lines.append(fallback_line(kernels, place.name))
    return lines


def run(options: argparse.Namespace) -> None:
    is_onnx = options.model is not None and onnx_model.is_onnx(options.model)
    if options.fetch and (options.model is None or is_onnx):
        raise InvalidValueError("--fetch names a variable of a model's folder, but none was given")
    options.batch_size = options.batch_size or (1 if is_onnx else 128)
    for file in options.load:
        load(file)
    place = selection.place(options.place)
    cause = _why_only_a_sketch(place)
    executor_type = _Sketch if cause else fluid.Executor
    executor: plan_table.Runner
    if is_onnx:
        subject = str(options.model)
        executor, run_once = _onnx_run(options.model, place, bool(cause), options.batch_size)
    elif options.model is None:
        subject = "A training step of `oarlock train`"
        executor, run_once = _training_step(place, executor_type, options.batch_size)
    else:
        subject, executor = str(options.model), executor_type(place)
        run_once = saved_model.runner_on_zeros(
            options.model, executor, options.batch_size, options.fetch
        )
    run_once()
    times = None if cause else plan_table.microseconds(executor, run_once)

    print(f"{subject}, at batch size {options.batch_size} on {options.place}")
    if cause:
        print(f"A sketch: nothing ran on {options.place}, because {cause}")
        print("On a real device, the copies between layouts and a library's choices may differ.")
    print(
        "", *plan_table.lines(executor, times), *_counts(executor.last_kernels(), place), sep="\n"
    )
