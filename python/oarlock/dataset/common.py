"""Finds a data set's files, or fetches and checks them."""

import codecs
import contextlib
import hashlib
import os
import re
import tarfile
import tempfile
import urllib.parse
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from oarlock.dataset._idx import DataError, open_content

__all__ = ["DATA_HOME", "download", "md5file"]

# Paddle's own cache, so that what it has fetched is found.
DATA_HOME = os.path.expanduser("~/.cache/paddle/dataset")
_SECONDS_OF_SILENCE = 20
_CHUNK_BYTES = 1 << 20


def md5file(fname: str | os.PathLike[str]) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    with open(fname, "rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()


def _own_folder(name: str) -> Path | None:
    """The user's copy of a data set, which is taken as it is."""
    root = os.environ.get("OARLOCK_DATA")
    return Path(root, name) if root and Path(root, name).is_dir() else None


def _fetch(url: str, path: Path, md5sum: str) -> None:
    # Imported here to keep the import of the package quick.
    import http.client
    import shutil
    import urllib.request

    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as work:
        partial = Path(work, path.name)
        try:
            with (
                urllib.request.urlopen(url, timeout=_SECONDS_OF_SILENCE) as response,
                partial.open("wb") as file,
            ):
                shutil.copyfileobj(response, file)
        except (OSError, http.client.HTTPException) as error:
            raise OSError(
                f"cannot fetch {url} ({error}). Put the file at {path}, or in the folder "
                f"{path.parent.name} under $OARLOCK_DATA"
            ) from error
        if (actual := md5file(partial)) != md5sum:
            raise DataError(f"{url}: expected a file with the MD5 {md5sum}, but got {actual}")
        partial.replace(path)


def download(url: str, module_name: str, md5sum: str, save_name: str | None = None) -> str:
    """The file's path: in the user's folder, or else in the cache, which is filled if need be."""
    name = save_name or url.rpartition("/")[2]
    if folder := _own_folder(module_name):
        plain = urllib.parse.unquote(name).rpartition("/")[2]
        unpacked = re.sub(r"\.tgz$", ".tar", plain.removesuffix(".gz"))
        for path in (folder / each for each in (name, plain, f"{plain}.gz", unpacked)):
            if path.is_file():
                return str(path)
        raise DataError(f"{folder}: expected the file {plain}, but there is none")
    path = Path(DATA_HOME, module_name, name)
    if not path.is_file() or md5file(path) != md5sum:
        _fetch(url, path, md5sum)
    return str(path)


@contextlib.contextmanager
def _reading(path: str, what: str) -> Iterator[None]:
    """Names the file in whatever its damaged content makes a parser raise."""
    try:
        yield
    except DataError:
        raise
    except (
        tarfile.TarError,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        ArithmeticError,
        AttributeError,
        LookupError,
        RuntimeError,
        OSError,
        TypeError,
        ValueError,
    ) as error:
        raise DataError(f"{path}: expected {what}, but reading it gave {error!r}") from None


def _members(path: str, pattern: str) -> Iterator[tuple[str, bytes]]:
    """The files of a tar archive whose names match, in its order. There must be one."""
    found = False
    with _reading(path, "a tar archive"), tarfile.open(path) as archive:
        for entry in archive:
            if (
                entry.isfile()
                and re.search(pattern, entry.name)
                and (file := archive.extractfile(entry))
            ):
                found = True
                yield entry.name, file.read()
    if not found:
        raise DataError(
            f"{path}: expected it to hold a file that matches {pattern}, but it has none"
        )


def _text_lines(path: str) -> list[str]:
    """Of a file that may be gzipped."""
    with open_content(Path(path)) as stream:
        content = stream.read()
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return re.split(
        r"\r\n?|\n", content.decode("utf-16" if is_wide else "utf-8-sig").rstrip("\r\n")
    )


def _lines(path: str, pattern: str) -> list[str]:
    with _reading(path, "text in UTF-8"):
        return [
            line.decode("utf-8-sig")
            for _, text in _members(path, pattern)
            for line in text.splitlines()
        ]


def _numbered_by_count(counts: "Counter[Any]", cutoff: int) -> dict[Any, int]:
    """The words that are more common than `cutoff`, the commonest first, and then "<unk>"."""
    words = sorted(
        (w for w in counts if counts[w] > cutoff and w != "<unk>"), key=lambda w: (-counts[w], w)
    )
    return {word: index for index, word in enumerate([*words, "<unk>"])}
