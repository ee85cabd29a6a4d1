"""What a run of `oarlock check` is asked, and what it finds."""

import os
import runpy
import shlex
import traceback
from dataclasses import dataclass, field
from pathlib import Path

import oarlock
from oarlock.errors import InvalidValueError

DEFAULT_CASES = 18


@dataclass(frozen=True)
class Request:
    files: tuple[Path, ...] = ()
    # Empty for all that have a kernel.
    places: tuple[str, ...] = ()
    seed: int = 0
    cases: int = DEFAULT_CASES
    timeout: int = 60

    def command(self, op_type: str) -> str:
        """The one that draws the same cases of this op."""
        words = ["oarlock", "check", op_type, "--seed", str(self.seed), "--cases", str(self.cases)]
        words += [word for place in self.places for word in ("--place", place)]
        words += [word for file in self.files for word in ("--load", str(file))]
        plugins = os.environ.get("OARLOCK_PLUGINS")
        return (f"OARLOCK_PLUGINS={shlex.quote(plugins)} " if plugins else "") + shlex.join(words)

    def set_up(self, place: str) -> list[str]:
        """The lines of Python that bring the same ops, and the place."""
        lines = [
            f"{'runpy.run_path' if file.suffix == '.py' else 'oarlock.load_ops'}({str(file)!r})"
            for file in self.files
        ]
        plugins = os.environ.get("OARLOCK_PLUGINS")
        if plugins and place not in ("cpu", "mkldnn"):
            lines.append(f"# Run this with OARLOCK_PLUGINS={shlex.quote(plugins)}")
        return lines


def load(file: Path) -> None:
    """Runs a Python file, or loads the ops of a C++ file or a library."""
    if file.suffix != ".py":
        oarlock.load_ops(file)
        return
    file.stat()
    try:
        runpy.run_path(str(file))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f":{frame.lineno}" for frame in frames if frame.filename == str(file)]
        raise InvalidValueError(
            f"cannot load {file}{lines[-1] if lines else ''}: {type(error).__name__}: {error}"
        ) from error


@dataclass
class Failure:
    message: str
    # A file with an OpTest class that fails likewise, if there is a case to show.
    test: str = ""


@dataclass
class Cell:
    """The cases of one op, place and dtype."""

    cases: int = 0
    gradients: int = 0
    # Those that a kernel of the place itself took part in.
    on_the_place: int = 0
    kernels: set[str] = field(default_factory=set)
    failure: Failure | None = None


@dataclass
class OpResult:
    op_type: str
    cells: dict[tuple[str, str], Cell] = field(default_factory=dict)
    skipped: str = ""
    # One that belongs to no cell.
    failure: Failure | None = None
    unexercised: list[str] = field(default_factory=list)
    seconds: float = 0

    @property
    def failures(self) -> list[Failure]:
        found = [self.failure, *(cell.failure for cell in self.cells.values())]
        return [failure for failure in found if failure]

    def on(self, place: str) -> dict[str, Cell]:
        return {dtype: cell for (name, dtype), cell in self.cells.items() if name == place}
