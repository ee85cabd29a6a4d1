import copy
import inspect
import unittest

import numpy as np
import pytest

import oarlock
from oarlock.compat import MissingNameError
from oarlock.compat._missing import Missing

USES = """
    x() ; bool(x) ; not x ; x == 1 ; 1 != x ; x < 1 ; 1 >= x ; x in [1] ; x in {1} ; 1 in x ; len(x)
    list(x) ; x[0] ; x + 1 ; 1 + x ; 2 * x ; 2 ** x ; x @ x ; 1 ^ x ; -x ; ~x ; abs(x) ; int(x)
    float(x) ; range(x) ; isinstance(1, x) ; x.y.z() ; x.y = 1 ; x[0] = 1
    np.asarray(x) ; np.ones(2) * x ; np.sum(x) ; np.testing.assert_allclose(x, 1) ; with x: pass
    unittest.TestCase().assertTrue(x) ; unittest.TestCase().assertEqual(x, x)
"""


@pytest.mark.parametrize("use", [use.strip() for use in USES.strip().replace("\n", ";").split(";")])
def test_every_use_raises_with_the_name(use):
    with pytest.raises(MissingNameError, match=r"^paddle\.abs") as caught:
        exec(use, {"x": Missing("paddle.abs"), "np": np, "unittest": unittest})
    assert not isinstance(caught.value, oarlock.Error)


def test_it_is_no_dtype():
    with pytest.raises((MissingNameError, TypeError, ValueError), match=r"paddle\.float8"):
        np.zeros(1, Missing("paddle.float8"))


def test_it_can_be_inspected_and_copied():
    name = Missing("paddle.abs")
    assert inspect.unwrap(name) is name and not inspect.iscoroutinefunction(name)
    assert not inspect.isclass(name) and not hasattr(name, "__test__")
    assert "paddle.abs" in repr(copy.deepcopy({"api": name}))
    assert "__call__" in dict(inspect.getmembers(name))
