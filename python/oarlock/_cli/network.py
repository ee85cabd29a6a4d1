"""The convolutional network that `oarlock train` trains and the benchmarks time."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oarlock import distributed, fluid
from oarlock._places import Place
from oarlock.dataset._images import CLASSES, SIDE
from oarlock.fluid import layers
from oarlock.fluid.contrib import mixed_precision

FILTERS = (32, 64)
HIDDEN = 128

Feed = dict[str, NDArray[Any]]


def as_feed(images: NDArray[np.uint8], labels: NDArray[np.uint8]) -> Feed:
    return {
        "image": images[:, None].astype(np.float32) / np.float32(255),
        "label": labels[:, None].astype(np.int64),
    }


def _logits(image: fluid.Variable) -> fluid.Variable:
    features = image
    for index, filters in enumerate(FILTERS):
        # A bias would be undone by the normalization.
        features = layers.conv2d(
            features, filters, 3, padding=1, bias_attr=False, name=f"conv{index}"
        )
        features = layers.batch_norm(features, act="relu", name=f"norm{index}")
        features = layers.pool2d(features, pool_size=2, pool_stride=2)
    # Without normalization, Adam's first steps push many of these units below 0 for good.
    hidden = layers.fc(features, HIDDEN, bias_attr=False, name="hidden")
    hidden = layers.batch_norm(hidden, act="relu", name="hidden_norm")
    return layers.fc(hidden, CLASSES, name="logits")


class Network:
    """The programs, and initialized parameters in a scope of their own."""

    def __init__(
        self,
        seed: int,
        place: Place | None = None,
        executor_type: type[fluid.Executor] = fluid.Executor,
        bfloat16: bool = False,
    ) -> None:
        self.program, startup = fluid.Program(), fluid.Program()
        startup.random_seed = seed
        with fluid.program_guard(self.program, startup), fluid.unique_name.guard():
            self.logits = _logits(fluid.data("image", [-1, 1, SIDE, SIDE]))
            self.test_program = self.program.clone(for_test=True)
            label = fluid.data("label", [-1, 1], "int64")
            self.loss = layers.mean(layers.softmax_with_cross_entropy(self.logits, label))
            adam = fluid.optimizer.Adam(fluid.data("rate", [1]))
            optimizer = mixed_precision.decorate(adam, use_bf16=True) if bfloat16 else adam
            distributed.distributed_optimizer(optimizer).minimize(self.loss)
        self.scope = fluid.core.Scope()
        self.executor = executor_type(place)
        self.executor.run(startup, scope=self.scope)

    def step(self, batch: Feed, rate: float) -> float:
        """Updates the parameters once, and returns the loss before the update."""
        feed = {**batch, "rate": np.array([rate], np.float32)}
        (loss,) = self.executor.run(self.program, feed, [self.loss], scope=self.scope)
        return float(loss[0])

    def classify(self, batch: Feed) -> NDArray[np.intp]:
        feed = {"image": batch["image"]}
        (logits,) = self.executor.run(self.test_program, feed, [self.logits.name], scope=self.scope)
        classes: NDArray[np.intp] = logits.argmax(axis=1)
        return classes

    def save_checkpoint(self, path: Path, extra: Any) -> None:
        with fluid.scope_guard(self.scope):
            distributed.save_checkpoint(self.executor, path, self.program, extra)

    def load_checkpoint(self, path: Path) -> Any:
        with fluid.scope_guard(self.scope):
            return distributed.load_checkpoint(self.executor, path, self.program)

    def save(self, folder: Path) -> None:
        with fluid.scope_guard(self.scope):
            fluid.io.save_persistables(self.executor, str(folder), self.test_program)
        (folder / "__model__").write_bytes(self.test_program.desc.serialize_to_string())
