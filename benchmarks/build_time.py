"""A cold build without ccache or CUDA, and rebuilds after an edit, in a copy of the sources."""

from __future__ import annotations

import argparse
import shutil
import tempfile
import time
from pathlib import Path

from benchmarks.figures import print_goal
from tools.build import configure
from tools.layering import LAYERS
from tools.shell import BIN, ROOT, run

# An op's declaration and its kernels, and the files of ops that take longest to compile.
EDITED = (
    "operators/convolution.cc",
    "kernels/mkldnn/convolution.cc",
    "kernels/functors/activation.inc",
    "kernels/cpu/binary.cc",
)


def report(options: argparse.Namespace) -> None:
    print(f"Building the library and the extension with {options.threads} jobs", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder)
        shutil.copy(ROOT / "CMakeLists.txt", source)
        for name in (*LAYERS, "cmake", "examples", "unittests"):
            shutil.copytree(ROOT / name, source / name)
        ninja = (BIN / "ninja", "-C", source / "build", "-j", str(options.threads))

        started = time.perf_counter()
        configure(source, source / "build", "-DOARLOCK_CCACHE=OFF", "-DOARLOCK_CUDA=OFF")
        run(*ninja)
        print_goal("seconds, cold", time.perf_counter() - started, 720)
        for name in EDITED:
            (source / name).write_text((source / name).read_text() + "// An edit.\n")
            started = time.perf_counter()
            run(*ninja)
            print_goal(f"seconds after {name}", time.perf_counter() - started, 20)
