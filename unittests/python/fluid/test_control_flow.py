import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fluid_support import check_gradients, parameter, random, start, value_of
from oarlock import fluid
from oarlock.fluid import layers


def count(value=0):
    return layers.fill_constant([1], "int64", value)


def doubles(*shape, seed=0):
    return random(*shape, dtype="float64", seed=seed)


@pytest.mark.parametrize(("steps", "expected"), [(0, [0, 1]), (1, [1, 1]), (10, [55, 89])])
def test_while_loop_swaps_its_variables(exe, steps, expected):
    first = count(0)
    _, (a, b) = layers.while_loop(
        lambda i, pair: i < steps,
        lambda i, pair: [i + 1, [pair[1], pair[0] + pair[1]]],
        [count(), [first, count(1)]],
    )
    assert exe.run(fetch_list=[a, b, first]) == [*expected, 0]


def test_a_loop_variable_may_grow(exe):
    weight = parameter("w", doubles(2))
    _, grown = layers.while_loop(
        lambda i, v: i < 2, lambda i, v: (i + 1, layers.concat([v, v * v])), [count(), weight]
    )
    assert grown.shape == (-1,)
    check_gradients(exe, layers.reduce_sum(grown), [{}])
    w = doubles(2)
    assert_allclose(exe.run(fetch_list=[grown])[0], np.concatenate([w, w**2, w**2, w**4]))


def test_nested_loops_have_gradients(exe):
    inner_weight, outer_weight = parameter("a", doubles(3)), parameter("b", doubles(3, seed=1))

    def outer(i, x):
        _, x = layers.while_loop(
            lambda j, y: j < i, lambda j, y: (j + 1, layers.tanh(y * inner_weight)), [count(), x]
        )
        return i + 1, x + outer_weight

    _, out = layers.while_loop(lambda i, x: i < 3, outer, [count(), layers.ones([3], "float64")])
    check_gradients(exe, layers.reduce_sum(out * out), [{}])


def test_arrays_carry_a_recurrence_and_its_gradient(exe):
    x = fluid.data("x", [None, 2, 3], "float64")
    steps, i = layers.shape(x)[0].astype("int64"), count()
    states = layers.array_write(layers.fc(x[0], 3), i)
    going = i < steps
    with layers.While(going).block():
        state = layers.fc([x[i], layers.array_read(states, i)], 3, act="tanh")
        layers.array_write(state, layers.increment(i), states)
        layers.less_than(i, steps, cond=going)
    last = layers.array_read(states, layers.array_length(states) - 1)
    loss = layers.mean(last * layers.array_read(states, count(1)))
    check_gradients(exe, loss, [{"x": doubles(steps, 2, 3)} for steps in (1, 4)])
    every, final = exe.run(feed={"x": doubles(4, 2, 3)}, fetch_list=[states, last])
    assert len(every) == 5
    assert_array_equal(every[-1], final)


def test_an_array_as_a_loop_variable_starts_empty_in_each_run(exe):
    steps = fluid.data("steps", [1], "int64")
    _, squares = layers.while_loop(
        lambda i, array: i < steps,
        lambda i, array: (i + 1, layers.array_write(i * i, i, array)),
        [count(), layers.create_array("int64")],
    )
    for given, expected in [(3, [0, 1, 4]), (2, [0, 1]), (0, [])]:
        assert exe.run(feed={"steps": given}, fetch_list=[squares]) == [expected]


def test_a_loop_updates_persistables_and_clones_for_test(exe):
    x = layers.assign(doubles(4, 2))
    body = lambda i: (layers.batch_norm(x, momentum=0.5, moving_mean_name="mean"), i + 1)[1]  # noqa: E731
    layers.while_loop(lambda i: i < 2, body, [count()])
    start(exe)
    exe.run()
    exe.run(fluid.default_main_program().clone(for_test=True))
    assert_allclose(value_of("mean"), 0.75 * doubles(4, 2).mean(0))


def test_a_training_loop_survives_serialization_and_cloning(exe):
    weight = parameter("w", np.array([0.5]))
    _, power = layers.while_loop(
        lambda i, p: i < 2, lambda i, p: (i + 1, p * weight), [count(), weight]
    )
    fluid.optimizer.SGD(0.25).minimize(power)
    program = fluid.Program.parse_from_string(fluid.default_main_program().serialize_to_string())
    start(exe)
    assert exe.run(program.clone(for_test=True), fetch_list=[power]) == [0.125]
    exe.run(program)
    assert value_of("w") == 0.5 - 0.25 * 0.75


def test_sparse_embeddings_in_a_loop(exe):
    def body(i, total):
        rows = layers.embedding(layers.reshape(i, [1, 1]), [4, 2], True, dtype="float64")
        return i + 1, layers.tanh(total + rows)

    _, total = layers.while_loop(
        lambda i, total: i < 3, body, [count(), layers.zeros([1, 2], "float64")]
    )
    check_gradients(exe, layers.mean(total), [{}])


def test_dropout_draws_anew_in_each_pass_and_its_gradient_agrees(exe):
    weight = parameter("w", np.ones(200))
    _, total = layers.while_loop(
        lambda i, total: i < 2,
        lambda i, total: (i + 1, total + layers.dropout(weight, 0.5)),
        [count(), layers.zeros([200], "float64")],
    )
    fluid.append_backward(layers.reduce_sum(total))
    start(exe)
    kept, grad = exe.run(fetch_list=[total, "w@GRAD"])
    assert set(kept) == {0, 1, 2}
    assert_array_equal(kept, grad)


def test_a_loop_that_never_writes_its_condition_raises(exe):
    i = count()
    with layers.While(i < 3).block():
        layers.increment(i)
    with pytest.raises(ValueError, match=r"(?s)op 'while'.*never end.*test_control_flow.py"):
        exe.run(fetch_list=[i])


def test_reading_beyond_an_array_raises(exe):
    element = layers.array_read(layers.array_write(count(), count()), count(4))
    with pytest.raises(IndexError, match=r"op 'read_from_array'.*element 4 of an array of 1"):
        exe.run(fetch_list=[element])


def test_bad_loops(exe):
    with pytest.raises(TypeError, match="must be a bool Variable"):
        layers.While(count())
    with pytest.raises(ValueError, match="one element"):
        layers.While(layers.zeros([2], "bool"))
    with pytest.raises(ValueError, match="while_loop: a pass must give the like of its state"):
        layers.while_loop(lambda i: i < 1, lambda i: (i, i), [count()])
    with pytest.raises(TypeError, match=r"int64.*float32"):
        layers.while_loop(lambda i: i < 1, lambda i: i + 0.5, [count()])
    assert fluid.default_main_program().current_block().idx == 0
