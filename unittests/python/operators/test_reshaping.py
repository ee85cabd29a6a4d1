import numpy as np

from op_support.suite import AS_GIVEN, EVERY, Suite

suite = Suite(globals())
add, normal, whole = suite.add, suite.normal, suite.whole


def ints(*values):
    return np.array(values, np.int32)


def scalars(*values):
    return [(f"size{i}", ints(value)) for i, value in enumerate(values)]


# The op, a name, X's shape, the attributes, further inputs, and the expected shape.
VIEWS = [
    ("reshape", "rest", (2, 3, 4), {"shape": [4, -1]}, {}, (4, 6)),
    ("reshape", "copied", (2, 3, 4), {"shape": [-1, 0, 2]}, {}, (4, 3, 2)),
    ("reshape", "from_rank_0", (), {"shape": [1, 1]}, {}, (1, 1)),
    ("reshape", "empty", (0, 4), {"shape": [-1, 2]}, {}, (0, 2)),
    ("reshape", "tensor", (2, 6), {"shape": [-1, -1]}, {"Shape": ints(3, -1)}, (3, 4)),
    ("reshape", "list", (2, 6), {}, {"ShapeTensor": scalars(6, 1, 2)}, (6, 1, 2)),
    ("squeeze", "all", (1, 3, 1, 2), {}, {}, (3, 2)),
    ("squeeze", "listed", (1, 3, 1, 2), {"axes": [-2, 1]}, {}, (1, 3, 2)),
    ("unsqueeze", "in_turn", (3, 2), {"axes": [0, 0, -1]}, {}, (1, 1, 3, 2, 1)),
    ("unsqueeze", "rank_0", (), {"axes": [0]}, {}, (1,)),
    ("unsqueeze", "tensor", (3, 2), {}, {"AxesTensor": ints(1, 3)}, (3, 1, 2, 1)),
    ("unsqueeze", "list", (3, 2), {}, {"AxesTensorList": scalars(2)}, (3, 2, 1)),
    ("flatten", "default", (2, 3, 4), {}, {}, (2, 12)),
    ("flatten", "axis_0", (2, 3, 4), {"axis": 0}, {}, (1, 24)),
    ("flatten", "empty", (2, 0, 4), {"axis": 2}, {}, (0, 4)),
]


def transposed(x, axis):
    return x.transpose(axis)


for twin in ("", "2"):
    for op, name, shape, attrs, more, result in VIEWS:
        inputs = {"X": normal(*shape)} | more
        add(op + twin, name, inputs, lambda x, *_, result=result: x.reshape(result), attrs)
    for name, shape, axis in (
        ("square", (4, 4), [1, 0]),
        ("identity", (3, 4), [0, 1]),
        ("rank_6", (2, 3, 1, 2, 3, 2), [4, 0, 5, 2, 1, 3]),
        ("channels_last", (3, 19, 23, 29), [0, 2, 3, 1]),
        ("rows_kept", (37, 31, 33), [1, 0, 2]),
        ("empty", (2, 0, 3), [2, 0, 1]),
    ):
        add("transpose" + twin, name, {"X": normal(*shape)}, transposed, {"axis": axis})

add("transpose2", "", {"X": whole(0, 99, 3, 4, 5)}, transposed, {"axis": [2, 0, 1]}, dtypes=EVERY)
add(
    "reshape2",
    "",
    {"X": whole(0, 99, 3, 4)},
    lambda x: {"Out": x.reshape(2, 6), "XShape": np.zeros((0, 3, 4))},
    {"shape": [2, 6]},
    dtypes=EVERY,
)
add(
    "reshape2",
    "lod",
    {"X": (normal(5, 4), [[2, 3]])},
    lambda x: (x[0].reshape(5, 2, 2), x[1]),
    {"shape": [0, 2, 2]},
)

for shape in ((), (0, 3), (2, 3, 4)):
    inputs = {"Input": normal(*shape)}
    add("shape", f"rank_{len(shape)}", inputs, lambda x: ints(*x.shape), dtypes=AS_GIVEN)
