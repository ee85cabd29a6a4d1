"""Which party a thread is: a simulated one, or else its process's. The kernels call this."""

import atexit
import os
import threading
from collections.abc import Sequence
from typing import Any

from oarlock.errors import StateError
from oarlock.fluid import executor
from oarlock.fluid.framework import Program
from oarlock.mpc import _tls
from oarlock.mpc._link import Link, Traffic, Words
from oarlock.mpc._secrecy import PREFIX
from oarlock.mpc._settings import Settings


class _Simulated(threading.local):
    link: Link | None = None


class _Process:
    def __init__(self) -> None:
        self.settings: Settings | None = None
        self.link: Link | None = None
        self.lock = threading.Lock()


simulated = _Simulated()
_process = _Process()


def configure(settings: Settings) -> None:
    """A sound connection with the same settings is kept."""
    if simulated.link is not None:
        return
    with _process.lock:
        if _process.link and (_process.link.failure or settings != _process.settings):
            _disconnect()
        _process.settings = settings


def is_configured() -> bool:
    return simulated.link is not None or _process.settings is not None


def traffic() -> Traffic:
    """What this party has sent since it connected."""
    link = simulated.link or _process.link
    return link.traffic if link else Traffic()


def connect(attrs: dict[str, Any]) -> None:
    """What `init` was told wins, so a loaded program cannot move a party."""
    if not is_configured():
        configure(Settings.read(**attrs))
    own_state()


def own_state() -> Any:
    return _link().state()


def exchange(
    step: str, history: int, outgoing: Sequence[Words | None], incoming: Sequence[Words | None]
) -> None:
    _link().exchange(step, history, outgoing, incoming)


def leave(step: str) -> None:
    _link().close(f"has failed in {step}")


def _link() -> Link:
    if link := simulated.link or _process.link:
        return link
    with _process.lock:
        if _process.settings is None:
            raise StateError(
                "it needs three parties: call oarlock.mpc.init in each of three processes, or run "
                "it in an oarlock.mpc.Simulation"
            )
        _process.link = _process.link or _tls.connect(_process.settings)
        return _process.link


@atexit.register
def _disconnect() -> None:
    if _process.link:
        _process.link.close("has ended")
    _process.link = None


def _forget() -> None:
    """A forked child would repeat its parent's masks."""
    global _process
    _process, simulated.link = _Process(), None


def _note_failure(program: Program) -> None:
    link = simulated.link or _process.link
    if link and any(op.type.startswith(PREFIX) for op in program.global_block().ops):
        link.failed_runs += 1


executor._told_of_failures.append(_note_failure)
os.register_at_fork(after_in_child=_forget)
