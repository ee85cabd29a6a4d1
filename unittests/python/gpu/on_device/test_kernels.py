"""The paths that sizes and layouts choose, each against the CPU's kernel."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oarlock
from gpu_support import PLACE, run_op
from oarlock.testing import OpTest
from optimization_support import flags

RANDOM = np.random.default_rng(0)
HALVES = [np.float16, ml_dtypes.bfloat16]
# Around a thread, a team, a block and a chunk; and lines that are neighbours or are not.
LINES = [(3, 1), (300, 7), (5, 17), (2, 2049), (1, 70001), (2, 300, 3), (1, 5000, 33), (40, 9, 65)]


def normal(*shape):
    return RANDOM.standard_normal(shape)


def agrees(op_type, inputs, output="Out", tolerance=1e-11, **attrs):
    """Returns the device's kernels."""
    result, kernels = run_op(PLACE, op_type, inputs, output, **attrs)
    expected, _ = run_op(oarlock.CPUPlace(), op_type, inputs, output, **attrs)
    assert result.dtype == expected.dtype
    if result.dtype.kind in "biu":
        assert_array_equal(result, expected)
    else:
        assert_allclose(
            result.astype("complex128"), expected.astype("complex128"), tolerance, tolerance
        )
    return kernels


@pytest.mark.parametrize("shape", LINES)
def test_lines_of_any_length(shape):
    x = normal(*shape)
    for op_type in ("prim.reduce_sum", "prim.reduce_max"):
        agrees(op_type, {"X": x}, axes=[1])
        agrees(op_type, {"X": x}, axes=[0, x.ndim - 1])
    agrees("log_softmax", {"X": x}, axis=1)
    agrees("softmax_grad", {"Out": x, "Out@GRAD": normal(*shape)}, "X@GRAD", axis=1)
    agrees("layer_norm", {"X": x}, "Y")
    agrees("prim.scan", {"X": x}, mode="sum", axis=1, reverse=True, tolerance=1e-9)
    agrees("prim.scan", {"X": x}, mode="logaddexp", axis=1)
    for k in {1, shape[1]}:
        agrees("prim.arg_top_k", {"X": np.round(x * 3)}, k=k, axis=1)


def test_a_long_float32_sum_keeps_its_digits():
    total, _ = run_op(PLACE, "prim.reduce_sum", {"X": np.full(2**22, 0.1, "float32")}, axes=[0])
    assert_allclose(total, 2**22 * 0.1, rtol=2e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int8", "int64", "uint64"])
@pytest.mark.parametrize("largest", [False, True])
def test_the_order_of_extreme_values(dtype, largest):
    if np.dtype(dtype).kind == "f":
        values = [np.nan, 0.0, -np.inf, -0.0, -np.nan, np.inf, 1e-7, -1e-7, -2, 0.0]
    else:
        values = [1, np.iinfo(dtype).max, 0, np.iinfo(dtype).min, 1]
    x = np.array([values, values[::-1]], dtype)
    for k in (1, len(values)):
        agrees("prim.arg_top_k", {"X": x}, k=k, axis=1, largest=largest)


@pytest.mark.parametrize("to", [0, 1, 2, 3, 4, 5, 6, 20, 21, 22, 23, 24, 36, 37, 38])
def test_casts_of_extreme_values(to):
    floats = np.array([np.nan, np.inf, -np.inf, 3e9, -3e9, 1e19, 255.9, -0.9, 7e4])
    for x in (
        floats,
        floats.astype("float32"),
        np.array([-1, 2**40 + 5, 0]),
        np.uint64([2**64 - 1]),
    ):
        agrees("prim.cast", {"X": x}, dtype=to, tolerance=0)


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ((5, 3), (3, 7)),
        ((4, 5, 3), (1, 3, 7)),
        ((2, 1, 5, 3), (1, 3, 3, 7)),
        ((2, 3, 1, 1), (2, 1, 1, 1)),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_products_of_broadcast_batches(x, y, dtype):
    inputs = {"X": normal(*x), "Y": normal(*y), "Bias": normal(y[-1])}
    inputs = {
        slot: value.astype(dtype) * (1j if "x" in dtype else 1) for slot, value in inputs.items()
    }
    assert agrees("prim.matmul", inputs, tolerance=1e-5) == ["prim.matmul/cublaslt"]


def test_a_transposed_operand_is_not_copied():
    inputs = {"X": normal(2, 3, 5), "Y": normal(2, 7, 3)}
    assert agrees("matmul_v2", inputs, trans_x=True, trans_y=True) == ["prim.matmul/cublaslt"]


@pytest.mark.parametrize("pads", [[1, 1], [0, 2], [2, 0], [-1, 2], [1, -2], [-1, -1]])
def test_uneven_and_negative_pads_stay_on_cudnn(pads):
    window = {
        "image": [9],
        "kernel": [3],
        "strides": [2],
        "dilations": [1],
        "pads": pads,
        "groups": 2,
    }
    x, weights, y = normal(2, 4, 9), normal(6, 2, 3), normal(2, 6, (6 + sum(pads)) // 2 + 1)
    kernels = agrees("prim.conv", {"X": x, "Filter": weights, "Bias": normal(6)}, **window)
    kernels += agrees("prim.conv_transpose", {"X": y, "Filter": weights}, **window)
    kernels += agrees("prim.conv_filter", {"X": x, "Y": y}, **window)
    assert all("/cudnn" in name for name in kernels)


@pytest.mark.parametrize("data_format", ["NCHW", "NHWC"])
@pytest.mark.parametrize("pooling_type", ["max", "avg"])
def test_large_pooling_windows(data_format, pooling_type):
    x = np.round(normal(2, 37, 41, 35) * 2)
    attrs = {
        "ksize": [2, 3],
        "adaptive": True,
        "pooling_type": pooling_type,
        "data_format": data_format,
    }
    out, _ = run_op(PLACE, "pool2d", {"X": x}, **attrs)
    agrees("pool2d", {"X": x}, **attrs)
    agrees("pool2d_grad", {"X": x, "Out": out, "Out@GRAD": normal(*out.shape)}, "X@GRAD", **attrs)


@pytest.mark.parametrize("dtype", HALVES)
def test_halves_are_not_widened_around_one_kernel(dtype):
    x, weights = normal(2, 8, 6, 6).astype(dtype), normal(8, 8, 3, 3).astype(dtype)
    kernels = agrees("conv2d", {"Input": x, "Filter": weights}, "Output", 2e-2)
    kernels += agrees("matmul_v2", {"X": x, "Y": x}, tolerance=2e-2, trans_y=True)
    kernels += agrees("elementwise_add", {"X": x, "Y": x}, tolerance=0)
    kernels += agrees("mul_grad", {"X": x[0, 0], "Y": x[0, 1], "Out@GRAD": x[0, 2]}, "Y@GRAD", 2e-2)
    assert "prim.cast/cuda" not in kernels


@pytest.mark.parametrize("dtype", HALVES)
def test_attention_is_one_kernel(dtype):
    inputs = {"Q": normal(2, 3, 16, 64), "K": normal(2, 3, 24, 64), "V": normal(2, 3, 24, 64)}
    inputs = {slot: value.astype(dtype) for slot, value in inputs.items()}
    assert agrees("prim.attention", inputs, tolerance=2e-2, scale=0.125) == ["prim.attention/cudnn"]


@pytest.mark.parametrize("distribution", ["uniform", "normal", "truncated_normal"])
def test_a_seed_gives_the_cpus_numbers(distribution):
    attrs = {"distribution": distribution, "shape": [1000], "dtype": 6}
    agrees("prim.random", {}, seed=5, seeded=True, **attrs)
    agrees("prim.random", {"Seed": np.int32([7])}, **attrs)


class TestTf32(OpTest):
    def test_it_is_a_flag_that_op_tests_turn_off(self):
        x = normal(64, 64).astype("float32")
        self.op_type, self.inputs, self.outputs = "mul", {"X": x, "Y": x}, {"Out": x @ x}
        with flags(allow_tf32=True):
            assert run_op(PLACE, "mul", self.inputs)[1] == ["prim.matmul/cublaslt:tf32"]
            self.check_output_with_place(PLACE, atol=1e-4)
        assert [kernel.name for kernel in self.forward_kernels()] == ["prim.matmul/cublaslt"]
