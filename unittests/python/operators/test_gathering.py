import numpy as np

from op_support.arguments import ints, named, refusals
from op_support.suite import EVERY, LARGE, SPECIAL, WIDE, Suite

suite = Suite(globals())
add, normal, whole, indices = suite.add, suite.normal, suite.whole, suite.indices
SOME = (*WIDE, "float16", "int8", "int64", "complex64")

choice = {"Condition": normal(3, 4) > 0, "X": normal(3, 4), "Y": normal(4)}
add("where", "", choice, np.where)
add("where_index", "", {"Condition": whole(0, 2, 3, 4, 2)}, np.argwhere, dtypes=EVERY)
add("where_index", "special", {"Condition": SPECIAL}, np.argwhere)
add("where_index", "none", {"Condition": np.zeros((2, 3))}, np.argwhere)
add("where_index", "rank_0", {"Condition": np.ones(())}, np.argwhere)


def taken(x, index, axis=0):
    return x.take(index, np.asarray(axis).item())


add(
    "gather",
    "",
    {"X": whole(0, 9, 2, 4, 3), "Index": ints(3, 0, 3)},
    taken,
    {"axis": 1},
    dtypes=EVERY,
)
add("gather", "column", {"X": normal(4, 2), "Index": indices(4, 3, 1)}, lambda x, i: x[i[:, 0]])
add("gather", "rank_0", {"X": normal(4, 2), "Index": np.array(2)}, taken)
add("gather", "none", {"X": normal(4, 2), "Index": ints()}, taken)
for axis in (0, 1):
    inputs = {"X": normal(*LARGE), "Index": indices(99, 300), "Axis": ints(axis)}
    add("gather", f"large_{axis}", inputs, taken)
picked = {"X": normal(2, 4), "Index": np.int32([1, 1, 3])}
add("index_select", "", picked, lambda x, i: x[:, i], {"dim": -1})


def at(index):
    return tuple(np.moveaxis(index, -1, 0))


def added_at(x, index, updates):
    x = x.copy()
    np.add.at(x, at(index), updates)
    return x


for name, index in (("", indices(3, 2, 4, 2)), ("rows", indices(3, 5, 1)), ("one", ints(2, 0, 1))):
    x = whole(0, 9, 3, 4, 3)
    add("gather_nd", name, {"X": x, "Index": index}, lambda x, index: x[at(index)])
    inputs = {"X": x, "Index": index, "Updates": whole(0, 9, *x[at(index)].shape)}
    add("scatter_nd_add", name, inputs, added_at, dtypes=SOME)
add(
    "gather_nd", "whole", {"X": normal(3), "Index": indices(1, 2, 0)}, lambda x, _: np.stack([x, x])
)


def scattered(x, ids, updates, overwrite):
    x = x.copy()
    x[ids] = 0
    for row, update in zip(ids, updates):
        x[row] = update if overwrite else x[row] + update
    return x


for overwrite in (True, False):
    for ids in (ints(3, 1, 3, 3), ints()):
        inputs = {"X": whole(0, 9, 5, 2), "Ids": ids, "Updates": whole(0, 9, len(ids), 2)}
        attrs = {"overwrite": overwrite}
        add("scatter", f"{overwrite}_{len(ids)}", inputs, scattered, attrs, dtypes=SOME)


def along(x, index):
    return np.take_along_axis(x, index, 1)


add("index_sample", "", {"X": normal(3, 4), "Index": indices(4, 3, 6)}, along)
add(
    "take_along_axis",
    "",
    {"Input": normal(2, 4, 3), "Index": indices(4, 2, 5, 1)},
    along,
    {"Axis": -2},
)


def put(x, index, value, **attrs):
    x = x.copy()
    for i, j in np.ndindex(index.shape):
        old, new = x[i, index[i, j]], value[j]
        x[i, index[i, j]] = {"assign": new, "add": old + new, "mul": old * new}[attrs["Reduce"]]
    return x


for how in ("assign", "add", "mul"):
    index = np.array([[2, 0, 2, 2, 2, 2], [1, 3, 0, 1, 3, 1]])
    inputs = {"Input": whole(1, 4, 2, 4), "Index": index, "Value": np.array([2.0, 0, 1, 3, 2, 2])}
    add("put_along_axis", how, inputs, put, {"Axis": 1, "Reduce": how}, dtypes=SOME)

add(
    "multiplex",
    "",
    {"X": named("x", [normal(4, 2) for _ in range(3)]), "Ids": indices(3, 4, 1)},
    lambda xs, ids: np.stack([xs[which][row] for row, which in enumerate(ids[:, 0])]),
)

X = {"X": normal(2, 3)}
ALONG = {"Input": normal(2), "Index": ints(2), "Axis": 0}
test_bad_input = refusals(
    ("gather", "[0, 2), but got -1", X | {"Index": ints(-1)}),
    ("index_select", "dim must be in", X | {"Index": ints(0), "dim": 2}),
    # The flat offset would lie within X.
    ("gather_nd", "[0, 3), but got 3", X | {"Index": ints(0, 3)}),
    ("gather_nd", "at most 2", X | {"Index": ints(0, 0, 0)}),
    ("scatter_nd_add", "[0, 3), but got -1", X | {"Index": ints(1, -1), "Updates": normal()}),
    ("scatter", "[0, 2), but got 2", X | {"Ids": ints(2), "Updates": normal(1, 3)}),
    ("scatter", "has no index", {"X": normal(0), "Ids": ints(0), "Updates": normal(1)}),
    ("take_along_axis", "[0, 2), but got 2", ALONG),
    ("put_along_axis", "[0, 2), but got 2", ALONG | {"Value": normal(1)}),
    ("multiplex", "[0, 1), but got 1", {"X": [normal(1, 2)], "Ids": ints(1)}),
)
