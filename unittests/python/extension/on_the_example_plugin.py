"""Tests that test_plugin.py runs in a process of their own, since a place cannot be unloaded."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oarlock
from oarlock import fluid, ops, registry
from oarlock.fluid import layers
from oarlock.fluid.op import Operator
from oarlock.testing import OpTest

PLACE, OTHER = oarlock.CustomPlace("example", 0), oarlock.CustomPlace("example", 1)
X = np.random.default_rng(0).standard_normal((6, 4), "float32")


def ran(runner):
    return [(kernel.place, kernel.name) for kernel in runner.last_kernels()]


def train(place, build, steps=5):
    main, startup = fluid.Program(), fluid.Program()
    startup.random_seed = 1
    with fluid.program_guard(main, startup), fluid.unique_name.guard():
        loss = layers.mean(layers.square(build(fluid.data("x", [None, 4]))))
        fluid.optimizer.SGD(0.1).minimize(loss)
    exe, scope = fluid.Executor(place), fluid.Scope()
    exe.run(startup, scope=scope)
    return [exe.run(main, {"x": X}, [loss], scope=scope)[0][0] for _ in range(steps)], exe


def perceptron(x):
    return layers.fc(layers.fc(x, 8, act="relu"), 2)


def mixed(x):
    image = layers.reshape(layers.fc(x, 16, act="tanh"), [-1, 1, 4, 4])
    features = layers.batch_norm(layers.conv2d(image, 3, 3), act="relu")
    features = layers.transpose(features, [0, 2, 3, 1])
    return layers.masked_select(features, features > 0.1)


def loop(x):
    first = layers.fill_constant([1], "int64", 0)
    return layers.while_loop(
        lambda i, h: i < 3,
        lambda i, h: [i + 1, layers.fc(h, 4, act="relu")],
        [first, layers.fc(x, 4)],
    )[1]


def sparse(x):
    ids = layers.cast(layers.abs(x), "int64")
    return fluid.embedding(ids, [5, 3], is_sparse=True)


@pytest.mark.parametrize("build", [perceptron, mixed, loop, sparse])
def test_trains_as_on_the_cpu(build):
    losses, exe = train(PLACE, build)
    assert_allclose(losses, train(fluid.CPUPlace(), build)[0], rtol=1e-4)
    assert losses[-1] < losses[0]
    assert any(name.endswith("/example") for _, name in ran(exe))


def test_a_perceptron_stays_on_the_device():
    names = {name for place, name in ran(train(PLACE, perceptron)[1]) if place == "cpu"}
    assert names == {"prim.constant/copy"}


def test_the_host_cannot_share_a_tensors_memory():
    tensor = fluid.core.LoDTensor()
    tensor.set(X, PLACE)
    assert_array_equal(np.array(tensor), X)
    assert "float32[6, 4]" in repr(tensor)
    with pytest.raises(BufferError, match="plug-in's memory"):
        oarlock.from_dlpack(tensor, copy=False)
    assert_array_equal(oarlock.from_dlpack(tensor), X)


@pytest.mark.parametrize("held_on", [fluid.CPUPlace(), PLACE, OTHER])
@pytest.mark.parametrize("run_on", [fluid.CPUPlace(), PLACE])
def test_an_input_is_moved_to_where_the_op_runs(held_on, run_on):
    scope, operator = fluid.Scope(), Operator("relu", X="x", Out="y")
    scope.var("x").get_tensor().set(X, held_on)
    operator.run(scope, run_on)
    assert_array_equal(np.array(scope.var("y").get_tensor()), np.maximum(X, 0))
    assert [place for place, name in ran(operator) if "relu" in name] == [run_on.name]
    assert any("transfer" in name for _, name in ran(operator)) == (held_on != run_on)


def test_a_kernel_that_declines_falls_back():
    scope = fluid.Scope()
    scope.var("x").get_tensor().set(X, PLACE)
    for approximate, kernel in [
        (False, ("example", "gelu/example")),
        (True, ("cpu", "gelu/vector")),
    ]:
        operator = Operator("gelu", X="x", Out="y", approximate=approximate)
        operator.run(scope, PLACE)
        assert kernel in ran(operator)


def test_parameters_are_saved_from_the_device_and_loaded_to_it(exe, tmp_path):
    out = perceptron(fluid.data("x", [None, 4]))
    exe = fluid.Executor(PLACE)
    exe.run(fluid.default_startup_program())
    (before,) = exe.run(feed={"x": X}, fetch_list=[out])
    transfers = ran(exe).count(("example", "transfer/to_device"))
    fluid.io.save_persistables(exe, tmp_path)
    with fluid.scope_guard(fluid.Scope()):
        fluid.io.load_persistables(exe, tmp_path)
        assert_array_equal(exe.run(feed={"x": X}, fetch_list=[out])[0], before)
    assert ran(exe).count(("example", "transfer/to_device")) == transfers == 1


def test_failures_on_the_device_raise_and_leave_it_usable():
    with pytest.raises(IndexError, match=r"example.*\[0, 6\), but got 9"):
        ops.lookup_table_v2(W=X, Ids=np.array([9]), place=PLACE)
    with pytest.raises(MemoryError, match=r"fill_constant.*example.*no room"):
        ops.fill_constant(shape=[2**31], place=PLACE)
    with pytest.raises(RuntimeError, match="has 2 devices"):
        ops.relu(X=X, place=oarlock.CustomPlace("example", 2))
    assert_array_equal(ops.lookup_table_v2(W=X, Ids=np.array([5]), place=PLACE), X[5:])


def test_single_elements_are_read_and_written_on_the_device():
    tensor = fluid.core.LoDTensor()
    tensor.set(np.float32([1, 2, 3]), PLACE)
    tensor._set_float_element(1, 7)
    assert tensor._get_float_element(2) == 3
    assert_array_equal(tensor, [1, 7, 3])
    with pytest.raises(TypeError, match="float64"):
        tensor._get_double_element(0)


def test_the_registry_lists_the_place():
    assert "example" in registry.places()
    assert registry.Kernel("example", "float32", "prim.matmul/example") in registry.kernels("mul")
    assert oarlock.load_plugin("example") == "example"


class TestEveryPlaceIsChecked(OpTest):
    def test_relu(self):
        self.op_type, self.inputs, self.outputs = "relu", {"X": X}, {"Out": np.maximum(X, 0)}
        self.check_output()
        assert [place.name for place in self.checked_places()] == ["cpu", "example", "mkldnn"]
        self.check_grad(["X"], "Out")
        assert "relu_grad/example" in [kernel.name for kernel in self.backward_kernels()]
