"""What a check says that it did, and how a failure is repeated."""

import logging
import subprocess
import sys

import numpy as np
import pytest

import oarlock
from oarlock.testing import OpTest

FAILING = """
import unittest
import numpy as np
from oarlock.testing import OpTest

class TestRelu(OpTest):
    def test_right(self):
        self.op_type, self.inputs, self.outputs = "relu", {"X": np.ones(3)}, {"Out": np.ones(3)}
        self.check_output()

    def test_wrong(self):
        self.op_type, self.inputs, self.outputs = "relu", {"X": np.ones(3)}, {"Out": np.zeros(3)}
        self.check_output()

if __name__ == "__main__":
    unittest.main()
"""


def make(op_type, x, out=None):
    test = OpTest()
    test.op_type, test.inputs, test.outputs = op_type, {"X": x}, {"Out": x if out is None else out}
    return test


@pytest.mark.parametrize(
    ("launcher", "alone"), [([], "Ran 1 test"), (["-m", "pytest"], "1 failed in")]
)
def test_a_failure_gives_a_command_that_repeats_it(tmp_path, launcher, alone):
    (tmp_path / "my tests").mkdir()
    path = tmp_path / "my tests" / "test_relu.py"
    path.write_text(FAILING)
    options = {
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
        "text": True,
        "cwd": tmp_path,
    }
    first = subprocess.run([sys.executable, *launcher, path], **options).stdout
    assert "relu in float64 on CPUPlace()" in first and "output Out differs in 3 of 3" in first
    command = first.partition("To repeat: ")[2].splitlines()[0]
    second = subprocess.run(command, shell=True, **options).stdout
    assert alone in second and "differs in 3 of 3" in second


def test_a_check_says_where_it_ran(caplog):
    test = make("relu", np.ones(3, "float32"))
    with caplog.at_level(logging.INFO, "oarlock.testing"):
        test.check_grad(["X"], "Out")
    assert test.checked_places() == [oarlock.CPUPlace(), oarlock.MKLDNNPlace()]
    assert "relu_grad/vector" in caplog.messages[0] and "relu_grad/onednn" in caplog.messages[1]


def test_a_check_that_could_judge_nothing_fails():
    with pytest.raises(AssertionError, match="no element of the outputs is finite"):
        make("log", -np.ones(3)).check_grad(["X"], "Out")
    test = make("relu", np.ones(3))
    test._get_places = list
    with pytest.raises(AssertionError, match="no place"):
        test.check_output()


def test_a_class_of_a_missing_place_does_not_run_elsewhere():
    test = make("relu", np.ones(3))
    test.use_npu = True
    with pytest.raises(RuntimeError, match="load_plugin"):
        test.check_output()


def test_a_program_that_differs_from_the_single_op_is_caught():
    def forward(inputs, attrs):
        # The harness runs its Program, and nothing else, with this flag off.
        return {"Out": inputs["X"] + oarlock.get_flags(["FLAGS_use_mkldnn"])["FLAGS_use_mkldnn"]}

    oarlock.register_op("test.differs_in_a_program", ["X"], ["Out"], forward)
    with pytest.raises(
        AssertionError, match=r"in a compiled Program.*output Out differs in 3 of 3"
    ):
        make("test.differs_in_a_program", np.zeros(3), np.ones(3)).check_output()
