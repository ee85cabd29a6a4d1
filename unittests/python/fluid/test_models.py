"""Inference models, state files and their faults."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal

import oarlock
from fluid_support import op_types, random, start, tensor_of, value_of
from oarlock import fluid
from oarlock.fluid import io, layers

X = random(5, 3)
ROOT = Path(__file__).parents[3]


@pytest.fixture
def out(exe):
    """The result of a network that has been trained for a step."""
    hidden = layers.batch_norm(layers.fc(fluid.data("x", [None, 3]), 4, param_attr="w"))
    result = layers.fc(layers.dropout(hidden, 0.5), 2)
    fluid.optimizer.Adam(0.1).minimize(layers.mean(result))
    start(exe)
    exe.run(feed={"x": X})
    return result


def predicted(exe, out, x=X):
    return exe.run(fluid.default_main_program().clone(for_test=True), {"x": x}, [out])[0]


def served(exe, *place, x=X):
    with fluid.scope_guard(fluid.Scope()):
        program, names, targets = io.load_inference_model(place[0], exe, *place[1:])
        assert names == ["x"]
        assert "adam" not in op_types(program)
        return exe.run(program, {"x": x}, targets)[0]


@pytest.mark.parametrize("files", [(None, None), ("net", "all"), ("m.pdmodel", "m.pdiparams")])
def test_a_model_predicts_as_its_program_did(exe, out, tmp_path, files):
    io.save_inference_model(tmp_path, ["x"], [out], exe, None, *files)
    assert_array_equal(served(exe, tmp_path, *files), predicted(exe, out))


def test_a_model_keeps_its_loops_and_branches(exe, tmp_path):
    x = fluid.data("x", [None, 3])
    _, grown = layers.while_loop(
        lambda i, v: i < 3,
        lambda i, v: (i + 1, layers.cond(i < 1, lambda: layers.fc(v, 3), lambda: v * 2)),
        [layers.fill_constant([1], "int64", 0), x],
    )
    start(exe)
    io.save_inference_model(tmp_path, ["x"], [grown], exe)
    assert_array_equal(served(exe, tmp_path), predicted(exe, grown))


@pytest.mark.parametrize("name", ["m.pdmodel", "m.pdiparams"])
def test_a_truncated_file_is_named_and_changes_nothing(exe, out, tmp_path, name):
    io.save_inference_model(tmp_path, ["x"], [out], exe, None, "m.pdmodel", "m.pdiparams")
    whole = (tmp_path / name).read_bytes()
    tensor_of("w").set(np.zeros((3, 4), "float32"))
    for size in range(0, len(whole) - 8, 13):
        (tmp_path / name).write_bytes(whole[:size])
        with pytest.raises(ValueError, match=name):
            io.load_inference_model(tmp_path / "m", exe)
    assert not value_of("w").any()


def test_all_unknown_ops_are_listed(exe, out, tmp_path):
    io.save_inference_model(tmp_path, ["x"], [out], exe)
    model = tmp_path / "__model__"
    text = model.read_bytes().replace(b"\x0abatch_norm", b"\x0abatch_worm")
    model.write_bytes(text.replace(b"\x07dropout", b"\x07dropoff"))
    with pytest.raises(oarlock.Error, match=r"batch_worm.*dropoff"):
        io.load_inference_model(tmp_path, exe)


def test_a_name_may_not_leave_the_folder(exe, tmp_path):
    result = layers.fc(fluid.data("x", [None, 3]), 2, param_attr="up/w")
    start(exe)
    io.save_inference_model(tmp_path / "m", ["x"], [result], exe)
    (tmp_path / "m/up/w").rename(tmp_path / "w")
    model = tmp_path / "m/__model__"
    model.write_bytes(model.read_bytes().replace(b"up/w", b"../w"))
    with pytest.raises(ValueError, match=r"\.\./w"):
        io.load_inference_model(tmp_path / "m", exe)


def test_the_format_of_paddle_3_is_explained(exe, tmp_path):
    (tmp_path / "m.json").write_text('{"base_code": {"magic": "pir"}}')
    with pytest.raises(oarlock.Error, match="Paddle 3"):
        io.load_inference_model(tmp_path / "m.json", exe)


def test_states_come_back_with_the_optimizer(exe, out, tmp_path):
    program = fluid.default_main_program()
    io.save(program, tmp_path / "m")
    saved = {v.name: value_of(v) for v in program.list_vars() if io.is_persistable(v)}
    start(exe)
    io.load(program, tmp_path / "m", exe)
    for name, value in saved.items():
        assert_array_equal(value_of(name), value)
    assert_array_equal(pickle.loads((tmp_path / "m.pdparams").read_bytes())["w"], saved["w"])


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_a_pickle_gives_arrays_and_runs_no_code(tmp_path, protocol):
    class Eager:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "good.pdparams").write_bytes(pickle.dumps({"w": X.T}, protocol))
    assert_array_equal(io.load_program_state(tmp_path / "good")["w"], X.T)
    (tmp_path / "bad.pdparams").write_bytes(pickle.dumps({"w": Eager()}, protocol))
    with pytest.raises(ValueError, match=r"bad.pdparams.*mkdir"):
        io.load_program_state(tmp_path / "bad")
    assert not (tmp_path / "ran").exists()


def test_safetensors_go_both_ways(exe, out, tmp_path):
    io.save_safetensors(exe, path := tmp_path / "m.safetensors")
    state = safetensors.numpy.load_file(path)
    assert_array_equal(state["w"], value_of("w"))
    safetensors.numpy.save_file(state | {"w": state["w"] + 1}, path)
    io.load_safetensors(exe, path)
    assert_array_equal(value_of("w"), state["w"] + 1)
    safetensors.numpy.save_file(state | {"w": X}, path)
    with pytest.raises(ValueError, match="'w'"):
        io.load_safetensors(exe, path)


def run(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True)


def test_the_command_runs_a_model(exe, out, tmp_path):
    io.save_inference_model(tmp_path / "m", ["x"], [out], exe)
    np.save(tmp_path / "x.npy", X)
    command = [sys.executable, "-m", "oarlock", "run", tmp_path / "m", "--output", tmp_path]
    assert "for each of ['x']" in run(*command).stderr
    assert run(*command, "--input", f"x={tmp_path}/x.npy").returncode == 0
    assert_allclose(np.load(tmp_path / "output_0.npy"), predicted(exe, out), 1e-6)


def test_the_cpp_example_runs_a_model(exe, out, tmp_path):
    io.save_inference_model(tmp_path / "m", ["x"], [out], exe)
    cmake, build = Path(sys.executable).with_name("cmake"), tmp_path / "build"
    package = Path(oarlock._core.__file__).parent
    for words in (
        ["-S", ROOT / "examples/serving", "-B", build, f"-DCMAKE_PREFIX_PATH={package}"],
        ["--build", build],
    ):
        done = run(cmake, *words)
        assert done.returncode == 0, done.stdout + done.stderr
    found = run(build / "predict", tmp_path / "m", *X[0])
    assert_allclose(np.array(found.stdout.split(), float), predicted(exe, out)[0], 1e-4)
    assert "libpython" not in run("ldd", build / "predict").stdout


def test_a_compiled_program_predicts_from_paddle_tensors(exe, out, tmp_path):
    io.save_inference_model(tmp_path, ["x"], [out], exe)
    config, tensor = fluid.core.NativeConfig(), fluid.core.PaddleTensor()
    config.model_dir = str(tmp_path)
    tensor.shape, tensor.data = list(X.shape), fluid.core.PaddleBuf(X.ravel().tolist())
    compiled = fluid.CompiledProgram(io.load_inference_model(tmp_path, exe)[0])
    (found,) = exe.run(compiled._with_inference_optimize(config), feed=[tensor])
    assert_allclose(found.data.float_data(), predicted(exe, out).ravel(), 1e-6)
