"""An imported ResNet-18 learns Fashion-MNIST, and its export runs in ONNX Runtime."""

from __future__ import annotations

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.inference import agreement, models
from tools import environment

_SIDE, _BATCH, _STEPS = 56, 64, 300


def _in_color(images: Any) -> Any:
    """Twice as large, since the network halves an image five times."""
    large = images.repeat(2, 1).repeat(2, 2)[:, None].repeat(3, 1)
    return (large.astype(np.float32) / 255 - 0.29) / 0.35


def report(options: argparse.Namespace) -> None:
    environment.install_group("test")
    import onnx

    import oarlock.onnx
    from oarlock import fluid
    from oarlock.dataset import fashion_mnist

    proto = onnx.load(models.path_of("resnet18"))
    for dim in proto.graph.input[0].type.tensor_type.shape.dim[2:]:
        dim.dim_value = _SIDE
    model = oarlock.onnx.load(proto, trainable=True)
    startup, exe = fluid.Program(), fluid.Executor()
    startup.random_seed = 1
    with fluid.program_guard(model.program, startup):
        logits = fluid.layers.fc(model.variable(proto.graph.node[-1].input[0]), 10)
        test_program = model.program.clone(for_test=True)
        label = fluid.data("label", [-1, 1], "int64")
        loss = fluid.layers.mean(fluid.layers.softmax_with_cross_entropy(logits, label))
        fluid.optimizer.Adam(fluid.layers.polynomial_decay(2e-4, _STEPS, 0.0)).minimize(loss)
    exe.run(startup)

    data = fashion_mnist._dataset()
    started = time.perf_counter()
    for chosen in (
        np.random.default_rng(0)
        .permutation(len(data.train))[: _STEPS * _BATCH]
        .reshape(_STEPS, _BATCH)
    ):
        labels = data.train.labels[chosen, None].astype(np.int64)
        exe.run(model.program, {"x": _in_color(data.train.images[chosen]), "label": labels})
    seconds = time.perf_counter() - started

    batches = [{"x": _in_color(images)} for images in np.split(data.test.images, 40)]
    ours = np.concatenate([exe.run(test_program, batch, [logits.name])[0] for batch in batches])
    with tempfile.TemporaryDirectory() as folder:
        oarlock.onnx.export(model.program, path := Path(folder, "tuned.onnx"), "x", logits)
        theirs = np.concatenate([agreement.in_onnxruntime(path, batch) for batch in batches])
    print(
        f"ResNet-18, fine-tuned on Fashion-MNIST for {_STEPS} steps of {_BATCH}, in {seconds:.0f} s"
    )
    for runtime, scores in (("oarlock", ours), ("its export in ONNX Runtime", theirs)):
        print(
            f"  {runtime:28}{np.mean(scores.argmax(1) == data.test.labels):.2%} of the test images"
        )
    print(
        f"  the largest difference, over the largest output: {agreement.distance(ours, theirs):.1e}"
    )
