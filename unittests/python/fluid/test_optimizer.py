import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fluid_support import op_types, parameter, random, start, tensor_of, value_of
from oarlock import fluid
from oarlock.fluid import layers, optimizer
from oarlock.fluid.regularizer import L1Decay, L2Decay

START = np.array([1.0, -2.0, 0.0])


def sgd():
    return lambda grad: grad


def momentum(nesterov):
    velocity = 0

    def direction(grad):
        nonlocal velocity
        velocity = 0.8 * velocity + grad
        return grad + 0.8 * velocity if nesterov else velocity

    return direction


def adam():
    first = second = step = 0

    def direction(grad):
        nonlocal first, second, step
        first, second, step = 0.8 * first + 0.2 * grad, 0.9 * second + 0.1 * grad**2, step + 1
        return first / (1 - 0.8**step) / (np.sqrt(second / (1 - 0.9**step)) + 1e-8)

    return direction


RULES = {
    "sgd": (lambda **more: optimizer.SGD(0.1, **more), sgd),
    "momentum": (lambda **more: optimizer.Momentum(0.1, 0.8, **more), lambda: momentum(False)),
    "nesterov": (
        lambda **more: optimizer.Momentum(0.1, 0.8, use_nesterov=True, **more),
        lambda: momentum(True),
    ),
    "adam": (lambda **more: optimizer.Adam(0.1, 0.8, 0.9, **more), adam),
}
DECAYS = {
    "none": (None, lambda w: 0),
    "l1": (L1Decay(0.3), lambda w: 0.3 * np.sign(w)),
    "l2": (L2Decay(0.3), lambda w: 0.3 * w),
}


@pytest.mark.parametrize("decay", DECAYS)
@pytest.mark.parametrize("rule", RULES)
def test_steps_match_numpy(exe, rule, decay):
    (make, reference), (regularizer, penalty) = RULES[rule], DECAYS[decay]
    make(regularization=regularizer).minimize(layers.reduce_sum(layers.exp(parameter("w", START))))
    start(exe)
    expected, direction = START, reference()
    for _ in range(5):
        exe.run()
        expected = expected - 0.1 * direction(np.exp(expected) + penalty(expected))
        assert_allclose(value_of("w"), expected, 1e-6)


def test_a_parameter_s_own_settings_win(exe):
    one = fluid.initializer.Constant(1)
    attrs = [
        fluid.ParamAttr("plain", one),
        fluid.ParamAttr("own", one, learning_rate=2, regularizer=L2Decay(3)),
        fluid.ParamAttr("frozen", one, trainable=False),
        fluid.ParamAttr("unlisted", one),
    ]
    loss = layers.sums([layers.create_parameter([1], "float32", attr=attr) for attr in attrs])
    updates, pairs = optimizer.SGD(0.125, regularization=L2Decay(1)).minimize(
        loss, parameter_list=["plain", "own", "frozen"]
    )
    assert [op.input("Param") for op in updates] == [["own"], ["plain"]] and len(pairs) == 2
    assert op_types(loss.block.program.clone(for_test=True)) == ["sum"]
    start(exe)
    exe.run()
    assert [value_of(attr.name) for attr in attrs] == [0.75, 0, 1, 1]


def test_the_rate_can_be_set_in_the_scope(exe):
    optimizer.SGD(1.0).minimize(layers.reduce_sum(parameter("w", START)))
    start(exe)
    exe.run()
    tensor_of("learning_rate_0").set(np.array([0.25], "float32"))
    exe.run()
    assert_array_equal(value_of("w"), START - 1.25)


def test_the_rate_can_be_a_variable(exe):
    rate = fluid.data("rate", [1])
    optimizer.SGD(rate * 2).minimize(layers.reduce_sum(parameter("w", START)))
    start(exe)
    exe.run(feed={"rate": 0.25})
    assert_array_equal(value_of("w"), START - 0.5)


def test_one_optimizer_serves_two_programs(exe):
    losses = []
    for name in "ab":
        with fluid.program_guard(fluid.Program()):
            losses.append(layers.reduce_sum(parameter(name, START) + parameter("shared", START)))
    rule = optimizer.Momentum(1.0, 0.5)
    for loss in losses:
        rule.minimize(loss)
    assert op_types() == []
    start(exe)
    for loss in losses:
        exe.run(loss.block.program)
    assert_array_equal([value_of(name) for name in ("a", "b", "shared")], START - [[1], [1], [2.5]])


@pytest.mark.parametrize("decay", ["none", "l2"])
@pytest.mark.parametrize("uses", [1, 2])
@pytest.mark.parametrize("rule", RULES)
def test_sparse_embeddings_train_like_dense_ones(exe, rule, uses, decay):
    ids = fluid.data("ids", [None, 1], "int64")
    for name in ("sparse", "dense"):
        attr = fluid.ParamAttr(name, fluid.initializer.NumpyArrayInitializer(random(9, 3)))
        rows = [
            layers.embedding(ids + shift, [9, 3], name == "sparse", padding_idx=1, param_attr=attr)
            for shift in range(uses)
        ]
        loss = layers.mean(layers.square(layers.sums(rows)))
        RULES[rule][0](regularization=DECAYS[decay][0]).minimize(loss)
    assert loss.block.var("sparse@GRAD").type == fluid.core.VarDesc.VarType.SELECTED_ROWS
    start(exe)
    for batch in ([0, 2, 2], [1, 7], [2, 3, 4, 0]):
        sparse, dense = exe.run(
            feed={"ids": np.array(batch)[:, None]}, fetch_list=["sparse@GRAD", "dense@GRAD"]
        )
        assert_allclose(sparse, dense, atol=1e-6)
    assert_allclose(value_of("sparse"), value_of("dense"), atol=1e-6)
    assert (value_of("sparse")[2] != random(9, 3)[2]).all()


def test_lazy_adam_moves_only_the_rows_in_use(exe):
    rows = layers.embedding(fluid.data("ids", [1, 1], "int64"), [3, 2], True, param_attr="table")
    optimizer.Adam(0.1, lazy_mode=True).minimize(layers.mean(rows))
    start(exe)
    exe.run(feed={"ids": [[0]]})
    before = value_of("table")
    (grad,) = exe.run(feed={"ids": [[2]]}, fetch_list=["table@GRAD"], return_numpy=False)
    assert (grad.rows(), grad.height()) == ([2], 3)
    assert (value_of("table") != before).all(1).tolist() == [False, False, True]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_halves_keep_their_state_in_float32(exe, dtype):
    weight = layers.create_parameter(
        [2], dtype, "w", default_initializer=fluid.initializer.Constant(1)
    )
    optimizer.Adam(0.25).minimize(layers.reduce_sum(weight * 1e-3))
    start(exe)
    exe.run()
    assert value_of("w").tolist() == [0.75, 0.75] and value_of("w_moment2_0").dtype == "float32"


def test_bad_arguments(exe):
    with pytest.raises(TypeError, match="grad_clip"):
        optimizer.SGD(0.1, grad_clip=object())
    with pytest.raises(TypeError, match=r"learning_rate.*'0.1'"):
        optimizer.SGD("0.1")
    with pytest.raises(ValueError, match="beta1"):
        optimizer.Adam(beta2=1)
    with pytest.raises(ValueError, match="no trainable parameter"):
        optimizer.SGD(0.1).minimize(fluid.data("x", [1]))
