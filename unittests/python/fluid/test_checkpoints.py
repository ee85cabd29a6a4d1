import json
import signal
import subprocess
import sys
import time
import zipfile

import numpy as np
import pytest

from fluid_support import parameter, random, start, tensor_of, value_of
from oarlock import fluid

# Most of its time goes into saving, so that is where most kills land.
TRAINING = """
import os, random, sys
import numpy as np
import oarlock
from oarlock import fluid
from oarlock.fluid import layers

oarlock.seed(3)
np.random.seed(3)
random.seed(3)
hidden = layers.dropout(layers.batch_norm(layers.fc(fluid.data("x", [None, 200]), 300)), 0.5)
loss = layers.mean(layers.square(layers.fc(hidden + layers.gaussian_random([300]), 1)))
fluid.optimizer.Adam(layers.exponential_decay(0.01, 10, 0.9)).minimize(loss)
exe, path = fluid.Executor(fluid.CPUPlace()), sys.argv[1]
exe.run(fluid.default_startup_program())
first = fluid.io.load_checkpoint(exe, path) if os.path.exists(path) else 0
for step in range(first, 150):
    exe.run(feed={"x": np.random.rand(random.randint(4, 8), 200).astype("float32")})
    fluid.io.save_checkpoint(exe, path, extra=step + 1)
    print(step, flush=True)
"""


def contents(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_killed_training_resumes_to_the_same_bits(tmp_path):
    command = [sys.executable, "-c", TRAINING]
    subprocess.run([*command, tmp_path / "calm"], check=True, capture_output=True)
    kills = 0
    for pause in np.linspace(0, 0.01, 12):
        with subprocess.Popen([*command, tmp_path / "killed"], stdout=subprocess.PIPE) as child:
            child.stdout.readline()
            time.sleep(pause)
            child.kill()
        kills += child.returncode == -signal.SIGKILL
    subprocess.run([*command, tmp_path / "killed"], check=True, capture_output=True)
    assert kills > 0
    assert contents(tmp_path / "killed") == contents(tmp_path / "calm")


@pytest.fixture
def saved(exe, tmp_path):
    parameter("w", random(40))
    start(exe)
    fluid.io.save_checkpoint(exe, tmp_path / "state", extra={"step": 7})
    tensor_of("w").set(np.zeros(40, "float32"))
    return tmp_path / "state"


def test_damage_is_noticed(exe, saved):
    whole = saved.read_bytes()
    at = whole.index(random(40).tobytes())
    for damaged in (b"", whole[:-30], whole[:at] + b"oops" + whole[at + 4 :]):
        saved.write_bytes(damaged)
        with pytest.raises(ValueError, match="state: expected a whole checkpoint"):
            fluid.io.load_checkpoint(exe, saved)
    assert not value_of("w").any()


def test_a_later_version_is_refused(exe, saved):
    files = contents(saved)
    files["manifest.json"] = json.dumps(json.loads(files["manifest.json"]) | {"version": 2})
    with zipfile.ZipFile(saved, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    with pytest.raises(ValueError, match=r"version 1.*version 2"):
        fluid.io.load_checkpoint(exe, saved)


def test_a_failed_save_leaves_the_older_file(exe, saved):
    with pytest.raises(TypeError, match="extra"):
        fluid.io.save_checkpoint(exe, saved, extra=object())
    assert fluid.io.load_checkpoint(exe, saved) == {"step": 7}
    assert (value_of("w") == random(40)).all()
