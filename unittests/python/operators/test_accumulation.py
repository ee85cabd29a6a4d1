import itertools

import numpy as np

import oarlock
from op_support.suite import COMPLEXES, FLOATS, LARGE, SPECIAL, Suite

suite = Suite(globals())
add, normal, whole = suite.add, suite.normal, suite.whole


def running(ufunc):
    def reference(x, axis=-1, flatten=False, exclusive=False, reverse=False, dim=None):
        axis = axis if dim is None else dim
        lines = np.moveaxis(x.ravel() if flatten else x, axis, 0)[:: -1 if reverse else 1]
        totals = ufunc.accumulate(lines, dtype=x.dtype)
        if exclusive:
            totals = np.insert(totals, 0, ufunc.identity, 0)[:-1]
        return np.moveaxis(totals[:: -1 if reverse else 1], 0, axis)

    return reference


sums, products, logs = running(np.add), running(np.multiply), running(np.logaddexp)
NUMBERS = (*FLOATS, *COMPLEXES, "int8", "int32", "uint64")

add("cumsum", "", {"X": whole(0, 9, 2, 5, 3)}, sums, {"axis": 1}, dtypes=NUMBERS)
add("cumprod", "", {"X": whole(1, 4, 2, 4, 3)}, products, {"dim": 1}, dtypes=NUMBERS)
for exclusive, reverse in itertools.product((False, True), repeat=2):
    name, attrs = f"{exclusive}_{reverse}", {"exclusive": exclusive, "reverse": reverse}
    add("cumsum", name, {"X": normal(2, 6)}, sums, attrs)
    # The total of nothing is -inf, which has no differences.
    add("logcumsumexp", name, {"X": normal(2, 6)}, logs, attrs, grad=[] if exclusive else ["X"])
add("cumsum", "flat", {"X": normal(2, 3)}, sums, {"flatten": True})
add("cumsum", "large", {"X": normal(*LARGE)}, sums, {"axis": 0})
add("cumsum", "empty", {"X": normal(0, 2)}, sums, {"axis": 0, "exclusive": True})
add("cumsum", "rank_0", {"X": normal()}, np.copy)
zeros = np.array([[2, 0, 3, 0.5, 4], [0, 2, 0, 3, 1], [2, 3, 0, 0, 0]])
add("cumprod", "zeros", {"X": zeros}, products, {"dim": -1})
add("logcumsumexp", "far", {"X": normal(9) + 800}, logs, dtypes=["float64"])
special = np.array([[-np.inf, -np.inf, 1, np.inf, np.inf, 2, np.nan], SPECIAL])
add("logcumsumexp", "special", {"X": special}, logs, grad=[])


def test_a_long_float32_sum_keeps_growing():
    x = np.float32([2**24, 1, 1, 1, 1])
    assert oarlock.ops.cumsum(X=x)[-1] == 2**24 + 4
