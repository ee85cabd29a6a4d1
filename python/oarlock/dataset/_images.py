"""Labelled grey images in ten classes, and reading them from a folder of IDX files."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from oarlock.dataset._idx import DataError, read_idx

SIDE = 28
CLASSES = 10


@dataclass(frozen=True)
class Split:
    images: NDArray[np.uint8]
    labels: NDArray[np.uint8]

    def __len__(self) -> int:
        return len(self.labels)

    def samples(self) -> Iterator[tuple[NDArray[np.float32], int]]:
        """Each image as a vector in [-1, 1], and its label."""
        for image, label in zip(self.images, self.labels):
            yield image.ravel().astype(np.float32) / np.float32(127.5) - np.float32(1), int(label)


@dataclass(frozen=True)
class Dataset:
    name: str
    train: Split
    test: Split


def find_file(folder: Path, name: str) -> Path:
    for path in (folder / name, folder / f"{name}.gz"):
        if path.is_file():
            return path
    raise DataError(f"{folder}: expected the file {name} or {name}.gz, but there is neither")


def read_split(folder: Path, prefix: str) -> Split:
    images_path = find_file(folder, f"{prefix}-images-idx3-ubyte")
    labels_path = find_file(folder, f"{prefix}-labels-idx1-ubyte")
    images, labels = read_idx(images_path, (SIDE, SIDE)), read_idx(labels_path, ())
    if len(labels) != len(images):
        raise DataError(
            f"{labels_path}: expected {len(images)} labels, one for each image of "
            f"{images_path.name}, but got {len(labels)}"
        )
    if labels.max() >= CLASSES:
        raise DataError(
            f"{labels_path}: expected labels from 0 to {CLASSES - 1}, but label "
            f"{labels.argmax()} is {labels.max()}"
        )
    return Split(images, labels)


def read_folder(folder: Path, name: str) -> Dataset:
    if not folder.is_dir():
        raise DataError(f"{folder}: expected a folder of IDX files, but there is no such folder")
    return Dataset(name, read_split(folder, "train"), read_split(folder, "t10k"))
