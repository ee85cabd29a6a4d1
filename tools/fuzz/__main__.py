"""`./dev fuzz`"""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

from tools.fuzz import running
from tools.fuzz.targets import TARGETS


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz")
    parser.add_argument("names", nargs="*", help=f"of {', '.join(TARGETS)} (default: all)")
    parser.add_argument("--cases", type=int, help="for each target (default: 2,000)")
    parser.add_argument("--minutes", type=float, help="for each target, in place of --cases")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeat", type=int, metavar="CASE", help="run one case, in this process")
    options = parser.parse_args()
    if unknown := set(options.names) - set(TARGETS):
        parser.error(f"expected some of {list(TARGETS)}, but got {sorted(unknown)}")
    cases = options.cases or (sys.maxsize if options.minutes else 2000)
    failed = False
    for name in options.names or TARGETS:
        if options.repeat is not None:
            with tempfile.TemporaryDirectory() as folder:
                taken = running.run_case(TARGETS[name](Path(folder)), options.seed, options.repeat)
            print("taken" if taken else "refused")
            continue
        report = running.fuzz(
            TARGETS[name], options.seed, cases, 60 * (options.minutes or float("inf"))
        )
        for kind, (index, text) in report.findings.items():
            print(f"== {kind}: ./dev fuzz {name} --seed {options.seed} --repeat {index}\n{text}")
        found = len(report.findings)
        print(
            f"{name}: {report.cases:,} cases, {report.taken:,} taken, {found} findings", flush=True
        )
        failed |= found > 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
