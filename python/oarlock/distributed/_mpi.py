"""The ranks of an MPI job. Before each exchange they check that they are in the same one."""

from __future__ import annotations

import functools
import hashlib
import importlib
import os
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from oarlock.distributed import _nccl
from oarlock.distributed._watchdog import Watchdog, end_job
from oarlock.errors import InvalidValueError, StateError

T = TypeVar("T")
Array: TypeAlias = NDArray[Any]

# MPI counts in 32 bits.
_MOST_AT_ONCE = 2**30
_SPIN_SECONDS, _LEAST_NAP, _LONGEST_NAP = 0.05, 1e-4, 1e-2


def _described(array: Array) -> str:
    return f"{array.dtype.name}{list(array.shape)}"


def _pieces(array: Array) -> list[Array]:
    flat = array.reshape(-1)
    return [flat[start : start + _MOST_AT_ONCE] for start in range(0, flat.size, _MOST_AT_ONCE)]


def _bytes(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def _wait(request: Any, spin_seconds: float, longest_nap: float) -> None:
    """MPI's own wait spins, on a core that the backward pass or a slower rank may need."""
    started = time.perf_counter()
    while not request.Test():
        if (waited := time.perf_counter() - started) < spin_seconds:
            os.sched_yield()
        else:
            time.sleep(min(max(waited / 16, _LEAST_NAP), longest_nap))


class MpiWorld:
    def __init__(self, mpi: Any, timeout: float) -> None:
        self._mpi, self._pid = mpi, os.getpid()
        # A script's own messages then cannot meet ours.
        self._ranks = mpi.COMM_WORLD.Dup()
        # For Python objects, which may be over 2 GiB.
        self._objects = importlib.import_module("mpi4py.util.pkl5").Intracomm(self._ranks)
        self.rank: int = self._ranks.Get_rank()
        self.size: int = self._ranks.Get_size()
        self.machine = self._ranks.Split_type(mpi.COMM_TYPE_SHARED)
        self.local_rank: int = self.machine.Get_rank()
        self.watchdog = Watchdog(self.rank, timeout)
        self._turn = threading.Lock()
        self._jobs: queue.Queue[tuple[Future[None], str, Array]] = queue.Queue()
        self._sums: dict[int, Future[None]] = {}
        self._is_broken = self._has_tried_nccl = False
        self._nccl: _nccl.Nccl | None = None
        threading.Thread(target=self._work, name="oarlock sums", daemon=True).start()

    def _agree(self, label: str, what: str, spins: bool) -> None:
        digest = int.from_bytes(hashlib.blake2b(what.encode(), digest_size=7).digest(), "little")
        extremes = np.array([digest, -digest])
        request = self._ranks.Iallreduce(self._mpi.IN_PLACE, extremes, self._mpi.MAX)
        _wait(request, _SPIN_SECONDS if spins else 0, _LONGEST_NAP)
        if extremes[0] != -extremes[1]:
            calls = self._ranks.allgather((what, f"{label}: {what}" if label else what))
            other = next(rank for rank, call in enumerate(calls) if call[0] != calls[0][0])
            self._is_broken = False
            raise InvalidValueError(
                f"the ranks differ: rank 0 is at {calls[0][1]}, "
                f"but rank {other} at {calls[other][1]}"
            )

    def _together(self, label: str, what: str, act: Callable[[], T], spins: bool = True) -> T:
        with self._turn, self.watchdog.watching(label or what):
            if self._is_broken:
                raise StateError("an earlier exchange among the ranks was broken off")
            self._is_broken = True
            try:
                self._agree(label, what, spins)
                result = act()
            except self._mpi.Exception as error:
                raise StateError(f"MPI failed in {label or what}: {error}") from None
            self._is_broken = False
            return result

    def _in_order(self, label: str, what: str, act: Callable[[], T]) -> T:
        if os.getpid() != self._pid:
            raise StateError(f"a forked process is no rank, so it cannot take part in {what}")
        self._jobs.join()
        return self._together(label, what, act)

    def _work(self) -> None:
        while True:
            self._finish(*self._jobs.get())
            self._jobs.task_done()

    def _finish(self, future: Future[None], label: str, values: Array) -> None:
        try:
            what = f"a sum of {_described(values)} in the background"
            self._together(label, what, lambda: self._sum_quietly(values), spins=False)
        except Exception as error:
            future.set_exception(error)
        else:
            future.set_result(None)

    def _sum_quietly(self, values: Array) -> None:
        for piece in _pieces(values):
            _wait(self._ranks.Iallreduce(self._mpi.IN_PLACE, piece, self._mpi.SUM), 0, _LEAST_NAP)

    def _reduce(self, values: Array, op: Any) -> None:
        for piece in _pieces(values):
            self._ranks.Allreduce(self._mpi.IN_PLACE, piece, op)

    def _gather(self, own: Array, result: Array, sizes: list[int]) -> None:
        """`sizes` are each rank's bytes."""
        if result.nbytes <= _MOST_AT_ONCE:
            self._ranks.Allgatherv(_bytes(own), [_bytes(result), sizes])
            return
        parts = np.split(_bytes(result), np.cumsum(sizes[:-1]))
        parts[self.rank][:] = _bytes(own)
        for rank, part in enumerate(parts):
            for piece in _pieces(part):
                self._ranks.Bcast(piece, rank)

    def _by_columns(
        self, call: Callable[..., object], own: Array, result: Array, result_rows: int
    ) -> None:
        """For a call in which `own` has a row for each rank."""
        width = max(_MOST_AT_ONCE // self.size, 1)
        if own.size <= _MOST_AT_ONCE:
            call(own.reshape(-1), result.reshape(-1))
            return
        rows, results = own.reshape(self.size, -1), result.reshape(result_rows, -1)
        for start in range(0, rows.shape[1], width):
            block = results[:, start : start + width]
            call(
                rows[:, start : start + width].ravel(),
                received := np.empty(block.size, block.dtype),
            )
            block[...] = received.reshape(block.shape)

    def _transfer(self, kind: str, root: int, own: Array, result: Array) -> None:
        ranks, mpi = self._ranks, self._mpi
        if kind == "gather":
            self._gather(own, result, [own.nbytes] * self.size)
        elif kind == "exchange":
            self._by_columns(ranks.Alltoall, _bytes(own), _bytes(result), self.size)
        elif kind == "scatter_sum":
            self._by_columns(
                functools.partial(ranks.Reduce_scatter_block, op=mpi.SUM), own, result, 1
            )
        elif kind == "broadcast":
            result[...] = own
            for piece in _pieces(_bytes(result)):
                ranks.Bcast(piece, root)
        else:
            result[...] = own
            self._reduce(result, getattr(mpi, kind.upper()))
            if kind != "sum" and own.dtype.kind == "f":
                # MPI's extremes may drop a NaN.
                self._reduce(is_nan := np.array(np.isnan(own)), mpi.LOR)
                result[is_nan] = np.nan

    def exchange(self, label: str, kind: str, root: int, own: Array, result: Array) -> None:
        what = f"a {kind} of {_described(own)}" + f" from rank {root}" * (kind == "broadcast")
        self._in_order(label, what, lambda: self._transfer(kind, root, own, result))

    def join(self, label: str, own: Array) -> Array:
        def gather() -> Array:
            counts = self._ranks.allgather(len(own))
            joined = np.empty((sum(counts), *own.shape[1:]), own.dtype)
            row = joined[:1].nbytes
            self._gather(own, joined, [row * n for n in counts])
            return joined

        return self._in_order(label, f"joining rows of {own.dtype}{list(own.shape[1:])}", gather)

    def queue_on_device(self, label: str, kind: str, root: int, operands: _nccl.Operands) -> bool:
        # NCCL's extremes may drop a NaN.
        if kind in ("max", "min"):
            return False
        if not self._has_tried_nccl:
            self._has_tried_nccl = True
            self._nccl = self._in_order(
                label, "starting NCCL", lambda: _nccl.connect(self._ranks, operands.device)
            )
        if (nccl := self._nccl) is None:
            return False
        if operands.device != nccl.device:
            raise StateError(f"this rank began on device {nccl.device}, but got {operands.device}")

        def queue() -> None:
            rows = self._ranks.allgather(operands.shape[0]) if kind == "join" else ()
            nccl.queue(kind, root, operands, rows)

        shape = operands.shape[kind == "join" :]
        self._in_order(label, f"a {kind} of {operands.dtype}{shape} by NCCL, root {root}", queue)
        return True

    def start_sum(self, label: str, values: Array, in_background: bool) -> None:
        future = self._sums[values.ctypes.data] = Future()
        if in_background:
            self._jobs.put((future, label, values))
        else:
            self.exchange(label, "sum", 0, values, values)
            future.set_result(None)

    def await_sum(self, values: Array) -> None:
        if (future := self._sums.pop(values.ctypes.data, None)) is None:
            raise InvalidValueError("input X must come straight from prim.start_sum")
        future.result()

    def all_gather(self, what: str, value: T) -> list[T]:
        return self._in_order("", what, lambda: list(self._objects.allgather(value)))

    def gather(self, what: str, value: T) -> list[T]:
        """On rank 0; the others get nothing."""
        return self._in_order("", what, lambda: list(self._objects.gather(value) or ()))

    def broadcast(self, what: str, value: T, root: int) -> T:
        send: Callable[[], T] = lambda: self._objects.bcast(value, root)  # noqa: E731
        return self._in_order("", f"{what} from rank {root}", send)

    def close(self, finalizes: bool) -> None:
        """Another rank that still expects this one learns that it has ended."""
        if os.getpid() != self._pid:
            return
        try:
            self._in_order("", "its end", self._mpi.Finalize if finalizes else lambda: None)
        except (InvalidValueError, StateError, KeyboardInterrupt) as error:
            end_job(self.rank, str(error) or "interrupted")
