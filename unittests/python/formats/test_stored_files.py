"""Files that version 0.1 wrote. They are never written anew: a new format adds a folder."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fluid_support import value_of
from oarlock import fluid, mpc, onnx
from turret_support import loaded, run

STORED = Path(__file__).parent / "format_1"
# Each model is relu(x @ WEIGHT + BIAS), and has been trained for no step.
WEIGHT, BIAS = np.arange(6, dtype="float32").reshape(3, 2) - 2, np.float32([0.5, -0.25])
X = np.float32([[1, -2, 3], [2, 1, -1]])
RESULT = np.maximum(X @ WEIGHT + BIAS, 0)


@pytest.fixture
def training(exe):
    return fluid.Program.parse_from_string((STORED / "training.pdmodel").read_bytes())


@pytest.mark.parametrize("name", ["inference", "combined"])
def test_an_inference_model(exe, name):
    program, feeds, targets = fluid.io.load_inference_model(STORED / name, exe)
    assert feeds == ["x"]
    assert_allclose(exe.run(program, {"x": X}, targets)[0], RESULT)


def test_a_program_with_a_loop_and_a_branch(exe):
    program = fluid.Program.parse_from_string((STORED / "control_flow.pdmodel").read_bytes())
    for x, expected in ((1, 8), (-1, 9)):
        assert exe.run(program, {"x": [x]}, ["result"])[0] == [expected]


@pytest.mark.parametrize(
    "load",
    [
        lambda exe, program: fluid.io.load(program, STORED / "training"),
        lambda exe, program: fluid.io.load_persistables(exe, STORED, program, "persistables"),
        lambda exe, program: fluid.io.load_checkpoint(exe, STORED / "checkpoint", program),
    ],
)
def test_training_goes_on(exe, training, load):
    load(exe, training)
    assert_allclose(exe.run(training, {"x": X}, ["loss"])[0], RESULT.mean())
    # Adam's first step is its rate, against the gradient's sign.
    step = -0.1 * np.sign(X.T @ (RESULT > 0))
    assert_allclose(value_of(training.global_block().var("weight")), WEIGHT + step, atol=1e-5)


def test_a_checkpoints_extra_and_random_state(exe, training):
    assert fluid.io.load_checkpoint(exe, STORED / "checkpoint", training) == {"step": 7}
    assert np.random.random() == np.random.RandomState(7).random_sample()


def test_safetensors(exe, training):
    fluid.io.load_safetensors(exe, STORED / "weights.safetensors", training)
    assert_array_equal(value_of(training.global_block().var("bias")), BIAS)


def test_sequences_and_sparse_rows(exe):
    block, rows = (
        fluid.default_main_program().global_block(),
        fluid.core.VarDesc.VarType.SELECTED_ROWS,
    )
    variables = [
        block.create_var("ragged", [-1], "int64", 1),
        block.create_var("rows", [9, 2], "float32", type=rows),
    ]
    fluid.io.load_vars(exe, STORED / "values", vars=variables)
    ragged, sparse = (fluid.global_scope().var(v.name) for v in variables)
    assert (np.array(ragged.get_tensor()).tolist(), ragged.get_tensor().lod()) == (
        [4, 5, 6],
        [[0, 1, 3]],
    )
    assert sparse.get_selected_rows().rows() == [1, 7, 8]
    assert_array_equal(sparse.get_selected_rows().get_tensor(), WEIGHT)


def test_an_exported_model():
    assert_allclose(onnx.load(STORED / "model.onnx").run([X])[0], RESULT)


def test_an_engine():
    """It is relu(convolution_2d(x, arange(36) - 17.5 as [1, 4, 3, 3], [1]))."""
    x = np.float32([1, -1])[:, None, None, None] * np.linspace(-1, 2, 36, dtype="float32").reshape(
        4, 3, 3
    )
    (y,) = run(loaded((STORED / "convolution.engine").read_bytes()), [x])
    assert_allclose(y.ravel(), np.maximum(x.reshape(2, 36) @ (np.arange(36) - 17.5) + 1, 0), 1e-5)


def test_an_encrypted_model_and_files_of_shares(exe):
    aby3, parties = mpc.data_utils.aby3, mpc.Simulation()
    for role, scope in enumerate(parties.scopes):
        with fluid.scope_guard(scope):
            program, _, targets = aby3.load_mpc_model(
                exe, STORED / f"encrypted/model_share_{role}", inference=True
            )

    def play(role):
        (batch,) = aby3.batch(aby3.load_shares(STORED / "x", role, [3]), 2)()
        return exe.run(program, {"x": batch}, targets, scope=parties.scopes[role])[0]

    assert_allclose(mpc.reconstruct(parties.each(play)), RESULT, atol=1e-4)
