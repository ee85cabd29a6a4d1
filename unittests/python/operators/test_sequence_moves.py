import numpy as np

from op_support.arguments import ints, named, refusals
from op_support.sequences import joined, lod_tensor, split
from op_support.suite import AS_GIVEN, Suite

suite = Suite(globals())
add, normal = suite.add, suite.normal
X = (normal(7, 2), [[3, 0, 4]])
NESTED = (normal(7, 2), [[2, 1], [3, 0, 4]])

add("lod_reset", "attr", {"X": X}, lambda x: (x[0], [[2, 5]]), {"target_lod": [0, 2, 7]})
add("lod_reset", "offsets", {"X": X, "Y": ints(0, 7, 7)}, lambda x, y: (x[0], [[7, 0]]))
add("lod_reset", "like", {"X": X[0], "Y": NESTED}, lambda x, y: (x, y[1]))
attrs = {"target_lod": [0, 1, 2, 3, 4, 5, 6, 7], "append": True}
add("lod_reset", "append", {"X": X}, lambda x: (x[0], [[3, 0, 4], [1] * 7]), attrs)

parts = named("x", [X, (normal(3, 2), [[0, 2, 1]])])
add("sequence_concat", "", {"X": parts}, lambda xs: joined([*map(np.vstack, zip(*map(split, xs)))]))


def expanded(x, y, ref_level=-1):
    repeats = y[1][ref_level]
    if not isinstance(x, tuple):
        return np.repeat(x, repeats, 0)
    return joined([rows for rows, count in zip(split(x), repeats) for _ in range(count)])


add("sequence_expand", "rows", {"X": normal(3, 2), "Y": X}, expanded)
add("sequence_expand", "sequences", {"X": X, "Y": (normal(3, 1), [[2, 1, 0]])}, expanded)
add("sequence_expand", "outer", {"X": normal(2, 3), "Y": NESTED}, expanded, {"ref_level": 0})
add("sequence_expand_as", "", {"X": normal(3, 2), "Y": X}, lambda x, y: (expanded(x, y), y[1]))

for maxlen in (-1, 2, 6):
    add(
        "sequence_mask",
        f"{maxlen + 1}",
        {"X": ints(3, 0, 4, 1).reshape(2, 2)},
        lambda x, maxlen: (np.arange(4 if maxlen < 0 else maxlen) < x[..., None]).astype("int32"),
        {"maxlen": maxlen, "out_dtype": 2},
        dtypes=AS_GIVEN,
    )


def padded(x, value, padded_length=-1):
    out = np.tile(value, (3, max(padded_length, 4), 2 // value.size))
    for row, sequence in zip(out, split(x)):
        row[: len(sequence)] = sequence
    return {"Out": out, "Length": ints(*x[1][0])}


add("sequence_pad", "number", {"X": X, "PadValue": normal(1)}, padded)
add("sequence_pad", "row", {"X": X, "PadValue": normal(2)}, padded, {"padded_length": 6})
add(
    "sequence_unpad",
    "",
    {"X": normal(3, 4, 2), "Length": ints(4, 0, 1)},
    lambda x, lengths: joined([rows[:n] for rows, n in zip(x, lengths)]),
)
add(
    "sequence_reshape",
    "",
    {"X": (normal(6, 3), [[2, 0, 4]])},
    lambda x: joined([rows.reshape(-1, 2) for rows in split(x)]),
    {"new_dim": 2},
)
add("sequence_reverse", "", {"X": NESTED}, lambda x: joined([r[::-1] for r in split(x)], [[2, 1]]))
add(
    "sequence_slice",
    "",
    {"X": X, "Offset": ints(1, 0, 0), "Length": ints(2, 0, 3)},
    lambda x, starts, sizes: joined([r[i : i + n] for r, i, n in zip(split(x), starts, sizes)]),
)

x = lod_tensor(np.ones((5, 2)), [2, 3])
test_refusals = refusals(
    ("lod_reset", "must end at the 5 rows", {"X": x, "target_lod": [0, 4]}),
    ("sequence_reverse", "must have rows and a LoD", {"X": np.ones((2, 2))}),
    ("sequence_expand", "must have 3 sequences", {"X": np.ones((3, 1)), "Y": x}),
    ("sequence_pad", "the longest", {"X": x, "PadValue": np.ones(1), "padded_length": 2}),
    ("sequence_unpad", "from 0 to 2", {"X": np.ones((1, 2)), "Length": ints(3)}),
    ("sequence_reshape", "must fill rows of 4", {"X": x, "new_dim": 4}),
    ("sequence_slice", "has 2 rows", {"X": x, "Offset": ints(1, 0), "Length": ints(2, 1)}),
)
