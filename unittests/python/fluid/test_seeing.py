"""Printing, drawing, profiling, finding a NaN and stopping a run."""

import json
import signal
import subprocess
import sys
import time

import pytest

import oarlock
from fluid_support import random, start
from oarlock import fluid
from oarlock.fluid import layers


@pytest.fixture
def out(exe):
    result = layers.fc(fluid.data("x", [None, 3]), 2, act="tanh", param_attr="w")
    start(exe)
    return result


def test_a_program_prints_an_op_to_a_line(out):
    lines = str(fluid.default_main_program()).splitlines()
    assert any("mul(" in line and "w" in line and "x" in line for line in lines)
    assert any("tanh(" in line and out.name in line for line in lines)


def test_a_picture_has_an_edge_for_each_argument(out, tmp_path):
    fluid.debugger.draw_block_graphviz(out.block, path=tmp_path / "net.dot")
    text = (tmp_path / "net.dot").read_text()
    assert text.startswith("digraph")
    assert text.count("->") == 8


def test_the_profiler_gives_a_table_and_a_trace(exe, out, tmp_path, capsys):
    with fluid.profiler.profiler("All", "total", tmp_path / "trace.json"):
        for _ in range(3):
            exe.run(feed={"x": random(2, 3)}, fetch_list=[out])
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[1:]]
    assert sum(int(row[1]) for row in rows) == len(events) == 3 * len(exe.last_kernels())
    assert {row[0] for row in rows} == {event["name"] for event in events}
    assert all("test_seeing.py" in event["args"]["line"] for event in events)


def test_the_first_nan_is_traced_to_its_line(exe):
    root = layers.sqrt(fluid.data("x", [2]))
    total = layers.reduce_sum(root * 2)
    oarlock.set_flags({"FLAGS_check_nan_inf": True})
    try:
        assert exe.run(feed={"x": [1, 4]}, fetch_list=[total]) == [6]
        with pytest.raises(RuntimeError, match=r"(?s)'sqrt'.*test_seeing.py:\d+: root = "):
            exe.run(feed={"x": [1, -4]}, fetch_list=[total])
    finally:
        oarlock.set_flags({"FLAGS_check_nan_inf": False})


LONG_RUN = """
from oarlock import fluid
x = fluid.layers.fill_constant([1500, 1500], "float64", 0.0) + fluid.data("x", [1], "float64")
for _ in range(3000):
    x = fluid.layers.matmul(x, x)
print(flush=True)
fluid.Executor(fluid.CPUPlace()).run(feed={"x": [0.0]}, fetch_list=[x])
"""


def test_ctrl_c_stops_a_run_of_minutes():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    restore = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    with subprocess.Popen([sys.executable, "-c", restore + LONG_RUN], **pipes) as child:
        try:
            child.stdout.readline()
            time.sleep(1.5)
            child.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in child.communicate(timeout=30)[1]
        finally:
            child.kill()
