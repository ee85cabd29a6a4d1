"""The float32 kernels of mathematical functions, over the whole range and on each target."""

import numpy as np
import pytest

from oarlock import _core, ops
from op_support.functions import FUNCTIONS

MAGNITUDES = np.concatenate(
    [
        np.geomspace(1e-37, 3e38, 1001),
        np.linspace(0, 110, 1761),
        1 - np.geomspace(1e-7, 1, 101),
        1 + np.geomspace(1e-7, 1, 101),
        np.pi / 2 * np.arange(1, 30000, 97),
        [np.inf, np.nan],
    ]
)
POINTS = np.float32([MAGNITUDES, -MAGNITUDES]).ravel()
# Their result is a difference that passes through zero, so only its absolute error is small.
CANCELLING = {"digamma": 4e-6, "logit": 2e-7, "tanh_shrink": 2e-7}


@pytest.fixture(autouse=True)
def _best_target_afterwards():
    yield
    _core.select_vector_target("")


@pytest.mark.parametrize("op", FUNCTIONS)
def test_function(op):
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[op][0](POINTS.astype(np.float64)).astype(np.float32)
    for target in _core.vector_targets():
        _core.select_vector_target(target)
        actual = getattr(ops, op)(X=POINTS)
        np.testing.assert_allclose(actual, expected, 2e-6, CANCELLING.get(op, 1e-36), True, target)


@pytest.mark.parametrize("op", ["digamma", "erfinv"])
def test_series_reach_double_precision(op):
    x = np.append(POINTS, [1 - 2.0**-53, 1 - 1e-12])
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[op][0](x)
    np.testing.assert_allclose(getattr(ops, op)(X=x), expected, 2e-12, 1e-14 * (op == "digamma"))
