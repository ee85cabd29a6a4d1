"""Where the three parties are."""

from __future__ import annotations

import ipaddress
import math
import numbers
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oarlock._files import AnyPath
from oarlock.errors import InvalidValueError, UnimplementedError
from oarlock.mpc._link import ROLES

Address = tuple[str, int]

DEFAULT_TIMEOUT = 60.0
_DEFAULT_PORT = 6539


def require_aby3(protocol_name: str) -> None:
    if protocol_name == "privc":
        raise UnimplementedError("the only protocol is 'aby3', but got 'privc'")
    if protocol_name != "aby3":
        raise InvalidValueError(f"the only protocol is 'aby3', but got {protocol_name!r}")


def checked_timeout(timeout: float) -> float:
    if not isinstance(timeout, numbers.Real) or not 0 < float(timeout) < math.inf:
        raise InvalidValueError(
            f"timeout must be a positive number of seconds, but got {timeout!r}"
        )
    return min(float(timeout), 1e6)


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _parsed(endpoints: str | Sequence[str]) -> tuple[Address, ...]:
    parts = re.split("[;,]", endpoints) if isinstance(endpoints, str) else endpoints
    matches = [re.fullmatch(r"\s*\[?([^\s\[\]]+?)\]?:(\d+)\s*", str(part)) for part in parts]
    addresses = tuple((match[1], int(match[2])) for match in matches if match)
    if len(matches) != 3 or len(set(addresses)) != 3:
        raise InvalidValueError(
            f"endpoints must be three different host:port, but got {endpoints!r}"
        )
    return addresses


@dataclass(frozen=True)
class Settings:
    role: int
    endpoints: tuple[Address, ...]
    local_addr: str
    # None for the user's own, which serve on loopback alone.
    keys: Path | None
    timeout: float

    @staticmethod
    def read(
        protocol_name: str,
        role: int,
        local_addr: str | None,
        net_server_addr: str | None,
        net_server_port: int | None,
        endpoints: str | Sequence[str] | None,
        network_mode: str,
        keys: AnyPath | None = None,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> Settings:
        """From the arguments of `init`."""
        require_aby3(protocol_name)
        if not isinstance(role, numbers.Integral) or role not in ROLES:
            raise InvalidValueError(f"role must be 0, 1 or 2, but got {role!r}")
        if network_mode not in ("gloo", "grpc"):
            raise InvalidValueError(
                f"network_mode must be 'gloo' or 'grpc', but got {network_mode!r}"
            )
        port = _DEFAULT_PORT if net_server_port is None else net_server_port
        if not str(port).isdecimal():
            raise InvalidValueError(f"net_server_port must be a number, but got {port!r}")
        host = net_server_addr or "localhost"
        addresses = _parsed(endpoints or [f"{host}:{int(port) + 1 + other}" for other in ROLES])
        if not all(0 < port < 65536 for _, port in addresses):
            raise InvalidValueError(f"a port must be from 1 to 65535, but got {addresses}")
        listening = local_addr or addresses[role][0]
        folder = keys or os.environ.get("OARLOCK_MPC_KEYS")
        if not folder and not all(map(_is_loopback, [listening, *(host for host, _ in addresses)])):
            raise InvalidValueError(
                "parties beyond loopback need keys: make them with `oarlock mpc-keys`, and pass "
                "their folder as `keys` or in OARLOCK_MPC_KEYS"
            )
        where = Path(folder).absolute() if folder else None
        return Settings(int(role), addresses, listening, where, checked_timeout(timeout))

    def attrs(self) -> dict[str, Any]:
        """Of mpc_init."""
        endpoints = ";".join(f"{host}:{port}" for host, port in self.endpoints)
        return {"role": self.role, "local_addr": self.local_addr, "endpoints": endpoints}
