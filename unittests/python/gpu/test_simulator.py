"""The GPU's own sources, run on the host by unittests/gpu_simulator."""

import os
import subprocess
import sys

import pytest

from gpu_support import NAME, ROOT, needs_the_build

SIMULATOR = ROOT / "build" / "libsimulated_gpu.so"
TESTS = ROOT / "unittests" / "python"
# These are the last tests to end, so the other cores would be idle.
ON_ALL_CORES = ("-n", "auto", "--dist", "loadfile")

pytestmark = [needs_the_build, pytest.mark.skipif(NAME is not None, reason="a device is at hand")]


def simulate(*arguments, **settings):
    environment = {**os.environ, "OARLOCK_PLUGINS": f"simulated={SIMULATOR}", **settings}
    result = subprocess.run(
        [sys.executable, "-m", *arguments],
        env=environment,
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_tests_of_a_device():
    simulate("pytest", "-q", TESTS / "gpu" / "on_device", SIMULATED_GPU_MB="512")


def test_the_op_tests():
    simulate(
        "pytest", "-q", *ON_ALL_CORES, TESTS / "operators", OARLOCK_TEST_ONLY_PLACE="simulated"
    )


def test_the_op_tests_where_the_libraries_decline():
    files = [TESTS / "operators" / name for name in ("test_convolution.py", "test_matmul.py")]
    settings = {"OARLOCK_TEST_ONLY_PLACE": "simulated", "SIMULATED_GPU_DECLINES": "1"}
    # Our own product takes a team of threads for each element, which is slow to simulate.
    simulate("pytest", "-q", "-n", "auto", *files, "-k", "not large", **settings)
