import numpy as np

from op_support.suite import FLOATS, WIDE, Suite
from op_support.windows import channels_back, pool

suite = Suite(globals())
add, normal, distinct = suite.add, suite.normal, suite.distinct

PADDED = {"ksize": [3, 3], "strides": [2, 2], "paddings": [1, 1]}
WINDOWS_2D = {
    "": {"ksize": [2, 2], "strides": [2, 2]},
    "overlapping": {"ksize": [3, 2]},
    "padded": PADDED,
    "pads_counted": PADDED | {"exclusive": False},
    "uneven_pads": {"ksize": [3, 3], "paddings": [2, 0, 0, 1]},
    "ceil": {"ksize": [2, 3], "strides": [2, 2], "ceil_mode": True},
    "ceil_pads_counted": PADDED | {"ceil_mode": True, "exclusive": False},
    "same": {"ksize": [3, 3], "strides": [2, 2], "padding_algorithm": "SAME"},
    "valid": PADDED | {"padding_algorithm": "VALID"},
    "global": PADDED | {"global_pooling": True},
    "adaptive": {"ksize": [3, 4], "adaptive": True},
    "adaptive_upwards": {"ksize": [9, 1], "adaptive": True},
    "channels_last": PADDED | {"data_format": "NHWC"},
}
WINDOWS_3D = {
    "": {"ksize": [2, 2, 2], "strides": [2, 2, 2]},
    "padded": {"ksize": [2, 3, 2], "strides": [1, 2, 2], "paddings": [1, 1, 0], "ceil_mode": True},
    "adaptive": {"ksize": [2, 3, 2], "adaptive": True},
    "channels_last": {"ksize": [2, 2, 3], "data_format": "NDHWC"},
}

for kind in ("max", "avg"):
    mode = {"pooling_type": kind}
    for op, shape, windows in (
        ("pool2d", (2, 3, 7, 6), WINDOWS_2D),
        ("pool3d", (2, 2, 3, 4, 5), WINDOWS_3D),
    ):
        for name, attrs in windows.items():
            x = channels_back(distinct(*shape), attrs.get("data_format", "NCHW"))
            add(op, f"{kind}_{name}", {"X": x}, pool, attrs | mode, dtypes=WIDE if name else FLOATS)
    attrs = PADDED | mode
    add("pool2d", f"{kind}_large", {"X": normal(5, 19, 21, 23)}, pool, attrs)
    add("pool2d", f"{kind}_empty", {"X": normal(0, 3, 5, 5)}, pool, attrs)
    add("pool2d", f"{kind}_negative", {"X": -5 - suite.positive(1, 2, 5, 5)}, pool, attrs)
    add("pool2d", f"{kind}_ties", {"X": suite.whole(0, 2, 2, 2, 6, 6)}, pool, attrs, twice=False)
    x = normal(2, 3, 6, 6)
    x[0, 0, 0, 0], x[0, 1, 3, 3], x[1, 0, 2, 2], x[1, 2] = np.nan, np.nan, np.inf, -np.inf
    add("pool2d", f"{kind}_special", {"X": x}, pool, attrs, grad=())

add(
    "pool2d",
    "overhang",
    {"X": normal(2, 3, 1, 4)},
    lambda x: x.reshape(2, 3, 1, 2, 2).mean(4),
    {"pooling_type": "avg", "ksize": [2, 2], "strides": [2, 2]},
)
