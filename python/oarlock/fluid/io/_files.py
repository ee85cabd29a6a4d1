"""Writes files so that a failure, or the end of the process, leaves the old ones whole."""

import contextlib
import os
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, TypeAlias

from oarlock.errors import Error, InvalidValueError

AnyPath: TypeAlias = str | os.PathLike[str]
Writer: TypeAlias = Callable[[BinaryIO], object]


@contextlib.contextmanager
def blaming(context: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise type(error)(f"{context}: {error}") from None


def holding(content: bytes) -> Writer:
    return lambda file: file.write(content)


def write_all(writers: Mapping[Path, Writer]) -> None:
    """No file is replaced before all are written, and each is replaced in one step."""
    for path in writers:
        path.parent.mkdir(parents=True, exist_ok=True)
    drafts = {path: path.with_name(f".{uuid.uuid4().hex}.tmp") for path in writers}
    try:
        for path, draft in drafts.items():
            if path.is_dir():
                raise InvalidValueError(f"cannot save to {path}, which is a folder")
            with draft.open("xb") as file:
                writers[path](file)
                file.flush()
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
