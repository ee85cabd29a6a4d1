"""`./dev lint`: every formatter and linter, each run to its end even if another fails."""

from __future__ import annotations

import argparse
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools import environment, layering
from tools.build import build
from tools.shell import BIN, BUILD, PYTHON, ROOT, DevError, cores, run, say, status

_OP_TYPES = "import oarlock; print(*oarlock.registry.op_types())"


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


def sources_covering(root: Path, touched: set[str]) -> list[str]:
    """The touched sources, and for each touched header a source through which it is checked."""
    files = cpp_files(root)
    texts = {file: (root / file).read_text() for file in files}

    def sources_including(file: str) -> set[str]:
        reached, last = {file}, {file}
        while last:
            last = {f for f in files if any(f'"{h}"' in texts[f] for h in last)} - reached
            reached |= last
        return {f for f in reached if f.endswith(".cc")}

    chosen = {file for file in files if file in touched and file.endswith(".cc")}
    for file in files:
        if file in touched and (users := sources_including(file)) and not users & chosen:
            own = str(Path(file).with_suffix(".cc"))
            chosen.add(own if own in users else min(users))
    return sorted(chosen)


def _tidy_one(source: str) -> bool:
    command = [str(BIN / "clang-tidy"), "--quiet", "-p", str(BUILD), source]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if done.returncode != 0:
        print(done.stdout or done.stderr, end="", flush=True)
    return done.returncode == 0


def _clang_tidy(options: argparse.Namespace) -> bool:
    sources = [file for file in cpp_files(ROOT) if file.endswith(".cc")]
    if options.recent:
        try:
            touched = touched_within_a_day(ROOT)
        except (DevError, OSError):
            say("git cannot tell which files were touched, so all are checked")
        else:
            sources = sources if ".clang-tidy" in touched else sources_covering(ROOT, touched)
    say(f"{len(sources)} sources, {options.jobs} at a time")
    with ThreadPoolExecutor(options.jobs) as pool:
        passed = list(pool.map(_tidy_one, sources))
    return all(passed)


def _clang_format(options: argparse.Namespace) -> bool:
    mode = ["-i"] if options.fix else ["--dry-run", "--Werror"]
    return status(BIN / "clang-format", *mode, *cpp_files(ROOT)) == 0


def _ruff(options: argparse.Namespace) -> bool:
    checked = status(BIN / "ruff", "check", *(["--fix"] if options.fix else []), ".", "dev")
    formatted = status(BIN / "ruff", "format", *([] if options.fix else ["--check"]), ".", "dev")
    return checked == formatted == 0


def _mypy(_: argparse.Namespace) -> bool:
    return status(BIN / "mypy") == 0


def _layering(_: argparse.Namespace) -> bool:
    faults = layering.check(ROOT, run(PYTHON, "-c", _OP_TYPES).split())
    for fault in faults:
        print(fault, flush=True)
    return not faults


CHECKS: dict[str, Callable[[argparse.Namespace], bool]] = {
    "clang-format": _clang_format,
    "ruff": _ruff,
    "mypy": _mypy,
    "layering": _layering,
    "clang-tidy": _clang_tidy,
}


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev lint")
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=list(CHECKS))
    parser.add_argument("--fix", action="store_true", help="let clang-format and ruff edit files")
    parser.add_argument(
        "--recent", action="store_true", help="clang-tidy only on files touched within a day"
    )
    parser.add_argument("--jobs", type=int, default=cores(), help="clang-tidy processes")
    options = parser.parse_args(arguments)

    # These two need the generated headers and the registry.
    if {"layering", "clang-tidy"} & set(options.only):
        build()
    else:
        environment.set_up()
    environment.install_group("lint")
    failed = []
    for name in options.only:
        say(name)
        if not CHECKS[name](options):
            failed.append(name)
    say(f"failed: {', '.join(failed)}" if failed else "lint passed")
    return int(bool(failed))
