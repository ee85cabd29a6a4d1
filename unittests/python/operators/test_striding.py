import itertools

import numpy as np

import oarlock
from op_support.arguments import ints, named, refusals, scalars
from op_support.suite import EVERY, LARGE, Suite

suite = Suite(globals())
add, normal, whole = suite.add, suite.normal, suite.whole


def flipped(x, axis):
    return np.flip(x, axis)


add("flip", "", {"X": whole(0, 99, 2, 3, 4)}, flipped, {"axis": [0, -1]}, dtypes=EVERY)
add("flip", "empty", {"X": normal(0, 3)}, flipped, {"axis": [0, 1]})
add("reverse", "large", {"X": normal(*LARGE)}, flipped, {"axis": [0]})

X = {"X": normal(3, 4)}
add("roll", "", X, lambda x: np.roll(x, (7, -1), (0, 1)), {"shifts": [7, -1], "axis": [0, -1]})
add("roll", "flat", X | {"ShiftsTensor": ints(5)}, np.roll)


def bounds(axes, starts, ends, **more):
    return {"axes": axes, "starts": starts, "ends": ends, **more}


for name, attrs, more, index in (
    ("", bounds([1, 0], [4, 0], [0, 9], strides=[-2, 3]), {}, np.s_[::3, 4:0:-2]),
    ("reversed", bounds([1], [2**31], [-1], strides=[-1]), {}, np.s_[:, ::-1]),
    ("last", bounds([0], [-1], [0], strides=[1], decrease_axis=[0]), {}, np.s_[-1]),
    ("tensor", bounds([1], [0], [5]), {"StridesTensor": ints(2)}, np.s_[:, ::2]),
    (
        "list",
        bounds([1], [], [5], strides=[2]),
        {"StartsTensorList": scalars("n", 1)},
        np.s_[:, 1::2],
    ),
):
    inputs = {"Input": normal(4, 5)} | more
    add("strided_slice", name, inputs, lambda x, *_, index=index: x[index], attrs)


def test_strided_slices_are_pythons():
    x = np.arange(4)
    places = (-(2**63), -5, -4, -2, -1, 0, 1, 3, 4, 2**63 - 1)
    for start, end, step in itertools.product(places, places, (-(2**63), -2, -1, 1, 3, 2**63 - 1)):
        got = oarlock.ops.strided_slice(Input=x, **bounds([0], [start], [end], strides=[step]))
        assert got.tolist() == x.tolist()[start : None if end == -1 and step < 0 else end : step]


def assigned(index, listed=None):
    def reference(x, value=listed, *_):
        x = x.copy()
        x[index] = value
        return x

    return reference


for name, value, attrs, index in (
    ("", normal(2, 2), bounds([0, 1], [3, 1], [0, 5], steps=[-2, 2]), np.s_[3:0:-2, 1::2]),
    ("broadcast", normal(1, 1, 5), bounds([0], [1], [3], steps=[1]), np.s_[1:3]),
    ("column", normal(4), bounds([1], [2], [3], decrease_axes=[1]), np.s_[:, 2]),
    ("new_axis", normal(2, 1, 5), bounds([0], [0], [2], none_axes=[1]), np.s_[:2, None]),
    ("nothing", normal(5), bounds([0], [3], [1]), np.s_[3:1]),
):
    add("set_value", name, {"Input": normal(4, 5), "ValueTensor": value}, assigned(index), attrs)
add(
    "set_value",
    "listed",
    {"Input": whole(0, 99, 3, 2)},
    assigned(np.s_[1:], [7, 0]),
    bounds([0], [1], [3], int32_values=[7, 0], shape=[2]),
    dtypes=EVERY,
)

MATRICES = {"X": named("x", [normal(2, 5) for _ in range(3)])}
for name, attrs, columns in (
    ("", {"start_index": 1, "length": 2}, np.s_[:, 1:3]),
    ("rest", {"start_index": -2}, np.s_[:, -2:]),
):
    add(
        "partial_concat", name, MATRICES, lambda xs, c=columns: np.hstack([x[c] for x in xs]), attrs
    )
    add("partial_sum", name, MATRICES, lambda xs, c=columns: sum(xs)[c], attrs)

ROW = {"Input": normal(4)} | bounds([0], [0], [2])
test_bad_input = refusals(
    ("flip", "axis must be in", X | {"axis": [2]}),
    ("roll", "shifts must be", X | {"axis": [0, 1], "shifts": [1]}),
    ("strided_slice", "no step may be 0", ROW | {"strides": [0]}),
    ("strided_slice", "needs one element", ROW | {"decrease_axis": [0]}),
    ("set_value", "cannot broadcast", ROW | {"ValueTensor": normal(2, 2)}),
    ("set_value", "does not hold", ROW | {"fp32_values": [1.0], "shape": [2]}),
    ("partial_sum", "length must be at most", {"X": [normal(2, 3)], "length": 4}),
    (
        "prim.slice",
        "does not lie within",
        X | {"starts": [1, 0], "shape": [3, 4], "steps": [-1, 1]},
    ),
)
