"""With its default arguments, OpTest catches every planted fault and passes every right twin."""

from pathlib import Path

import numpy as np
import pytest

import oarlock
from benchmarks.fault_checks import check, register
from benchmarks.planted_faults import FAULTS, OPS
from oarlock.testing import OpTest

pytestmark = pytest.mark.parametrize("dtype", ["float32", "float64"])

KERNEL_FAULTS = {
    "writes past its output": "bytes past the end of output",
    "writes before its output": "bytes before the start of output",
    "writes past its scratch": "past the end of its scratch",
    "skips the last element": "unwritten in 1 of 35 elements, the first at flat index 34",
    "adds to its output": "only adds to what was there",
    "reads past its input": "reads memory that is not its input",
    "changes its input": r"changes its input X .* in 1 of 35 elements, the first at flat index 3",
    "varies in its last bit": "on a second run",
}
FORWARD_FAULTS = {
    "zeroes its output first": "when Out shares the memory of X",
    "guesses an unknown batch": r"InferShape said FP\d\d \[1, 7\]",
    "refuses an unknown batch": "must take -1 as the batch size",
}


@pytest.fixture(scope="module")
def cube():
    oarlock.load_ops(Path(__file__).with_name("faulty_kernels.cc"))

    def make(dtype, op_type="test.cube", seed=0, **attrs):
        test, x = OpTest(), np.random.default_rng(seed).standard_normal((5, 7)).astype(dtype)
        test.op_type, test.attrs, test.gradient_seed = op_type, attrs, seed
        test.inputs, test.outputs = {"X": x}, {"Out": x**3}
        return test

    return make


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_a_fault_is_caught(fault, dtype):
    op_type = register(fault.wrong)
    # The runtime itself refuses an array of the wrong shape.
    error = ValueError if "shape" in fault.name else AssertionError
    for seed in range(10):
        with pytest.raises(error, match="gradient of" if fault.is_in_gradient else "Out"):
            check(op_type, fault.right, dtype, seed)


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)
def test_a_right_op_passes(op, dtype):
    op_type = register(op)
    for seed in range(100):
        check(op_type, op, dtype, seed)


def test_the_one_wrong_element_is_named(dtype):
    (fault,) = (f for f in FAULTS if f.name == "tanh: the gradient has one element scaled by 1.02")
    with pytest.raises(AssertionError, match=r"wrong in 1 of 1024 elements.* at \[2, 13\]"):
        check(register(fault.wrong), fault.right, dtype, seed=0)


@pytest.mark.parametrize(("fault", "words"), (KERNEL_FAULTS | FORWARD_FAULTS).items())
def test_a_forward_kernels_fault_is_caught(cube, dtype, fault, words):
    with pytest.raises(AssertionError, match=f"test.cube in {dtype}.*{words}"):
        cube(dtype, forward=fault).check_output()


@pytest.mark.parametrize(("fault", "words"), KERNEL_FAULTS.items())
def test_a_gradient_kernels_fault_is_caught(cube, dtype, fault, words):
    with pytest.raises(AssertionError, match=f"test.cube_grad/faulty.*{words}"):
        cube(dtype, backward=fault).check_grad(["X"], "Out")


def test_the_right_kernels_pass(cube, dtype):
    for seed in range(100):
        cube(dtype, seed=seed).check_output()
        cube(dtype, seed=seed).check_grad(["X"], "Out")


def test_a_wrong_second_derivative_is_caught(cube, dtype):
    test = cube(dtype, "test.flat_cube")
    test.check_grad(["X"], "Out")
    with pytest.raises(AssertionError, match=r"second derivative of test.flat_cube.*X is wrong"):
        test.check_double_grad(["X"], "Out")


def test_a_python_kernel_that_changes_its_input_is_caught(dtype):
    op_type = f"test.negates_its_input_{dtype}"
    oarlock.register_op(
        op_type, ["X"], ["Out"], lambda i, attrs: {"Out": np.negative(i["X"], out=i["X"])}
    )
    test = OpTest()
    test.op_type, test.inputs, test.outputs = (
        op_type,
        {"X": np.ones(3, dtype)},
        {"Out": -np.ones(3)},
    )
    with pytest.raises(AssertionError, match="changes its input X"):
        test.check_output()
