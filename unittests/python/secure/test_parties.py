"""Parties that meet, and ones that differ, drop out or are not who they claim."""

import multiprocessing
import os
import shutil
import socket
import stat
import subprocess
import sys
import time

import numpy as np
import pytest

import oarlock
from oarlock import fluid, mpc
from oarlock._cli.main import main
from tools.parties import free_endpoints

VALUES = np.linspace(-2, 2, 300_000)


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except oarlock.Error as error:
        return f"{type(error).__name__}: {error}"


def run(build, values=VALUES[:8]):
    """Party 0's values, through `build`."""
    with fluid.program_guard(program := fluid.Program(), fluid.Program()):
        result = mpc.layers.reveal(build(mpc.layers.share(fluid.data("x", [-1], "float64"))))
    return lambda: fluid.Executor().run(program, {"x": values}, [result], scope=fluid.Scope())[0]


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        (run(lambda x: x * x + x, VALUES[:9]), r"same shapes.*mpc_input of \[2, 9\]"),
        (run(lambda x: x * x - x), "the same program"),
        (run(lambda x: x * x + x + 1), "the same program"),
        (run(lambda x: mpc.layers.relu(x) + x), "the same program"),
        (lambda: None, "party 1 has ended"),
        (lambda: time.sleep(1.5), "party 1 sent nothing for the seeds within 0.5 s"),
    ],
)
def test_a_party_with_another_program_gives_the_others_an_error(odd, message):
    usual = run(lambda x: x * x + x)
    results = mpc.Simulation(timeout=0.5 if "nothing" in message else 60).each(
        lambda role: outcome(odd if role == 1 else usual)
    )
    for role in (0, 2):
        with pytest.raises(RuntimeError, match=message):
            raise RuntimeError(results[role])


def test_public_values_that_differ_are_noticed(exe):
    x = mpc.data("x", [2])
    result, words = x < fluid.data("bound", [1]), mpc.make_shares([1, 2])

    def play(role):
        exe.run(
            feed={"x": mpc.get_shares(words, role), "bound": [float(role == 2)]},
            fetch_list=[result],
        )

    with pytest.raises(ValueError, match="same fetches, public values"):
        mpc.Simulation().each(play)


def test_nobody_gets_a_secret_whose_shares_disagree(exe):
    result, words = mpc.layers.reveal(mpc.data("x", [3])), mpc.make_shares([1, 2, 3])
    shares = [mpc.get_shares(words, role) for role in range(3)]
    shares[0][1, 2] += 1
    results = mpc.Simulation().each(
        lambda role: outcome(exe.run, None, {"x": shares[role]}, [result])
    )
    assert "disagree at element 2" in results[2]
    assert all(text.startswith("StateError") for text in results[:2])


def test_a_simulation_raises_the_first_cause_and_can_go_on():
    usual, parties = run(lambda x: x * x), mpc.Simulation()
    with pytest.raises(ZeroDivisionError):
        parties.each(lambda role: 1 / 0 if role == 2 else usual())
    np.testing.assert_allclose(parties.each(lambda role: usual()), [VALUES[:8] ** 2] * 3, atol=1e-4)
    assert parties.traffic == mpc.Traffic(rounds=5, bytes_sent=8 * (16 + 64 + 48))


@pytest.fixture
def keys(tmp_path):
    assert main(["mpc-keys", str(tmp_path / "keys")]) == 0
    return tmp_path / "keys"


def in_processes(play, folders, timeout=60, endpoints=None):
    """What `play(role)` gave in each of three forked processes, or None if it died."""
    context, endpoints = multiprocessing.get_context("fork"), endpoints or free_endpoints()

    def party(role, report):
        mpc.init("aby3", role, endpoints=endpoints, keys=folders[role], timeout=timeout)
        report.send(outcome(play, role))

    started, results = [], []
    for role in range(3):
        result, report = context.Pipe(duplex=False)
        with report:
            (process := context.Process(target=party, args=(role, report))).start()
        started.append((process, result))
    for process, result in started:
        with result:
            assert result.poll(120), "a party hangs"
            try:
                results.append(result.recv())
            except EOFError:
                results.append(None)
        process.join()
    return results


def test_three_processes_compute_over_tls(keys):
    work = run(lambda x: mpc.layers.relu(x) * x, VALUES)
    for result in in_processes(lambda role: work(), [keys] * 3):
        np.testing.assert_allclose(result, np.maximum(VALUES, 0) * VALUES, atol=1e-4)


def test_a_stranger_is_turned_away_and_the_parties_still_meet(keys):
    endpoints, work = free_endpoints(), run(lambda x: x)

    def play(role):
        while role == 1:
            host, port = endpoints[0].split(":")
            try:
                with socket.create_connection((host, int(port))) as stranger:
                    stranger.sendall(b"GET / HTTP/1.0\r\n\r\n")
                break
            except ConnectionRefusedError:
                time.sleep(0.01)
        return work()

    np.testing.assert_allclose(
        in_processes(play, [keys] * 3, endpoints=endpoints), [VALUES[:8]] * 3, atol=1e-4
    )


@pytest.mark.parametrize("fault", ["a new key", "party 2's key"])
def test_a_wrong_certificate_ends_all_three(keys, tmp_path, fault):
    shutil.copytree(keys, other := tmp_path / "other")
    for suffix in ("key", "crt"):
        (other / f"party1.{suffix}").rename(other / f"old.{suffix}")
    if fault == "a new key":
        mpc.make_keys(other, [1])
    else:
        for suffix in ("key", "crt"):
            (other / f"party2.{suffix}").rename(other / f"party1.{suffix}")
            (other / f"old.{suffix}").rename(other / f"party2.{suffix}")
    work = run(lambda x: x)
    results = in_processes(lambda role: work(), [keys, other, keys], timeout=2)
    assert all(isinstance(text, str) and text.startswith("StateError") for text in results), results
    assert any("certificate" in text for text in results), results


@pytest.mark.parametrize(
    ("stop", "timeout", "message"),
    [
        (lambda: os._exit(1), 60, "dropped out|takes no more"),
        (lambda: time.sleep(5), 3, "sent nothing .* within 3 s"),
    ],
)
def test_a_party_that_dies_or_stalls_gives_the_others_an_error(keys, stop, timeout, message):
    work = run(lambda x: x * x)

    def play(role):
        work()
        return stop() if role == 2 else (outcome(work), outcome(work))

    for first, later in in_processes(play, [keys] * 3, timeout)[:2]:
        with pytest.raises(RuntimeError, match=f"party 2 .*({message})"):
            raise RuntimeError(first)
        assert "must call mpc.init again" in later


def test_a_party_that_never_comes_is_named(keys):
    work = run(lambda x: x)
    results = in_processes(lambda role: None if role == 2 else work(), [keys] * 3, timeout=1)
    assert "party 2 at 127.0.0.1" in results[0] and "within 1 s" in results[0]
    assert results[1].startswith("StateError")


@pytest.mark.parametrize("file", ["party0.key", "party1.crt"])
@pytest.mark.parametrize(
    "content",
    [None, b"", b"\xff\xfe", b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----"],
)
def test_a_damaged_key_file_is_named(keys, file, content):
    (keys / file).unlink()
    if content is not None:
        (keys / file).write_bytes(content)
    work = run(lambda x: x)
    text = in_processes(lambda role: work() if role == 0 else None, [keys] * 3)[0]
    assert text.startswith("InvalidValueError") and file in text


def test_keys_are_private_and_never_replaced(keys, capsys):
    assert stat.S_IMODE((keys / "party0.key").stat().st_mode) == 0o600
    assert main(["mpc-keys", str(keys), "--role", "1"]) == 1
    assert "party1.key" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"role": 3}, "role must be 0, 1 or 2"),
        ({"endpoints": "a:1;b:2"}, "three different host:port"),
        ({"net_server_port": 65535}, "from 1 to 65535"),
        ({"timeout": 0}, "positive number of seconds"),
        ({"local_addr": "0.0.0.0"}, "beyond loopback need keys"),
        ({"endpoints": "localhost:1;localhost:2;other:3"}, "beyond loopback need keys"),
    ],
)
def test_bad_settings_are_refused_before_any_connection(exe, monkeypatch, arguments, message):
    monkeypatch.delenv("OARLOCK_MPC_KEYS", raising=False)
    with pytest.raises(ValueError, match=message):
        mpc.init("aby3", **{"role": 0, **arguments})


PADDLEFL_TEST = """
import multiprocessing, os, numpy as np, paddle.fluid as fluid, paddle_fl.mpc as pfl_mpc
import mpc_data_utils, op_test, test_op_base
from paddle_fl.mpc.data_utils.data_utils import get_datautils

aby3 = get_datautils("aby3")

class TestNetwork(test_op_base.TestOpBase):
    def party(self, role, words, results):
        pfl_mpc.init("aby3", role, endpoints=os.environ["ENDPOINTS"])
        x = fluid.data("x", [2, 3])
        y = fluid.layers.fc(x, 1, param_attr=fluid.initializer.Constant(role + 0.5), act="relu")
        exe = fluid.Executor(fluid.CPUPlace())
        exe.run(fluid.default_startup_program())
        aby3.transpile()
        results.put((role, exe.run(feed={"x": aby3.get_shares(words, role)}, fetch_list=[y])[0]))

    def test_party_0s_weights_are_used(self):
        results, words = multiprocessing.SimpleQueue(), aby3.make_shares([[1, 2, 3], [-1, 0, 0]])
        ended = self.multi_party_run(target=self.party, words=words, results=results)
        self.assertEqual(ended, (True,))
        shares = dict(results.get() for _ in range(3))
        self.assertEqual(aby3.reconstruct([shares[role] for role in range(3)]).tolist(), [[3], [0]])
        self.assertEqual(op_test.OpTest.lazy_share(1.0)[0], mpc_data_utils.aby3_one_share)

    def test_a_partys_failure_is_the_tests(self):
        with self.assertRaisesRegex(AssertionError, "(?s)party 1.*ZeroDivisionError"):
            self.multi_party_run(target=lambda role: 1 / (role - 1))
"""


def test_a_test_written_for_paddlefl_runs_with_the_users_own_keys(tmp_path):
    (tmp_path / "test_network.py").write_text(PADDLEFL_TEST)
    settings = {
        "XDG_CACHE_HOME": str(tmp_path),
        "ENDPOINTS": ";".join(free_endpoints()),
        "OARLOCK_MPC_KEYS": "",
    }
    command = [sys.executable, "-m", "oarlock", "compat", "test_network.py"]
    result = subprocess.run(
        command, cwd=tmp_path, env=os.environ | settings, capture_output=True, text=True
    )
    assert result.returncode == 0 and "Ran 2 tests" in result.stderr, result.stderr
    assert stat.S_IMODE((tmp_path / "oarlock/mpc-keys").stat().st_mode) == 0o700


def test_the_example_runs(keys, pytestconfig):
    script = pytestconfig.rootpath / "examples/three_parties.py"
    options = ["--endpoints", ";".join(free_endpoints()), "--keys", keys]
    commands = [[sys.executable, script, str(role), *options] for role in range(3)]
    parties = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for command in commands]
    said = [party.communicate(timeout=120)[0] for party in parties]
    assert said == [f"party {role} learns the slopes 2.00 and -1.00\n" for role in range(3)]


def test_a_party_that_goes_on_after_a_failure_of_its_own_is_noticed(exe):
    x, words = mpc.data("x", [2]), mpc.make_shares([1, 2])
    result = mpc.layers.reveal(x * x)

    def play(role, failing):
        if role in failing:
            with pytest.raises(ValueError, match="the feed"):
                exe.run(feed={"x": words}, fetch_list=[result])
        return exe.run(feed={"x": mpc.get_shares(words, role)}, fetch_list=[result])[0].tolist()

    assert mpc.Simulation().each(lambda role: play(role, {0, 1, 2})) == [[1, 4]] * 3
    with pytest.raises(ValueError, match="public values and failures"):
        mpc.Simulation().each(lambda role: play(role, {0}))


def test_a_factor_that_differs_is_noticed(exe):
    result = mpc.layers.reveal(mpc.layers.scale(mpc.data("x", [2]), fluid.data("factor", [1])))
    feeds = [{"x": np.zeros((2, 2), "int64"), "factor": [factor]} for factor in (0.3, 0.3, 0.31)]
    with pytest.raises(ValueError, match="public values"):
        mpc.Simulation().each(lambda role: exe.run(feed=feeds[role], fetch_list=[result]))
