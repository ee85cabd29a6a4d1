"""`python -m tools.conformance RUNNER` runs recorded cases of the registered ops on each place."""

from __future__ import annotations

import glob
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from oarlock import registry
from tools.shell import cores


def _passes(runner: str, op_types: list[str], options: list[str]) -> bool:
    # The runner takes patterns, and with none it would run the cases of every op.
    if not op_types:
        print(f"no op types for {' '.join(options)}")
        return False
    command = [sys.executable, runner, *map(glob.escape, op_types), *options]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(f"{len(op_types)} op types, {' '.join(options)}\n{done.stdout}", end="", flush=True)
    return done.returncode == 0


def main(runner: str) -> int:
    registered = list(registry.op_types())
    on_onednn = [t for t in registered if any(k.place == "mkldnn" for k in registry.kernels(t))]
    runs = [
        (registered, ["--place", "cpu"]),
        (registered, ["--place", "mkldnn"]),
        (on_onednn, ["--place", "mkldnn", "--as-float32"]),
    ]
    # Each run keeps one core busy.
    with ThreadPoolExecutor(cores()) as pool:
        return int(not all(list(pool.map(lambda run: _passes(runner, *run), runs))))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
