"""`python -m tools.conda PREFIX SPEC...` installs conda-forge's packages, without conda."""

from __future__ import annotations

import asyncio
import shutil
import sys
from pathlib import Path

import rattler


async def install(prefix: Path, specs: list[str]) -> None:
    records = await rattler.solve(
        ["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, cache_dir=prefix / "packages", show_progress=False)
    shutil.rmtree(prefix / "packages", ignore_errors=True)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), sys.argv[2:]))
