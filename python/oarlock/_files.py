"""Writes files so that a failure, or the end of the process, leaves the old ones whole."""

import contextlib
import os
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, TypeAlias

from oarlock.errors import InvalidValueError

AnyPath: TypeAlias = str | os.PathLike[str]
Writer: TypeAlias = Callable[[BinaryIO], object]


def holding(content: bytes) -> Writer:
    return lambda file: file.write(content)


@contextlib.contextmanager
def drafting(paths: Collection[Path]) -> Iterator[dict[Path, Path]]:
    """A new file to write for each. None is replaced before the end, and each in one step."""
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
    if folders := [path for path in paths if path.is_dir()]:
        raise InvalidValueError(f"cannot save to {folders[0]}, which is a folder")
    drafts = {path: path.with_name(f".{uuid.uuid4().hex}.tmp") for path in paths}
    try:
        yield drafts
        for draft in drafts.values():
            with draft.open("rb") as file:
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        # A failed write names no file.
        if error.errno and error.filename is None and paths:
            error.filename = os.path.commonpath([path.absolute() for path in paths])
        raise
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def write_all(writers: Mapping[Path, Writer]) -> None:
    with drafting(writers) as drafts:
        for path, draft in drafts.items():
            with draft.open("xb") as file:
                writers[path](file)
