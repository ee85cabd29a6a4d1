"""`python -m tools.conformance RUNNER` runs recorded cases of the registered ops on each place."""

from __future__ import annotations

import glob
import subprocess
import sys

from oarlock import registry


def main(runner: str) -> int:
    registered = list(registry.op_types())
    on_onednn = [t for t in registered if any(k.place == "mkldnn" for k in registry.kernels(t))]
    runs = [
        (registered, ["--place", "cpu"]),
        (registered, ["--place", "mkldnn"]),
        (on_onednn, ["--place", "mkldnn", "--as-float32"]),
    ]
    failed = False
    for op_types, options in runs:
        print(f"{len(op_types)} op types, {' '.join(options)}", flush=True)
        # The runner takes patterns, and with none it would run the cases of every op.
        patterns = [glob.escape(op_type) for op_type in op_types]
        failed |= (
            not patterns or subprocess.call([sys.executable, runner, *patterns, *options]) != 0
        )
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
