import numpy as np

from op_support.arguments import refusals
from op_support.suite import Suite

suite = Suite(globals())
add, normal = suite.add, suite.normal


def shuffled(x):
    n, c, h, w = x.shape
    out = np.empty((n, c // 4, 2 * h, 2 * w))
    for i, j in np.ndindex(2, 2):
        out[:, :, i::2, j::2] = x[:, 2 * i + j :: 4]
    return out


def unshuffled(x):
    channels = [x[:, c, i::2, j::2] for c, i, j in np.ndindex(x.shape[1], 2, 2)]
    return np.stack(channels, 1)


def interleaved(x):
    return x[:, [0, 4, 1, 5, 2, 6, 3, 7]]


def shifted(x):
    out = x.copy()
    out[:, :4] = 0
    for frame in range(len(x)):
        if frame % 3 > 0:
            out[frame, :2] = x[frame - 1, :2]
        if frame % 3 < 2:
            out[frame, 2:4] = x[frame + 1, 2:4]
    return out


def reorganized(x):
    n, c, h, w = x.shape
    out = np.empty((n, c // 4, 2 * h, 2 * w))
    for k in range(c):
        block, channel = divmod(k, c // 4)
        out[:, channel, block // 2 :: 2, block % 2 :: 2] = x[:, k]
    return out.reshape(n, 4 * c, h // 2, w // 2)


X = normal(6, 8, 2, 4)
for op_type, reference, attrs in (
    ("pixel_shuffle", shuffled, {"upscale_factor": 2}),
    ("pixel_unshuffle", unshuffled, {"downscale_factor": 2}),
    ("channel_shuffle", interleaved, {"groups": 2}),
    ("temporal_shift", shifted, {"seg_num": 3}),
):
    add(op_type, "", {"X": X}, reference, attrs)
    add(
        op_type,
        "last",
        {"X": np.moveaxis(X, 1, -1)},
        lambda x, first=reference: np.moveaxis(first(np.moveaxis(x, -1, 1)), 1, -1),
        attrs | {"data_format": "NHWC"},
    )
add("shuffle_channel", "", {"X": X}, interleaved, {"group": 2})
add("space_to_depth", "", {"X": X}, reorganized)

test_bad_input = refusals(
    ("pixel_shuffle", "multiple of 9", {"X": X, "upscale_factor": 3}),
    ("channel_shuffle", "groups must be 1 or more", {"X": X, "groups": 0}),
    ("temporal_shift", "multiple of 4", {"X": X, "seg_num": 4}),
    ("temporal_shift", "shift_ratio", {"X": X, "seg_num": 3, "shift_ratio": 0.6}),
)
