"""Reads ONNX's tensors: inline, sparse, or from a part of a file."""

from __future__ import annotations

import functools
import math
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto

from oarlock import _core
from oarlock._core import is_within_limits
from oarlock._graph.builder import MOST_INLINE, as_stored, code_of
from oarlock._graph.tensor import DType, is_narrow
from oarlock.errors import InvalidValueError, UnimplementedError
from oarlock.onnx._wire import Span


class Stored(NamedTuple):
    value: NDArray[Any] | _core.LoDTensor
    dtype: DType

    def array(self) -> NDArray[Any]:
        return np.asarray(self.value).view(self.dtype)


@functools.cache
def dtype_of(element_type: int) -> DType:
    if element_type == TensorProto.STRING:
        raise UnimplementedError("oarlock has no tensors of strings")
    try:
        return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(element_type))
    except KeyError:
        raise InvalidValueError(f"expected an ONNX element type, but got {element_type}") from None


def bits_of(dtype: DType) -> int:
    if not is_narrow(dtype):
        return 8 * dtype.itemsize
    return int(next(letter for letter in dtype.name if letter.isdigit()))


def _expect_size(proto: TensorProto, given: int, needed: int, unit: str) -> None:
    if given != needed:
        raise InvalidValueError(
            f"the tensor '{proto.name}' of {dtype_of(proto.data_type).name}{list(proto.dims)} "
            f"needs {needed} {unit}, but has {given}"
        )


def _bytes_needed(proto: TensorProto) -> int:
    if not is_within_limits(proto.dims):
        raise InvalidValueError(
            f"the tensor '{proto.name}' has the impossible shape {list(proto.dims)}"
        )
    if min(proto.dims, default=0) < 0:
        raise InvalidValueError(
            f"the tensor '{proto.name}' has a negative size: {list(proto.dims)}"
        )
    count: int = math.prod(proto.dims)
    return -(-count * bits_of(dtype_of(proto.data_type)) // 8)


def _kept(array: NDArray[Any]) -> Stored:
    if array.dtype.kind == "b":
        array = np.asarray(array.view(np.uint8) != 0)
    return Stored(array if array.size <= MOST_INLINE else as_stored(array), array.dtype)


def _from_bytes(proto: TensorProto, data: bytes) -> Stored:
    _expect_size(proto, len(data), _bytes_needed(proto), "bytes")
    dtype = dtype_of(proto.data_type)
    if bits_of(dtype) >= 8:
        return _kept(np.frombuffer(data, dtype).reshape(proto.dims))
    packed = TensorProto(dims=proto.dims, data_type=proto.data_type, raw_data=data)
    return _kept(onnx.numpy_helper.to_array(packed))


def read_span(proto: TensorProto, file: BinaryIO, span: Span) -> Stored:
    size, dtype = span.end - span.begin, dtype_of(proto.data_type)
    _expect_size(proto, size, _bytes_needed(proto), "bytes")
    file.seek(span.begin)
    if dtype.kind != "f" or math.prod(proto.dims) <= MOST_INLINE:
        return _from_bytes(proto, file.read(size))
    tensor = _core.LoDTensor()
    tensor._allocate(code_of(dtype), list(proto.dims))
    target = tensor.__array__(copy=False).reshape(-1).view(np.uint8)
    _expect_size(proto, file.readinto(target), size, "bytes")  # type: ignore[attr-defined]
    return Stored(tensor, dtype)


def _read_external(proto: TensorProto, model: Path | None) -> Stored:
    entries = {entry.key: entry.value for entry in proto.external_data}
    location = entries.get("location", "")
    about = f"the tensor '{proto.name}' is in the file '{location}'"
    if model is None:
        raise InvalidValueError(f"{about}, so the model must be loaded by its path")
    try:
        path = (model.parent / location).resolve()
        # Caches keep a model and its data as links into one other folder.
        folders = (model.parent.resolve(), model.resolve().parent)
        if not any(path.is_relative_to(folder) for folder in folders):
            raise ValueError(f"that is outside the model's folder, {folders[0]}")
        if not path.is_file():
            raise ValueError("there is no such file")
        size, begin = path.stat().st_size, int(entries.get("offset", 0))
        end = begin + int(entries.get("length", _bytes_needed(proto)))
        if not 0 <= begin <= end <= size:
            raise ValueError(f"bytes {begin} to {end} are not among its {size}")
        file = path.open("rb")
    except (OSError, ValueError, RuntimeError) as error:
        raise InvalidValueError(f"{about}, but {error}") from None
    with file:
        return read_span(proto, file, Span(begin, end))


def read_tensor(proto: TensorProto, model: Path | None) -> Stored:
    if proto.HasField("segment"):
        raise UnimplementedError(f"the tensor '{proto.name}' is in segments, which are not read")
    if proto.data_location == TensorProto.EXTERNAL:
        return _read_external(proto, model)
    if proto.HasField("raw_data"):
        return _from_bytes(proto, proto.raw_data)
    size, dtype = _bytes_needed(proto), dtype_of(proto.data_type)
    given = len(getattr(proto, onnx.helper.tensor_dtype_to_field(proto.data_type)))
    needed = size if bits_of(dtype) in (2, 4) else math.prod(proto.dims) * (1 + (dtype.kind == "c"))
    _expect_size(proto, given, needed, "numbers")
    if dtype.kind == "b":
        return _kept(np.array(proto.int32_data, bool).reshape(proto.dims))
    return _kept(onnx.numpy_helper.to_array(proto))


def read_sparse(proto: onnx.SparseTensorProto, model: Path | None) -> Stored:
    values, indices = (read_tensor(part, model).array() for part in (proto.values, proto.indices))
    try:
        dense = np.zeros(proto.dims, values.dtype)
        if indices.dtype.kind != "i" or indices.shape not in (
            values.shape,
            (*values.shape, dense.ndim),
        ):
            raise ValueError(f"{indices.dtype}{list(indices.shape)} are no indices of its values")
        if (indices < 0).any() or len(np.unique(indices, axis=0)) != len(values):
            raise ValueError("its indices must differ, and not be negative")
        target = dense.reshape(-1) if indices.ndim == 1 else dense
        target[tuple(indices.reshape(-1, target.ndim).T)] = values
    except (IndexError, TypeError, ValueError) as error:
        raise InvalidValueError(f"the sparse tensor '{proto.values.name}': {error}") from None
    return _kept(dense)
