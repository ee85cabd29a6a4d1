"""`python -m tools.gpu_check.write_data FOLDER` writes Fashion-MNIST there, uncompressed."""

from __future__ import annotations

import struct
import sys
from pathlib import Path

from oarlock.dataset import _fashion_source as fashion_mnist
from oarlock.dataset._images import Dataset


def write(dataset: Dataset, folder: Path) -> None:
    folder.mkdir(parents=True)
    for prefix, split in (("train", dataset.train), ("t10k", dataset.test)):
        for kind, array in (("images", split.images), ("labels", split.labels)):
            header = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
            path = folder / f"{prefix}-{kind}-idx{array.ndim}-ubyte"
            path.write_bytes(header + array.tobytes())


if __name__ == "__main__":
    write(
        fashion_mnist.find(print, offline=False) or sys.exit("Fashion-MNIST could not be had"),
        Path(sys.argv[1]),
    )
