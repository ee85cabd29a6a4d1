"""Loads places from plug-ins."""

import os
from pathlib import Path

from oarlock import _core
from oarlock.errors import InvalidTypeError, InvalidValueError

_EXAMPLE = Path(_core.__file__).parent / "lib" / "libexample_plugin.so"


def load_plugin(path: str | os.PathLike[str], name: str | None = None) -> str:
    """Adds the place of a plug-in's shared library, and returns its name: `name`, or its own.

    The path "example" is the worked example. The names "npu", "mlu" and "xpu" are the places of
    NPUPlace, MLUPlace and XPUPlace; any other is reached by CustomPlace.
    """
    if not isinstance(path, str | os.PathLike):
        raise InvalidTypeError(f"expected the path of a plug-in, but got {path!r}")
    if not isinstance(name, str | None) or name == "":
        raise InvalidValueError(f"expected a name for the plug-in {path}, but got {name!r}")
    library = _EXAMPLE if path == "example" else Path(path).absolute()
    return _core.load_plugin(str(library), name or "")


def load_plugins_from_environment() -> None:
    """OARLOCK_PLUGINS holds `path` or `name=path` entries, with commas between them."""
    for entry in filter(None, map(str.strip, os.environ.get("OARLOCK_PLUGINS", "").split(","))):
        name, equals, path = entry.partition("=")
        if equals and "/" not in name:
            load_plugin(path, name)
        else:
            load_plugin(entry)
