import multiprocessing
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oarlock
from fluid_support import random, start, value_of
from oarlock import fluid, onnx
from oarlock.fluid import layers


def network():
    x = fluid.data("x", [None, 4, 16, 16])
    return layers.fc(layers.conv2d(x, 16, 3, act="relu"), 5, act="softmax")


def test_threads_share_an_executor_and_its_weights(exe):
    out = network()
    start(exe)
    batches = [random(size % 7 + 1, 4, 16, 16, seed=size) for size in range(120)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda x: exe.run(feed={"x": x}, fetch_list=[out])[0], batches))
    alone = fluid.Executor()
    for x, result in zip(batches, results):
        assert_allclose(result, alone.run(feed={"x": x}, fetch_list=[out])[0], atol=1e-6)


def test_eight_threads_share_a_loaded_model_whose_bindings_come_and_go(exe):
    x = fluid.data("x", [None, 16, None, None])
    out = layers.reduce_mean(layers.conv2d(layers.conv2d(x, 32, 3, act="relu"), 16, 1), [2, 3])
    start(exe)
    model = onnx.load(onnx.export(out.block.program, None, "x", out))
    batches = [random(n % 3 + 1, 16, n % 5 + 4, n % 7 + 3, seed=n) for n in range(160)]
    before = oarlock.get_flags("FLAGS_binding_cache_size")
    oarlock.set_flags({"FLAGS_binding_cache_size": 2})
    try:
        with ThreadPoolExecutor(8) as pool:
            results = list(pool.map(lambda batch: model.run([batch])[0], batches))
    finally:
        oarlock.set_flags(before)
    for batch, result in zip(batches, results):
        assert_allclose(result, exe.run(feed={"x": batch}, fetch_list=[out])[0], atol=1e-4)


def test_threads_train_in_scopes_of_their_own(exe):
    fluid.default_startup_program().random_seed = 3
    fluid.optimizer.Adam(0.01).minimize(layers.mean(layers.square(network())))

    def train(_):
        scope = fluid.Scope()
        exe.run(fluid.default_startup_program(), scope=scope)
        for step in range(10):
            exe.run(feed={"x": random(4, 4, 16, 16, seed=step)}, scope=scope)
        return np.array(scope.find_var("conv2d_0.w_0").get_tensor())

    with ThreadPoolExecutor(3) as pool:
        for weights in pool.map(train, range(3)):
            assert_allclose(weights, train(None), atol=1e-6)


def test_python_runs_while_kernels_do(exe):
    flag = layers.create_global_var([1], 0, "float32", persistable=True)
    count, _ = layers.while_loop(
        lambda count, seen: layers.logical_and(seen < 1, count < 10**7),
        lambda count, seen: (count + 1, flag * 1),
        [layers.zeros([1], "int64"), layers.zeros([1], "float32")],
    )
    start(exe)
    view = fluid.global_scope().find_var(flag.name).get_tensor().__array__(copy=False)
    raiser = threading.Timer(0.05, view.fill, [1])
    raiser.start()
    (passes,) = exe.run(fetch_list=[count])
    raiser.join()
    assert passes < 10**7


def test_a_signal_ends_an_endless_loop(exe):
    total = layers.create_global_var([1], 5, "int64", persistable=True)
    (count,) = layers.while_loop(lambda count: count >= 0, lambda count: count + 1, [total])
    layers.assign(count, total)
    start(exe)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            exe.run()
    finally:
        signal.signal(signal.SIGALRM, before)
    assert value_of(total) == [5]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_and_its_parent_go_on(exe):
    out = network()
    start(exe)
    feed = {"x": random(32, 4, 16, 16)}
    (expected,) = exe.run(feed=feed, fetch_list=[out])

    def agrees():
        return np.allclose(exe.run(feed=feed, fetch_list=[out])[0], expected, atol=1e-6)

    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(not agrees()))
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0
    assert agrees()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_that_is_forked_amid_another_threads_run_is_told_so(exe):
    entered, forked = threading.Event(), threading.Event()
    x = layers.ones([1], "float32")
    out = x.block.create_var("out", [1], "float32")
    layers.py_func(lambda x: (entered.set(), forked.wait(60), x)[-1], x, out)

    def child():
        with pytest.raises(RuntimeError, match="forked while another thread was running"):
            oarlock.ops.relu(X=[1.0])

    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(exe.run, fetch_list=[out])
        assert entered.wait(60)
        (process := multiprocessing.get_context("fork").Process(target=child)).start()
        forked.set()
        process.join(120)
    assert (process.exitcode, result.result()) == (0, [1])


EXITS_WHILE_RUNNING = """
import sys, threading, time
import numpy as np
import oarlock
from oarlock.fluid import core, op

def slow(inputs, attrs):
    time.sleep(0.001)
    return {"Out": inputs["X"]}

def work(started):
    scope = core.Scope()
    scope.var("x").get_tensor().set(np.ones(100000, "float32"))
    operator = op.Operator(sys.argv[1], X="x", Out="y")
    while True:
        operator.run(scope, core.CPUPlace())
        started.set()

oarlock.register_op("slow", ["X"], ["Out"], slow)
for _ in range(3):
    threading.Thread(target=work, args=[started := threading.Event()], daemon=True).start()
    assert started.wait(60)
"""


@pytest.mark.parametrize("op_type", ["tanh", "slow"])
def test_the_interpreter_may_exit_while_daemon_threads_run(op_type):
    subprocess.run([sys.executable, "-c", EXITS_WHILE_RUNNING, op_type], check=True, timeout=120)
