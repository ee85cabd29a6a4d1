"""An Operator that repeats a small run notices all that changed since the last."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import oarlock
from oarlock import fluid
from oarlock.fluid.op import Operator


class Addition:
    def __init__(self, out="out"):
        self.scope, self.place, self.out = fluid.Scope(), oarlock.CPUPlace(), out
        self.op = Operator("elementwise_add", X="x", Y="y", Out=out)
        self.set(x=[1.0, 2.0], y=[10.0, 20.0])
        for _ in range(3):
            self.run()

    def tensor(self, name):
        return self.scope.var(name).get_tensor()

    def set(self, dtype="float32", **values):
        for name, value in values.items():
            self.tensor(name).set(np.array(value, dtype))

    def run(self):
        self.op.run(self.scope, self.place)
        return np.array(self.tensor(self.out))


@pytest.mark.parametrize(
    ("dtype", "x", "y"),
    [("float32", [3, 4], [5, 6]), ("int32", [3, 4], [5, 6]), ("float32", [[3], [4]], [5])],
)
def test_new_inputs(dtype, x, y):
    addition = Addition()
    addition.set(dtype, x=x, y=y)
    for _ in range(3):
        assert_array_equal(addition.run(), np.add(x, y).astype(dtype), strict=True)


def test_an_output_that_is_an_input():
    assert_array_equal(Addition(out="x").run(), [41, 82])


def test_another_scope_and_a_missing_input():
    addition = Addition()
    addition.scope = fluid.Scope()
    addition.set(x=[1, 1])
    with pytest.raises(RuntimeError, match="'y'"):
        addition.run()
    addition.set(y=[2, 3])
    assert_array_equal(addition.run(), [3, 4])


def test_a_lod_comes_and_goes():
    addition = Addition()
    for lengths in ([[1, 1]], []):
        addition.tensor("x").set_recursive_sequence_lengths(lengths)
        addition.run()
        assert addition.tensor("out").recursive_sequence_lengths() == lengths


def test_an_exported_output_stays_in_step():
    addition = Addition()
    view = np.from_dlpack(addition.tensor("out"))
    addition.set(x=[0, 0])
    addition.run()
    assert_array_equal(view, [10, 20])


def test_a_place_that_changes():
    addition = Addition()
    addition.place = fluid.core.Place()
    for place in (oarlock.CPUPlace(), oarlock.MKLDNNPlace(), oarlock.CPUPlace()):
        addition.place.set_place(place)
        for _ in range(3):
            addition.run()
            assert {kernel.place for kernel in addition.op.last_kernels()} == {place.name}


def test_a_flag_that_changes():
    addition = Addition()
    addition.set(x=[np.nan, 0])
    oarlock.set_flags({"FLAGS_check_nan_inf": True})
    try:
        with pytest.raises(RuntimeError, match="elementwise_add"):
            addition.run()
    finally:
        oarlock.set_flags({"FLAGS_check_nan_inf": False})


def test_a_failure_leaves_the_output_as_it_was():
    addition = Addition()
    addition.op = Operator("elementwise_floordiv", X="y", Y="x", Out="out")
    addition.set("int32", x=[1, 2], y=[10, 30])
    for _ in range(3):
        addition.run()
    addition.set("int32", x=[5, 0])
    with pytest.raises(ValueError, match=r"elementwise_floordiv.*by 0"):
        addition.run()
    assert_array_equal(np.array(addition.tensor("out")), [10, 15])


def test_random_numbers_are_new_each_time():
    addition = Addition()
    addition.op = Operator("uniform_random", Out="out", shape=[4])
    assert len({addition.run().tobytes() for _ in range(5)}) == 5
