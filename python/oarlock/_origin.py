"""Finds the user's own line on the stack, for errors and warnings."""

import linecache
import sys
import warnings
from types import FrameType

# contextlib stands between a `with` statement and the code that runs at its end.
_INNER_MODULES = (
    "oarlock.fluid",
    "oarlock.mpc",
    "oarlock.ops",
    "oarlock._origin",
    "oarlock.testing",
    "contextlib",
)


def _user_frame() -> tuple[FrameType, int]:
    """The frame, and its stack level as the caller of this function counts."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(_INNER_MODULES):
        frame, level = frame.f_back, level + 1
    return frame, level


def user_line() -> str:
    """As "train.py:12: hidden = layers.fc(image, 100)"."""
    frame, _ = _user_frame()
    file, number = frame.f_code.co_filename, frame.f_lineno
    source = linecache.getline(file, number).strip()
    line = f"{file}:{number}: {source}" if source else f"{file}:{number}"
    # A file's name need not be valid Unicode.
    return line.encode(errors="backslashreplace").decode()


def warn(message: str) -> None:
    warnings.warn(message, stacklevel=_user_frame()[1])
