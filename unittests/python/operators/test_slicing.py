import numpy as np

from op_support.suite import EVERY, LARGE, Suite

suite = Suite(globals())
add, normal, whole = suite.add, suite.normal, suite.whole


def ints(*values):
    return np.array(values, np.int64)


def scalars(name, *values):
    return [(f"{name}{i}", ints(value)) for i, value in enumerate(values)]


def parts(*shapes):
    return {"X": [(f"x{i}", whole(0, 99, *shape)) for i, shape in enumerate(shapes)]}


def joined(arrays, axis=0):
    return np.concatenate(arrays, np.asarray(axis).item())


add("concat", "", parts((2, 3, 4), (2, 1, 4), (2, 5, 4)), joined, {"axis": 1}, dtypes=EVERY)
add("concat", "rows", parts((2, 3), (4, 3)), joined)
add("concat", "one", parts((2, 3)), joined)
add("concat", "with_empty", parts((2, 0), (2, 3), (2, 0)), joined, {"axis": -1})
add("concat", "large", parts(LARGE, (LARGE[0], 3)), joined, {"axis": 1})
add("concat", "axis_tensor", parts((2, 3), (2, 4)) | {"AxisTensor": ints(1)}, joined)

NESTED = (normal(5, 2), [[2, 1], [1, 0, 4]])
for name, first, second, attrs, lod in (
    ("lod", NESTED, (normal(3, 2), [[0, 2], [2, 1]]), {}, [[2, 1, 0, 2], [1, 0, 4, 2, 1]]),
    ("lod_no_rows", (normal(0, 2), [[0]]), (normal(0, 2), [[0, 0]]), {}, [[0, 0, 0]]),
    ("lod_of_one", NESTED, (normal(3, 2), []), {}, []),
    ("lod_columns", NESTED, (normal(5, 1), []), {"axis": 1}, NESTED[1]),
):
    add(
        "concat",
        name,
        {"X": [("first", first), ("second", second)]},
        lambda parts, axis=0, lod=lod: (joined([rows for rows, _ in parts], axis), lod),
        attrs,
    )


def add_split(name, inputs, attrs, cuts, axis, of=None, **options):
    names = [f"part{i}" for i in range(len(cuts) + 1)]

    def reference(x, *_):
        return list(zip(names, np.split(x, cuts, axis)))

    add("split", name, inputs, reference, attrs, of=of or names, **options)


add_split("", {"X": whole(0, 99, 2, 6, 3)}, {"num": 3, "axis": 1}, [2, 4], 1, dtypes=EVERY)
add_split("sections", {"X": normal(3, 7)}, {"sections": [2, -1, 0, 1], "axis": -1}, [2, 6, 6], 1)
add_split("one_part_used", {"X": normal(6, 2)}, {"num": 3}, [2, 4], 0, of=["part1"])
add_split("large", {"X": normal(*LARGE)}, {"sections": [200, 57], "axis": 1}, [200], 1)
add_split(
    "tensors",
    {"X": normal(3, 7), "AxisTensor": ints(1), "SectionsTensorList": scalars("size", 3, -1)},
    {},
    [3],
    1,
)


def bounds(axes, starts, ends, **more):
    return {"axes": axes, "starts": starts, "ends": ends, **more}


add(
    "slice",
    "",
    {"Input": whole(0, 99, 4, 5, 6)},
    lambda x: x[1:3, :, 2:-1],
    bounds([0, 2], [1, 2], [3, -1]),
    dtypes=EVERY,
)
for name, attrs, more, index in (
    ("clamped", bounds([1, 0], [-99, 2], [2, 99]), {}, np.s_[2:, :2]),
    ("nothing", bounds([1], [3], [1]), {}, np.s_[:, 3:1]),
    ("decreased", bounds([1], [2], [3], decrease_axis=[1]), {}, np.s_[:, 2]),
    ("last", bounds([0], [-1], [0], decrease_axis=[0]), {}, np.s_[-1]),
    ("element", bounds([0, 1], [1, 2], [2, 3], decrease_axis=[0, 1]), {}, np.s_[1, 2:3]),
    ("tensors", {"axes": [1]}, {"StartsTensor": ints(1), "EndsTensor": ints(4)}, np.s_[:, 1:4]),
    (
        "list",
        bounds([0, 1], [-1, -1], [3, 5]),
        {"StartsTensorList": scalars("start", 1, 2)},
        np.s_[1:3, 2:5],
    ),
):
    add("slice", name, {"Input": normal(4, 5)} | more, lambda x, *_, index=index: x[index], attrs)


def tiled(x, expand_times):
    return np.tile(x, np.ravel(expand_times))


add("expand", "", {"X": whole(0, 99, 2, 1, 3)}, tiled, {"expand_times": [2, 4, 1]}, dtypes=EVERY)
add("expand", "rank_6", {"X": normal(2, 1, 2, 1, 2, 2)}, tiled, {"expand_times": [2] * 6})
add("expand", "never", {"X": normal(2, 3)}, tiled, {"expand_times": [0, 2]})
add("expand", "tensor", {"X": normal(2, 3), "ExpandTimes": ints(3, 2)}, tiled)
add("expand", "list", {"X": normal(2, 3), "expand_times_tensor": scalars("n", 1, 2)}, tiled)


def selected(x, mask):
    return x[mask]


add(
    "masked_select", "", {"X": whole(0, 99, 5, 7), "Mask": normal(5, 7) > 0}, selected, dtypes=EVERY
)
add("masked_select", "none", {"X": normal(5), "Mask": np.zeros(5, bool)}, selected)
add("masked_select", "rank_0", {"X": normal(), "Mask": np.array(True)}, selected)
add("masked_select", "large", {"X": normal(*LARGE), "Mask": normal(*LARGE) > 0}, selected)
