import numpy as np
import pytest

import oarlock
from oarlock import _core

random = np.random.default_rng(3)


@pytest.fixture(params=_core.vector_targets(), autouse=True)
def each_instruction_set(request):
    _core.select_vector_target(request.param)
    yield
    _core.select_vector_target("")


@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (5, 129, 17), (130, 300, 3), (3, 7, 260), (257, 64, 33)]
)
@pytest.mark.parametrize("turned", [(False, False), (True, False), (False, True)])
def test_the_ring_product_wraps_as_numpys_does(shape, turned):
    rows, depth, columns = shape
    a, b = (random.integers(-(2**63), 2**63, (2, *s)) for s in ((rows, depth), (depth, columns)))
    x, y = (m.swapaxes(1, 2).copy() if turn else m for m, turn in zip((a, b), turned))
    product = oarlock.ops.matmul_v2(X=x, Y=y, trans_x=turned[0], trans_y=turned[1])
    np.testing.assert_array_equal(product, a @ b)
