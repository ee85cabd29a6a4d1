import numpy as np
import pytest

import oarlock
from op_support.suite import AS_GIVEN, FLOATS, INTEGERS, LARGE, Suite

suite = Suite(globals())
add, normal, whole, indices = suite.add, suite.normal, suite.whole, suite.indices


def looked_up(table, ids, padding_idx=-1):
    return np.where((ids == padding_idx)[..., None], 0, table[ids])


def looked_up_by_column(table, ids, padding_idx=-1):
    return looked_up(table, ids[..., 0], padding_idx)


for op, reference, end in (
    ("lookup_table", looked_up_by_column, (1,)),
    ("lookup_table_v2", looked_up, ()),
):
    inputs = {"W": whole(0, 99, 5, 3), "Ids": indices(5, 2, 6, *end)}
    add(op, "", inputs, reference, dtypes=(*FLOATS, "int8", "int32"))
    add(op, "padding", inputs, reference, {"padding_idx": 2})
    add(op, "sparse", inputs, reference, {"is_sparse": True, "padding_idx": 2})
    add(op, "int32_ids", inputs | {"Ids": indices(5, 4, *end).astype(np.int32)}, reference)
    add(op, "empty", inputs | {"Ids": indices(5, 0, *end)}, reference)
    add(op, "large", {"W": normal(50, 129), "Ids": indices(50, 300, *end)}, reference)
add(
    "lookup_table",
    "lod",
    {"W": normal(5, 3), "Ids": (indices(5, 4, 1), [[1, 3]])},
    lambda table, ids: (table[ids[0][:, 0]], ids[1]),
)


def top(x, k=1, axis=-1, largest=True):
    # NumPy sorts NaN last, as the largest. Reversing twice keeps ties in their order.
    if largest:
        backwards = np.argsort(np.flip(x, axis), axis, kind="stable")
        order = x.shape[axis] - 1 - np.flip(backwards, axis)
    else:
        order = np.argsort(x, axis, kind="stable")
    order = order.take(range(np.asarray(k).item()), axis)
    return {"Out": np.take_along_axis(x, order, axis), "Indices": order}


WITH_NAN = np.array([[1, np.nan, np.inf, -np.inf, np.nan, 2]])
for op in ("top_k", "top_k_v2"):
    add(op, "", {"X": suite.distinct(2, 3, 9)}, top, {"k": 4}, dtypes=FLOATS)
    add(op, "ties", {"X": whole(0, 3, 4, 9)}, top, {"k": 5}, dtypes=("float32", *INTEGERS), grad=())
    add(op, "default", {"X": normal(9)}, top)
    add(op, "all", {"X": normal(3, 5)}, top, {"k": 5})
    add(op, "k_tensor", {"X": normal(3, 5), "K": np.array([2], np.int32)}, top)
    add(op, "special", {"X": WITH_NAN}, top, {"k": 4}, grad=())
    add(op, "empty", {"X": normal(0, 5)}, top, {"k": 2})
    add(op, "large", {"X": suite.distinct(*LARGE)}, top, {"k": 7})
add("top_k_v2", "axis", {"X": normal(3, 6, 4)}, top, {"k": 2, "axis": 1})
add("top_k_v2", "smallest", {"X": normal(6, 4)}, top, {"k": 3, "axis": 0, "largest": False})
add("top_k_v2", "smallest_special", {"X": WITH_NAN}, top, {"k": 5, "largest": False}, grad=())


def accuracy(scores, guesses, label):
    correct = (guesses == label).any(1).sum()
    return {
        "Accuracy": np.float32([correct / max(len(label), 1)]),
        "Correct": np.int32([correct]),
        "Total": np.int32([len(label)]),
    }


for rows in (0, 1, 300):
    inputs = {"Out": normal(rows, 3), "Indices": indices(4, rows, 3), "Label": indices(4, rows, 1)}
    add("accuracy", f"rows_{rows}", inputs, accuracy, dtypes=(*AS_GIVEN, "float16"))


def test_an_empty_axis_has_no_index():
    add_along_axis = getattr(oarlock.ops, "prim.add_along_axis")
    with pytest.raises(IndexError, match="an axis of size 0 has no index"):
        add_along_axis(X=np.ones(1), Index=np.array([1]), axis=0, size=0)
