"""What every side agrees on: sizes, first weights and batches. It needs NumPy alone."""

from __future__ import annotations

import math
import zlib
from typing import Any, NamedTuple

import numpy as np

CLASSES = 10
WIDTH, HEADS, FEED_FORWARD, TOKENS = 256, 4, 1024, 1000
VOCABULARY = 10_000
STAGES = (16, 32, 64)


class Workload(NamedTuple):
    name: str
    batch: int
    sample: tuple[int, ...]
    depth: int  # Hidden layers, residual blocks of a stage, encoder layers or LSTM layers.
    dropout: float = 0.0

    @property
    def tokens(self) -> int:
        """How many there are to choose from; 0 where a sample is real numbers."""
        return {"encoder": TOKENS, "lstm": VOCABULARY}.get(self.name, 0)


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("mlp", 128, (784,), 2),
        Workload("lenet", 64, (1, 28, 28), 2),
        Workload("resnet", 64, (3, 32, 32), 3),
        Workload("encoder", 16, (128,), 4, 0.1),
        Workload("lstm", 32, (35,), 2),
    )
}


def first_weights(name: str, shape: tuple[int, ...]) -> Any:
    """A matrix is [inputs, outputs], and a filter [outputs, inputs, height, width]."""
    bound = 1 / math.sqrt(shape[0] if len(shape) <= 2 else math.prod(shape[1:]))
    values = np.random.default_rng(zlib.crc32(name.encode())).random(shape, np.float32)
    return (values - np.float32(0.5)) * np.float32(2 * bound)


def batches(workload: Workload, count: int = 4) -> list[tuple[Any, Any]]:
    """Samples, and a label for each; the language model has one for each token."""
    random, shape = np.random.default_rng(0), (workload.batch, *workload.sample)
    labels = (VOCABULARY, math.prod(shape)) if workload.name == "lstm" else (CLASSES, shape[0])
    return [
        (
            random.integers(workload.tokens, size=shape)
            if workload.tokens
            else random.standard_normal(shape, np.float32),
            random.integers(labels[0], size=labels[1]),
        )
        for _ in range(count)
    ]


def residual_blocks(workload: Workload) -> list[tuple[str, int, int]]:
    """Each one's name, input channels and output channels. One that widens also strides."""
    widths = [width for width in STAGES for _ in range(workload.depth)]
    return [(f"block{i}", a, b) for i, (a, b) in enumerate(zip([STAGES[0], *widths], widths))]


def operations(workload: Workload) -> float:
    """Twice the multiply-adds of a step by the textbook's methods, whatever a side really does."""
    first = 0  # The first layer's input needs no gradient.
    if workload.name == "mlp":
        first, rest = 784 * 512, (workload.depth - 1) * 512 * 512 + 512 * CLASSES
    elif workload.name == "lenet":
        first, rest = 24 * 24 * 20 * 25, 8 * 8 * 50 * 20 * 25 + 800 * CLASSES
    elif workload.name == "resnet":
        first, rest = 32 * 32 * 16 * 27, STAGES[-1] * CLASSES
        for _, inputs, outputs in residual_blocks(workload):
            pixels = (32 * STAGES[0] // outputs) ** 2
            rest += pixels * outputs * (9 * inputs + 9 * outputs + inputs * (inputs != outputs))
    elif workload.name == "encoder":
        (steps,) = workload.sample
        rest = workload.depth * steps * WIDTH * (4 * WIDTH + 2 * FEED_FORWARD + 2 * steps)
    else:
        rest = workload.sample[0] * WIDTH * (VOCABULARY + workload.depth * 8 * WIDTH)
    return 2.0 * workload.batch * (2 * first + 3 * rest)
