"""This process among the ranks of its job, or by itself."""

from __future__ import annotations

import atexit
import faulthandler
import importlib
import math
import os
import sys
import threading
from typing import Any, TypeVar

import oarlock
from oarlock.distributed import _launch
from oarlock.distributed._mpi import Array, MpiWorld
from oarlock.errors import InvalidValueError, StateError

T = TypeVar("T")
_DEFAULT_TIMEOUT = 1800


class _Alone:
    rank, size, local_rank = 0, 1, 0

    def exchange(self, label: str, kind: str, root: int, own: Array, result: Array) -> None:
        result[...] = own

    def all_gather(self, what: str, value: T) -> list[T]:
        return [value]

    gather = all_gather

    def broadcast(self, what: str, value: T, root: int) -> T:
        return value


_world: MpiWorld | _Alone | None = None
_lock = threading.Lock()


def _seconds(given: Any) -> float:
    try:
        if 0 < float(given) < math.inf:
            return float(given)
    except (TypeError, ValueError):
        pass
    raise InvalidValueError(f"the time-out must be a positive number of seconds, but got {given!r}")


def _import_mpi() -> Any:
    if "mpi4py.MPI" not in sys.modules:
        if library := _launch.launcher_s_library():
            os.environ.setdefault("MPI4PY_LIBMPI", str(library))
        # Rabenseifner's. The default for a sum in the background uses a link one way at a time.
        os.environ.setdefault("OMPI_MCA_coll_libnbc_iallreduce_algorithm", "3")
        # Its own ending would wait for ever for a rank that has failed.
        importlib.import_module("mpi4py").rc(finalize=False, thread_level="multiple")
    return importlib.import_module("mpi4py.MPI")


def _share_cores(ranks: MpiWorld) -> None:
    if (
        oarlock.get_flags("FLAGS_num_threads")["FLAGS_num_threads"]
        or "OMP_NUM_THREADS" in os.environ
    ):
        return
    cores = _launch.share_of(ranks.machine.allgather(_launch.usable_cores()), ranks.local_rank)
    _launch.bind_to(cores)
    oarlock.set_flags({"FLAGS_num_threads": len(cores)})


def _join(launched: int | None, timeout: float) -> MpiWorld:
    is_ours = "mpi4py.MPI" not in sys.modules
    # MPI's start holds the GIL, which only this kind of watchdog does not need.
    faulthandler.dump_traceback_later(max(timeout, 60), exit=True, file=2)
    try:
        mpi = _import_mpi()
        if mpi.Query_thread() < mpi.THREAD_SERIALIZED:
            raise ImportError("this MPI was started without support for threads")
        if launched not in (None, size := mpi.COMM_WORLD.Get_size()):
            raise ImportError(f"this library sees {size} ranks, so it is not the launcher's")
        ranks = MpiWorld(mpi, timeout)
        _share_cores(ranks)
    except (ImportError, RuntimeError) as error:
        raise StateError(
            f"this process is one of {launched or 'several'} ranks, which needs Open MPI and "
            f"`pip install oarlock[mpi]`: {error}"
        ) from None
    finally:
        faulthandler.cancel_dump_traceback_later()
    atexit.register(ranks.close, is_ours)
    return ranks


def init(timeout: float | None = None) -> None:
    """Joins the other ranks, if a launcher started any. Whatever needs them calls this too.

    A rank that waits `timeout` seconds for the others ends the job.
    """
    global _world
    given = os.environ.get("OARLOCK_TIMEOUT", _DEFAULT_TIMEOUT) if timeout is None else timeout
    seconds = _seconds(given)
    with _lock:
        if _world is None:
            launched = _launch.launched_size()
            _world = _Alone() if launched == 1 else _join(launched, seconds)
        elif timeout is not None and isinstance(_world, MpiWorld):
            _world.watchdog.timeout = seconds


def world() -> MpiWorld | _Alone:
    if _world is None:
        init()
    assert _world is not None
    return _world


def rank() -> int:
    return world().rank


def world_size() -> int:
    return world().size


def local_rank() -> int:
    """Among the ranks on this machine."""
    return world().local_rank
