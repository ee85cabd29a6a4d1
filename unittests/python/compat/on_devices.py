"""Tests in the manner of Paddle's for NPU, MLU and XPU. test_launchers.py runs them."""

import math

import numpy as np
import paddle
from op_test import OpTest


def uniform(shape, dtype, low=1.0, high=2.0):
    return np.random.uniform(low, high, shape).astype(dtype)


def depthwise(image, filters):
    windows = np.lib.stride_tricks.sliding_window_view(image, filters.shape[2:], axis=(2, 3))
    return np.einsum("nchwij,cij->nchw", windows.astype("float64"), filters[:, 0])


class Ops:
    dtype = "float32"

    def check(self, op_type, inputs, out, attrs=(), differentiable=True):
        self.op_type = op_type
        self.inputs = {slot: OpTest.np_dtype_to_fluid_dtype(x) for slot, x in inputs.items()}
        self.attrs = {**dict(attrs), **self.switches}
        result = "Output" if "Filter" in inputs else "Out"
        self.outputs = {result: out}
        self.check_output_with_place(self.place, atol=1e-3 if self.dtype == "float16" else 1e-5)
        if differentiable:
            self.check_grad_with_place(self.place, list(inputs), result)

    def test_relu(self):
        x = uniform((4, 5), self.dtype, low=-2)
        self.check("relu", {"X": x}, x * (x > 0))
        kernels = self.forward_kernels() + self.backward_kernels()
        assert self.place.name in {kernel.place for kernel in kernels}

    def test_gelu(self):
        x = uniform((2, 6), self.dtype, low=-2)
        self.check("gelu", {"X": x}, x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2)

    def test_log(self):
        x = uniform((5, 9), self.dtype)
        self.check("log", {"X": x}, np.log(x))

    def test_reciprocal(self):
        x = uniform((31, 37), self.dtype)
        self.check("reciprocal", {"X": x}, 1 / x)

    def test_pow(self):
        x = uniform((2, 5), self.dtype)
        self.check("pow", {"X": x}, x * x * x, {"factor": 3.0})

    def test_scale(self):
        x = uniform((6, 3), self.dtype)
        attrs = {"scale": -1.5, "bias": 1, "bias_after_scale": False}
        self.check("scale", {"X": x}, -1.5 * (x + 1), attrs)

    def test_expand(self):
        x = uniform((3, 1, 2), self.dtype)
        self.check("expand", {"X": x}, np.tile(x, (2, 4, 1)), {"expand_times": [2, 4, 1]})

    def test_unsqueeze(self):
        x = uniform((3, 4), self.dtype)
        self.check("unsqueeze", {"X": x}, x[:, None, :, None], {"axes": [1, -1]})

    def test_depthwise_conv2d(self):
        image, filters = uniform((2, 3, 5, 4), self.dtype), uniform((3, 1, 2, 3), self.dtype)
        inputs = {"Input": image, "Filter": filters}
        self.check("depthwise_conv2d", inputs, depthwise(image, filters), {"groups": 3})

    def test_shape(self):
        inputs = {"Input": uniform((7, 2), self.dtype)}
        self.check("shape", inputs, np.array([7, 2]), differentiable=False)

    def test_increment(self):
        for dtype in (self.dtype, "int64"):
            self.check("increment", {"X": np.array([4], dtype)}, np.array([5]), (), False)

    def test_logical_not(self):
        x = np.array([[0, -3], [8, 0]], "int32")
        self.check("logical_not", {"X": x}, x == 0, differentiable=False)


class TestNPU(Ops, OpTest):
    switches = {}

    def set_npu(self):
        self.__class__.use_npu = True

    def setUp(self):
        self.set_npu()
        self.place = paddle.NPUPlace(0)

    def test_it_is_there(self):
        assert paddle.is_compiled_with_npu()


class TestMLU(Ops, OpTest):
    switches = {}

    def set_mlu(self):
        self.__class__.use_mlu = True

    def setUp(self):
        self.set_mlu()
        self.place = paddle.device.MLUPlace(0)

    def test_it_is_there(self):
        assert paddle.fluid.core.is_compiled_with_mlu()


class TestXPU(Ops, OpTest):
    switches = {"use_xpu": True}

    def setUp(self):
        self.place = paddle.XPUPlace(0)

    def test_it_is_there(self):
        assert paddle.fluid.is_compiled_with_xpu()


class TestNPUHalf(TestNPU):
    dtype = "float16"


class TestMLUHalf(TestMLU):
    dtype = "float16"
