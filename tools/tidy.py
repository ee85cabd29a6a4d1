"""Chooses the sources for clang-tidy, and runs it on them."""

from __future__ import annotations

import json
import shlex
import subprocess
import tempfile
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools import layering
from tools.shell import BIN, BUILD, ROOT, DevError, run, say

_DATABASE = "compile_commands.json"


def cpp_files(root: Path) -> list[str]:
    return sorted(
        path.relative_to(root).as_posix()
        for folder in (*layering.LAYERS, "unittests", "benchmarks", "examples")
        for path in (root / folder).rglob("*")
        if path.suffix in layering.CPP_SUFFIXES
    )


def touched_within_a_day(root: Path) -> set[str]:
    """By git's account: a fresh clone gives every file today's date."""
    listings = [
        ("log", "--since=24 hours ago", "--name-only", "--format="),
        ("diff", "--name-only", "HEAD"),
        ("ls-files", "--others", "--exclude-standard"),
    ]
    return {name for words in listings for name in run("git", *words, cwd=root).splitlines()}


def sources_covering(root: Path, touched: set[str], sources: Collection[str]) -> list[str]:
    """The touched of `sources`, and for each touched header one through which it is checked."""
    files = cpp_files(root)
    texts = {file: (root / file).read_text() for file in files}

    def sources_including(file: str) -> set[str]:
        reached, last = {file}, {file}
        while last:
            last = {f for f in files if any(f'"{h}"' in texts[f] for h in last)} - reached
            reached |= last
        return reached.intersection(sources)

    chosen = touched.intersection(sources)
    for file in files:
        if file in touched and (users := sources_including(file)) and not users & chosen:
            own = str(Path(file).with_suffix(".cc"))
            chosen.add(own if own in users else min(users))
    return sorted(chosen)


def host_commands(root: Path, database: Path) -> dict[str, dict[str, str]]:
    """One for each source. clang-tidy cannot use nvcc's, so a .cu file's is the simulator's."""
    commands: dict[str, dict[str, str]] = {}
    for entry in json.loads(database.read_text()):
        file = Path(entry["directory"], entry["file"])
        programs = shlex.split(entry["command"])[:2]  # The first may be ccache.
        if file.is_relative_to(root) and not any(Path(p).name == "nvcc" for p in programs):
            commands.setdefault(file.relative_to(root).as_posix(), entry)
    return commands


def chosen_sources(root: Path, compiled: Collection[str], recent: bool) -> list[str]:
    suffixes = (".cc",) if recent else (".cc", ".cu")
    wanted = [file for file in cpp_files(root) if file.endswith(suffixes)]
    if skipped := [file for file in wanted if file not in compiled]:
        say(f"skipping what this build does not compile, as without nvcc: {', '.join(skipped)}")
    sources = [file for file in wanted if file in compiled]
    if not recent:
        return sources
    try:
        touched = touched_within_a_day(root)
    except (DevError, OSError):
        say("git cannot tell which files were touched, so all .cc files are checked")
        return sources
    return sources if ".clang-tidy" in touched else sources_covering(root, touched, sources)


def _passes(source: str, database_folder: str) -> bool:
    command = [str(BIN / "clang-tidy"), "--quiet", "-p", database_folder, source]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if done.returncode != 0:
        print(done.stdout or done.stderr, end="", flush=True)
    return done.returncode == 0


def check(recent: bool, jobs: int) -> bool:
    commands = host_commands(ROOT, BUILD / _DATABASE)
    if not commands:
        raise DevError(f"{BUILD / _DATABASE} has no source of {ROOT}; delete build/ and try again")
    sources = chosen_sources(ROOT, commands, recent)
    say(f"{len(sources)} sources, {jobs} at a time")
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(jobs) as pool:
        Path(folder, _DATABASE).write_text(json.dumps(list(commands.values())))
        passed = list(pool.map(lambda source: _passes(source, folder), sources))
    return all(passed)
