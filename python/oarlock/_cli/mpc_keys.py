"""Makes the keys and certificates by which the parties of oarlock.mpc know each other."""

from __future__ import annotations

import argparse
from pathlib import Path


def add_command(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument(
        "--role",
        type=int,
        choices=(0, 1, 2),
        help="make this party's alone, so that its key never leaves its machine (default: all)",
    )
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from oarlock.mpc import make_keys

    for file in make_keys(options.folder, (0, 1, 2) if options.role is None else [options.role]):
        print(file)
    print("Each party needs its own .key, which it keeps to itself, and all three .crt.")
