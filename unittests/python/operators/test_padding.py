import numpy as np

from op_support.arguments import ints, refusals, scalars
from op_support.suite import EVERY, Suite

suite = Suite(globals())
add, normal, whole = suite.add, suite.normal, suite.whole


def padded(widths, mode="constant"):
    if mode == "constant":
        return lambda x, *_: np.pad(x, widths, constant_values=3)
    return lambda x, *_: np.pad(
        x, widths, {"replicate": "edge", "circular": "wrap"}.get(mode, mode)
    )


margins = {"paddings": [1, 0, 2, 3], "pad_value": 3}
add("pad", "", {"X": whole(0, 9, 2, 3)}, padded([(1, 0), (2, 3)]), margins, dtypes=EVERY)
add("pad", "empty", {"X": normal(0, 3)}, padded([(1, 0), (2, 3)]), margins)

NONE = (0, 0)
for mode in ("constant", "reflect", "edge"):
    image = {"X": normal(2, 3, 4, 4)}
    attrs = margins | {"mode": mode}
    add("pad2d", mode, image, padded([NONE, NONE, (1, 0), (2, 3)], mode), attrs)
    add(
        "pad2d",
        f"{mode}_tensor_last",
        image | {"Paddings": ints(0, 2, 1, 1)},
        padded([NONE, (0, 2), (1, 1), NONE], mode),
        attrs | {"data_format": "NHWC"},
    )
for mode, far in (("constant", 1), ("reflect", 2), ("replicate", 4), ("circular", 7)):
    add(
        "pad3d",
        mode,
        {"X": normal(1, 2, 2, 3, 3)},
        padded([NONE, NONE, (1, 0), (0, 2), (far, 1)], mode),
        {"paddings": [far, 1, 0, 2, 1, 0], "value": 3, "mode": mode},
    )
like = {"Y": normal(2, 3), "X": normal(4, 4)}
add("pad_constant_like", "", like, padded([(0, 2), (0, 1)]), {"pad_value": 3})

X = {"X": normal(4, 5)}
for op_type, name, more, attrs in (
    ("crop", "", {}, {"offsets": [1, 2], "shape": [2, 3]}),
    ("crop", "like", {"Y": normal(2, 3), "Offsets": ints(1, 2)}, {}),
    ("crop_tensor", "rest", {}, {"offsets": [1, 2], "shape": [2, -1]}),
    ("crop_tensor", "tensors", {"Shape": ints(2, 3), "OffsetsTensor": scalars("at", 1, 2)}, {}),
):
    add(op_type, name, X | more, lambda x, *_: x[1:3, 2:], attrs)

IMAGE = {"X": normal(1, 1, 2, 2)}
test_bad_input = refusals(
    ("pad", "not negative", X | {"paddings": [0, 0, -1, 0]}),
    ("pad2d", "needs 3 or more", IMAGE | {"paddings": [2, 0, 0, 0], "mode": "reflect"}),
    ("pad2d", "needs 1 or more", {"X": normal(1, 1, 0, 2), "paddings": [1] * 4, "mode": "edge"}),
    ("pad_constant_like", "must fit", X | {"Y": normal(5, 5)}),
    ("crop_tensor", "does not lie within", X | {"offsets": [3, 0], "shape": [2, 2]}),
)
