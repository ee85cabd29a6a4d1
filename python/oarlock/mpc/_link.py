"""A party's rounds with the other two, over any kind of channel."""

from __future__ import annotations

import os
import queue
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from oarlock import _core
from oarlock.errors import InvalidValueError, StateError

Words = NDArray[np.uint64]

ROLES = (0, 1, 2)
SEED_BYTES = 16
_NOTHING = np.empty(0, np.uint64)


class Message(NamedTuple):
    step: str
    history: int
    words: Words


class Channel(Protocol):
    """To and from one other party. A string in the inbox is the last, and says why."""

    inbox: queue.SimpleQueue[Message | str]

    def send(self, message: Message) -> None: ...

    def close(self, reason: str) -> None: ...


@dataclass(frozen=True)
class Traffic:
    """Rounds, and the bytes of shares sent in them. Headers and TLS are not counted."""

    rounds: int = 0
    bytes_sent: int = 0


def neighbours(role: int) -> tuple[int, int]:
    """The previous party and the next."""
    return (role - 1) % 3, (role + 1) % 3


class Link:
    def __init__(self, role: int, channels: Sequence[Channel], timeout: float) -> None:
        self.role = role
        self.traffic = Traffic()
        self.failure: str | None = None
        self.was_left = False
        # A party that goes on after one of its own would be a batch ahead of the others.
        self.failed_runs = 0
        self._peers = list(zip(neighbours(role), channels))
        self._timeout = timeout
        self._state: Any = None

    def state(self) -> Any:
        """The party's generators. Their seeds are passed at the first call."""
        self._require_alive()
        if self._state is None:
            own = np.frombuffer(os.urandom(SEED_BYTES), np.uint64)
            of_next = np.empty_like(own)
            self.exchange("the seeds", 0, (own, None), (None, of_next))
            seeds = own.tobytes(), of_next.tobytes(), os.urandom(SEED_BYTES)
            self._state, self.traffic = _core.Party(self.role, *seeds), Traffic()
        return self._state

    def exchange(
        self,
        step: str,
        history: int,
        outgoing: Sequence[Words | None],
        incoming: Sequence[Words | None],
    ) -> None:
        """Sends to the previous party and the next, and fills `incoming` from them."""
        self._require_alive()
        history ^= self.failed_runs
        messages = [Message(step, history, _NOTHING if w is None else w) for w in outgoing]
        try:
            for (_, channel), message in zip(self._peers, messages):
                channel.send(message)
            deadline = time.monotonic() + self._timeout
            for (peer, channel), words in zip(self._peers, incoming):
                expected = Message(step, history, _NOTHING if words is None else words)
                received = self._receive(peer, channel, expected, deadline)
                if words is not None:
                    words[:] = received
        except BaseException as error:
            self.close(f"stopped, as {error}" if str(error) else f"was interrupted in {step}")
            raise
        sent = sum(message.words.nbytes for message in messages)
        self.traffic = Traffic(self.traffic.rounds + 1, self.traffic.bytes_sent + sent)

    def close(self, reason: str) -> None:
        """The others are told `reason`, so it must hold nothing secret."""
        if self.failure is None:
            self.failure = reason
            for _, channel in self._peers:
                channel.close(reason)

    def _require_alive(self) -> None:
        if self.failure is not None:
            raise StateError(
                f"party {self.role} {self.failure}. All three must call mpc.init again"
            )

    def _receive(self, peer: int, channel: Channel, expected: Message, deadline: float) -> Words:
        try:
            message = channel.inbox.get(timeout=max(deadline - time.monotonic(), 0))
        except queue.Empty:
            raise StateError(
                f"party {peer} sent nothing for {expected.step} within {self._timeout:g} s"
            ) from None
        if isinstance(message, str):
            self.was_left = True
            raise StateError(f"party {peer} {message}")
        if message.step != expected.step or message.words.size != expected.words.size:
            raise InvalidValueError(
                f"the parties must run the same program on the same shapes, but party {self.role} "
                f"is at {expected.step} and party {peer} at {message.step}"
            )
        if message.history != expected.history:
            raise InvalidValueError(
                "the parties must run the same program, with the same fetches, public values and "
                f"failures, but at {expected.step} those of {self.role} and {peer} differ"
            )
        return message.words
