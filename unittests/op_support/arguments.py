"""Small pieces of test cases: tensors that stand for attributes, lists, and refusals."""

import numpy as np
import pytest

import oarlock


def ints(*values):
    return np.array(values, np.int64)


def named(name, arrays):
    return [(f"{name}{i}", array) for i, array in enumerate(arrays)]


def scalars(name, *values):
    return named(name, map(ints, values))


def refusals(*rows):
    """A test that each row of (op, part of the message, arguments) raises, and names the op."""

    @pytest.mark.parametrize(("op_type", "message", "arguments"), rows, ids=lambda v: str(v)[:30])
    def test(op_type, message, arguments):
        with pytest.raises((ValueError, TypeError, IndexError)) as caught:
            getattr(oarlock.ops, op_type)(**arguments)
        assert f"'{op_type}'" in str(caught.value)
        assert message in str(caught.value)

    return test
