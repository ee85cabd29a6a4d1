"""The memory of an engine's inputs and outputs, on its place."""

from __future__ import annotations

import math
import sys
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from oarlock import _core
from oarlock._graph.builder import code_of
from oarlock._graph.runnable import is_host
from oarlock._graph.tensor import UINT8
from oarlock._places import Place
from oarlock.errors import InvalidTypeError, InvalidValueError, OutOfMemoryError, StateError
from oarlock.turret._checks import numbers_in, whole
from oarlock.turret.foundational import Dimensions
from oarlock.turret.graph import Binding, Bindings

__all__ = ["Allocation", "InferenceBuffer", "as_array", "as_tensor"]

_live: weakref.WeakSet[Allocation] = weakref.WeakSet()
_live_lock = threading.Lock()


class Allocation:
    """Bytes that start as zeros. `int(allocation)` is their address."""

    def __init__(self, size: int, place: Place) -> None:
        if size > sys.maxsize:
            raise OutOfMemoryError(f"cannot allocate {size} bytes")
        self.size, self._place = size, place
        zeros = _core.LoDTensor()
        # Even an empty one has an address of its own.
        zeros._allocate(code_of(UINT8), [max(size, 1)])
        zeros.__array__(copy=False).fill(0)
        self._bytes = zeros if is_host(place) else zeros._copy(place)
        self._start = self._bytes._address()
        # A device's bytes on the host, while arrays view them.
        self._mirror: NDArray[Any] | None = None
        with _live_lock:
            _live.add(self)

    def __int__(self) -> int:
        return self._settled()._address()

    __index__ = __int__

    def _settled(self) -> _core.LoDTensor:
        if self._mirror is not None:
            self._bytes._copy_from(self._mirror)
            self._mirror = None
        return self._bytes

    def _tensor(self, dtype: DTypeLike, shape: Sequence[int], offset: int = 0) -> _core.LoDTensor:
        # What was derived from the bytes is dropped, as their address may have been written to.
        self._settled()._address()
        return self._bytes._view(offset, code_of(np.dtype(dtype)), shape)

    def _host_bytes(self) -> NDArray[Any]:
        if is_host(self._place):
            return self._bytes.__array__(copy=False)
        if self._mirror is None:
            self._mirror = np.array(self._bytes)
        return self._mirror


def _located(address: Any, shape: Sequence[int], dtype: DTypeLike) -> tuple[Allocation, slice]:
    start = int(address) if isinstance(address, Allocation) else whole("an address", address)
    item = np.dtype(dtype).itemsize
    size = item * math.prod(whole("a size", each, 0) for each in shape)
    with _live_lock:
        allocations = list(_live)
    for allocation in allocations:
        offset = start - allocation._start
        if 0 <= offset < max(allocation.size, 1):
            if offset + size > allocation.size or offset % item:
                raise InvalidValueError(
                    f"expected aligned elements within {allocation.size} bytes, "
                    f"but got {np.dtype(dtype)}{list(shape)} at byte {offset}"
                )
            return allocation, slice(offset, offset + size)
    raise InvalidValueError(f"expected an address in an engine's memory, but got {start:#x}")


def as_array(address: Any, shape: Sequence[int], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """A view. A device's memory is copied to the host, and back when the engine next uses it."""
    allocation, span = _located(address, shape, dtype)
    return allocation._host_bytes()[span].view(dtype).reshape(shape)


def as_tensor(address: Any, shape: Sequence[int], dtype: DTypeLike = np.float32) -> Any:
    """A view on the place itself, for any library's `from_dlpack`."""
    allocation, span = _located(address, shape, dtype)
    return allocation._tensor(dtype, shape, span.start)


def _converted(what: str, array: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """Floats may be rounded. No other value may change."""
    if array.dtype == dtype:
        return array
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
    is_float = converted.dtype.kind == "f"
    is_lost = np.isinf(converted) & ~np.isinf(array) if is_float else converted != array
    if is_lost.any():
        raise InvalidTypeError(
            f"{what} must be {converted.dtype}, but got {array.dtype} with {array[is_lost][0]}"
        )
    return converted


class InferenceBuffer:
    """From `ExecutionContext.create_buffer`. It starts as zeros."""

    def __init__(self, bindings: Bindings, max_batch_size: int, place: Place) -> None:
        self._bindings, self._most, self._place = bindings, max_batch_size, place
        self._batch_size: int | None = None
        self._memory = {
            each.name: Allocation(max_batch_size * each.dimensions.size * each.type.size, place)
            for each in bindings
        }

    @property
    def batch_size(self) -> int:
        return self._batch_size or 0

    @batch_size.setter
    def batch_size(self, size: int) -> None:
        if whole("the batch size", size, 0) > self._most:
            raise InvalidValueError(f"expected a batch of {self._most} or less, but got {size}")
        self._batch_size = int(size)

    def dimensions(self, name: str) -> Dimensions:
        return self._bindings[name].dimensions

    def get_device_memory(self, name: str) -> Allocation:
        return self._memory[self._bindings[name].name]

    def _batch(self, binding: Binding) -> _core.LoDTensor:
        shape = [self.batch_size, *binding.dimensions.shape]
        return self._memory[binding.name]._tensor(binding.type.nptype, shape)

    def put(self, name: str, batch: ArrayLike) -> None:
        """Sets the batch size of the whole buffer."""
        binding, what = self._bindings[name], f"the batch of {name!r}"
        array, shape = numbers_in(what, batch), binding.dimensions.shape
        if array.ndim == 0 or array.shape[1:] != shape or len(array) > self._most:
            raise InvalidValueError(
                f"{what} must be up to {self._most} samples of the shape {list(shape)}, "
                f"but got the shape {list(array.shape)}"
            )
        array = _converted(what, array, binding.type.nptype)
        self.batch_size = len(array)
        if is_host(self._place):
            self._batch(binding).__array__(copy=False)[...] = array
        else:
            self._batch(binding)._copy_from(array)

    def get(self, name: str) -> NDArray[Any]:
        return np.array(self._batch(self._bindings[name]))

    def swap(self, a: str, b: str) -> None:
        """Exchanges their memory, so that an output becomes the next input."""
        kinds = [(self.dimensions(name).shape, self._bindings[name].type) for name in (a, b)]
        if kinds[0] != kinds[1]:
            first, second = (f"{dtype}{list(shape)}" for shape, dtype in kinds)
            raise InvalidValueError(f"cannot swap {a!r}, {first}, and {b!r}, {second}")
        a, b = self._bindings[a].name, self._bindings[b].name
        self._memory[a], self._memory[b] = self._memory[b], self._memory[a]

    def _check_serves(self, bindings: Bindings, max_batch_size: int, place: Place) -> None:
        is_alike = bindings is self._bindings or list(bindings) == list(self._bindings)
        if not is_alike or place != self._place:
            raise InvalidValueError(
                f"expected a buffer for {list(bindings)} on {place}, "
                f"but got one for {list(self._bindings)} on {self._place}"
            )
        if self._batch_size is None:
            raise StateError("the buffer has no batch yet: put an input, or set its batch_size")
        if self._batch_size > max_batch_size:
            raise InvalidValueError(
                f"expected a batch of {max_batch_size} or less, but got {self._batch_size}"
            )
