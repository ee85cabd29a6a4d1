"""The checkout's folders, and running programs in its virtual environment."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
BUILD = ROOT / "build"
BIN = VENV / "bin"
PYTHON = BIN / "python"


class DevError(Exception):
    """A failure whose message is all that the user needs."""


def say(message: str) -> None:
    print(f"dev: {message}", file=sys.stderr, flush=True)


def cores() -> int:
    return len(os.sched_getaffinity(0))


def activated() -> dict[str, str]:
    return {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ.get('PATH', os.defpath)}"}


def status(*command: str | Path, cwd: Path = ROOT) -> int:
    return subprocess.call(command, cwd=cwd, env=activated())


def run(*command: str | Path, cwd: Path = ROOT, env: dict[str, str] | None = None) -> str:
    """Returns the command's standard output. All that it printed is shown only if it fails."""
    done = subprocess.run(command, cwd=cwd, env=env or activated(), capture_output=True, text=True)
    if done.returncode != 0:
        line = shlex.join(map(str, command))
        raise DevError(f"`{line}` ended with status {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def succeeds(*command: str | Path) -> bool:
    try:
        run(*command)
    except (DevError, OSError):
        return False
    return True
