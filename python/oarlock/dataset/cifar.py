"""Small colour pictures, by Krizhevsky. A sample is (3072 floats in [0, 1] by channel, label)."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from oarlock import _pickles
from oarlock.dataset import common
from oarlock.reader import Reader

__all__ = ["test10", "test100", "train10", "train100"]

_MD5 = {10: "c58f30108f718f92721af3b95e74349a", 100: "eb9058c3a382ffc7106e4002c42a8d85"}


def _reader(classes: int, pattern: str, cycle: bool = False) -> Reader:
    url = f"https://dataset.bj.bcebos.com/cifar/cifar-{classes}-python.tar.gz"
    path = common.download(url, "cifar", _MD5[classes])

    def samples() -> Iterator[tuple[Any, int]]:
        while True:
            for name, content in common._members(path, pattern):
                with common._reading(path, f"pictures and their labels in {name}"):
                    batch = {
                        k.decode() if isinstance(k, bytes) else k: v
                        for k, v in _pickles.loads(content).items()
                    }
                    labels = list(map(int, batch["labels" if classes == 10 else "fine_labels"]))
                    images = np.reshape(batch["data"], (len(labels), 3072))
                yield from (
                    (image / np.float32(255), label) for image, label in zip(images, labels)
                )
            if not cycle:
                return

    return samples


def train10(cycle: bool = False) -> Reader:
    return _reader(10, r"data_batch_\d+$", cycle)


def test10(cycle: bool = False) -> Reader:
    return _reader(10, "test_batch$", cycle)


def train100() -> Reader:
    return _reader(100, "train$")


def test100() -> Reader:
    return _reader(100, "test$")
