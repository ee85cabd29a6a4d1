"""What quantization to int8 gains in speed, and loses in accuracy."""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks import figures
from benchmarks.inference import models, speed
from tools import environment

_BATCH, _EPOCHS, _CALIBRATION_IMAGES = 128, 2, 1024


def _report_speed(options: argparse.Namespace) -> None:
    from oarlock._core import has_vnni
    from oarlock.onnx import quantize

    path = models.path_of("resnet50")
    with tempfile.TemporaryDirectory() as folder:
        small = Path(folder, "int8.onnx")
        small.write_bytes(quantize(path, [models.feeds_of("resnet50", 8)]).SerializeToString())
        for batch in (1, 8):
            sides = [(speed.OURS, small), (speed.OURS, path), (speed.ORT, small)]
            ours, in_floats, peer = speed.race(sides, models.feeds_of("resnet50", batch), options)
            label = (
                f"ResNet-50, batch {batch}: {median(ours.seconds) * 1e3:.1f} ms, against float32"
            )
            if has_vnni():
                figures.print_goal(label, speed.ratio(in_floats, ours), least=2)
            else:
                print(f"  {label} {speed.ratio(in_floats, ours):.2f} (no VNNI, so no goal)")
            print(f"    against ONNX Runtime with the same file {speed.ratio(peer, ours):.2f}")


def trained_network() -> Any:
    """That of `oarlock train`."""
    from oarlock._cli.network import Network, as_feed
    from oarlock.dataset import fashion_mnist

    data, network = fashion_mnist._dataset(), Network(seed=1)
    order = np.concatenate(
        [np.random.default_rng(e).permutation(len(data.train)) for e in range(_EPOCHS)]
    )
    for start in range(0, len(order), _BATCH):
        chosen = order[start : start + _BATCH]
        network.step(
            as_feed(data.train.images[chosen], data.train.labels[chosen]),
            2e-3 * (1 - start / len(order)),
        )
    return network


def _report_accuracy() -> None:
    from oarlock import onnx
    from oarlock._cli.network import as_feed
    from oarlock.dataset import fashion_mnist

    data, network = fashion_mnist._dataset(), trained_network()
    model = onnx.export(network.program, None, "image", network.logits, scope=network.scope)
    samples = as_feed(data.train.images[:_CALIBRATION_IMAGES], data.train.labels)["image"]
    batches = np.split(as_feed(data.test.images, data.test.labels)["image"], 40)
    percents = []
    for each in (model, onnx.quantize(model, [[samples]])):
        run = onnx.load(each).run
        classes = np.concatenate([run([batch])[0].argmax(1) for batch in batches])
        percents.append(100 * np.mean(classes == data.test.labels))
    label = f"Fashion-MNIST, {percents[0]:.2f}% to {percents[1]:.2f}%: points lost"
    figures.print_goal(label, max(percents[0] - percents[1], 0), most=0.5)


def report(options: argparse.Namespace) -> None:
    environment.install_group("test")
    print("Quantized to int8")
    _report_speed(options)
    _report_accuracy()
