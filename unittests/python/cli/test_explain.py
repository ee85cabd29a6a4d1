import os
import subprocess
import sys
from pathlib import Path

import pytest

from oarlock import _core, _gpu, fluid
from oarlock._cli.main import main
from oarlock._cli.network import Network
from oarlock.fluid import layers


def in_a_process(*arguments):
    """With the example plug-in, and with any GPU hidden."""
    env = {**os.environ, "OARLOCK_PLUGINS": "example", "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-m", "oarlock", *map(str, arguments)]
    return subprocess.run(command, env=env, capture_output=True, text=True)


def lines_of(*arguments):
    done = in_a_process(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def rows(lines):
    start = next(i for i, line in enumerate(lines) if line.startswith("Op "))
    return [tuple(line.split()) for line in lines[start + 1 : lines.index("", start)]]


@pytest.fixture
def explain(capsys):
    def run(*arguments):
        assert main(["explain", *map(str, arguments)]) == 0
        return capsys.readouterr().out.splitlines()

    return run


@pytest.fixture
def save(exe, tmp_path):
    def save_default_program():
        exe.run(fluid.default_startup_program())
        program = fluid.default_main_program()
        if program.all_parameters():
            fluid.io.save_persistables(exe, tmp_path, program)
        (tmp_path / "__model__").write_bytes(program.serialize_to_string())
        return tmp_path

    return save_default_program


def test_without_a_folder_it_shows_a_training_step(explain):
    lines = explain("--batch-size", 2)
    found = rows(lines)
    assert ("conv2d", "float32") in {(row[0], row[2]) for row in found}
    assert {"conv2d_grad", "adam"} <= {row[0] for row in found}
    on_cpu = sum(row[1] == "cpu" for row in found)
    assert f"{on_cpu} on cpu" in lines[-1]
    assert "fallback" not in lines[-1]


def test_it_shows_fused_groups_layouts_memory_and_time(explain, save):
    images = layers.conv2d(fluid.data("x", [-1, 3, 16, 16]), 16, 3, padding=1)
    layers.tanh(layers.sigmoid(layers.relu(images)))
    lines = explain(save(), "--batch-size", 4)
    convolution, chain, copy = rows(lines)[-3:]
    assert convolution[4:6] == ("[4,16,16,16]", "channels-last")
    assert convolution[8:] == ("prim.conv", "+", "prim.add", "+", "relu")
    # The chain works in place, with a block of scratch for each thread.
    assert int(chain[6]) == 4 * _core.num_threads() and chain[8:] == ("sigmoid", "+", "tanh")
    assert copy[5:7] == ("plain", "64")
    total = float(lines[-2].split()[1]) * 1000
    assert total > 0 and sum(float(row[7]) for row in rows(lines)) == pytest.approx(total, abs=1)
    assert lines[-3].startswith("Memory: an arena of 0.")


def test_it_shows_the_model_that_train_saves(explain, tmp_path):
    Network(1).save(tmp_path)
    ops = {row[0] for row in rows(explain(tmp_path, "--batch-size", 2))}
    assert ops >= {"conv2d", "batch_norm", "pool2d", "mul"}
    assert not any("grad" in op for op in ops)


def test_it_fetches_what_no_op_reads_unless_told(explain, save):
    x = fluid.data("x", [-1, 3])
    first, _ = layers.relu(x), layers.tanh(layers.sigmoid(x))
    folder = save()
    assert [row[0] for row in rows(explain(folder))] == ["relu", "sigmoid", "tanh"]
    assert [row[0] for row in rows(explain(folder, "--fetch", first.name))] == ["relu"]


def test_sequences_and_integers_are_fed(explain, save):
    words = fluid.data("words", [-1, 1], "int64", lod_level=1)
    layers.sequence_pool(layers.embedding(words, [5, 4]), "sum")
    assert {row[0] for row in rows(explain(save()))} == {"lookup_table", "sequence_pool"}


def test_an_input_too_large_to_make_is_named(save, capsys):
    layers.relu(fluid.data("cube", [-1, -1, -1]))
    assert main(["explain", str(save()), "--batch-size", str(2**30)]) == 1
    assert "cannot make the input 'cube'" in capsys.readouterr().err


def test_fallbacks_are_counted_and_named_but_transfers_are_none(save):
    hidden = layers.fc(fluid.data("x", [-1, 3]), 4, bias_attr=False, act="relu")
    layers.sigmoid(layers.tanh(layers.tanh(hidden)))
    folder = save()

    lines = lines_of("explain", folder, "--place", "example")
    assert ("tanh", "example", "float32", "transfer/to_host") in {row[:4] for row in rows(lines)}
    assert lines[-2:] == [
        "Transfers: 1 to the device, 1 to the host",
        "On example: 3 host fallbacks, in tanh, sigmoid",
    ]
    lines = lines_of("explain", folder, "--place", "example", "--fetch", hidden.name)
    assert lines[-1] == "On example: no host fallback"
    assert not any("sketch" in line for line in lines)


@pytest.mark.skipif(not _gpu.LIBRARY.exists(), reason="the GPU plug-in is not built")
def test_without_a_device_the_gpu_is_sketched_and_that_is_said(tmp_path):
    Network(1).save(tmp_path)
    for model in ([], [tmp_path]):
        lines = lines_of("explain", *model, "--place", "gpu")
        assert lines[1].startswith("A sketch: nothing ran on gpu, because the place gpu:0 is not")
        assert ("conv2d", "gpu", "float32") in {row[:3] for row in rows(lines)}
        assert lines[-1] == "On gpu: no host fallback"
    # The image alone: the parameters are there already.
    assert lines[-2] == "Transfers: 1 to the device, 0 to the host"


def test_a_gpu_that_is_not_built_is_not_sketched(tmp_path):
    script = (
        "import pathlib, sys, oarlock._gpu, oarlock._cli.main as cli\n"
        f"oarlock._gpu.LIBRARY = pathlib.Path({str(tmp_path / 'absent.so')!r})\n"
        "sys.exit(cli.main(['explain', '--place', 'gpu']))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert "built without CUDA" in done.stderr


def test_a_device_beyond_a_places_own_is_not_sketched():
    done = in_a_process("explain", "--place", "example:99")
    assert (done.returncode, done.stdout) == (1, "")
    assert "example:99 is not available" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "nowhere: expected a folder that holds __model__"),
        (["."], "Did you mean model?"),
        (["damaged"], "damaged/__model__: "),
        (["bare"], "bare/conv0.w_0"),
        (["model", "--fetch", "logit"], "cannot fetch 'logit'"),
        (["--fetch", "x"], "model's folder"),
        (["--place", "gpus"], "no place 'gpus'. Did you mean 'gpu'?"),
        (["--place", "gpu:-1"], "expected a place such as gpu or gpu:1, but got 'gpu:-1'"),
        (["--place", "cpu:1"], "without a device number"),
    ],
)
def test_bad_arguments(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Network(1).save(Path("model"))
    program = Path("model/__model__").read_bytes()
    for name, content in (("damaged", program[:-5]), ("bare", program)):
        Path(name).mkdir()
        Path(name, "__model__").write_bytes(content)
    assert main(["explain", *arguments]) == 1
    assert message in capsys.readouterr().err
