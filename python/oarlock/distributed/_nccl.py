"""NCCL, on the stream that computes. It has run against a mock alone."""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import math
import os
import socket
from collections.abc import Iterator, Sequence
from ctypes import c_int, c_size_t, c_void_p
from typing import Any, NamedTuple

import numpy as np

from oarlock._origin import warn
from oarlock.errors import StateError

LIBRARY = "libnccl.so.2"
# As in nccl.h.
_TYPES = {"uint8": 1, "int32": 2, "int64": 4, "uint64": 5, "float32": 7, "float64": 8}
_BYTE, _SUM = _TYPES["uint8"], 0
_MOVE = [c_void_p, c_void_p, c_size_t, c_int]


class _UniqueId(ctypes.Structure):
    _fields_ = [("internal", ctypes.c_ubyte * 128)]


# Each also takes the communicator and the stream.
_SIGNATURES: dict[str, list[Any]] = {
    "AllReduce": [*_MOVE, c_int],
    "ReduceScatter": [*_MOVE, c_int],
    "Broadcast": [*_MOVE, c_int],
    "AllGather": _MOVE,
    "Send": [*_MOVE[1:], c_int],
    "Recv": [*_MOVE[1:], c_int],
}


class Operands(NamedTuple):
    """The dtype and shape are the source's."""

    dtype: np.dtype[Any]
    shape: list[int]
    source: int
    target: int
    device: int
    stream: int


def load() -> ctypes.CDLL:
    library = ctypes.CDLL(LIBRARY)
    for name, types in _SIGNATURES.items():
        getattr(library, f"nccl{name}").argtypes = [*types, c_void_p, c_void_p]
    return library


@contextlib.contextmanager
def _current(device: int) -> Iterator[None]:
    """NCCL starts on the thread's current GPU, which oarlock's own calls leave as they found it."""
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:  # A plug-in's device that is no GPU.
        yield
        return
    handle, context = ctypes.c_int(), c_void_p()
    status = (
        driver.cuDeviceGet(ctypes.byref(handle), device)
        or driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), handle)
        or driver.cuCtxPushCurrent_v2(context)
    )
    if status:
        raise StateError(f"cannot start NCCL on GPU {device}: CUDA's driver gave error {status}")
    try:
        yield
    finally:
        driver.cuCtxPopCurrent_v2(ctypes.byref(context))


class Nccl:
    def __init__(self, library: ctypes.CDLL, ranks: Any, device: int) -> None:
        self._library, self._size, self.device = library, ranks.Get_size(), device
        identity, self._communicator = _UniqueId(), c_void_p()
        if ranks.Get_rank() == 0:
            self._check(library.ncclGetUniqueId(ctypes.byref(identity)))
        identity = _UniqueId.from_buffer_copy(ranks.bcast(bytes(identity)))
        own = ctypes.byref(self._communicator)
        with _current(device):
            self._check(library.ncclCommInitRank(own, self._size, identity, ranks.Get_rank()))

    def _check(self, status: int) -> None:
        if status:
            self._library.ncclGetErrorString.restype = ctypes.c_char_p
            raise StateError(f"NCCL failed: {self._library.ncclGetErrorString(status).decode()}")

    @contextlib.contextmanager
    def _as_one(self) -> Iterator[None]:
        self._check(self._library.ncclGroupStart())
        try:
            yield
        finally:
            self._check(self._library.ncclGroupEnd())

    def queue(self, kind: str, root: int, operands: Operands, rows: Sequence[int]) -> None:
        """`rows` has each rank's first size, for a join."""
        dtype, shape, source, target, _, stream = operands
        size, real = math.prod(shape) * dtype.itemsize, np.zeros(0, dtype).real.dtype

        def call(name: str, *arguments: int) -> None:
            function = getattr(self._library, f"nccl{name}")
            self._check(function(*arguments, self._communicator, stream))

        if kind in ("sum", "scatter_sum"):
            name, parts = ("AllReduce", 1) if kind == "sum" else ("ReduceScatter", self._size)
            call(name, source, target, size // real.itemsize // parts, _TYPES[real.name], _SUM)
        elif kind == "broadcast":
            call("Broadcast", source, target, size, _BYTE, root)
        elif kind == "gather":
            call("AllGather", source, target, size, _BYTE)
        elif kind == "exchange":
            part = size // self._size
            with self._as_one():
                for peer in range(self._size):
                    call("Send", source + peer * part, part, _BYTE, peer)
                    call("Recv", target + peer * part, part, _BYTE, peer)
        else:
            sizes = [count * math.prod(shape[1:]) * dtype.itemsize for count in rows]
            with self._as_one():
                for peer, start in enumerate(itertools.accumulate(sizes[:-1], initial=target)):
                    call("Broadcast", source, start, sizes[peer], _BYTE, peer)


def connect(ranks: Any, device: int) -> Nccl | None:
    """On all ranks, or on none."""
    try:
        library, problem = load(), ""
    except (OSError, AttributeError) as error:
        library, problem = None, str(error)
    own = socket.gethostname(), os.environ.get("CUDA_VISIBLE_DEVICES"), device
    devices, problems = zip(*ranks.allgather((own, problem)))
    problem = "ranks share a device" if len(set(devices)) < len(devices) else max(problems)
    if problem or library is None:
        warn(f"exchanges go through the host, as NCCL cannot be used: {problem}")
        return None
    return Nccl(library, ranks, device)
