"""Reads the IDX files that MNIST and its relatives come in, plain or compressed with gzip."""

from __future__ import annotations

import gzip
import math
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from oarlock.errors import InvalidValueError

_UNSIGNED_BYTES = 0x08
_CHUNK_BYTES = 1 << 20


class DataError(InvalidValueError):
    """A data file is missing, damaged or not what it should be."""


@contextmanager
def open_content(path: Path) -> Iterator[BufferedIOBase]:
    """Tells gzip by the content, since browsers unpack a download and keep its name."""
    with path.open("rb") as file:
        try:
            yield gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise DataError(
                f"{path}: expected a whole gzip stream, but its {path.stat().st_size} bytes are "
                f"cut short or damaged ({error})"
            ) from error


def _read_up_to(stream: BufferedIOBase, size: int) -> bytearray:
    """In pieces, so that a header which claims terabytes allocates nothing."""
    content = bytearray()
    while len(content) < size and (chunk := stream.read(min(_CHUNK_BYTES, size - len(content)))):
        content += chunk
    return content


def read_idx(path: Path, item_shape: tuple[int, ...]) -> NDArray[np.uint8]:
    """Returns the file's items, of which there must be at least one."""
    rank = 1 + len(item_shape)
    magic = bytes([0, 0, _UNSIGNED_BYTES, rank])
    header_size = 4 + 4 * rank
    with open_content(path) as stream:
        header = stream.read(header_size)
        if not magic.startswith(header[:4]):
            raise DataError(
                f"{path}: expected an IDX file of bytes in {rank} dimension(s), which begins with "
                f"{magic.hex(' ')}, but it begins with {header[:4].hex(' ')}"
            )
        if len(header) < header_size:
            raise DataError(
                f"{path}: expected a header of {header_size} bytes, but got {len(header)}"
            )
        shape = struct.unpack(f">{rank}I", header[4:])
        if shape[0] == 0 or shape[1:] != item_shape:
            raise DataError(
                f"{path}: expected one or more items of shape {list(item_shape)}, but got "
                f"{shape[0]} of shape {list(shape[1:])}"
            )
        size = math.prod(shape)
        content = _read_up_to(stream, size + 1)
    if len(content) != size:
        raise DataError(
            f"{path}: expected {size} bytes of data for the shape {list(shape)}, but got "
            f"{len(content) if len(content) < size else 'more'}"
        )
    return np.frombuffer(content, np.uint8).reshape(shape)
