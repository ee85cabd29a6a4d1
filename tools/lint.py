"""`./dev lint`: every formatter and linter, each run to its end even if another fails."""

from __future__ import annotations

import argparse
from collections.abc import Callable

from tools import environment, layering, tidy
from tools.build import build
from tools.shell import BIN, PYTHON, ROOT, cores, run, say, status

_OP_TYPES = "import oarlock; print(*oarlock.registry.op_types())"


def _clang_tidy(options: argparse.Namespace) -> bool:
    return tidy.check(options.recent, options.jobs)


def _clang_format(options: argparse.Namespace) -> bool:
    mode = ["-i"] if options.fix else ["--dry-run", "--Werror"]
    return status(BIN / "clang-format", *mode, *tidy.cpp_files(ROOT)) == 0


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
        "--recent", action="store_true", help="clang-tidy only on .cc files touched within a day"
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
