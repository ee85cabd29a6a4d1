"""Three parties as threads of one process, for tests and trials."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from oarlock._places import Place
from oarlock.fluid import core
from oarlock.fluid._variable import Variable, name_of
from oarlock.fluid.executor import Executor, global_scope
from oarlock.fluid.framework import Program
from oarlock.mpc import _current
from oarlock.mpc._link import ROLES, Link, Message, Traffic, neighbours
from oarlock.mpc._models import dealt_values, scope_with
from oarlock.mpc._secrecy import fits_shares, share_axis, shared_names
from oarlock.mpc._settings import DEFAULT_TIMEOUT, checked_timeout
from oarlock.mpc._shares import get_shares, make_shares, reconstruct

_Result = TypeVar("_Result")
_Queue = queue.SimpleQueue[Message | str]


class _MemoryChannel:
    def __init__(self, inbox: _Queue, outbox: _Queue) -> None:
        self.inbox = inbox
        self._outbox = outbox

    def send(self, message: Message) -> None:
        self._outbox.put(message._replace(words=message.words.copy()))

    def close(self, reason: str) -> None:
        self._outbox.put(reason)


def _links(timeout: float) -> list[Link]:
    wires = {(a, b): _Queue() for a in ROLES for b in neighbours(a)}
    return [
        Link(a, [_MemoryChannel(wires[b, a], wires[a, b]) for b in neighbours(a)], timeout)
        for a in ROLES
    ]


def _as_fed(shares: Any, lengths: list[list[int]]) -> Any:
    """A party's `[2, rows, ...]` in the form that sequences of these lengths need."""
    if not lengths:
        return shares
    tensor = core.LoDTensor()
    tensor.set(np.moveaxis(shares, 0, 1))
    tensor.set_recursive_sequence_lengths(lengths)
    return tensor


class Simulation:
    """It runs the real protocol, but hides nothing from the process that it is in."""

    def __init__(self, place: Place | None = None, timeout: float = DEFAULT_TIMEOUT) -> None:
        self.scopes = [core.Scope() for _ in ROLES]
        # Of the latest call, with the bytes of all three.
        self.traffic = Traffic()
        self._executors = [Executor(place) for _ in ROLES]
        self._timeout = checked_timeout(timeout)

    def each(self, function: Callable[[int], _Result]) -> list[_Result]:
        """Calls `function(role)` in three threads, each of which is that party."""
        links = _links(self._timeout)
        results: dict[int, _Result] = {}
        failures: list[tuple[Link, BaseException]] = []

        def play(link: Link) -> None:
            _current.simulated.link = link
            try:
                results[link.role] = function(link.role)
            except BaseException as error:
                failures.append((link, error))
            finally:
                link.close("has ended")

        threads = [threading.Thread(target=play, args=(link,), daemon=True) for link in links]
        try:
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
        finally:
            for link in links:
                link.close("was interrupted")
        if failures:
            raise min(failures, key=lambda failure: failure[0].was_left)[1]
        sent = sum(link.traffic.bytes_sent for link in links)
        self.traffic = Traffic(links[0].traffic.rounds, sent)
        return [results[role] for role in ROLES]

    def deal(self, program: Program, scope: core.Scope | None = None) -> None:
        """Gives the parties shares of the plain values, in `scope`, of a rewritten program."""
        for own, values in zip(self.scopes, dealt_values(program, scope or global_scope())):
            scope_with(values, own)

    def run(
        self,
        program: Program,
        feed: Mapping[str, Any] | None = None,
        fetch_list: Sequence[Variable | str] = (),
    ) -> list[Any]:
        """As `Executor.run`, on plain values: it shares the feeds, and reconstructs the fetches."""
        block = program.global_block()
        feeds: list[dict[str, Any]] = [{} for _ in ROLES]
        sources = [v for v in block.vars.values() if v.persistable or v.name in (feed or {})]
        secrets = {variable.name for variable in sources if fits_shares(variable)}
        for name, value in (feed or {}).items():
            words = make_shares(value) if name in secrets else None
            lengths = (
                value.recursive_sequence_lengths() if isinstance(value, core.LoDTensor) else []
            )
            for role in ROLES:
                feeds[role][name] = (
                    value if words is None else _as_fed(get_shares(words, role), lengths)
                )

        def play(role: int) -> list[Any]:
            executor, scope = self._executors[role], self.scopes[role]
            return executor.run(program, feeds[role], fetch_list, scope=scope, return_numpy=False)

        fetched = self.each(play)
        shared = shared_names(block, secrets) if fetch_list else set()
        results = []
        for target, tensors in zip(fetch_list, zip(*fetched)):
            if (name := name_of(target, "fetch_list")) in shared:
                axis = share_axis(block.var(name))
                results.append(reconstruct([np.moveaxis(np.asarray(t), axis, 0) for t in tensors]))
            else:
                results.append(np.array(tensors[0]))
        return results
