"""A test file as one writes it for Paddle. test_launchers.py runs it under the aliases."""

import unittest
from unittest import mock

import gradient_checker
import numpy as np
import op_test
import paddle
import paddle.compat as cpt
import paddle.fluid as fluid
import paddle.fluid.core as core
import paddle.fluid.layers as layers
import paddle.nn.functional as F
from decorator_helper import many_times, prog_scope
from op_test import OpTest, OpTestTool, convert_float_to_uint16, skip_check_grad_ci
from paddle import _C_ops
from paddle.fluid import Program, compiler, program_guard
from paddle.fluid.dygraph.base import switch_to_static_graph
from paddle.fluid.framework import _test_eager_guard
from paddle.fluid.tests.unittests import op_test as long_op_test
from paddle.fluid.tests.unittests.testsuite import create_op, set_input
from paddle.nn.layer.common import Linear

import oarlock

paddle.enable_static()
paddle.seed(7)


class Network(paddle.nn.Layer):
    def __init__(self):
        self.built = True


class TestTanh(OpTest):
    python_api = paddle.tanh

    def setUp(self):
        self.op_type = "tanh"
        self.python_api = F.tanh
        self.inputs = {"X": np.random.uniform(-2, 2, (5, 7))}
        self.outputs = {"Out": np.tanh(self.inputs["X"])}

    def test_output(self):
        self.check_output(check_eager=True)

    def test_gradient(self):
        self.check_grad(["X"], "Out", check_eager=True)

    def test_by_hand(self):
        scope, place = core.Scope(), paddle.CPUPlace()
        op = create_op(scope, self.op_type, self.inputs, self.outputs, {})
        set_input(scope, op, self.inputs, place)
        op.run(scope, place)
        np.testing.assert_allclose(scope.find_var("Out").get_tensor(), self.outputs["Out"])
        slopes = op_test.get_numeric_gradient(place, scope, op, self.inputs, "X", ["Out"])
        np.testing.assert_allclose(slopes * 35, 1 - self.outputs["Out"] ** 2, rtol=1e-4)


@OpTestTool.skip_if_not_cpu_bf16()
@OpTestTool.skip_if_not_cpu()
@skip_check_grad_ci(reason="only the output is under test")
@op_test.skip_check_inplace_ci(reason="the dtypes differ")
class TestCastFromBfloat16(OpTest):
    def test_output(self):
        x = np.array([1.5, -0.25, 96], "float32")
        types = core.VarDesc.VarType
        self.op_type = "cast"
        self.inputs = {"X": convert_float_to_uint16(x)}
        self.attrs = {"in_dtype": int(types.BF16), "out_dtype": int(paddle.float32)}
        self.outputs = {"Out": x}
        self.check_output_with_place(core.CPUPlace())


@OpTestTool.skip_if(not core.is_compiled_with_npu(), "needs an NPU")
class TestSkipped(unittest.TestCase):
    def test_never_runs(self):
        self.fail()


class TestStatic(unittest.TestCase):
    @switch_to_static_graph
    def test_a_program(self):
        with paddle.static.program_guard(Program(), Program()):
            x = paddle.static.data("x", [None, 2])
            y = fluid.layers.tensor.concat([layers.nn.relu(x), x], axis=1)
            exe = paddle.static.Executor(fluid.framework._current_expected_place())
            (result,) = exe.run(feed={"x": np.array([[-1, 2]], "float32")}, fetch_list=[y])
        assert result.tolist() == [[0, 2, -1, 2]]

    def test_the_default_dtype(self):
        self.addCleanup(paddle.set_default_dtype, paddle.get_default_dtype())
        paddle.set_default_dtype(np.float64)
        with program_guard(Program()):
            assert paddle.static.data("x", [1]).dtype == paddle.float64
        self.assertRaises(TypeError, paddle.set_default_dtype, "int32")

    def test_out_dtype(self):
        op_test.check_out_dtype(layers.relu, [([2],)], ["float32", "float64"])
        with self.assertRaisesRegex(ValueError, "give float64, but got int32"):
            op_test.check_out_dtype(layers.shape, [([2],)], ["float64"])

    def test_text(self):
        words = [b"a", "b"]
        assert cpt.to_text(words) == ["a", "b"] and words[0] == b"a"
        assert cpt.to_bytes(words, inplace=True) is words and words == [b"a", b"b"]
        assert (cpt.round(2.5), cpt.round(-0.125, 2)) == (3, -0.13)

    def test_many_times(self):
        programs = []
        many_times(3)(prog_scope()(lambda: programs.append(fluid.default_main_program())))()
        assert len(set(map(id, programs))) == 3


class TestGradientChecker(unittest.TestCase):
    point = np.linspace(-1, 1, 6).reshape(2, 3)

    @prog_scope()
    def test_each_order_passes(self):
        for name in ("grad_check", "double_grad_check"):
            x = layers.data(name, [2, 3], False, "float64")
            assert getattr(gradient_checker, name)([x], x * x * x * x, x_init=self.point)

    @prog_scope()
    def test_parameters_have_their_initial_values(self):
        weight = layers.create_parameter([2, 3], "float64")
        assert gradient_checker.double_grad_check(weight, layers.tanh(weight))

    @prog_scope()
    def test_a_wrong_gradient_fails(self):
        x = layers.data("x", [2, 3], False, "float64")
        frozen = layers.assign(x)
        frozen.stop_gradient = True
        y = x * frozen
        assert not gradient_checker.grad_check(x, y, self.point, raise_exception=False)
        with self.assertRaisesRegex(RuntimeError, "6 of the 36 .* is -1.0, but .* give -[12]"):
            gradient_checker.grad_check(x, y, self.point)
        self.assertRaises(RuntimeError, gradient_checker.double_grad_check, x, x * y, self.point)


class TestAliases(unittest.TestCase):
    def test_nothing_is_imported_twice(self):
        assert long_op_test is op_test and issubclass(OpTest, oarlock.testing.OpTest)
        assert fluid.Program is oarlock.fluid.Program is paddle.static.Program
        assert core is layers.core is paddle.framework.core is fluid.framework.core

    def test_oarlock_stays_strict(self):
        assert not hasattr(oarlock.fluid, "transpiler") and not hasattr(oarlock.fluid, "dygraph")
        with mock.patch("paddle.fluid.layers.relu", "patched"):
            assert layers.relu == "patched" != oarlock.fluid.layers.relu
        assert layers.relu is oarlock.fluid.layers.relu

    def test_a_star_import(self):
        names = {}
        exec("from paddle.fluid import *", names)
        assert names["Executor"] is fluid.Executor and names["layers"] is layers

    def test_a_class_is_no_module(self):
        self.assertRaises(ModuleNotFoundError, __import__, "paddle.fluid.Program")

    def test_what_is_lacking_raises(self):
        for name, use in {
            "paddle.nn.Layer": Network,
            "paddle.nn.layer.common.Linear": Linear,
            "paddle.fluid.compiler.IpuStrategy": compiler.IpuStrategy,
            "paddle._C_ops.relu": _C_ops.relu,
            "_test_eager_guard .* no dygraph": _test_eager_guard,
            "paddle.disable_static .* no dygraph": paddle.disable_static,
            "paddle.fluid.dygraph.guard": fluid.dygraph.guard,
            "only 'cpu'": lambda: paddle.set_device("gpu"),
        }.items():
            self.assertRaisesRegex(NotImplementedError, name, use)
        assert not paddle.in_dynamic_mode()


if __name__ == "__main__":
    unittest.main()
