"""Handwritten digits, by LeCun, Cortes and Burges. A sample is (784 floats in [-1, 1], label)."""

from pathlib import Path

from oarlock.dataset import _images, common
from oarlock.reader import Reader

__all__ = ["test", "train"]

_URL = "https://dataset.bj.bcebos.com/mnist/"
_MD5 = {
    "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
}


def _reader(prefix: str) -> Reader:
    folder = common._own_folder("mnist")
    if folder is None:
        files = [
            common.download(_URL + name, "mnist", _MD5[name])
            for name in _MD5
            if name.startswith(prefix)
        ]
        folder = Path(files[0]).parent
    return _images.read_split(folder, prefix).samples


def train() -> Reader:
    return _reader("train")


def test() -> Reader:
    return _reader("t10k")
