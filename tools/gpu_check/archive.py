"""The one file that a machine without a network needs beside the tree."""

from __future__ import annotations

import hashlib
import lzma
import shutil
import tarfile
import tempfile
from pathlib import Path

from tools import environment
from tools.build import build
from tools.gpu_check import tree
from tools.probe_installation import needed_libraries
from tools.shell import PYTHON, ROOT, DevError, run, say, succeeds

PATH = ROOT / "dist/gpu-check.tar.xz"
MIB = 1 << 20
LIMIT = 64 * MIB
ROOM_TO_GROW = 4 * MIB

# Its folders: a prefix for OARLOCK_DEPS, and one for XDG_CACHE_HOME that holds the data.
DEPS, CACHE = "deps", "cache"
_RECIPE = "recipe"
_REMEDY = "Make it with `./dev gpu-check --pack` on a machine that has a network."


def _recipe(root: Path) -> str:
    return hashlib.sha256((root / "cmake/dependencies.py").read_bytes()).hexdigest()


def _gather_dependencies(prefix: Path, target: Path) -> None:
    for name in ("include", "runtime", "licenses"):
        shutil.copytree(prefix / name, target / name, symlinks=True)
    for name in ("bin", "lib"):
        (target / name).mkdir()
    protoc = Path(shutil.copy(prefix / "bin/protoc", target / "bin"))
    for soname, library in needed_libraries(prefix / "bin/protoc").items():
        if library.is_relative_to(prefix.resolve()):
            run("strip", "--strip-unneeded", "-o", target / "lib" / soname, library)
    run(protoc, "--version")


def check_size(archive_bytes: int, tree_bytes: int) -> str:
    sizes = f"{archive_bytes / MIB:.1f} MiB, and the tree {tree_bytes / MIB:.1f} MiB"
    if archive_bytes + tree_bytes > LIMIT - ROOM_TO_GROW:
        raise DevError(
            f"expected the archive and the tree to stay {ROOM_TO_GROW // MIB} MiB under "
            f"{LIMIT // MIB} MiB together, but the archive has {sizes}"
        )
    return sizes


def compress(folder: Path, root: Path, path: Path) -> str:
    """Returns the sizes in words. An archive that is too large is not kept."""
    (folder / _RECIPE).write_text(_recipe(root))
    path.parent.mkdir(parents=True, exist_ok=True)
    tree_bytes = tree.size(root)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        with tarfile.open(draft, "w:xz") as archive:
            for entry in sorted(folder.iterdir()):
                archive.add(entry, entry.name)
        sizes = check_size(draft.stat().st_size, tree_bytes)
        draft.replace(path)
    return sizes


def pack(path: Path) -> None:
    environment.set_up()
    if not succeeds(PYTHON, "-c", "import oarlock"):
        build("_core")  # The package finds and verifies the data.
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        run(PYTHON, "-m", "tools.gpu_check.write_data", folder / CACHE / "oarlock/fashion-mnist")
        _gather_dependencies(environment.DEPS, folder / DEPS)
        say("compressing, which takes a few minutes")
        say(f"{path} has {compress(folder, ROOT, path)}")


def why_unusable(path: Path) -> str:
    return "" if path.is_file() else f"the archive {path}. {_REMEDY}"


def unpack(path: Path, root: Path, folder: Path) -> None:
    for name in (DEPS, CACHE):
        shutil.rmtree(folder / name, ignore_errors=True)
    (folder / _RECIPE).unlink(missing_ok=True)
    try:
        with lzma.open(path) as stream:
            with tarfile.open(fileobj=stream, mode="r|") as archive:
                # The first releases of Python 3.10 and 3.11 have no filters.
                archive.extraction_filter = getattr(tarfile, "data_filter", None)
                archive.extractall(folder)
            stream.read()  # The checksum is at the end.
        recipe = (folder / _RECIPE).read_text()
    except (EOFError, FileNotFoundError, lzma.LZMAError, tarfile.TarError) as error:
        raise DevError(f"{path} is not a whole archive of gpu-check: {error}. {_REMEDY}") from None
    if recipe != _recipe(root):
        raise DevError(f"{path} was packed for another cmake/dependencies.py. {_REMEDY}")
