import random
import unittest

import numpy as np
import pytest

from oarlock import testing
from oarlock.fluid import core
from oarlock.fluid.op import Operator


def test_each_class_is_seeded_and_the_state_comes_back():
    drawn = []

    class Draws(testing.OpTest):
        def runTest(self):
            drawn.extend([np.random.random(), random.random()])

    np.random.seed(1)
    random.seed(2)
    assert unittest.TestSuite([Draws()]).run(unittest.TestResult()).wasSuccessful()
    assert drawn == [np.random.RandomState(123).random(), random.Random(124).random()]
    assert np.random.random() == np.random.RandomState(1).random()
    assert random.random() == random.Random(2).random()


def test_bfloat16_bits():
    bits = testing.convert_float_to_uint16([[1.0, -2.5], [np.inf, 1.007]])
    np.testing.assert_array_equal(
        bits, np.uint16([[0x3F80, 0xC020], [0x7F80, 0x3F80]]), strict=True
    )
    values = testing.convert_uint16_to_float(bits)
    np.testing.assert_array_equal(values, np.float32([[1, -2.5], [np.inf, 1]]), strict=True)


def test_randomize_probability():
    rows = testing.randomize_probability(4, 7)
    assert (rows.shape, rows.dtype) == ((4, 7), np.float32)
    np.testing.assert_allclose(rows.sum(1), 1, rtol=1e-6)


def test_skip_check_grad_ci_wants_a_reason():
    assert testing.skip_check_grad_ci(reason="forward only")(type("T", (), {})).no_need_check_grad
    with pytest.raises(AssertionError, match="reason"):
        testing.skip_check_grad_ci()


def test_sequence_inputs_fit_their_lengths():
    test = testing.OpTest()
    rows, (lengths,) = test.get_sequence_batch_size_1_input()
    assert lengths == [len(rows)]
    rows, (lengths,) = test.get_sequence_instance_size_0_input()
    assert sum(lengths) == len(rows) and 0 in lengths
    with pytest.raises(ValueError, match="add up"):
        test.get_sequence_batch_size_1_input([[2]], [3, 1])


def test_get_numeric_gradient_is_that_of_the_mean():
    x, op = np.array([[1.0, -2], [3, 0.5]]), Operator("square", X="X", Out="Out")
    gradient = testing.get_numeric_gradient(
        core.CPUPlace(), core.Scope(), op, {"X": x}, "X", ["Out"]
    )
    np.testing.assert_allclose(gradient, 2 * x / 4)
