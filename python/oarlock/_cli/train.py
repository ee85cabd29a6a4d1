"""Train a convolutional network on Fashion-MNIST."""

from __future__ import annotations

import argparse
import json
import math
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

import oarlock
from oarlock import distributed
from oarlock._cli import generated_digits, selection
from oarlock._cli.loss_plot import save_loss_curve
from oarlock._cli.network import Network, as_feed
from oarlock._cli.table import aligned
from oarlock.dataset import _fashion_source as fashion_mnist
from oarlock.dataset._images import Dataset, Split, read_folder
from oarlock.dataset.common import _own_folder
from oarlock.errors import InvalidValueError

_TEST_BATCH, _SAVES_EVERY = 250, 100
# The options that decide what each step does.
_SETTINGS = ("epochs", "batch_size", "learning_rate", "seed", "bfloat16")


def _positive(kind: type[int] | type[float], below: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            if 0 < (value := kind(text)) < below:
                return value
        except ValueError:
            pass
        expected = f"a positive {kind.__name__} below {below}"
        raise argparse.ArgumentTypeError(f"expected {expected}, but got '{text}'")

    return parse


def add_command(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--data", type=Path, metavar="FOLDER", help="read these four IDX files")
    source.add_argument("--built-in", action="store_true", help="train on generated digits")
    parser.add_argument("--offline", action="store_true", help="never fetch the data")
    parser.add_argument(
        "--output",
        type=Path,
        default=Path("oarlock-output"),
        metavar="FOLDER",
        help="for the model, the loss curve and a summary (default: %(default)s)",
    )
    count, default = _positive(int, 2**31), " (default: %(default)s)"
    parser.add_argument("--epochs", type=count, default=3, help="passes over the data" + default)
    parser.add_argument("--batch-size", type=count, default=128, help="images a step" + default)
    parser.add_argument(
        "--learning-rate", type=_positive(float, 1e38), default=2e-3, help="Adam's peak" + default
    )
    parser.add_argument("--seed", type=count, default=1, help="of weights and order" + default)
    parser.add_argument("--bfloat16", action="store_true", help="train in mixed precision")
    parser.add_argument(
        "--checkpoint", type=Path, metavar="FILE", help="save progress here, and resume from it"
    )
    parser.add_argument("--threads", type=count, help="(default: one for each CPU)")
    selection.add_one_place(parser)
    parser.set_defaults(run=run)


def _say(message: str) -> None:
    if distributed.rank() == 0:
        print(message, flush=True)


def _choose_data(options: argparse.Namespace) -> Dataset:
    if options.data is not None:
        return read_folder(options.data, str(options.data))
    if not options.built_in:
        if folder := _own_folder("fashion_mnist"):
            return read_folder(folder, str(folder))
        if dataset := fashion_mnist.find(_say, offline=options.offline):
            return dataset
        _say("Fashion-MNIST could not be had, so a small built-in set stands in for it.")
        _say("To train on the real one, name a folder of its four files with --data.")
    return generated_digits.generate()


def rate_at(step: int, steps: int, peak: float) -> float:
    """Rises over the first twentieth of the steps, and falls towards 0 along a cosine."""
    return peak * min(1, 20 * (step + 1) / steps) * (1 + math.cos(math.pi * step / steps)) / 2


def _resumed_losses(network: Network, path: Path | None, settings: dict[str, Any]) -> list[float]:
    """Those of the steps that the checkpoint has done, if there is one."""
    if path is None or not distributed.on_first_rank(path.exists):
        return []
    extra = network.load_checkpoint(path)
    saved = extra.get("settings") if isinstance(extra, dict) else None
    if saved != settings:
        raise InvalidValueError(f"{path}: expected a run with {settings}, but got one with {saved}")
    _say(f"Resuming from {path}, after step {len(extra['losses'])}")
    return list(extra["losses"])


def _step(network: Network, data: Split, batch: NDArray[Any], rate: float) -> float:
    chosen = distributed.own_part(batch)
    loss = network.step(as_feed(data.images[chosen], data.labels[chosen]), rate)
    return float(distributed.mean(loss, len(chosen)))


def _fit(network: Network, data: Split, options: argparse.Namespace) -> list[float]:
    settings = {name: getattr(options, name) for name in _SETTINGS} | {"images": len(data)}
    given = distributed.all_gather(settings)
    if any(each != settings for each in given):
        raise InvalidValueError(f"expected the same settings on all ranks, but got {given}")
    random = np.random.default_rng(options.seed)
    starts = range(0, len(data), options.batch_size)
    steps = options.epochs * len(starts)
    losses = _resumed_losses(network, options.checkpoint, settings)
    for epoch in range(options.epochs):
        order = random.permutation(len(data))
        left, label = (
            starts[len(losses) - epoch * len(starts) :],
            f"epoch {epoch + 1}/{options.epochs}",
        )
        # A log file keeps every redraw.
        interval, is_quiet = 0.1 if sys.stderr.isatty() else 10, distributed.rank() > 0 or not left
        with tqdm(left, label, unit="step", mininterval=interval, disable=is_quiet) as bar:
            for start in bar:
                rate = rate_at(len(losses), steps, options.learning_rate)
                losses.append(_step(network, data, order[start : start + options.batch_size], rate))
                if not math.isfinite(losses[-1]):
                    raise FloatingPointError(
                        f"the loss became {losses[-1]} at step {len(losses)}; try a "
                        f"--learning-rate below {options.learning_rate:g}"
                    )
                if options.checkpoint and (len(losses) % _SAVES_EVERY == 0 or start == left[-1]):
                    network.save_checkpoint(
                        options.checkpoint, {"settings": settings, "losses": losses}
                    )
                bar.set_postfix_str(f"loss {np.mean(losses[-50:]):.3f}", refresh=False)
    return losses


def _accuracy(network: Network, data: Split) -> float:
    correct = 0
    for start in range(0, len(data), _TEST_BATCH):
        part = slice(start, start + _TEST_BATCH)
        classes = network.classify(as_feed(data.images[part], data.labels[part]))
        correct += int((classes == data.labels[part]).sum())
    return correct / len(data)


def _report_kernels(kernels: Iterable[Any]) -> dict[str, list[str]]:
    """Prints them, and returns the places on which each op type ran."""
    rows = dict.fromkeys((kernel.op_type, kernel.place, kernel.name) for kernel in kernels)
    _say("\nKernels of a training step (the place mkldnn is oneDNN):")
    _say("\n".join(f"  {line}" for line in aligned(rows)))
    places = defaultdict(set)
    for op_type, place, _ in rows:
        places[op_type].add(place)
    return {op_type: sorted(found) for op_type, found in places.items()}


def _check_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(f"{folder}: expected a folder to write to: {error.strerror}") from error


def run(options: argparse.Namespace) -> None:
    if options.threads is not None:
        oarlock.set_flags({"FLAGS_num_threads": options.threads})
    distributed.init()
    place = selection.usable_place(options.place)
    if place.name == "gpu" and ":" not in options.place:
        place = oarlock.CUDAPlace(distributed.local_rank())
    # One rank of each machine fetches the data, and the others then find it.
    fetched = _choose_data(options) if distributed.local_rank() == 0 else None
    distributed.barrier()
    data = fetched or _choose_data(options)
    model, curve = options.output / "model", options.output / "loss.png"
    distributed.on_first_rank(lambda: _check_writable(model))
    _say(f"Training on {data.name}: {len(data.train)} images, and {len(data.test)} to test")

    network = Network(options.seed, place, bfloat16=options.bfloat16)
    started = time.perf_counter()
    losses = _fit(network, data.train, options)
    seconds = time.perf_counter() - started
    if distributed.rank() > 0:
        return
    places = _report_kernels(network.executor.last_kernels())
    accuracy = _accuracy(network, data.test)

    network.save(model)
    save_loss_curve(losses, f"{Path(data.name).name}: test accuracy {accuracy:.4f}", curve)
    summary = {
        "data": data.name,
        "place": f"{place.name}:{place.device}",
        "ranks": distributed.world_size(),
        "test_accuracy": accuracy,
        "seconds": seconds,
        "logits": network.logits.name,
        "places": places,
        "losses": losses,
    }
    (options.output / "summary.json").write_text(json.dumps(summary, indent=1) + "\n")
    _say(f"\nTest accuracy: {accuracy:.4f} on {data.name}, after {seconds:.0f} s of training")
    _say(f"Model:         {model}")
    _say(f"Loss curve:    {curve}")
