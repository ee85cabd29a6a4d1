"""`init`, by which a process becomes a party."""

from collections.abc import Sequence

from oarlock._files import AnyPath
from oarlock.fluid.framework import default_main_program
from oarlock.mpc import _current
from oarlock.mpc._settings import DEFAULT_TIMEOUT, Settings


def init(
    protocol_name: str,
    role: int,
    local_addr: str | None = None,
    net_server_addr: str | None = None,
    net_server_port: int | None = None,
    endpoints: str | Sequence[str] | None = None,
    network_mode: str = "gloo",
    name: str | None = None,
    *,
    keys: AnyPath | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> None:
    """Makes this process the party `role`, and appends mpc_init. The first secure op connects.

    `endpoints` are the three parties' `host:port`. Without them, they are the three ports after
    `net_server_port` on `net_server_addr`. The channels are TLS, whatever `network_mode` says.
    """
    settings = Settings.read(
        protocol_name,
        role,
        local_addr,
        net_server_addr,
        net_server_port,
        endpoints,
        network_mode,
        keys,
        timeout,
    )
    _current.configure(settings)
    default_main_program().current_block().append_op("mpc_init", attrs=settings.attrs())
