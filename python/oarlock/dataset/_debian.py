"""Fetches and unpacks a Debian package without root.

`./dev` loads this file before oarlock is built, so it imports the standard library alone.
"""

from __future__ import annotations

import shutil
import subprocess
import tempfile
from pathlib import Path

_SECONDS_PER_COMMAND = 600


def _run(*command: str | Path, cwd: Path) -> None:
    try:
        subprocess.run(
            command,
            cwd=cwd,
            check=True,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_SECONDS_PER_COMMAND,
        )
    except subprocess.CalledProcessError as error:
        last_line = error.stderr.strip().rpartition("\n")[2]
        raise OSError(f"{command[0]} ended with status {error.returncode}: {last_line}") from error
    except subprocess.TimeoutExpired as error:
        raise OSError(f"{command[0]} did not end within {_SECONDS_PER_COMMAND} s") from error


def unpack_package(name: str, target: Path) -> None:
    """Puts the package's files under `target`. Raises OSError if it cannot be had."""
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        raise OSError("this system has no apt-get and dpkg-deb")
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        try:
            _run("apt-get", "download", name, cwd=work)
        except OSError:
            # The system's lists may be empty or stale, and only root may renew them. Its hooks
            # would try to tidy the system's own folders.
            (work / "lists/partial").mkdir(parents=True)
            settings = work / "apt.conf"
            settings.write_text(
                f'Dir::State::Lists "{work}/lists";\nDir::Cache "{work}";\n'
                "#clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n"
                "#clear APT::Update::Post-Invoke-Success;\n"
            )
            _run("apt-get", "-c", settings, "update", cwd=work)
            _run("apt-get", "-c", settings, "download", name, cwd=work)
        archive = next(work.glob("*.deb"), None)
        if archive is None:
            raise OSError(f"apt-get fetched no file for {name}")
        _run("dpkg-deb", "--extract", archive, target.absolute(), cwd=work)
