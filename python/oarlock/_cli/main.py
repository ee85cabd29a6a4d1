"""Parses the command line, and turns failures into one message and an exit status."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence

import oarlock
from oarlock._cli import bench, check, compat, explain, mpc_keys, new_op, ops, run, train


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="oarlock")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (train, run, explain, ops, check, new_op, bench, compat, mpc_keys):
        name = command.__name__.rpartition(".")[2].replace("_", "-")
        summary = command.__doc__
        command.add_command(commands.add_parser(name, help=summary, description=summary))
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = make_parser().parse_args(arguments)
    try:
        options.run(options)
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python's last flush must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (FloatingPointError, OSError, oarlock.Error) as error:
        print(f"oarlock: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("oarlock: interrupted", file=sys.stderr)
        return 130
    return 0
