import numpy as np

from op_support.arguments import ints, named, refusals, scalars
from op_support.suite import EVERY, Suite

suite = Suite(globals())
add, normal, whole = suite.add, suite.normal, suite.whole


def broadcast(x, *_):
    return np.broadcast_to(x, (2, 3, 4))


add("expand_v2", "", {"X": whole(0, 9, 3, 1)}, broadcast, {"shape": [2, -1, 4]}, dtypes=EVERY)
add("expand_v2", "tensor", {"X": normal(3, 1), "Shape": ints(2, 3, 4)}, broadcast)
add("expand_v2", "list", {"X": normal(), "expand_shapes_tensor": scalars("n", 2, 3, 4)}, broadcast)
add("expand_as_v2", "", {"X": normal(4)}, broadcast, {"target_shape": [2, 3, 4]})
add("expand_as_v2", "like", {"X": normal(3, 1), "Y": normal(2, 3, 4)}, broadcast)
add(
    "expand_as",
    "",
    {"X": normal(2, 3), "target_tensor": normal(4, 9)},
    lambda x, _: np.tile(x, (2, 3)),
)


def tiled(x, repeat_times):
    return np.tile(x, np.ravel(repeat_times))


for name, times in (("", [2, 3]), ("fewer", [2]), ("more", [2, 1, 2]), ("never", [0, 2])):
    add("tile", name, {"X": normal(2, 3)}, tiled, {"repeat_times": times})
add("tile", "tensor", {"X": normal(2, 3), "RepeatTimes": ints(3, 2)}, tiled)
add("tile", "list", {"X": normal(2, 3), "repeat_times_tensor": scalars("n", 1, 2)}, tiled)

add("repeat_interleave", "", {"X": normal(2, 3)}, lambda x: x.repeat(3, 0), {"Repeats": 3})
counts = {"X": normal(2, 4), "RepeatsTensor": ints(0, 3, 0, 1)}
add("repeat_interleave", "tensor", counts, lambda x, n: x.repeat(n, 1), {"dim": -1})

OUTPUTS = ["out0", "out1", "out2"]
add(
    "broadcast_tensors",
    "",
    {"X": named("x", [normal(2, 1, 4), normal(3, 1), normal()])},
    lambda xs: named("out", np.broadcast_arrays(*xs)),
    of=OUTPUTS,
)
add(
    "meshgrid",
    "",
    {"X": named("x", [normal(2), normal(4), normal(3)])},
    lambda xs: named("out", np.meshgrid(*xs, indexing="ij")),
    of=OUTPUTS,
)

for axis in (0, 1, -1):
    parts = {"X": named("x", [normal(2, 4) for _ in range(3)])}
    add("stack", f"at_{axis}", parts, lambda xs, axis: np.stack(xs, axis), {"axis": axis})
add("stack", "rank_0", {"X": named("x", [normal(), normal()])}, np.stack)


def slices(x, axis):
    return named("out", np.moveaxis(x, axis, 0))


add("unstack", "", {"X": normal(2, 3, 4)}, slices, {"axis": -2, "num": 3}, of=OUTPUTS)
add("unbind", "", {"X": normal(3, 2)}, slices, {"axis": 0}, of=OUTPUTS)
add("unbind", "one_used", {"X": normal(2, 3)}, slices, {"axis": 1}, of=["out1"])

X = {"X": normal(2, 3)}
test_bad_input = refusals(
    ("expand_v2", "cannot broadcast", X | {"shape": [4, 3]}),
    ("expand_v2", "cannot broadcast", X | {"shape": [-1, 2, 3]}),
    ("expand_as", "multiple", X | {"target_tensor": normal(3, 3)}),
    ("tile", "negative", X | {"repeat_times": [-1]}),
    ("repeat_interleave", "negative", X | {"RepeatsTensor": ints(1, -1)}),
    ("stack", "one shape", {"X": [normal(2), normal(3)]}),
    ("unstack", "num must be the size", X | {"num": 3}),
    ("meshgrid", "vectors", {"X": [normal(2, 2)]}),
)
