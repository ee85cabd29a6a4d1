"""Installs the C++ dependencies from conda-forge into a private prefix, and prints its path.

The libraries that oarlock loads at run time are copied to `<prefix>/runtime` under private
sonames. A process can then hold them beside any other libstdc++, OpenMP, protobuf or oneDNN.
"""

from __future__ import annotations

import asyncio
import fcntl
import hashlib
import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

PACKAGES = [
    "onednn 3.13.* omp*",
    "openblas 0.3.* openmp*",
    "eigen 5.*",
    "libhwy 1.4.*",
    "gflags 2.3.*",
    "glog 0.7.*",
    "libprotobuf 3.21.*",  # The last release that does not bring fifty Abseil libraries.
    "dlpack 1.*",
    "openssl 3.*",
    "gtest 1.*",
    "libgomp",
]

# The name to link by, and the file in the prefix.
RUNTIME = {
    "dnnl": "libdnnl.so",
    "openblas": "libopenblas.so.0",
    "gfortran": "libgfortran.so.5",
    "quadmath": "libquadmath.so.0",
    "hwy": "libhwy.so",
    "gflags": "libgflags.so",
    "glog": "libglog.so",
    "protobuf-lite": "libprotobuf-lite.so",
    "crypto": "libcrypto.so",
    "stdc++": "libstdc++.so.6",
    # GNU's runtime by its full name: LLVM's aborts when a process holds a second copy of it.
    "gomp": "libgomp.so.1.0.0",
}
TEST_ONLY = {"gtest": "libgtest.so"}
LICENSED = "onednn libopenblas eigen libhwy gflags glog libprotobuf dlpack openssl"


def patchelf(*arguments: str | Path) -> str:
    beside_python = Path(sys.executable).parent
    program = shutil.which("patchelf", path=f"{beside_python}{os.pathsep}{os.environ['PATH']}")
    if program is None:
        sys.exit("patchelf was not found; install it with `pip install patchelf`")
    return subprocess.check_output([program, *arguments], text=True).strip()


async def install(prefix: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"], PACKAGES, virtual_packages=rattler.VirtualPackage.detect()
    )
    packages = prefix / "packages"
    await rattler.install(records, prefix, cache_dir=packages, show_progress=False)
    for name in LICENSED.split():
        for folder in packages.glob(f"**/{name}-[0-9]*/info/licenses"):
            shutil.copytree(folder, prefix / "licenses" / name, dirs_exist_ok=True)
    shutil.copytree(prefix / "share" / "licenses", prefix / "licenses", dirs_exist_ok=True)
    shutil.rmtree(packages, ignore_errors=True)


def weaken_unique_symbols(library: Path) -> None:
    """The loader merges GNU_UNIQUE symbols across a process, whatever their libraries are named.

    Two copies of libstdc++ would then share the numbers of their locale facets, and the second to
    load would crash on printing an integer. Neither patchelf nor objcopy rebinds dynamic symbols.
    """
    dynamic_symbols, symbol_size, info_offset, unique, weak = 11, 24, 4, 10, 2  # Of 64-bit ELF.
    image = bytearray(library.read_bytes())
    table, header_size, count = struct.unpack_from("<40xQ10xHH", image)
    for index in range(count):
        kind, start, size = struct.unpack_from("<4xI16xQQ", image, table + index * header_size)
        if kind == dynamic_symbols:
            for info in range(start + info_offset, start + size, symbol_size):
                if image[info] >> 4 == unique:
                    image[info] = weak << 4 | image[info] & 0xF
    library.write_bytes(image)


def make_private(prefix: Path) -> None:
    runtime = prefix / "runtime"
    runtime.mkdir()
    libraries = RUNTIME | TEST_ONLY
    private = {
        patchelf("--print-soname", prefix / "lib" / file): f"liboarlock_{name}.so"
        for name, file in libraries.items()
    }
    for name, file in libraries.items():
        copy = runtime / f"liboarlock_{name}.so"
        shutil.copyfile(prefix / "lib" / file, copy)
        subprocess.run(["strip", "--strip-unneeded", copy], check=True)
        weaken_unique_symbols(copy)
        for needed in patchelf("--print-needed", copy).split():
            if needed in private:
                patchelf("--replace-needed", needed, private[needed], copy)
        patchelf("--set-soname", copy.name, copy)
        patchelf("--force-rpath", "--set-rpath", "$ORIGIN", copy)
        # The compiler's own -lstdc++ and -lgomp then find the private copies too.
        (runtime / f"lib{name}.so").symlink_to(copy.name)


def main() -> None:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "oarlock"
    recipe = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]
    prefix = Path(sys.argv[1]) if len(sys.argv) > 1 else cache / f"deps-{recipe}"
    prefix = prefix.absolute()
    prefix.mkdir(parents=True, exist_ok=True)
    stamp = prefix / "oarlock-recipe"
    with stamp.open("a+") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if stamp.read_text() != recipe:
            shutil.rmtree(prefix / "runtime", ignore_errors=True)
            asyncio.run(install(prefix))
            make_private(prefix)
            stamp.write_text(recipe)
    print(prefix, flush=True)


if __name__ == "__main__":
    main()
