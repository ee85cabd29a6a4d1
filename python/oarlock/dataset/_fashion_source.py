"""Finds Fashion-MNIST (by Zalando Research, MIT licence) on this machine, or fetches it."""

from __future__ import annotations

import hashlib
import http.client
import os
import tempfile
import urllib.request
from collections.abc import Callable
from pathlib import Path

from oarlock.dataset import _debian as debian
from oarlock.dataset._idx import DataError, open_content
from oarlock.dataset._images import Dataset, find_file, read_folder

NAME = "Fashion-MNIST"
DEBIAN_PACKAGE = "dataset-fashion-mnist"
INSTALLED = Path("/usr/share/datasets/fashion-mnist")
PUBLISHER = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com"
# Of the content, because Debian compresses the files anew.
SHA256 = {
    "train-images-idx3-ubyte": "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
    "train-labels-idx1-ubyte": "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
    "t10k-images-idx3-ubyte": "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
    "t10k-labels-idx1-ubyte": "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
}
_MOST_BYTES = 64 << 20  # The largest file unpacks to 47 MB.
_SECONDS_OF_SILENCE = 20


def cache_folder() -> Path:
    return (
        Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "oarlock/fashion-mnist"
    )


def _read_verified(folder: Path) -> Dataset:
    for name, expected in SHA256.items():
        path = find_file(folder, name)
        with open_content(path) as stream:
            actual = hashlib.sha256(stream.read(_MOST_BYTES)).hexdigest()
        if actual != expected:
            raise DataError(f"{path}: expected content with SHA-256 {expected}, but got {actual}")
    return read_folder(folder, NAME)


def _from_debian(work: Path) -> Path:
    debian.unpack_package(DEBIAN_PACKAGE, work)
    return work / "usr/share/datasets/fashion-mnist"


def _from_publisher(work: Path) -> Path:
    for name in SHA256:
        url = f"{PUBLISHER}/{name}.gz"
        try:
            with urllib.request.urlopen(url, timeout=_SECONDS_OF_SILENCE) as response:
                (work / f"{name}.gz").write_bytes(response.read(_MOST_BYTES))
        except (OSError, http.client.HTTPException) as error:
            raise OSError(f"{url}: {error}") from error
    return work


def _fetch(source: Callable[[Path], Path], report: Callable[[str], None]) -> Dataset:
    with tempfile.TemporaryDirectory() as work:
        folder = source(Path(work))
        dataset = _read_verified(folder)
        cache = cache_folder()
        try:
            cache.mkdir(parents=True, exist_ok=True)
            for name in SHA256:
                # Under another name first, so that a second process never reads half a file.
                partial = cache / f"{name}.{os.getpid()}.partial"
                partial.write_bytes(find_file(folder, name).read_bytes())
                partial.replace(cache / f"{name}.gz")
        except OSError as error:
            report(f"  It could not be cached: {error}")
    return dataset


def find(report: Callable[[str], None], *, offline: bool) -> Dataset | None:
    """Tries each source in turn, and reports why one was passed over."""
    for folder in (INSTALLED, cache_folder()):
        if os.path.isdir(folder):
            report(f"Reading {NAME} from {folder}")
            try:
                return _read_verified(folder)
            except (DataError, OSError) as error:
                report(f"  That failed: {error}")
    sources = {f"Debian's {DEBIAN_PACKAGE}": _from_debian, "its publisher": _from_publisher}
    for label, source in () if offline else sources.items():
        report(f"Fetching {NAME} (31 MB) from {label}")
        try:
            return _fetch(source, report)
        except (DataError, OSError) as error:
            report(f"  That failed: {error}")
    return None
