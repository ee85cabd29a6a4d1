"""Secure layers, optimizers and the rewrite, beside the plain programs that they stand for."""

import numpy as np
import pytest

from oarlock import fluid, mpc
from oarlock.fluid import layers

random = np.random.default_rng(3)


def secrets_of(parties, program):
    return {
        parameter.name: mpc.reconstruct(
            [np.array(scope.var(parameter.name).get_tensor()) for scope in parties.scopes]
        )
        for parameter in program.all_parameters()
    }


def assert_parameters_agree(parties, program, atol):
    secrets = secrets_of(parties, program)
    assert secrets
    for name, secret in secrets.items():
        plain = np.array(fluid.global_scope().var(name).get_tensor())
        np.testing.assert_allclose(secret, plain, atol=atol, err_msg=name)


def network(layers, image, label):
    features = layers.conv2d(image, 4, 3, padding="SAME", bias_attr=False, name="conv")
    features = layers.batch_norm(features, act="tanh", epsilon=1e-4, name="norm")
    features = layers.pool2d(features, 2, "avg", 2)
    logits = layers.fc(layers.fc(features, 8, act="sigmoid", name="hidden"), 3, name="logits")
    return layers.mean(layers.softmax_with_cross_entropy(logits, label))


def batches(count):
    for _ in range(count):
        image = random.standard_normal((8, 2, 4, 4)).astype("float32")
        yield {"image": image, "label": random.integers(0, 3, (8, 1))}


RULES = {
    "SGD": lambda module: module.SGD(0.1),
    "decayed": lambda module: module.SGD(0.1, regularization=fluid.regularizer.L2Decay(0.1)),
    "Adam": lambda module: module.Adam(0.01, epsilon=1e-2),
    "scheduled": lambda module: module.SGD(layers.exponential_decay(0.2, 2, 0.5)),
}


def plain_training(exe, rule):
    loss = network(
        layers, fluid.data("image", [-1, 2, 4, 4]), fluid.data("label", [-1, 1], "int64")
    )
    RULES[rule](fluid.optimizer).minimize(loss)
    exe.run(fluid.default_startup_program())
    return loss


def train_both(exe, loss, parties, secure, secure_loss):
    for feed in batches(6):
        (plain,), (secret,) = (
            exe.run(feed=feed, fetch_list=[loss]),
            parties.run(secure, feed, [secure_loss]),
        )
        np.testing.assert_allclose(secret, plain, atol=2e-3)
    assert_parameters_agree(parties, secure, atol=2e-3)


@pytest.mark.parametrize("rule", RULES)
def test_secure_layers_train_as_plain_ones_do(exe, rule):
    with fluid.unique_name.guard():
        loss = plain_training(exe, rule)
    secure, startup, parties = fluid.Program(), fluid.Program(), mpc.Simulation()
    with fluid.program_guard(secure, startup), fluid.unique_name.guard():
        secure_loss = network(
            mpc.layers, mpc.data("image", [-1, 2, 4, 4]), mpc.data("label", [-1, 1])
        )
        RULES[rule](mpc.optimizer).minimize(secure_loss)
    parties.run(startup)
    for name, value in secrets_of(parties, secure).items():
        fluid.global_scope().var(name).get_tensor().set(value.astype("float32"))
    train_both(exe, loss, parties, secure, secure_loss)


@pytest.mark.parametrize("rule", ["SGD", "Adam", "scheduled"])
def test_a_rewritten_program_takes_over_in_the_middle_of_training(exe, rule):
    loss = plain_training(exe, rule)
    for feed in batches(3):
        exe.run(feed=feed)
    secure, parties = mpc.rewrite(fluid.default_main_program()), mpc.Simulation()
    parties.deal(secure)
    train_both(exe, loss, parties, secure, loss)


PLAIN = {
    "reshape": lambda x: layers.reshape(x, [0, -1, 2]),
    "flatten": lambda x: layers.flatten(x, 2),
    "squeeze": lambda x: layers.squeeze(layers.unsqueeze(x, [0, 2]), [2]),
    "transpose": lambda x: layers.transpose(x, [2, 0, 1]),
    "concat": lambda x: layers.concat([x, x * 2], 0),
    "split": lambda x: layers.split(x, 2, 1)[1],
    "stack": lambda x: layers.stack([x, -x], -1),
    "slice": lambda x: x[1:, 2],
    "element": lambda x: x[1, 2, 3],
    "reduce_sum": lambda x: layers.reduce_sum(x, [0, -1], keep_dim=True),
    "total": layers.reduce_sum,
    "reduce_mean": lambda x: layers.reduce_mean(x, 1),
    "mean_of_all": layers.reduce_mean,
    "softmax": lambda x: layers.softmax(x, axis=1),
    "dropout": lambda x: layers.dropout(x, 0.3, is_test=True),
    "constant": lambda x: (x + np.arange(6, dtype="float32")) * x,
    "sums": lambda x: layers.sums([x, layers.square(x), layers.relu(x)]),
    "matmul": lambda x: layers.matmul(
        x, layers.create_parameter([5, 6], "float32"), False, True, 0.5
    ),
    "square_error": lambda x: layers.square_error_cost(x, layers.tanh(x)),
    "sigmoid_loss": lambda x: layers.sigmoid_cross_entropy_with_logits(x, layers.sigmoid(x * 2)),
    "depthwise": lambda x: layers.conv2d(
        layers.reshape(x, [0, 4, 2, 3]), 4, 2, groups=4, use_cudnn=False
    ),
    "cross_entropy": lambda x: layers.cross_entropy(layers.softmax(x), layers.softmax(-x), True),
}


@pytest.mark.parametrize("name", PLAIN)
def test_a_model_gives_the_same_rewritten_encrypted_and_decrypted(exe, tmp_path, name):
    result = PLAIN[name](fluid.data("x", [-1, 4, 6]))
    exe.run(fluid.default_startup_program())
    feed = {"x": random.standard_normal((3, 4, 6)).astype("float32")}
    (expected,) = exe.run(feed=feed, fetch_list=[result])
    program, parties = fluid.default_main_program(), mpc.Simulation()
    parties.deal(secure := mpc.rewrite(program, [result]))
    (secret,) = parties.run(secure, feed, [result])
    assert secret.shape == expected.shape
    np.testing.assert_allclose(secret, expected, atol=1e-3)

    mpc.data_utils.aby3.encrypt_model(program, tmp_path, targets=[result])
    mpc.data_utils.aby3.decrypt_model(tmp_path, tmp_path / "plain")
    with fluid.scope_guard(fluid.Scope()):
        restored, feeds, targets = fluid.io.load_inference_model(tmp_path / "plain", exe)
        assert feeds == ["x"]
        (again,) = exe.run(restored, feed, targets)
    assert again.shape == expected.shape
    np.testing.assert_allclose(again, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: layers.exp(layers.abs(x)), "no secure form: abs, exp"),
        (
            lambda x: layers.sums([total := layers.zeros(x.shape, "float32"), x], total),
            "both a constant and a secret",
        ),
        (lambda x: layers.increment(x[0, 0, 0, :1], in_place=False), "increment"),
        (
            lambda x: [fluid.optimizer.SGD(1).minimize(layers.mean(layers.fc(x, 1))) for _ in "ab"],
            "several backward",
        ),
        (lambda x: layers.dropout(x, 0.5), "'dropout' with is_test=False"),
        (lambda x: layers.adaptive_pool2d(x, 2), "'pool2d' with adaptive=True"),
        (lambda x: layers.cross_entropy(x, x, True), "no softmax"),
        (lambda x: layers.cond(layers.mean(x) > 0, lambda: x, lambda: -x), "one block"),
        (
            lambda x: fluid.optimizer.Momentum(1, 0.9).minimize(layers.mean(layers.fc(x, 1))),
            "momentum",
        ),
    ],
)
def test_what_has_no_secure_form_is_named(exe, build, message):
    build(fluid.data("x", [2, 3, 4, 4]))
    with pytest.raises(NotImplementedError, match=message):
        mpc.rewrite(fluid.default_main_program())


def test_pythons_operators_append_secure_ops(exe):
    x, y = mpc.data("x", [5]), mpc.data("y", [5])
    a, b = random.standard_normal((2, 5))
    results = [
        2 - x * y / 4 + 1.5 * (x - y),
        -x[:, 1:3] * y[:, :2],
        x > 0.25,
        x <= fluid.data("z", [5]),
    ]
    feed = {"x": a, "y": b, "z": b.astype("float32")}
    values = mpc.Simulation().run(fluid.default_main_program(), feed, results)
    for value, expected in zip(
        values, [2 - a * b / 4 + 1.5 * (a - b), -a[1:3] * b[:2], a > 0.25, a <= b]
    ):
        np.testing.assert_allclose(value, expected, atol=2e-4)
    with pytest.raises(NotImplementedError, match="holds shares"):
        x / y


def test_gradients_pass_through_plain_ops_that_move_words(exe):
    x = mpc.data("x", [3, 4])
    x.stop_gradient = False
    moved = layers.transpose(layers.concat([x, mpc.layers.reshape(x, [2, 3, 4])], 1), [0, 2, 1])
    total = mpc.layers.reduce_sum(mpc.layers.square(layers.slice(moved, [2], [0], [4])))
    (gradient,) = fluid.gradients(total, x)
    values = random.standard_normal((3, 4))
    (found,) = mpc.Simulation().run(fluid.default_main_program(), {"x": values}, [gradient])
    np.testing.assert_allclose(found, values * [[4], [2], [2]], atol=2e-4)


def test_a_plain_op_that_would_garble_shares_is_refused(exe):
    loss = mpc.layers.mean(layers.abs(mpc.layers.fc(mpc.data("x", [3, 4]), 2)))
    with pytest.raises(ValueError, match=r"the plain op 'abs' reads 'fc_0.tmp_1', which holds"):
        mpc.optimizer.SGD(0.1).minimize(loss)


def test_plain_integers_still_have_no_gradient(exe):
    x = fluid.data("x", [1], "int64")
    with pytest.raises(TypeError, match="expected a floating-point variable"):
        fluid.gradients(x + x, x)


def test_initializers_give_secrets_or_a_partys_own_words(exe):
    values = random.standard_normal((2, 3))
    constant, array = fluid.initializer.Constant, mpc.initializer.NumpyArrayInitializer
    chosen = [constant(0.75), constant(21845), array(values), array(mpc.OpTest.lazy_share(values))]
    for index, initializer in enumerate(chosen):
        mpc.layers.create_mpc_parameter(
            [2, 3], "int64", f"p{index}", default_initializer=initializer
        )
    (parties := mpc.Simulation()).run(fluid.default_startup_program())
    secrets = secrets_of(parties, fluid.default_main_program())
    for index, expected in enumerate([0.75, 1, values, values]):
        np.testing.assert_allclose(secrets[f"p{index}"], expected, atol=1e-4)


def test_sequences_and_embeddings_learn(exe):
    steps = mpc.data("steps", [-1, 6], lod_level=1)
    hidden = mpc.layers.dynamic_gru(steps, 2, candidate_activation="tanh")
    wanted = mpc.input.embedding(mpc.data("ids", [-1, 3]), [3, 2])
    loss = mpc.layers.mean(
        mpc.layers.square_error_cost(layers.transpose(hidden, [1, 0, 2]), wanted)
    )
    mpc.optimizer.SGD(1.0).minimize(loss)
    sequences = fluid.create_lod_tensor(random.standard_normal((5, 6)), [[2, 3]], fluid.CPUPlace())
    feed, parties = {"steps": sequences, "ids": np.eye(3)[[0, 1, 2, 0, 1]]}, mpc.Simulation()
    parties.run(fluid.default_startup_program())
    results = [parties.run(fluid.default_main_program(), feed, [loss, hidden]) for _ in range(12)]
    assert results[-1][0] < results[0][0] / 2 and results[0][1].shape == (5, 2)


def test_metrics_add_up_over_batches(exe):
    metrics = mpc.layers.precision_recall(mpc.data("scores", [4]), mpc.data("labels", [4]))
    (parties := mpc.Simulation()).run(fluid.default_startup_program())
    for labels in ([1, 1, 0, 0], [1, 0, 1, 1]):
        feed = {"scores": np.array([0.9, 0.8, 0.2, 0.1]), "labels": np.array(labels)}
        batch, total = parties.run(fluid.default_main_program(), feed, metrics)
    np.testing.assert_allclose(batch / 2**16, [1 / 2, 1 / 3, 2 / 5], atol=1e-4)
    np.testing.assert_allclose(total / 2**16, [3 / 4, 3 / 5, 2 / 3], atol=1e-4)


def test_owners_statistics_are_joined(exe):
    rows = [mpc.data(name, [2, 1]) for name in ("low", "high", "mean")]
    results = mpc.layers.mean_normalize(*rows, mpc.data("count", [2]))
    feed = {"low": [[-1], [2]], "high": [[3], [9]], "mean": [[1], [5]], "count": [30, 10]}
    found = mpc.Simulation().run(fluid.default_main_program(), feed, results)
    np.testing.assert_allclose(found, [[10], [2]], atol=1e-4)


def test_layers_refuse_what_is_not_shares(exe):
    with pytest.raises(TypeError, match="shares are int64, but got 'float32'"):
        mpc.data("x", [3], "float32")
    with pytest.raises(TypeError, match="fc: the input must hold shares"):
        mpc.layers.fc(fluid.data("x", [2, 3]), 1)
    x = mpc.data("y", [3, 4])
    with pytest.raises(ValueError, match="must begin with 2"):
        mpc.layers.reshape(x, [4, 6])
    with pytest.raises(ValueError, match="after the first"):
        mpc.layers.reduce_sum(x, -3)


def test_sequences_and_revealed_values_are_not_taken_for_shares(exe):
    with pytest.raises(TypeError, match="must have its shares first"):
        mpc.layers.relu(mpc.data("steps", [-1, 3], lod_level=1))
    x = mpc.data("x", [2, 3])
    with pytest.raises(TypeError, match="is public"):
        x * (x > 0)


def test_the_gradient_of_a_large_mean_is_right_on_average(exe):
    (x := mpc.data("x", [100_000])).stop_gradient = False
    gradient = fluid.gradients(mpc.layers.mean(x), x)
    (found,) = mpc.Simulation().run(fluid.default_main_program(), {"x": np.ones(100_000)}, gradient)
    assert found.sum() == pytest.approx(1, abs=0.02)


def test_the_rewrite_stops_gradients_where_the_plain_program_does(exe, tmp_path):
    first = layers.fc(fluid.data("image", [-1, 2, 4, 4]), 3)
    side = layers.square(first)
    label = fluid.data("label", [-1, 1], "int64")
    loss = layers.mean(layers.softmax_with_cross_entropy(first + side, label))
    fluid.optimizer.SGD(0.01).minimize(loss, no_grad_set=[side])
    exe.run(fluid.default_startup_program())
    secure, parties = mpc.rewrite(fluid.default_main_program()), mpc.Simulation()
    parties.deal(secure)
    train_both(exe, loss, parties, secure, loss)

    mpc.data_utils.aby3.encrypt_model(fluid.default_main_program(), tmp_path)
    mpc.data_utils.aby3.decrypt_model(tmp_path, tmp_path / "plain")
    feed = next(batches(1))
    with fluid.scope_guard(fluid.Scope()):
        restored, _, targets = fluid.io.load_inference_model(tmp_path / "plain", exe)
        (again,) = exe.run(restored, feed, targets)
    np.testing.assert_allclose(again, exe.run(feed=feed, fetch_list=[loss])[0], atol=1e-3)
