"""Runs the three parties of oarlock.mpc as processes on loopback, for benchmarks and tests."""

from __future__ import annotations

import contextlib
import multiprocessing
import socket
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

_Result = TypeVar("_Result")


def free_endpoints() -> list[str]:
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
        return [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]


def _play(
    task: Callable[..., _Result], role: int, endpoints: list[str], keys: str, given: Sequence[Any]
) -> _Result:
    import oarlock

    # Threads that wait for work would take the cores from the other two.
    oarlock.set_flags({"FLAGS_num_threads": 1})
    oarlock.mpc.init("aby3", role, endpoints=endpoints, keys=keys)
    return task(role, *given)


def in_three_processes(
    task: Callable[..., _Result], arguments: Sequence[Sequence[Any]]
) -> list[_Result]:
    """`task(role, *arguments[role])`, each after `mpc.init` in a new process of one thread."""
    from oarlock import mpc

    endpoints, context = free_endpoints(), multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as keys, ProcessPoolExecutor(3, context) as pool:
        mpc.make_keys(keys)
        jobs = [
            pool.submit(_play, task, r, endpoints, keys, given) for r, given in enumerate(arguments)
        ]
        return [job.result() for job in jobs]
