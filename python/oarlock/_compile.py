"""Compiles one source file into a shared library against this package, through a cache."""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import shlex
import shutil
import struct
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from oarlock._op_library import get_include
from oarlock.errors import CompileError

# Hidden symbols keep two libraries from sharing the static variables of equally named templates.
_FLAGS = ("-O2", "-ftree-vectorize", "-fwrapv", "-fno-math-errno", "-fPIC", "-fvisibility=hidden")
_CUDA_FLAGS = ("-std=c++20", "--extended-lambda", "--expt-relaxed-constexpr")
_ELF_HEADER = struct.Struct("<4s36xQ10xHH")


class Build:
    """One source as it is now. `library` is where its result is, or will be after `make`."""

    def __init__(self, source: Path, flags: Sequence[str] = ()) -> None:
        self.source = source
        self._flags = list(flags)
        self._command = _command(source)
        self._oarlock = _loaded_library("liboarlock.so")
        self._key = self._current_key()
        self.library = _cache() / self._key / f"{source.stem}.so"

    def make(self) -> Path:
        if not is_whole_library(self.library):
            self.library.parent.mkdir(parents=True, exist_ok=True)
            with (self.library.parent / "lock").open("a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not is_whole_library(self.library):
                    self._compile()
        return self.library

    def _current_key(self) -> str:
        """Covers every file that the compiler reads, as the compiler itself lists them."""
        rules = self._run(*self._command, *self._flags, "-M", "-MT", "library")
        named_in_flags = [flag for flag in self._flags if os.path.isfile(flag)]
        version = self._run(*_compiler(self.source), "--version")
        digest = hashlib.sha256(ascii([self._command, self._flags, version]).encode())
        for file in (*_prerequisites(rules), *named_in_flags, str(self._oarlock)):
            digest.update(hashlib.sha256(Path(file).read_bytes()).digest())
        return digest.hexdigest()[:32]

    def _compile(self) -> None:
        for interrupted in self.library.parent.glob("unfinished-*"):
            shutil.rmtree(interrupted, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix="unfinished-", dir=self.library.parent) as folder:
            # The compiler's own -lstdc++ and -lgomp then find the package's private copies.
            for name in ("stdc++", "gomp"):
                Path(folder, f"lib{name}.so").symlink_to(_loaded_library(f"liboarlock_{name}.so"))
            output = Path(folder, "output")
            link = ["-shared", "-Xlinker", "--no-undefined", f"-L{folder}", str(self._oarlock)]
            self._run(*self._command, *link, *self._flags, "-o", str(output))
            if self._current_key() != self._key:
                raise CompileError(
                    f"{self.source} or a header changed while it compiled; try again"
                )
            if not is_whole_library(output):
                raise CompileError(f"the flags {self._flags} made no library of {self.source}")
            with output.open("rb") as written:
                os.fsync(written.fileno())
            output.replace(self.library)

    def _run(self, *command: str) -> str:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode != 0:
            raise CompileError(
                f"cannot compile {self.source}:\n{done.stderr.decode(errors='replace')}"
                f"The command, which ended with status {done.returncode}: {shlex.join(command)}"
            )
        return os.fsdecode(done.stdout)


def is_whole_library(path: Path) -> bool:
    """The loader kills the process over an ELF file that is cut off, so look before it does."""
    try:
        with path.open("rb") as file:
            magic, sections, size, count = _ELF_HEADER.unpack(file.read(_ELF_HEADER.size))
    except (FileNotFoundError, struct.error):
        return False
    return bool(magic == b"\x7fELF" and sections + size * count <= path.stat().st_size)


def mapped_files() -> set[Path]:
    rows = (line.split(maxsplit=5) for line in Path("/proc/self/maps").read_bytes().splitlines())
    return {Path(os.fsdecode(row[5].removesuffix(b" (deleted)"))) for row in rows if len(row) == 6}


def _loaded_library(name: str) -> Path:
    """The copy that this process uses: a wheel and a development tree keep it in other places."""
    for path in mapped_files():
        if path.name == name:
            return path
    raise CompileError(f"expected this process to hold {name}, to link against, but it does not")


def _command(source: Path) -> list[str]:
    include = f"-I{get_include()}"
    if source.suffix == ".cu":
        host = [word for flag in _FLAGS for word in ("-Xcompiler", flag)]
        return [*_compiler(source), *_CUDA_FLAGS, *host, include, str(source)]
    language = ["-x", "c", "-std=c11"] if source.suffix == ".c" else ["-std=c++20"]
    return [*_compiler(source), *_FLAGS, include, *language, str(source), "-x", "none"]


def _cuda_compiler(source: Path) -> list[str]:
    chosen = os.environ.get("CUDACXX", "").strip()
    candidates = [chosen] if chosen else ["nvcc", "/usr/local/cuda/bin/nvcc"]
    if found := _first_found(candidates):
        return found
    raise CompileError(
        f"cannot compile {source}: no CUDA compiler was found (looked for "
        f"{', '.join(candidates)}). Install the CUDA toolkit, or name its nvcc in CUDACXX"
    )


def _first_found(candidates: Sequence[str]) -> list[str]:
    for program, *arguments in map(shlex.split, candidates):
        if found := shutil.which(program):
            return [found, *arguments]
    return []


def _compiler(source: Path) -> list[str]:
    if source.suffix == ".cu":
        return _cuda_compiler(source)
    chosen = os.environ.get("CXX", "").strip()
    candidates = [chosen] if chosen else ["c++", "g++", "clang++"]
    if found := _first_found(candidates):
        return found
    raise CompileError(
        f"cannot compile {source}: no C++ compiler was found (looked for {', '.join(candidates)}). "
        "Install one that knows C++20, such as g++ 12 or later, or name yours in CXX"
    )


def _cache() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(home, "oarlock", "compiled").absolute()


def _prerequisites(rules: str) -> list[str]:
    """The file names in the rules that a compiler writes for make."""
    words = re.findall(r"(?:\\[ \t]|\S)+", rules.replace("\\\n", " "), re.ASCII)
    return [re.sub(r"\\([ \t#])|\$(\$)", r"\1\2", word) for word in words[1:] if word != ":"]
