"""Loads C++ ops from a source file or a shared library."""

import os
import threading
from collections.abc import Sequence
from pathlib import Path

from oarlock import _core
from oarlock.errors import Error, InvalidTypeError, InvalidValueError, StateError

SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu")

_lock = threading.Lock()
# What each file was when the process took it in. A library cannot be taken out again.
_versions: dict[Path, object] = {}


def get_include() -> str:
    """The folder to give a compiler with -I, for "framework/kernel.h" and the other headers."""
    package = Path(__file__).resolve().parent
    installed = package / "include"
    return str(installed if installed.is_dir() else package.parents[1])


def load_ops(path: str | os.PathLike[str], *, flags: Sequence[str] = ()) -> list[str]:
    """Registers the ops of a C++ or CUDA file or a library, and returns their types, sorted.

    A source is compiled first, with `flags` added, unless the cache has it. Loading the same file
    again does nothing. After any failure the registry is as it was.
    """
    # Imported here to keep `import oarlock` quick.
    import hashlib

    from oarlock import _compile

    if not isinstance(path, str | os.PathLike):
        raise InvalidTypeError(f"expected the path of a .cc file or a library, but got {path!r}")
    if not isinstance(flags, list | tuple) or not all(isinstance(flag, str) for flag in flags):
        raise InvalidTypeError(f"expected a list of compiler flags for {path}, but got {flags!r}")
    file = Path(path).resolve()
    contents = file.read_bytes()
    with _lock:
        if file.suffix in SOURCE_SUFFIXES:
            build = _compile.Build(file, flags)
            _check_unchanged(file, build.library.parent.name)
            types = _load(file, build.make())
            _versions[file] = build.library.parent.name
            return types
        if not _compile.is_whole_library(file):
            raise InvalidValueError(
                f"expected a .cc, .cpp, .cxx or .cu file or a whole shared library, but got {file}"
            )
        if flags:
            raise InvalidValueError(f"{file} is built already, so it cannot take the flags {flags}")
        version = hashlib.sha256(contents).digest()
        _check_unchanged(file, version)
        try:
            return _load(file, file)
        finally:
            # The loader keeps even a library whose ops were refused, and knows it by its path.
            if file in _compile.mapped_files():
                _versions[file] = version


def _check_unchanged(file: Path, version: object) -> None:
    if _versions.get(file, version) != version:
        raise StateError(
            f"{file}, or what it is built from, has changed since this process loaded it. "
            "Loaded ops cannot be replaced: start a new process"
        )


def _load(file: Path, library: Path) -> list[str]:
    try:
        return _core.load_op_library(str(library))
    except Error as error:
        raise type(error)(f"cannot load the ops of {file}: {error}") from None
