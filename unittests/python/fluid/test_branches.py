import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fluid_support import check_gradients, parameter, random, start, value_of
from oarlock import fluid
from oarlock.fluid import layers

W = random(3, dtype="float64")


def test_cond_gives_the_value_and_gradient_of_the_branch_taken(exe):
    x, w, v = fluid.data("x", [1], "float64"), parameter("w", W), parameter("v", W + 1)
    out = layers.cond(x > 0, lambda: w * w * x, lambda: layers.tanh(v) + w)
    check_gradients(exe, layers.reduce_sum(out), [{"x": [2.0]}, {"x": [-2.0]}])
    assert_allclose(exe.run(feed={"x": [2.0]}, fetch_list=[out])[0], 2 * W**2)
    assert_allclose(exe.run(feed={"x": [-2.0]}, fetch_list=[out])[0], np.tanh(W + 1) + W)


def test_a_branch_not_taken_does_not_run(exe):
    n = fluid.data("n", [1], "int64")
    out = layers.cond(n > 0, lambda: layers.fill_constant([1], "int64", 12) // n, lambda: n - 1)
    assert [exe.run(feed={"n": [n]}, fetch_list=[out])[0].item() for n in (4, 0)] == [3, -1]


def test_a_branch_in_a_loop_has_gradients(exe):
    w = parameter("w", W)
    _, out = layers.while_loop(
        lambda i, v: i < 4,
        lambda i, v: (i + 1, layers.cond(i % 2 < 1, lambda: v * w, lambda: layers.sin(v))),
        [layers.fill_constant([1], "int64", 0), w],
    )
    check_gradients(exe, layers.reduce_sum(out), [{}])
    assert_allclose(exe.run(fetch_list=[out])[0], np.sin(np.sin(W * W) * W))


@pytest.mark.parametrize(("n", "expected"), [(0, 10), (1, 11), (5, -5)])
def test_case_switch_case_and_switch_take_the_first_that_holds(exe, n, expected):
    x = fluid.data("x", [1], "int32")
    options = [lambda: x + 10, lambda: x * 11]
    by_case = layers.case([(x < 1, options[0]), (x < 2, options[1])], lambda: x * -1)
    by_index = layers.switch_case(x, options, lambda: x * -1)
    by_switch = layers.fill_constant([1], "int32", 99)
    with layers.Switch() as switch:
        for limit, option in enumerate(options, 1):
            with switch.case(x < limit):
                layers.assign(option(), by_switch)
        with switch.default():
            layers.assign(x * -1, by_switch)
    assert exe.run(feed={"x": [n]}, fetch_list=[by_case, by_index, by_switch]) == [expected] * 3


def test_if_else_sends_each_row_its_own_way(exe):
    x = fluid.data("x", [None, 1], "float64")
    scaled, fork = x * parameter("w", np.array([3.0])), layers.IfElse(x > 0)
    with fork.true_block():
        fork.output(fork.input(scaled) * 2)
    with fork.false_block():
        fork.output(layers.square(fork.input(scaled)))
    (out,), feed = fork(), {"x": [[1.0], [-1.0], [2.0]]}
    check_gradients(exe, layers.reduce_sum(out), [feed, {"x": [[1.0]]}])
    assert_array_equal(exe.run(feed=feed, fetch_list=[out])[0], [[6], [9], [12]])


def test_a_branch_may_write_a_persistable_variable(exe):
    go, total = fluid.data("go", [1], "bool"), layers.create_global_var([1], 0, "float32", True)

    def count():
        layers.assign(total + 1, total)

    layers.cond(go, count)
    start(exe)
    for flag in (True, False, True):
        exe.run(feed={"go": [flag]})
    assert value_of(total) == 2


def test_branches_must_return_alike(exe):
    x = fluid.data("x", [1])
    with pytest.raises((TypeError, ValueError), match="cond"):
        layers.cond(x > 0, lambda: (x, x), lambda: x)
