"""What each pass saves, and where it must hold back."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oarlock
from fluid_support import random, start
from oarlock import fluid
from oarlock.fluid import layers
from oarlock.fluid.contrib import mixed_precision
from optimization_support import OPTIMIZATIONS, error, flags, kernel_names, without


@pytest.fixture(autouse=True)
def two_threads():
    """The choice of kernels and their scratch memory depend on it."""
    with flags(num_threads=2):
        yield


def test_the_manual_lists_every_flag():
    manual = (Path(__file__).parents[3] / "docs/optimization.md").read_text()
    assert [name for name in OPTIMIZATIONS if f"`FLAGS_{name}`" not in manual] == []


def test_a_bias_is_fused_through_a_reshape_that_keeps_the_rows(exe):
    product = layers.matmul(fluid.data("x", [12, 8]), fluid.data("w", [8, 12]))
    kept = layers.reshape(product, [3, 4, 12]) + fluid.data("wide", [12])
    recut = layers.reshape(product, [12, 2, 6]) + fluid.data("narrow", [6])
    feed = {"x": random(12, 8), "w": random(8, 12), "wide": random(12), "narrow": random(6)}
    for y, bias, steps in [(kept, "wide", 1), (recut, "narrow", 2)]:
        (got,) = exe.run(feed=feed, fetch_list=[y])
        assert len(kernel_names(exe)) == steps
        assert_allclose(got, (feed["x"] @ feed["w"]).reshape(y.shape) + feed[bias], atol=1e-5)


@pytest.mark.parametrize(
    ("through", "is_skipped"), [("float64", True), ("float16", False), ("int32", False)]
)
def test_only_a_round_trip_that_loses_nothing_is_skipped(exe, through, is_skipped):
    x = random(9) * 10
    y = layers.cast(layers.cast(fluid.data("x", [9]), through), "float32")
    assert_array_equal(exe.run(feed={"x": x}, fetch_list=[y])[0], x.astype(through).astype("f"))
    assert (kernel_names(exe) == []) == is_skipped


def test_a_chain_ends_where_another_step_needs_its_result(exe):
    x = random(70, 70)
    first = layers.tanh(fluid.data("x", x.shape) * 2)
    y = layers.exp(first - layers.reduce_max(first, 1, keep_dim=True))
    (got,) = exe.run(feed={"x": x}, fetch_list=[y])
    assert kernel_names(exe).count("fused.chain/blocks") == 2
    assert_allclose(got, np.exp(np.tanh(2 * x) - np.tanh(2 * x).max(1, keepdims=True)), 1e-5)


def test_a_chain_hands_on_the_lod(exe):
    x = fluid.create_lod_tensor(random(5, 1000), [[2, 3]], exe.place)
    y = layers.sigmoid(layers.tanh(layers.relu(fluid.data("x", [None, 1000], lod_level=1))))
    (got,) = exe.run(feed={"x": x}, fetch_list=[y], return_numpy=False)
    assert kernel_names(exe) == ["fused.chain/blocks"]
    assert got.recursive_sequence_lengths() == [[2, 3]]


def test_a_fused_cross_entropy_refuses_a_wrong_label(exe):
    loss = layers.softmax_with_cross_entropy(
        fluid.data("x", [2, 3]), fluid.data("y", [2, 1], "int64")
    )
    with pytest.raises(IndexError, match=r"softmax_with_cross_entropy.*\[0, 3\), but got 3"):
        exe.run(feed={"x": random(2, 3), "y": [[0], [3]]}, fetch_list=[loss])


def test_recomputing_saves_memory_and_changes_no_bit(exe):
    x = fluid.data("x", [8, 16, 16, 16])
    for _ in range(8):
        x = layers.batch_norm(layers.conv2d(x, 16, 3, padding=1), act="relu")
    gradients = [gradient for _, gradient in fluid.append_backward(layers.mean(x * x))]
    start(exe)
    feed = {"x": random(8, 16, 16, 16)}
    results, arena = exe.run(feed=feed, fetch_list=gradients), exe._last_report.arena_bytes
    with without("recompute"):
        for got, expected in zip(results, exe.run(feed=feed, fetch_list=gradients)):
            assert_array_equal(got, expected)
    assert arena < 0.85 * exe._last_report.arena_bytes


def test_bfloat16_products_run_narrow_where_the_cpu_can(exe):
    x = layers.conv2d(fluid.data("x", [8, 5, 9, 9]), 32, 3, act="tanh")
    loss = layers.mean(layers.square(layers.fc(layers.fc(x, 40, act="tanh"), 24) - 1))
    _, pairs = mixed_precision.decorate(fluid.optimizer.SGD(0.0), use_bf16=True).minimize(loss)
    start(exe)
    feed, fetches = {"x": random(8, 5, 9, 9)}, [loss, *(gradient for _, gradient in pairs)]
    results = exe.run(feed=feed, fetch_list=fetches)
    products = [k for k in exe.last_kernels() if k.name.startswith(("prim.conv", "prim.matmul"))]
    can = "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    assert {kernel.dtype for kernel in products} == {"bfloat16" if can else "float32"}
    with without("keep_halves"):
        for got, expected in zip(results, exe.run(feed=feed, fetch_list=fetches)):
            assert error(got, expected) < 1e-2


def test_a_place_that_was_asked_for_takes_no_tuned_kernel(exe):
    x = layers.batch_norm(layers.conv2d(fluid.data("x", [4, 16, 16, 16]), 16, 3, padding=1), "relu")
    start(exe)
    asked = fluid.Executor(oarlock.MKLDNNPlace())
    asked.run(feed={"x": random(4, 16, 16, 16)}, fetch_list=[x])
    assert all(
        "/onednn" in name for name in kernel_names(asked) if "conv" in name or "norm" in name
    )
    assert any(name.startswith("prim.conv/onednn") for name in kernel_names(asked))
