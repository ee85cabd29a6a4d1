"""Run by the Python of a clean environment: checks its libraries, trains and builds an op."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# What any Linux has. The loader takes libgcc_s from wherever the process first met it.
SYSTEM = ("libc.", "libm.", "libdl.", "librt.", "libpthread.", "libgcc_s.", "libmvec.", "ld-linux")


def loaded_libraries() -> set[Path]:
    rows = [line.split(maxsplit=5) for line in Path("/proc/self/maps").read_text().splitlines()]
    return {Path(row[5]) for row in rows if len(row) == 6 and ".so" in Path(row[5]).name}


def strays(loaded: set[Path], needed: set[Path], package: Path, checkout: Path) -> list[Path]:
    """The libraries that another machine would lack."""
    return sorted(
        {path for path in loaded if path.is_relative_to(checkout)}
        | {
            path
            for path in needed | {path for path in loaded if "oarlock" in path.name}
            if not path.is_relative_to(package) and not path.name.startswith(SYSTEM)
        }
    )


def needed_libraries(binary: Path) -> dict[str, Path]:
    """By soname."""
    listing = subprocess.check_output(["ldd", binary], text=True)
    rows = [line.strip().split(" => ") for line in listing.splitlines() if " => " in line]
    return {name: Path(target.rsplit(" (", 1)[0]).resolve() for name, target in rows}


def gpu_libraries(package: Path) -> list[Path]:
    return sorted(path for path in package.rglob("*.so*") if re.search(r"gpu|^libcu", path.name))


def seconds_for_a_new_op() -> float:
    """From `oarlock new-op` to its passing output and gradient checks, with an empty cache."""
    with tempfile.TemporaryDirectory() as folder:
        env = {**os.environ, "XDG_CACHE_HOME": f"{folder}/cache", "CCACHE_DISABLE": "1"}
        script = Path(sys.prefix) / "bin/oarlock"
        start = time.perf_counter()
        subprocess.run([script, "new-op", "gate"], cwd=folder, env=env, check=True)
        tests = ["TestGate.test_output", "TestGate.test_gradient"]
        subprocess.run([sys.executable, "test_gate.py", *tests], cwd=folder, env=env, check=True)
        return time.perf_counter() - start


def check_headers(include: Path) -> None:
    """Every header that ships compiles with no others than those."""
    import oarlock

    lines = [f'#include "{header.relative_to(include)}"' for header in include.rglob("*.h")]
    lines.append("namespace oarlock { OARLOCK_REGISTER() {} }")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        source = Path(folder, "headers.cc")
        source.write_text("\n".join(lines))
        oarlock.load_ops(source)


def check_contents(package: Path) -> None:
    """Types, and a licence for each library that is bundled or compiled in."""
    # Those of GCC's runtimes stand together.
    homes = {"dnnl": "onednn", "crypto": "openssl", "gomp": "gcc-libs", "quadmath": "gcc-libs"}
    bundled = [
        path.stem.removeprefix("liboarlock_") for path in package.glob("lib/liboarlock_*.so")
    ]
    licensed = [
        path.name.removeprefix("lib")
        for path in package.glob("lib/licenses/*")
        if any(path.iterdir())
    ]
    needed = [
        homes.get(name, name.removesuffix("-lite"))
        for name in (*bundled, "dlpack", "eigen", "pybind11")
    ]
    lacking = [f"the licence of {name}" for name in needed if name not in licensed]
    if lacking := lacking + [
        name for name in ("py.typed", "_core.pyi") if not (package / name).exists()
    ]:
        sys.exit(f"the package lacks {', '.join(lacking)}")


def main(checkout: Path) -> None:
    import oarlock

    package = Path(oarlock.__file__).resolve().parent
    if not package.is_relative_to(Path(sys.prefix).resolve()):
        sys.exit(f"oarlock was imported from {package}, outside {sys.prefix}")
    (extension,) = package.glob("_core*.so")
    if found := gpu_libraries(package):
        sys.exit(f"expected a package for the CPU alone, but it holds {', '.join(map(str, found))}")
    check_contents(package)
    needed = set(needed_libraries(extension).values())
    if found := strays(loaded_libraries(), needed, package, checkout):
        sys.exit(f"the package is not self-contained; it uses {', '.join(map(str, found))}")

    with tempfile.TemporaryDirectory() as output:
        script = Path(sys.prefix) / "bin/oarlock"
        subprocess.run([script, "train", "--built-in", "--output", output], check=True)
        summary = json.loads((Path(output) / "summary.json").read_text())
    accuracy, places = summary["test_accuracy"], summary["places"]["conv2d"]
    if accuracy < 0.9 or "mkldnn" not in places:
        sys.exit(f"expected an accuracy of 0.9 with conv2d on mkldnn, but got {accuracy}, {places}")
    bundled = sum(path.is_relative_to(package) for path in needed)
    print(f"{bundled} libraries come from the package, and the rest are the C runtime's.")
    check_headers(package / "include")
    print(f"From `oarlock new-op` to a passing gradient check: {seconds_for_a_new_op():.1f} s.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
