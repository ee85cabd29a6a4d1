"""What one party receives is uniform whatever the secret, and new in each run."""

import shutil
import subprocess

import numpy as np
import pytest

import oarlock
from oarlock import _core, fluid, mpc
from oarlock.mpc._link import Link

SIZE = 4096
SECRETS = {"zero": 0.0, "one": 1.0, "negative": -3.25, "huge": 30000.0}
NETWORKS = {
    "share": lambda x: mpc.layers.share(fluid.data("plain", [1, 1, 64, 64], "float64"), 1),
    "product": lambda x: x * x,
    "scale": lambda x: x * 0.3,
    "relu": mpc.layers.relu,
    "max_pool": lambda x: mpc.layers.pool2d(x, [1, 2], pool_stride=[1, 2]),
    "sigmoid": mpc.layers.sigmoid,
    "softmax": lambda x: mpc.layers.softmax(mpc.layers.reshape(x, [2, -1, 2])),
}


@pytest.fixture
def received(monkeypatch):
    """For each party, the messages that have words, but for the seeds."""
    messages, receive = [[], [], []], Link._receive

    def recording(self, peer, channel, expected, deadline):
        words = receive(self, peer, channel, expected, deadline)
        if words.size and expected.step != "the seeds":
            messages[self.role].append(words)
        return words

    monkeypatch.setattr(Link, "_receive", recording)
    return messages


def run_on(secret, output):
    """All of the secret is in word 0, so whatever is random comes from the protocol."""
    plain = np.full((1, 1, 64, 64), secret)
    words = np.stack([plain * 2**16, 0 * plain, 0 * plain]).astype("int64")

    def play(role):
        feed = {"x": mpc.get_shares(words, role), "plain": plain}
        feed = {k: v for k, v in feed.items() if output.block.has_var(k)}
        return fluid.Executor().run(feed=feed, fetch_list=[output], scope=fluid.Scope())[0]

    return mpc.Simulation().each(play)


def unevenness(words):
    """The worst deviation, in standard ones, of the count of a bit and of the bytes' chi-square."""
    octets = words.ravel().view("uint8")
    ones = np.unpackbits(octets.reshape(-1, 8), axis=1).sum(0)
    of_bits = np.abs(ones - words.size / 2).max() / np.sqrt(words.size / 4)
    expected = octets.size / 256
    chi_square = ((np.bincount(octets, minlength=256) - expected) ** 2 / expected).sum()
    return max(of_bits, (chi_square - 255) / np.sqrt(510) / 1.5)


# A sound message exceeds it once in 10^10 times.
LIMIT = 7.5


@pytest.mark.parametrize("secret", SECRETS)
@pytest.mark.parametrize("network", NETWORKS)
def test_every_message_is_uniform_and_fresh(exe, received, network, secret):
    output = NETWORKS[network](mpc.data("x", [1, 1, 64, 64]))
    results = [run_on(SECRETS[secret], output) for _ in range(2)]
    assert sum(map(len, received)) >= 4
    for messages in received:
        first, second = messages[: len(messages) // 2], messages[len(messages) // 2 :]
        for one, other in zip(first, second):
            assert (one != other).all()
        assert all(unevenness(words) < LIMIT for words in messages if words.size >= 1024)
        if messages:
            assert unevenness(np.concatenate(messages)) < LIMIT
    for one, other in zip(*results):
        assert (one != other).all() and unevenness(one) < LIMIT


@pytest.mark.parametrize("secret", SECRETS)
@pytest.mark.parametrize("role", [0, 1])
def test_the_sum_that_truncation_opens_is_uniform_too(exe, monkeypatch, role, secret):
    """A mask of fewer than 64 bits would pass for each message alone, but not here."""
    opened, exchange = [], Link.exchange

    def recording(self, step, history, outgoing, incoming):
        exchange(self, step, history, outgoing, incoming)
        if self.role == role and all(words is not None for words in incoming):
            own = next(words for words in outgoing if words is not None)
            opened.append(own + incoming[0][:SIZE] + incoming[1][:SIZE])

    monkeypatch.setattr(Link, "exchange", recording)
    x = mpc.data("x", [1, 1, 64, 64])
    run_on(SECRETS[secret], x * x)
    (total,) = opened
    assert unevenness(total) < LIMIT
    assert unevenness(total ^ (total << np.uint64(1))) < LIMIT


def test_the_measure_notices_a_short_mask_and_a_stuck_bit():
    words = mpc.make_shares(np.zeros(SIZE))[0]
    assert unevenness(words) < LIMIT
    assert unevenness(words | 1 << 20) > LIMIT
    short = (words >> 1).view("uint64")
    assert unevenness(short ^ (short << np.uint64(1))) > LIMIT


def test_only_the_revealing_ops_open_a_secret(exe):
    x, label = mpc.data("x", [4, 1, 4, 4]), mpc.data("label", [4, 1])
    features = mpc.layers.batch_norm(mpc.layers.conv2d(x, 2, 3, act="tanh"), act="relu")
    logits = mpc.layers.fc(mpc.layers.pool2d(features, 2), 3)
    loss = mpc.layers.mean(mpc.layers.softmax_with_cross_entropy(logits, label))
    mpc.optimizer.Adam().minimize(loss)
    revealed, parties = mpc.layers.reveal(loss), mpc.Simulation()
    parties.run(fluid.default_startup_program())

    def openings(target):
        feed = {"x": np.ones((4, 1, 4, 4)), "label": np.ones((4, 1))}
        parties.run(fluid.default_main_program(), feed, [target])
        return [k.op_type for k in parties._executors[0].last_kernels() if "mpc_open" in k.name]

    assert openings(loss) == []
    assert openings(revealed) == ["mpc_reveal"]


def test_a_refused_value_is_not_told_to_the_others(exe):
    shares = mpc.layers.share(fluid.data("x", [1], "float64"))

    def play(role):
        with pytest.raises((ValueError, RuntimeError)) as failure:
            fluid.Executor().run(feed={"x": np.array([1.25e20 * (role == 0)])}, fetch_list=[shares])
        return str(failure.value)

    owner, *others = mpc.Simulation().each(play)
    assert "between -2^46 and 2^46, but got 1.25e+20" in owner
    assert all("has failed in mpc_share" in text and "1.25" not in text for text in others)


def test_truncation_has_no_bias(exe):
    x = mpc.data("x", [100_000])
    feed = {"x": np.repeat([3, -3], 50_000) / 2**16}
    (result,) = mpc.Simulation().run(fluid.default_main_program(), feed, [x * 0.125])
    for part, sign in zip(np.split(result * 2**16, 2), (1, -1)):
        assert set(part) == {0, sign}
        assert part.mean() == pytest.approx(sign * 3 / 8, abs=0.015)


@pytest.mark.skipif(not shutil.which("openssl"), reason="there is no openssl command")
def test_the_generator_is_aes_in_counter_mode():
    seed = bytes(range(16))
    command = ["openssl", "enc", "-aes-128-ctr", "-K", seed.hex(), "-iv", "00" * 16]
    expected = subprocess.run(command, input=bytes(8 * 3001), capture_output=True, check=True)
    assert _core.keystream(seed, [3001]).tobytes() == expected.stdout


def test_no_seed_of_the_users_makes_shares_repeat(exe):
    def shares():
        oarlock.seed(5)
        np.random.seed(5)
        return mpc.make_shares(np.ones(8))

    assert (shares() != shares()).all()
