"""Runs ranks for tests and benchmarks: on this machine, or on two that are network namespaces."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tools.environment import MPI
from tools.shell import run, succeeds

# The namespaces have no other link, so these meet no other network's.
_ADDRESSES = ("10.0.0.1", "10.0.0.2")
_LINK = "ranks"
# In ssh's place. A host name of its own keeps Open MPI from taking it for this machine.
_AGENT = """#!/bin/sh
shift
exec ip netns exec {namespace} unshare --uts sh -c "hostname second; $*"
"""


def mpirun(ranks: int, transport: str = "sm") -> list[str]:
    """The start of a command. By default the ranks talk through shared memory alone."""
    options = f"--allow-run-as-root --oversubscribe --mca pml ob1 --mca btl {transport},self"
    return [str(MPI / "bin/mpirun"), *options.split(), "-n", str(ranks)]


def can_make_machines() -> bool:
    return os.geteuid() == 0 and bool(shutil.which("ip")) and succeeds("unshare", "-nmu", "true")


def bytes_sent() -> int:
    """By the machine that calls this, over the link."""
    lines = Path("/proc/self/net/dev").read_text().splitlines()
    return next(int(line.split(":")[1].split()[8]) for line in lines if f"{_LINK}:" in line)


@contextlib.contextmanager
def two_machines(rate: str | None = None) -> Iterator[list[str]]:
    """The start of a command with a rank on each. They talk by TCP, at up to `rate` each way."""
    names = [f"oarlock-{os.getpid()}-{index}" for index in range(2)]
    with contextlib.ExitStack() as stack:
        for name in names:
            run("ip", "netns", "add", name)
            stack.callback(run, "ip", "netns", "delete", name)
        peer = ("peer", "name", _LINK, "netns", names[1])
        run("ip", "-n", names[0], "link", "add", _LINK, "type", "veth", *peer)
        for name, address in zip(names, _ADDRESSES):
            run("ip", "-n", name, "address", "add", f"{address}/24", "dev", _LINK)
            for link in ("lo", _LINK):
                run("ip", "-n", name, "link", "set", link, "up")
            if rate:
                bucket = ("tbf", "rate", rate, "burst", "32kb", "latency", "100ms")
                run("tc", "-n", name, "qdisc", "add", "dev", _LINK, "root", *bucket)
        agent = Path(stack.enter_context(tempfile.TemporaryDirectory()), "agent")
        agent.write_text(_AGENT.format(namespace=names[1]))
        agent.chmod(0o700)
        options = ["--mca", "plm_ssh_agent", str(agent)]
        options += ["--host", ",".join(_ADDRESSES), "--prefix", str(MPI), "--bind-to", "none"]
        yield ["ip", "netns", "exec", names[0], *mpirun(2, "tcp"), *options]
