"""Readers that feed a program by themselves, between `start()` and `fluid.core.EOFException`."""

from collections.abc import Sequence
from typing import Any

from oarlock._dtypes import DType
from oarlock._places import Place
from oarlock.fluid import unique_name
from oarlock.fluid._variable import Variable
from oarlock.fluid.layers.tensor import data
from oarlock.fluid.reader import PyReader


def create_py_reader_by_data(
    capacity: int,
    feed_list: Sequence[Variable],
    name: str | None = None,
    use_double_buffer: bool = True,
) -> PyReader:
    """A reader for these inputs."""
    return PyReader(feed_list, capacity, use_double_buffer, iterable=False)


def py_reader(
    capacity: int,
    shapes: Sequence[Sequence[int]],
    dtypes: Sequence[DType],
    lod_levels: Sequence[int] | None = None,
    name: str | None = None,
    use_double_buffer: bool = True,
) -> PyReader:
    """A reader with inputs of its own, which read_file gives."""
    inputs = [
        data(unique_name.generate(name or "py_reader"), shape, False, dtype, levels)
        for shape, dtype, levels in zip(
            shapes, dtypes, lod_levels or [0] * len(shapes), strict=True
        )
    ]
    return create_py_reader_by_data(capacity, inputs)


def read_file(reader: PyReader) -> Any:
    """The reader's inputs: one variable, or a list of several."""
    return reader.feed_list[0] if len(reader.feed_list) == 1 else reader.feed_list


def double_buffer(
    reader: PyReader, place: Place | None = None, name: str | None = None
) -> PyReader:
    """The same reader, which prefetches anyway."""
    return reader
