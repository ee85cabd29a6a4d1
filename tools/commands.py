"""The subcommands of `./dev`."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable
from typing import NoReturn

from tools import check_package, environment, lint, sanitize
from tools.build import build, has_target
from tools.gpu_check import command as gpu_check
from tools.shell import BUILD, PYTHON, ROOT, DevError, activated, cores, say, status


def _become_python(*arguments: str) -> NoReturn:
    """Hands the process over, so that Ctrl-C and the exit status are the program's own."""
    os.execve(PYTHON, [str(PYTHON), *arguments], activated())


def _build(arguments: list[str]) -> int:
    """compile; arguments name Ninja targets"""
    build(*arguments)
    return 0


def _train(arguments: list[str]) -> int:
    """train a convolutional network; arguments go to `oarlock train`"""
    build()
    _become_python("-m", "oarlock", "train", *arguments)


def _test(arguments: list[str]) -> int:
    """run GoogleTest and pytest; with arguments, pytest alone"""
    build(*([] if arguments else ["all", "oarlock_tests"]))
    if has_target("simulated_gpu"):
        build("simulated_gpu")
    environment.install_group("test")
    environment.install_mpi()
    failed_in_cpp = not arguments and status(BUILD / "oarlock_tests", "--gtest_brief=1") != 0
    chosen = arguments or ["-n", str(cores()), "--dist", "loadfile"]
    failed_in_python = status(PYTHON, "-m", "pytest", "-q", *chosen) != 0
    if failed_in_cpp:
        say("the C++ tests failed; their report is above pytest's")
    return int(failed_in_cpp or failed_in_python)


def _lint(arguments: list[str]) -> int:
    """check formats, types, layers and clang-tidy's findings"""
    return lint.main(arguments)


def _sanitize(arguments: list[str]) -> int:
    """run tests and checks under the address, undefined-behaviour and thread sanitizers"""
    return sanitize.main(arguments)


def _fuzz(arguments: list[str]) -> int:
    """try malformed op calls and damaged files"""
    build()
    environment.install_group("test")
    os.chdir(ROOT)
    _become_python("-m", "tools.fuzz", *arguments)


def _bench(arguments: list[str]) -> int:
    """measure speed and memory beside PyTorch and PaddlePaddle"""
    build()
    os.chdir(ROOT)
    _become_python("-m", "benchmarks", *arguments)


def _package(arguments: list[str]) -> int:
    """install oarlock into clean virtual environments, and try it there"""
    return check_package.main(arguments)


def _gpu_check(arguments: list[str]) -> int:
    """build, test and benchmark on a GPU machine, with no network and no .venv"""
    return gpu_check.main(arguments)


COMMANDS: dict[str, Callable[[list[str]], int]] = {
    "build": _build,
    "train": _train,
    "test": _test,
    "lint": _lint,
    "sanitize": _sanitize,
    "fuzz": _fuzz,
    "bench": _bench,
    "package": _package,
    "gpu-check": _gpu_check,
}


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="./dev",
        usage="./dev COMMAND [ARGUMENT ...]",
        description="Each command but gpu-check first sets up what it needs in .venv and build/.",
        epilog="\n".join(f"  {name:11}{command.__doc__}" for name, command in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="one of those below")
    command = parser.parse_args(sys.argv[1:2] or ["--help"]).command
    try:
        return COMMANDS[command](sys.argv[2:])
    except (DevError, OSError) as error:
        say(str(error))
        return 1
    except KeyboardInterrupt:
        return 130
