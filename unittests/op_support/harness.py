"""An OpTest outside a test run, for the tests of the harness itself."""

from oarlock.testing import OpTest


def case(op_type, inputs, outputs, attrs=None):
    test = OpTest()
    test.op_type, test.inputs, test.outputs, test.attrs = op_type, inputs, outputs, attrs or {}
    return test
