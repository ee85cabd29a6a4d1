"""Lists and copies the checkout's own files without git, which a copied tree may lack."""

from __future__ import annotations

import filecmp
import shutil
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def source_files(root: Path) -> list[Path]:
    """Relative to `root`, less what `.gitignore` names. Its `!` and `**` are not understood."""
    rules = root / ".gitignore"
    lines = rules.read_text().splitlines() if rules.exists() else []
    patterns = [".git", *(line.rstrip("/") for line in lines if line and line[0] != "#")]

    def walk(folder: Path) -> Iterator[Path]:
        for path in sorted(folder.iterdir()):
            relative = path.relative_to(root)
            if not any(map(PurePosixPath("/", relative).match, patterns)):
                if path.is_file():
                    yield relative
                elif path.is_dir() and not path.is_symlink():
                    yield from walk(path)

    return list(walk(root))


def size(root: Path) -> int:
    return sum((root / file).stat().st_size for file in source_files(root))


def mirror(root: Path, copy: Path) -> None:
    """Leaves equal and ignored files of the copy alone, so that a second build is incremental."""
    files = source_files(root)
    copy.mkdir(parents=True, exist_ok=True)
    for stale in set(source_files(copy)) - set(files):
        (copy / stale).unlink()
    filecmp.clear_cache()
    for file in files:
        target = copy / file
        if not (target.exists() and filecmp.cmp(root / file, target, shallow=False)):
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            shutil.copy(root / file, target)
