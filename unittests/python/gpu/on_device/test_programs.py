"""Whole programs on the device, against the CPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpu_support import NAME, PLACE
from oarlock import fluid
from oarlock._cli.network import Network
from oarlock.fluid import layers
from optimization_support import flags

RANDOM = np.random.default_rng(0)
STEPS = 10


def perceptron(x):
    return layers.fc(layers.fc(layers.relu(x + 1), 8, act="tanh"), 3)


def with_dropout(x):
    return perceptron(layers.dropout(perceptron(perceptron(x)), 0.5))


def looped(x):
    state, counter = layers.fc(x, 4), layers.fill_constant([1], "int64", 0)
    limit = layers.fill_constant([1], "int64", 3)
    going = layers.less_than(counter, limit)
    history = layers.array_write(state, counter)
    with layers.While(going).block():
        last = layers.array_read(history, counter)
        layers.increment(counter)
        layers.array_write(layers.fc(last, 4, act="tanh") + last, counter, history)
        layers.less_than(counter, limit, cond=going)
    return layers.array_read(history, counter) + layers.array_read(history, counter - 1)


def selected(x):
    return layers.masked_select(layers.fc(x, 4), x > 0)


def channels_last(x):
    image = layers.reshape(layers.fc(x, 75), [-1, 5, 5, 3])
    image = layers.conv2d(image, 4, 2, stride=2, padding="SAME", data_format="NHWC")
    image = layers.batch_norm(image, act="tanh", data_layout="NHWC")
    return layers.pool2d(image, 2, "avg", data_format="NHWC")


def train(place, build, sizes=(6,)):
    """The losses, and the executor."""
    main, startup, scope = fluid.Program(), fluid.Program(), fluid.Scope()
    main.random_seed = startup.random_seed = 1
    with fluid.program_guard(main, startup), fluid.unique_name.guard():
        loss = layers.mean(layers.square(build(fluid.data("x", [None, 4])) - 1))
        fluid.optimizer.Momentum(0.02, 0.9).minimize(loss)
    exe = fluid.Executor(place)
    exe.run(startup, scope=scope)
    random = np.random.default_rng(1)
    feeds = [random.standard_normal((size, 4), "float32") for size in sizes * STEPS]
    return [exe.run(main, {"x": x}, [loss], scope=scope)[0][0] for x in feeds], exe


def off_the_device(exe):
    return [kernel for kernel in exe.last_kernels() if kernel.place != NAME]


@pytest.mark.parametrize("build", [perceptron, with_dropout, looped, selected, channels_last])
@pytest.mark.parametrize("sizes", [(6,), (3, 5)])
def test_training_follows_the_cpu(build, sizes):
    losses, exe = train(PLACE, build, sizes)
    assert_allclose(losses, train(fluid.CPUPlace(), build, sizes)[0], rtol=1e-3)
    assert off_the_device(exe) == []


@pytest.mark.parametrize(("build", "graphs"), [(perceptron, 1), (with_dropout, 2)])
def test_a_step_is_replayed_to_the_same_bits(build, graphs):
    losses, exe = train(PLACE, build)
    assert exe._last_report.replayed == graphs
    with flags(replay=False):
        plain, exe = train(PLACE, build)
    assert exe._last_report.replayed == 0
    assert_array_equal(losses, plain)


def test_the_cnn_is_one_graph_from_its_feeds_to_its_loss():
    batch = {"image": RANDOM.random((4, 1, 28, 28), "float32"), "label": np.arange(4)[:, None]}
    network, reference = Network(1, PLACE), Network(1)
    for _ in range(6):
        assert network.step(batch, 1e-4) == pytest.approx(reference.step(batch, 1e-4), rel=1e-2)
    assert off_the_device(network.executor) == []
    assert network.executor._last_report.replayed == 1
    names = [kernel.name.partition(":")[0] for kernel in network.executor.last_kernels()]
    assert [name for name in names if "transfer" in name] == ["transfer/to_device"] * 3
    by_library = ["conv", "conv_transpose", "conv_filter", "batch_norm", "batch_norm_grad"]
    assert {f"prim.{name}/cudnn" for name in by_library} | {"prim.matmul/cublaslt"} <= set(names)


def test_threads_replay_one_plan_with_their_own_parameters(exe):
    out = perceptron(fluid.data("x", [2, 4]))
    main, startup = fluid.default_main_program(), fluid.default_startup_program()
    exe = fluid.Executor(PLACE)

    def work(seed):
        scope, random = fluid.Scope(), np.random.default_rng(seed)
        exe.run(startup, scope=scope)
        w0, w1 = (np.array(scope.find_var(f"fc_{i}.w_0").get_tensor()) for i in range(2))
        for x in random.standard_normal((50, 2, 4), "float32"):
            assert_allclose(
                exe.run(main, {"x": x}, [out], scope=scope)[0],
                np.tanh(np.maximum(x + 1, 0) @ w0) @ w1,
                atol=1e-5,
            )

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_a_replay_sees_a_parameter_that_was_replaced(exe):
    out = perceptron(fluid.data("x", [2, 4]))
    exe = fluid.Executor(PLACE)
    exe.run(fluid.default_startup_program())
    feed = {"x": np.full((2, 4), -1, "float32")}
    for bias in range(12):
        fluid.global_scope().find_var("fc_1.b_0").get_tensor().set(
            np.full(3, bias, "float32"), PLACE
        )
        assert_array_equal(exe.run(feed=feed, fetch_list=[out])[0], np.full((2, 3), bias))
    assert exe._last_report.replayed == 1
