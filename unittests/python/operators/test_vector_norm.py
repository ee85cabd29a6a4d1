import numpy as np

from op_support.suite import FLOATS, Suite

suite = Suite(globals())
add, normal = suite.add, suite.normal


def p_norm(x, porder=2.0, axis=-1, keepdim=False, asvector=False):
    if not asvector:
        return np.linalg.norm(x, porder, axis, keepdim)
    return np.linalg.norm(x.ravel(), porder).reshape([1] * (x.ndim if keepdim else 1))


def frobenius(x, dim=(0,), keep_dim=False, reduce_all=False):
    return np.sqrt((x * x).sum(None if reduce_all else tuple(dim), keepdims=keep_dim))


def normalize(x, axis, epsilon=1e-10):
    norm = np.sqrt((x * x).sum(axis, keepdims=True) + epsilon)
    return {"Out": x / norm, "Norm": norm}


def distance(x, y):
    difference = (x - y).reshape(len(x), -1)
    return {"Out": (difference**2).sum(1, keepdims=True), "sub_result": difference}


for name, shape in (("", (5, 7)), ("rank_0", ()), ("empty", (0, 2))):
    add("l1_norm", name, {"X": normal(*shape)}, lambda x: np.abs(x).sum(), dtypes=FLOATS)
    add("squared_l2_norm", name, {"X": normal(*shape)}, lambda x: (x * x).sum(), dtypes=FLOATS)

for index, order in enumerate([2, 1, 0, 3, 0.5, -1, np.inf, -np.inf]):
    add("p_norm", f"order_{index}", {"X": normal(3, 5, 4)}, p_norm, {"porder": order, "axis": 1})
add("p_norm", "", {"X": normal(3, 5)}, p_norm, {"keepdim": True}, dtypes=FLOATS)
add("p_norm", "as_vector", {"X": normal(3, 5)}, p_norm, {"asvector": True, "keepdim": True})
add("p_norm", "origin", {"X": np.zeros((2, 3))}, p_norm, twice=False)
add("p_norm", "of_nothing", {"X": normal(2, 0)}, lambda x: np.zeros(2), {"porder": np.inf})

add("frobenius_norm", "", {"X": normal(3, 4, 5)}, frobenius, {"dim": [-1, 1]}, dtypes=FLOATS)
add("frobenius_norm", "all", {"X": normal(3, 4)}, frobenius, {"reduce_all": True, "keep_dim": True})

add("norm", "", {"X": normal(3, 4, 5)}, normalize, {"axis": -2}, dtypes=FLOATS)
add("norm", "origin", {"X": np.zeros((2, 3))}, normalize, {"axis": 1, "epsilon": 0.25})

add("squared_l2_distance", "", {"X": normal(4, 6), "Y": normal(4, 6)}, distance, dtypes=FLOATS)
add("squared_l2_distance", "one_row", {"X": normal(4, 2, 3), "Y": normal(1, 2, 3)}, distance)
