import json
import os
import subprocess
import sys

import pytest

from oarlock import fluid
from oarlock._cli.main import main


def with_the_example(*arguments):
    command = [sys.executable, "-m", "oarlock", *map(str, arguments)]
    env = {**os.environ, "OARLOCK_PLUGINS": "example"}
    return subprocess.run(command, env=env, capture_output=True, text=True)


def test_a_plugins_place_trains_as_the_cpu_does(folder, tmp_path):
    summaries = {}
    for place in ("cpu", "example:1"):
        flags = ["--data", folder, "--epochs", 2, "--output", tmp_path, "--place", place]
        done = with_the_example("train", *flags)
        assert done.returncode == 0, done.stderr
        summaries[place] = json.loads((tmp_path / "summary.json").read_text())
    on_the_device = summaries["example:1"]
    assert (on_the_device["place"], on_the_device["places"]["relu"]) == ("example:1", ["example"])
    assert on_the_device["losses"] == pytest.approx(summaries["cpu"]["losses"], rel=1e-2)


@pytest.mark.parametrize("command", [["train"], ["check", "relu"], ["bench", "relu"]])
def test_an_unusable_gpu_ends_a_command_with_the_executors_cause(
    command, capsys, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(RuntimeError) as cause:
        fluid.Executor(fluid.CUDAPlace(999))
    assert main([*command, "--place", "gpu:999"]) == 1
    assert capsys.readouterr() == ("", f"oarlock: error: {cause.value}\n")
    assert list(tmp_path.iterdir()) == []


def test_check_refuses_a_device_that_it_would_not_use():
    assert with_the_example("check", "relu", "--cases", 1, "--place", "example:0").returncode == 0
    done = with_the_example("check", "relu", "--place", "example:1")
    assert done.returncode == 1
    assert "uses a place's first device" in done.stderr
