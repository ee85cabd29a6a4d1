"""Programs whose shapes are not fixed, trained through the Executor's Plans."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oarlock
from fluid_support import check_training, parameter, random, start, value_of
from oarlock import fluid
from oarlock.fluid import layers


def doubles(*shape, seed=0):
    return random(*shape, dtype="float64", seed=seed)


def test_masked_select_trains(exe):
    x = fluid.data("x", [None, 3], "float64")
    kept = layers.masked_select(layers.fc(x, 3, act="tanh"), x > 0)
    loss = layers.reduce_sum(layers.square(kept * parameter("gain", np.array([1.5])) - 0.5))
    nothing_kept = -np.ones((2, 3))
    check_training(
        exe, loss, [{"x": x} for x in (doubles(4, 3), doubles(4, 3, seed=1), nothing_kept)]
    )
    assert exe._last_report.segments > 1


@pytest.mark.parametrize("source", ["fed list", "fed tensor", "computed"])
def test_reshape_by_tensors_trains(exe, source):
    x, rows = fluid.data("x", [None, 4], "float64"), fluid.data("rows", [1], "int32")
    shape = {
        "fed list": lambda: [rows, -1],
        "fed tensor": lambda: layers.concat([rows, rows * 0 - 1]),
        "computed": lambda: [layers.shape(x)[0] * rows, -1],
    }[source]()
    hidden = layers.fc(x, 6)
    sums = layers.reduce_sum(layers.reshape(hidden, shape), dim=1)
    loss = layers.mean(layers.square(sums - 1))
    feeds = [{"x": doubles(2, 4), "rows": [count]} for count in (2, 3, 6)]
    check_training(exe, loss, feeds)
    for feed in feeds:
        whole, result = exe.run(feed=feed, fetch_list=[hidden, sums])
        count = feed["rows"][0] * (2 if source == "computed" else 1)
        assert_allclose(result, whole.reshape(count, -1).sum(1))


@pytest.mark.parametrize("pool_type", ["sum", "average", "sqrt", "max", "first", "last"])
def test_sequence_pool_trains(exe, pool_type):
    ids = fluid.data("ids", [None, 1], "int64", lod_level=1)
    words = layers.fc(layers.embedding(ids, [7, 3], dtype="float64"), 2, act="tanh")
    loss = layers.mean(layers.square(layers.fc(layers.sequence_pool(words, pool_type), 1) - 1))
    cuts = [[2, 4], [5, 1], [3, 0, 3]]
    tensors = [fluid.create_lod_tensor(np.arange(6)[:, None], [cut], exe.place) for cut in cuts]
    check_training(exe, loss, [{"ids": tensor} for tensor in tensors])


def test_lod_contents_do_not_key_a_binding(exe):
    pooled = layers.sequence_pool(fluid.data("x", [None, 1], lod_level=1) * 2, "sum")
    for first in range(6):
        x = fluid.create_lod_tensor(np.ones((5, 1), "float32"), [[first, 5 - first]], exe.place)
        assert_array_equal(
            exe.run(feed={"x": x}, fetch_list=[pooled])[0], [[2 * first], [10 - 2 * first]]
        )
        assert exe._last_report.newly_bound == (first == 0)


def test_a_while_loop_trains(exe):
    x, steps = fluid.data("x", [None, 3], "float64"), fluid.data("steps", [1], "int64")
    state = layers.fc(x, 3)
    i = layers.zeros([1], "int64")
    going = layers.less_than(i, steps)
    with layers.While(going).block():
        layers.assign(layers.fc([state, x], 3, act="tanh"), state)
        layers.less_than(layers.increment(i), steps, cond=going)
    loss = layers.mean(layers.square(state - 0.5))
    check_training(exe, loss, [{"x": doubles(2, 3), "steps": [count]} for count in (0, 1, 4)])


def test_fifty_batch_sizes_are_bound_once_each(exe):
    x = fluid.data("x", [None, 1, 6, 6])
    hidden = layers.pool2d(layers.conv2d(x, 4, 3, act="relu"), 2, pool_stride=2)
    loss = layers.mean(layers.square(layers.fc(hidden, 2)))
    fluid.optimizer.Momentum(0.01, 0.9).minimize(loss)
    start(exe)
    for expected in (1, 0, 0):
        bound = []
        for size in range(1, 51):
            exe.run(feed={"x": random(size, 1, 6, 6)}, fetch_list=[loss])
            bound.append(exe._last_report.newly_bound)
        assert bound == [expected] * 50


def test_a_changed_program_is_compiled_again(exe):
    y = fluid.data("x", [1]) * 2
    assert exe.run(feed={"x": [1]}, fetch_list=[y]) == [2]
    y.block.ops[0]._set_attr("scale", 3)
    assert exe.run(feed={"x": [1]}, fetch_list=[y]) == [3]
    layers.increment(y)
    assert exe.run(feed={"x": [1]}, fetch_list=[y]) == [4]
    y.persistable = True
    exe.run(feed={"x": [2]})
    assert value_of(y) == [7]


def test_a_chain_reuses_its_memory(exe):
    y = fluid.data("x", [256, 256])
    for _ in range(10):
        y = layers.matmul(y, y)
    exe.run(feed={"x": np.eye(256, dtype="float32")}, fetch_list=[y])
    assert 0 < exe._last_report.arena_bytes < 6 * 256 * 256 * 4


def test_the_executor_takes_onednn_unless_told_not_to(exe):
    # No tuned kernel takes groups.
    y = layers.conv2d(fluid.data("x", [2, 8, 8, 8]), 16, 3, groups=2)
    start(exe)
    assert exe.last_kernels() != []

    def run():
        (result,) = exe.run(feed={"x": random(2, 8, 8, 8)}, fetch_list=[y])
        return result, {kernel.place for kernel in exe.last_kernels() if kernel.op_type == "conv2d"}

    fast, fast_places = run()
    oarlock.set_flags({"FLAGS_use_mkldnn": False})
    try:
        plain, plain_places = run()
    finally:
        oarlock.set_flags({"FLAGS_use_mkldnn": True})
    assert "mkldnn" in fast_places and plain_places == {"cpu"}
    assert_allclose(fast, plain, atol=1e-5)
