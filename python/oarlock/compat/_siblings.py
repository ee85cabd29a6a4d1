"""Finds and loads the other test files that a test imports."""

import importlib.util
import stat
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import FrameType, ModuleType

_LEVELS_ABOVE = 2
_MACHINERY = ("importlib", "_frozen_importlib", "oarlock.compat")


def _importing_folder() -> Path:
    frame: FrameType | None = sys._getframe()
    while frame and str(frame.f_globals.get("__name__")).startswith(_MACHINERY):
        frame = frame.f_back
    file = frame.f_globals.get("__file__") if frame else None
    return Path(file).resolve().parent if file else Path.cwd()


def _folders() -> Iterator[Path]:
    beside = _importing_folder()
    yield beside
    for above in beside.parents[:_LEVELS_ABOVE]:
        # Anyone may have put a file into such a folder as /tmp.
        if above.stat().st_mode & stat.S_ISVTX:
            return
        yield above


def locate(parts: Sequence[str]) -> Path | None:
    """The file of the module ("mkldnn", "test_x"), beside or above the one that is importing."""
    relative = Path(*parts).with_suffix(".py")
    candidates = [folder / relative for folder in _folders()]
    candidates.append(_importing_folder() / relative.name)
    return next((file.resolve() for file in candidates if file.is_file()), None)


def load(file: Path, name: str) -> ModuleType:
    """Runs the file once, whether it is imported by its short name or by Paddle's long one."""
    for known, module in list(sys.modules.items()):
        loaded_from = known.rpartition(".")[2] == file.stem and getattr(module, "__file__", None)
        if loaded_from and Path(loaded_from).resolve() == file:
            return module
    if file.stem not in sys.modules and locate([file.stem]) == file:
        name = file.stem
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module
