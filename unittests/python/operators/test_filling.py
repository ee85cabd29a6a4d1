import numpy as np

from op_support.arguments import ints, refusals
from op_support.suite import AS_GIVEN, Suite

suite = Suite(globals())
add, normal, indices = suite.add, suite.normal, suite.indices
COUNTABLE = ("float64", "float32", "int32", "int64")


def ends(*values, slots=("Start", "End", "Step"), dtype=float):
    return {slot: np.array([value], dtype) for slot, value in zip(slots, values)}


def counted(start, end, step):
    return np.arange(start[0], end[0], step[0], dtype=start.dtype)


add("range", "", ends(-3, 10, 4), counted, dtypes=COUNTABLE)
add("range", "down", ends(10, 1, -3), counted, dtypes=COUNTABLE)
add("range", "away", ends(1, 5, -1), counted, dtypes=COUNTABLE)
add("range", "long", ends(0, 10_000.1, 0.25), counted)
widest = ends(-(2**63), 2**63 - 1, 2**63 - 1, dtype=np.int64)
add("range", "widest", widest, lambda *_: ints(-(2**63), -1, 2**63 - 2), dtypes=AS_GIVEN)

for count in (0, 1, 2, 7):
    bounds = ends(0.1, -2.3, slots=("Start", "Stop")) | {"Num": ints(count)}
    for op_type, more, reference in (
        ("linspace", {}, lambda a, b, n: np.linspace(a[0], b[0], n[0])),
        ("logspace", {"Base": np.array([3.0])}, lambda a, b, n, _: 3 ** np.linspace(*a, *b, *n)),
    ):
        add(op_type, f"of_{count}", bounds | more, reference, {"dtype": 6}, dtypes=AS_GIVEN)
bounds = ends(0, 10, slots=("Start", "Stop")) | {"Num": ints(4)}
add("linspace", "whole", bounds, lambda *_: np.int32([0, 3, 6, 10]), {"dtype": 2})

add("eye", "", {}, lambda: np.eye(3, dtype="float32"), {"num_rows": 3}, dtypes=AS_GIVEN)
wide = {"num_rows": 2, "num_columns": 4, "dtype": 3}
add("eye", "wide", {}, lambda: np.eye(2, 4, dtype="int64"), wide, dtypes=AS_GIVEN)
listed = {"value": [1.0, -2.0], "shape": [2, 1], "dtype": 2}
add("fill", "", {}, lambda: np.int32([[1], [-2]]), listed, dtypes=AS_GIVEN)

values = {"value_float": 2.5, "value_int": 2**62 + 1}
add("fill_any", "", {"X": normal(2, 3)}, lambda x: np.full_like(x, 2.5), values)
add("fill_any", "", {"X": normal(3)}, lambda x: np.full(3, 2**62 + 1), values, dtypes=["int64"])
add("fill_zeros_like2", "", {"X": np.array([np.nan, 1])}, np.zeros_like)
add("empty", "", {"ShapeTensor": ints(2, 0)}, lambda _: np.empty((2, 0), "float32"))

for rows, cols, offset in ((4, 4, 0), (5, 3, -2), (3, 5, 1), (6, 2, 1), (2, 3, 9), (3, 3, -9)):
    add(
        "tril_indices",
        f"{rows}_{cols}_{offset}",
        {},
        lambda rows, cols, offset: np.array(np.tril_indices(rows, offset, cols)),
        {"rows": rows, "cols": cols, "offset": offset},
        dtypes=AS_GIVEN,
    )

UNITS = np.eye(5, dtype="float32")
for op_type, name, inputs, reference, attrs in (
    ("one_hot", "", {"X": indices(5, 4, 1)}, lambda x: UNITS[x[:, 0]], {"depth": 5}),
    ("one_hot_v2", "", {"X": indices(5, 4, 1), "depth_tensor": ints(5)}, lambda x, _: UNITS[x], {}),
    (
        "one_hot_v2",
        "outside",
        {"X": ints(-1, 1, 2)},
        lambda _: np.int32([[0, 0], [0, 1], [0, 0]]),
        {"depth": 2, "allow_out_of_range": True, "dtype": 2},
    ),
    (
        "shard_index",
        "",
        {"X": ints(0, 3, 4, 7, 8, 9)},
        lambda _: ints(-7, -7, 0, 3, -7, -7),
        {"index_num": 10, "nshards": 3, "shard_id": 1, "ignore_value": -7},
    ),
):
    add(op_type, name, inputs, reference, attrs, dtypes=AS_GIVEN)

add("size", "", {"Input": normal(2, 3)}, lambda _: ints(6))
add("is_empty", "no", {"X": normal()}, lambda _: np.array([False]))
add("is_empty", "yes", {"X": normal(2, 0)}, lambda _: np.array([True]))
add("share_data", "", {"X": normal(2, 3)}, np.copy)
middle = {"start_axis": 1, "stop_axis": -2}
add(
    "flatten_contiguous_range", "", {"X": normal(2, 3, 4, 2)}, lambda x: x.reshape(2, 12, 2), middle
)
add(
    "flatten_contiguous_range",
    "rank_0",
    {"X": normal()},
    np.ravel,
    {"start_axis": 0, "stop_axis": 0},
)

SHARDS = {"index_num": 10, "nshards": 3}
test_bad_input = refusals(
    ("range", "must have an end", ends(0, 1, 0)),
    ("range", "must have an end", ends(0, np.inf, 1)),
    ("range", "must have an end", ends(np.nan, 1, 1)),
    ("linspace", "Num must not be negative", bounds | {"Num": ints(-1), "dtype": 5}),
    ("one_hot_v2", "[0, 3), but got 3", {"X": ints(3), "depth": 3}),
    ("one_hot_v2", "depth must be positive", {"X": ints(0)}),
    ("shard_index", "[0, 10), but got 10", {"X": ints(10), "shard_id": 0} | SHARDS),
    ("shard_index", "below nshards", {"X": ints(1), "shard_id": 3} | SHARDS),
    ("flatten_contiguous_range", "must not follow", {"X": normal(2, 3), "stop_axis": 0}),
)
