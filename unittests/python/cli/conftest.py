import gzip
import struct

import numpy as np
import pytest

from oarlock.dataset import _fashion_source as fashion_mnist


@pytest.fixture
def idx_bytes():
    def encode(array):
        array = np.asarray(array, np.uint8)
        return struct.pack(f">I{array.ndim}I", 0x800 + array.ndim, *array.shape) + array.tobytes()

    return encode


@pytest.fixture
def contents(idx_bytes):
    """The four files of a tiny data set, by name."""
    random = np.random.default_rng(0)
    files = {}
    for prefix, count in (("train", 21), ("t10k", 10)):
        files[f"{prefix}-images-idx3-ubyte"] = idx_bytes(random.integers(0, 256, (count, 28, 28)))
        files[f"{prefix}-labels-idx1-ubyte"] = idx_bytes(np.arange(count) % 10)
    return files


@pytest.fixture
def folder(tmp_path, contents):
    folder = tmp_path / "data"
    folder.mkdir()
    for name, content in contents.items():
        (folder / f"{name}.gz").write_bytes(gzip.compress(content))
    return folder


@pytest.fixture(autouse=True)
def no_real_source(monkeypatch, tmp_path):
    """No test may reach the network, the system's data or the user's cache."""

    class NoApt:
        @staticmethod
        def unpack_package(name, target):
            raise OSError("no apt in tests")

    monkeypatch.setattr(fashion_mnist, "debian", NoApt)
    monkeypatch.setattr(fashion_mnist, "INSTALLED", tmp_path / "not-installed")
    monkeypatch.setattr(fashion_mnist, "PUBLISHER", (tmp_path / "no-publisher").as_uri())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
