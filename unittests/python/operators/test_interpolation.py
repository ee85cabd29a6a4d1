import numpy as np

from op_support.arguments import ints, refusals, scalars
from op_support.suite import FLOATS, Suite

suite = Suite(globals())
add, normal = suite.add, suite.normal
RANKS = {"linear": 1, "bilinear": 2, "trilinear": 3, "bicubic": 2, "nearest": 2}


def cubic(t, a=-0.75):
    t = np.abs(t)
    near, far = np.polyval([a + 2, -a - 3, 0, 1], t), a * np.polyval([1, -5, 8, -4], t)
    return np.where(t < 1, near, np.where(t < 2, far, 0))


def resized_line(line, size, method, corners, mode, scale):
    count, i = len(line), np.arange(size)
    step = (count - 1) / max(size - 1, 1) if corners else 1 / scale if scale else count / size
    if method == "nearest":
        return line[(i * step + 0.5 * corners).astype(int)]
    centres = not corners and size > 1 and (mode == 0 or method == "bicubic")
    places = (i + 0.5) * step - 0.5 if centres else i * step
    if method == "bicubic":
        return cubic(places[:, None] - np.arange(-3, count + 3)) @ np.pad(line, 3, "edge")
    return np.interp(places, np.arange(count), line)


def resized(method, sizes, scale=None):
    def reference(x, *_, align_corners=True, align_mode=1, data_layout="NCHW"):
        for axis, size in enumerate(sizes, 2 if data_layout == "NCHW" else 1):
            x = np.apply_along_axis(
                resized_line, axis, x, size, method, align_corners, align_mode, scale
            )
        return x

    return reference


CENTRES = {"align_corners": False, "align_mode": 0}
for method, rank in RANKS.items():
    x, sizes = {"X": normal(2, 2, *(3, 4, 5)[-rank:])}, (1, 3, 8)[-rank:]
    scaled = [int(size * 1.5) for size in x["X"].shape[2:]]
    listed = dict(zip(("out_w", "out_h", "out_d"), sizes[::-1]))
    first, second, reference = f"{method}_interp", f"{method}_interp_v2", resized(method, sizes)
    add(first, "", x, reference, listed)
    add(first, "tensor", x | {"OutSize": ints(*sizes)}, reference, {"align_corners": False})
    add(first, "scale", x, resized(method, scaled), CENTRES | {"scale": 1.5})
    last = CENTRES | {"data_layout": "NHWC"}
    add(second, "list_last", x | {"SizeTensor": scalars("n", *sizes)}, reference, last)
    add(second, "scale", x, resized(method, scaled, 1.5), CENTRES | {"scale": [1.5]})

IMAGE = {"X": normal(1, 2, 3, 5)}
for op_type, step in (("bilinear_interp", None), ("bilinear_interp_v2", 1.5)):
    inputs, reference = IMAGE | {"Scale": np.float32([1.5])}, resized("bilinear", (4, 7), step)
    add(op_type, "scale_tensor", inputs, reference, CENTRES, dtypes=FLOATS)
add(
    "nearest_interp_v2",
    "volume",
    {"X": normal(1, 1, 2, 3, 2)},
    resized("nearest", (4, 6, 4)),
    {"scale": [2.0]},
)
add(
    "linear_interp_v2",
    "rounds",
    {"X": np.array([[[0.0, 255]]])},
    lambda _: np.uint8([[[0, 64, 128, 191, 255]]]),
    {"out_w": 5},
    dtypes=["uint8"],
)
add(
    "linear_interp",
    "signed",
    {"X": np.array([[[-7.0, 0]]])},
    lambda _: np.array([[[-7.0, -5, -2, 0]]]),
    {"out_w": 4},
    dtypes=["int8", "int64"],
)
add(
    "linear_interp_v2",
    "infinity_stays_near",
    {"X": np.array([[[1, np.inf, 3]]])},
    lambda _: np.array([[[1, np.inf, np.inf, np.inf, 3]]]),
    {"out_w": 5},
    grad=[],
)

test_bad_input = refusals(
    ("bilinear_interp", "the output's size", IMAGE),
    ("bilinear_interp", "the output's size", IMAGE | {"OutSize": ints(2, -1)}),
    ("bilinear_interp_v2", "scale must be", IMAGE | {"scale": [1.0, 2.0, 3.0]}),
    ("bilinear_interp_v2", "Scale must be 1 or 2 positive", IMAGE | {"Scale": np.float32([0])}),
    ("trilinear_interp", "rank 5", IMAGE | {"scale": 2.0}),
    ("nearest_interp", "empty image", {"X": normal(1, 1, 0, 2), "out_h": 1, "out_w": 1}),
)
