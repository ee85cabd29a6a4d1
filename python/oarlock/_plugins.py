"""Loads places from plug-ins."""

import os
from pathlib import Path

from oarlock import _core
from oarlock._op_library import SOURCE_SUFFIXES
from oarlock.errors import InvalidTypeError, InvalidValueError

_EXAMPLE = Path(_core.__file__).parent / "lib" / "libexample_plugin.so"


def load_plugin(path: str | os.PathLike[str], name: str | None = None) -> str:
    """Adds the place of a plug-in's shared library, and returns its name: `name`, or its own.

    The path "example" is the worked example. The names "npu", "mlu" and "xpu" are the places of
    NPUPlace, MLUPlace and XPUPlace; any other is reached by CustomPlace. A C or C++ source file is
    compiled first, through the cache of `load_ops`.
    """
    if not isinstance(path, str | os.PathLike):
        raise InvalidTypeError(f"expected the path of a plug-in, but got {path!r}")
    if not isinstance(name, str | None) or name == "":
        raise InvalidValueError(f"expected a name for the plug-in {path}, but got {name!r}")
    library = _EXAMPLE if path == "example" else Path(path).absolute()
    if library.suffix in SOURCE_SUFFIXES:
        from oarlock._compile import Build

        library = Build(library.resolve(strict=True)).make()
    return _core.load_plugin(str(library), name or "")


def load_plugins_from_environment() -> None:
    """OARLOCK_PLUGINS holds `path` or `name=path` entries, with commas between them."""
    for entry in filter(None, map(str.strip, os.environ.get("OARLOCK_PLUGINS", "").split(","))):
        load_entry(entry)


def load_entry(entry: str) -> None:
    name, equals, path = entry.partition("=")
    if equals and "/" not in name:
        load_plugin(path, name)
    else:
        load_plugin(entry)
