"""The files by which the parties know each other."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from oarlock import _core
from oarlock._files import AnyPath
from oarlock.errors import InvalidValueError
from oarlock.mpc._link import ROLES

_DAYS = 3650


def key_file(folder: Path, role: int) -> Path:
    return folder / f"party{role}.key"


def certificate_file(folder: Path, role: int) -> Path:
    return folder / f"party{role}.crt"


def make_keys(folder: AnyPath, roles: Iterable[int] = ROLES) -> list[Path]:
    """Writes `party<role>.key` and `.crt`, and returns their paths. It replaces no file."""
    where, roles = Path(folder), list(dict.fromkeys(roles))
    if not set(roles) <= set(ROLES):
        raise InvalidValueError(f"a role must be 0, 1 or 2, but got {roles}")
    pairs = [(key_file(where, role), certificate_file(where, role)) for role in roles]
    files = [file for pair in pairs for file in pair]
    if taken := [str(file) for file in files if file.exists()]:
        raise InvalidValueError(f"keys are never replaced, but these exist: {', '.join(taken)}")
    where.mkdir(parents=True, exist_ok=True)
    for role, pair in zip(roles, pairs):
        texts = _core.make_identity(f"oarlock party {role}", _DAYS)
        for file, text, mode in zip(pair, texts, (0o600, 0o644)):
            with open(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "w") as stream:
                stream.write(text)
    return files


def users_own_keys() -> Path:
    """For three processes of one user on one machine. The first to ask makes them."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "oarlock" / "mpc-keys"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            draft = Path(scratch, "keys")
            draft.mkdir(0o700)
            make_keys(draft)
            try:
                draft.rename(folder)
            except OSError:
                if not folder.exists():
                    raise
    return folder
