"""What the examples share."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

import oarlock
from oarlock import fluid

random = np.random.default_rng(0)
oarlock.seed(0)


def train(
    loss: fluid.Variable, next_feed: Callable[[], Mapping[str, Any]], steps: int
) -> fluid.Executor:
    """Runs the default programs, and prints the loss now and then."""
    exe = fluid.Executor(fluid.CPUPlace())
    exe.run(fluid.default_startup_program())
    for step in range(steps):
        (value,) = exe.run(feed=next_feed(), fetch_list=[loss])
        if step % (steps // 5) == 0:
            print(f"step {step}: loss {value.item():.4f}")
    return exe


def digits() -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """UCI's 1797 handwritten digits of 8 by 8 pixels, by Alpaydin and Kaynak, in [-1, 1]."""
    from sklearn.datasets import load_digits

    images, labels = load_digits(return_X_y=True)
    order = random.permutation(len(labels))
    return (images[order].reshape(-1, 1, 8, 8) / 8 - 1).astype("float32"), labels[order, None]


def prose() -> str:
    """The reference manual that comes with Python."""
    from pydoc_data.topics import topics

    return " ".join(" ".join(topics.values()).lower().split())
