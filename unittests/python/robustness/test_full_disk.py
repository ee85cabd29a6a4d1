"""A save that runs out of room raises, and leaves the old files whole and nothing else."""

import contextlib
import resource

import numpy as np
import pytest

from fluid_support import start
from oarlock import fluid, mpc, onnx

aby3 = mpc.data_utils.aby3
SAVES = {
    "inference": lambda exe, y, to: fluid.io.save_inference_model(to, "x", y, exe),
    "persistables": lambda exe, y, to: fluid.io.save_persistables(exe, to),
    "combined": lambda exe, y, to: fluid.io.save_params(exe, to, filename="all"),
    "pickles": lambda exe, y, to: fluid.io.save(y.block.program, to / "model"),
    "checkpoint": lambda exe, y, to: fluid.io.save_checkpoint(exe, to / "checkpoint"),
    "safetensors": lambda exe, y, to: fluid.io.save_safetensors(exe, to / "weights"),
    "onnx": lambda exe, y, to: onnx.export(y.block.program, to / "model.onnx", "x", y),
    "encrypted": lambda exe, y, to: aby3.encrypt_model(y.block.program, to),
    "shares": lambda exe, y, to: aby3.save_shares(
        lambda: map(aby3.make_shares, np.ones((90, 90))), to / "rows"
    ),
}


@contextlib.contextmanager
def room_for(size):
    """Beyond it a write fails, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("name", SAVES)
def test_the_old_files_stay(exe, tmp_path, name):
    y = fluid.layers.fc(fluid.data("x", [-1, 100]), 100, bias_attr=fluid.initializer.Normal())
    folder = tmp_path / "größe 模型"

    def files():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    start(exe)
    SAVES[name](exe, y, folder)
    before = files()
    start(exe)
    with pytest.raises(OSError, match="größe 模型"), room_for(20_000):
        SAVES[name](exe, y, folder)
    assert files() == before != {}
    SAVES[name](exe, y, folder)
    assert files() != before
