"""Shares of arrays, data sets and models."""

import numpy as np
import pytest

from oarlock import fluid, mpc

aby3 = mpc.data_utils.get_datautils("aby3")


def parts(words):
    return [aby3.get_shares(words, role) for role in range(3)]


@pytest.mark.parametrize(
    "value", [1.5, [], [[-(2.0**45), 2**-16]], np.arange(3, dtype="uint8"), [True]]
)
def test_shares_come_back_whole(value):
    secret = aby3.reconstruct(parts(aby3.make_shares(value)))
    np.testing.assert_array_equal(secret, np.asarray(value, float), strict=True)


def test_a_number_is_cut_towards_zero():
    assert aby3.decrypt(aby3.encrypt(-0.1)) == -6553 / 2**16


@pytest.mark.parametrize("value", [2.0**46, -1e30, np.inf, np.nan, 2**62])
def test_a_value_outside_the_range_is_refused(value):
    with pytest.raises(ValueError, match=r"between -2\^46 and 2\^46"):
        aby3.make_shares([0, value])


def test_shares_that_disagree_are_noticed():
    shares = parts(aby3.make_shares(np.zeros((2, 3))))
    shares[1][1, 0, 2] += 1
    with pytest.raises(ValueError, match=r"parties 1 and 2 .* 1 of 6 elements, first at \[0, 2\]"):
        aby3.reconstruct(shares)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda words: aby3.get_shares(words, 3), "0, 1 or 2"),
        (lambda words: aby3.get_shares(words[:2], 0), r"shape \[3, ...\]"),
        (lambda words: aby3.reconstruct(parts(words)[:2]), r"shape \[3, 2, ...\]"),
        (lambda words: aby3.reconstruct(parts(words)[::-1]), "disagree"),
        (lambda words: aby3.reconstruct(np.array(parts(words), float)), "must be int64"),
        (lambda words: aby3.make_shares(["1"]), "only real numbers"),
        (lambda words: mpc.data_utils.get_datautils("spdz"), "the only protocol"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(aby3.make_shares([1.0, 2.0]))


def test_a_data_set_goes_through_three_files(tmp_path):
    rows, name = np.arange(30.0).reshape(5, 2, 3), tmp_path / "größe 1"
    aby3.save_shares(lambda: map(aby3.make_shares, rows), name)
    assert (tmp_path / "größe 1.part2").stat().st_size == 30 * 2 * 8
    readers = [aby3.batch(aby3.load_shares(name, role, (2, 3)), 2)() for role in range(3)]
    batches = [aby3.reconstruct(shares) for shares in zip(*readers)]
    assert [len(batch) for batch in batches] == [2, 2, 1]
    np.testing.assert_array_equal(np.concatenate(batches), rows)
    with pytest.raises(
        ValueError, match=r"part0 must hold shares of shape \[2, 7\].* has 480 bytes"
    ):
        next(aby3.load_shares(name, 0, [7])())

    with pytest.raises(ValueError, match="fixed-point"):
        aby3.save_shares(lambda: map(aby3.make_shares, [1.0, np.nan]), name)
    assert [file.stat().st_size for file in tmp_path.iterdir()] == [480] * 3


def test_a_model_is_encrypted_trained_further_and_decrypted(exe, tmp_path):
    x, y = fluid.data("x", [-1, 3]), fluid.data("y", [-1, 1])
    prediction = fluid.layers.fc(x, 1, name="line")
    fluid.optimizer.SGD(0.2).minimize(
        fluid.layers.mean(fluid.layers.square_error_cost(prediction, y))
    )
    exe.run(fluid.default_startup_program())
    aby3.encrypt_model(fluid.default_main_program(), tmp_path / "dealt")
    rows = np.random.default_rng(0).standard_normal((32, 3)).astype("float32")
    feed = {"x": rows, "y": rows @ np.float32([[1], [-2], [0.5]])}
    parties, programs = mpc.Simulation(), []
    for role, scope in enumerate(parties.scopes):
        with fluid.scope_guard(scope), fluid.program_guard(fluid.Program()):
            programs.append(aby3.load_mpc_model(exe, tmp_path / f"dealt/model_share_{role}"))
            assert fluid.default_main_program() is programs[-1]
    for _ in range(40):
        parties.run(programs[0], feed)
    for role, scope in enumerate(parties.scopes):
        with fluid.scope_guard(scope):
            aby3.save_trainable_model(
                exe, tmp_path / f"trained/model_share_{role}", "m", programs[role]
            )
    aby3.decrypt_model(tmp_path / "trained", tmp_path / "plain", "m")
    program, feeds, targets = fluid.io.load_inference_model(tmp_path / "plain", exe)
    assert feeds == ["x", "y"] and exe.run(program, feed, targets)[0] < 1e-3

    weight = "model_share_1/line.w_0"
    (tmp_path / "trained" / weight).write_bytes((tmp_path / "dealt" / weight).read_bytes())
    with pytest.raises(ValueError, match=r"cannot reconstruct 'line.w_0' from .*disagree"):
        aby3.decrypt_model(tmp_path / "trained", tmp_path / "plain", "m")
