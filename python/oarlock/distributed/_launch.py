"""What the launcher tells a rank: whether there are others, which MPI, and which cores."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_LAUNCHERS = ("mpirun", "mpiexec", "prte", "prted", "prterun", "orted", "orterun")


def launched_size() -> int | None:
    """None if a launcher started this process, but does not tell."""
    for name in _SIZES:
        if os.environ.get(name, "").isdecimal():
            return int(os.environ[name])
    return None if "PMIX_RANK" in os.environ else 1


def _launcher() -> tuple[int, Path] | None:
    """The process id and the program of Open MPI's process above this one."""
    pid = os.getppid()
    with contextlib.suppress(OSError):
        while pid > 1:
            program = Path(f"/proc/{pid}/exe").readlink()
            if program.name.partition(".")[0] in _LAUNCHERS:
                return pid, program
            pid = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
    return None


def launcher_s_library() -> Path | None:
    """Another MPI's library would make each process a world of its own."""
    if launcher := _launcher():
        library = launcher[1].parents[1] / "lib" / "libmpi.so.40"
        return library if library.exists() else None
    return None


def usable_cores() -> set[int]:
    """By default mpirun holds each of two ranks to one core, however many there are."""
    own = os.sched_getaffinity(0)
    if launcher := _launcher():
        with contextlib.suppress(OSError):
            return own | os.sched_getaffinity(launcher[0])
    return own


def _position(cpu: int) -> tuple[int, ...]:
    """Orders a core's threads together, and a socket's cores."""
    folder = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology")
    try:
        return *(int((folder / n).read_text()) for n in ("physical_package_id", "core_id")), cpu
    except (OSError, ValueError):
        return 0, 0, cpu


def share_of(usable: Sequence[set[int]], own: int) -> list[int]:
    """Of each rank on this machine, the cores that it may use. Ranks with equal sets split them."""
    alike = [rank for rank, cores in enumerate(usable) if cores == usable[own]]
    cores, turn = sorted(usable[own], key=_position), alike.index(own)
    if len(cores) < len(alike):
        return [cores[turn % len(cores)]]
    return cores[len(cores) * turn // len(alike) : len(cores) * (turn + 1) // len(alike)]


def bind_to(cores: Sequence[int]) -> None:
    for thread in Path("/proc/self/task").iterdir():
        # A thread may have ended, or the system may refuse.
        with contextlib.suppress(OSError):
            os.sched_setaffinity(int(thread.name), cores)
