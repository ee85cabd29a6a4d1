"""Channels between processes. Each party dials both others, and only sends on what it dialled."""

from __future__ import annotations

import contextlib
import queue
import socket
import ssl
import struct
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from oarlock.errors import InvalidValueError, StateError
from oarlock.mpc._keys import certificate_file, key_file, users_own_keys
from oarlock.mpc._link import ROLES, Link, Message, neighbours
from oarlock.mpc._settings import Settings

# The side that was dialled sends this once it has accepted the certificate.
_WELCOME = b"oarlock aby3 1\n"
# The history, the number of words or else _FAREWELL, and the length of the text that follows.
_HEADER = struct.Struct("<QqI")
_FAREWELL = -1
_ONE_RECORD = 16384
_HANDSHAKE_SECONDS = 5.0
_POLL_SECONDS = 0.02


def _fill(connection: ssl.SSLSocket, buffer: memoryview) -> None:
    done = 0
    while done < len(buffer):
        count = connection.recv_into(buffer[done:])
        if count == 0:
            raise ConnectionError("the connection was closed")
        done += count


def _read(connection: ssl.SSLSocket, size: int) -> bytes:
    buffer = bytearray(size)
    _fill(connection, memoryview(buffer))
    return bytes(buffer)


class _TlsChannel:
    """A thread empties the incoming connection, so two parties can send to each other at once."""

    def __init__(self, outgoing: ssl.SSLSocket, incoming: ssl.SSLSocket, timeout: float) -> None:
        self.inbox: queue.SimpleQueue[Message | str] = queue.SimpleQueue()
        self._outgoing = outgoing
        self._incoming = incoming
        outgoing.settimeout(timeout)
        incoming.settimeout(None)
        threading.Thread(target=self._listen, name="oarlock mpc", daemon=True).start()

    def send(self, message: Message) -> None:
        step, words = message.step.encode(), message.words.view(np.uint8).data
        header = _HEADER.pack(message.history, message.words.size, len(step)) + step
        try:
            self._outgoing.sendall(header + words[: _ONE_RECORD - len(header)])
            if rest := words[_ONE_RECORD - len(header) :]:
                self._outgoing.sendall(rest)
        except OSError as error:
            # Behind whatever the other party said last.
            self.inbox.put(f"takes no more messages ({error})")

    def close(self, reason: str) -> None:
        text = reason.encode()
        with self._outgoing, contextlib.suppress(OSError):
            self._outgoing.settimeout(1)
            self._outgoing.sendall(_HEADER.pack(0, _FAREWELL, len(text)) + text)
        with contextlib.suppress(OSError):
            # The TLS object is the listening thread's.
            socket.socket.shutdown(self._incoming, socket.SHUT_RD)

    def _listen(self) -> None:
        try:
            while True:
                history, size, length = _HEADER.unpack(_read(self._incoming, _HEADER.size))
                text = _read(self._incoming, length).decode(errors="replace")
                if size == _FAREWELL:
                    return self.inbox.put(text)
                words = np.empty(size, np.uint64)
                _fill(self._incoming, words.view(np.uint8).data)
                self.inbox.put(Message(text, history, words))
        except (OSError, ValueError, MemoryError) as error:
            self.inbox.put(f"has dropped out ({error})")
        finally:
            self._incoming.close()


@contextlib.contextmanager
def _reading(*files: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise InvalidValueError(
            f"expected what `oarlock mpc-keys` writes in {' and '.join(map(str, files))}: {error}"
        ) from None


class _Meeting:
    """Makes the four connections of one party. Each certificate is pinned to its role."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._deadline = time.monotonic() + settings.timeout
        self._folder = settings.keys or users_own_keys()
        self._certificates = [self._certificate(role) for role in ROLES]
        if len(set(self._certificates)) < 3:
            raise InvalidValueError(f"the three certificates in {self._folder} must differ")
        self._client = self._context(ssl.PROTOCOL_TLS_CLIENT)
        self._server = self._context(ssl.PROTOCOL_TLS_SERVER)
        self._server.num_tickets = 0
        self._is_over = threading.Event()
        self._refusal = ""
        self.dialled: dict[int, ssl.SSLSocket] = {}
        self.accepted: dict[int, ssl.SSLSocket] = {}

    def hold(self) -> None:
        peers = neighbours(self._settings.role)
        with self._listener() as listener:
            host = threading.Thread(target=self._accept, args=(listener,), daemon=True)
            host.start()
            try:
                for peer in peers:
                    self.dialled[peer] = self._dial(peer)
                host.join(max(self._deadline - time.monotonic(), 0))
                if absent := [peer for peer in peers if peer not in self.accepted]:
                    raise self._lateness(absent[0], "did not call back")
            except BaseException:
                self._is_over.set()
                host.join()
                for connection in (*self.dialled.values(), *self.accepted.values()):
                    connection.close()
                raise
            host.join()

    def _certificate(self, role: int) -> bytes:
        file = certificate_file(self._folder, role)
        with _reading(file):
            text = file.read_text(encoding="utf-8-sig").strip()
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=text)
            return ssl.PEM_cert_to_DER_cert(text)

    def _context(self, side: ssl._SSLMethod) -> ssl.SSLContext:
        role = self._settings.role
        context = ssl.SSLContext(side)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.check_hostname = False
        context.verify_mode = ssl.CERT_REQUIRED
        for peer in neighbours(role):
            context.load_verify_locations(cadata=self._certificates[peer])
        files = certificate_file(self._folder, role), key_file(self._folder, role)
        with _reading(*files):
            # Without a password, OpenSSL would ask the terminal for one.
            context.load_cert_chain(*files, password="")
        return context

    def _listener(self) -> socket.socket:
        host, port = self._settings.local_addr, self._settings.endpoints[self._settings.role][1]
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listener = socket.create_server((host, port), family=family)
        except OSError as error:
            raise StateError(f"cannot listen on {host}:{port}: {error}") from None
        listener.settimeout(_POLL_SECONDS)
        return listener

    def _accept(self, listener: socket.socket) -> None:
        """A stranger is turned away, and does not end the wait."""
        while len(self.accepted) < 2 and not self._is_over.is_set():
            try:
                plain, _ = listener.accept()
            except OSError:
                continue
            try:
                with plain:
                    plain.settimeout(min(_HANDSHAKE_SECONDS, self._settings.timeout))
                    connection = self._server.wrap_socket(plain, server_side=True)
                with contextlib.ExitStack() as unless_kept:
                    unless_kept.enter_context(connection)
                    peer = self._certificates.index(connection.getpeercert(True) or b"")
                    connection.sendall(_WELCOME)
                    unless_kept.pop_all()
            except (OSError, ValueError) as error:
                self._refusal = f". A caller was turned away: {error}"
                continue
            if earlier := self.accepted.get(peer):
                earlier.close()
            self.accepted[peer] = connection

    def _reach(self, peer: int) -> socket.socket:
        while True:
            try:
                left = max(self._deadline - time.monotonic(), _POLL_SECONDS)
                return socket.create_connection(self._settings.endpoints[peer], left)
            except OSError as error:
                if time.monotonic() > self._deadline:
                    raise self._lateness(peer, f"did not answer ({error})") from None
                time.sleep(_POLL_SECONDS)

    def _dial(self, peer: int) -> ssl.SSLSocket:
        expected = certificate_file(self._folder, peer)
        with self._reach(peer) as plain, contextlib.ExitStack() as unless_kept:
            try:
                plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                connection = unless_kept.enter_context(self._client.wrap_socket(plain))
                if connection.getpeercert(True) != self._certificates[peer]:
                    raise ssl.SSLCertVerificationError("it is another party's")
                welcome = _read(connection, len(_WELCOME))
            except ssl.SSLCertVerificationError as error:
                problem = f"must show the certificate {expected}, but shows another ({error})"
                raise StateError(f"{self._name(peer)} {problem}") from None
            except OSError as error:
                raise StateError(
                    f"{self._name(peer)} broke off the handshake, as it does if it has another "
                    f"certificate for party {self._settings.role} ({error}){self._refusal}"
                ) from None
            if welcome != _WELCOME:
                raise StateError(
                    f"{self._name(peer)} must speak {_WELCOME!r}, but said {welcome!r}"
                )
            unless_kept.pop_all()
            return connection

    def _name(self, peer: int) -> str:
        host, port = self._settings.endpoints[peer]
        return f"party {peer} at {host}:{port}"

    def _lateness(self, peer: int, what: str) -> StateError:
        seconds = self._settings.timeout
        return StateError(f"{self._name(peer)} {what} within {seconds:g} s{self._refusal}")


def connect(settings: Settings) -> Link:
    meeting = _Meeting(settings)
    meeting.hold()
    channels = [
        _TlsChannel(meeting.dialled[peer], meeting.accepted[peer], settings.timeout)
        for peer in neighbours(settings.role)
    ]
    return Link(settings.role, channels, settings.timeout)
