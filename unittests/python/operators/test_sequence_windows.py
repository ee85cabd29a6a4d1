import numpy as np

from op_support.arguments import ints
from op_support.sequences import joined, split
from op_support.suite import AS_GIVEN, Suite
from op_support.windows import unfold

suite = Suite(globals())
add, normal = suite.add, suite.normal
X = (normal(7, 2), [[1, 0, 6]])


def convolved(x, weights, padding=None, *, contextLength, contextStart):
    before, after = max(-contextStart, 0), max(contextStart + contextLength - 1, 0)
    padding = np.zeros((before + after, 2)) if padding is None else padding
    out = []
    for rows in split(x):
        whole = np.vstack([padding[:before], rows, padding[before:]])
        starts = before + contextStart + np.arange(len(rows))
        out += [whole[i : i + contextLength].ravel() @ weights for i in starts]
    return np.array(out), x[1]


for start in (-3, -1, 1):
    attrs = {"contextLength": 3, "contextStart": start}
    inputs = {"X": X, "Filter": normal(6, 4)}
    add("sequence_conv", f"{start + 3}", inputs, convolved, attrs)
    inputs = inputs | {"PaddingData": normal(2 if start == -1 else 3, 2)}
    add(
        "sequence_conv",
        f"trained_{start + 3}",
        inputs,
        convolved,
        attrs | {"paddingTrainable": True},
    )

add(
    "sequence_enumerate",
    "",
    {"X": (ints(1, 2, 3, 4)[:, None], [[3, 1]])},
    lambda x: (np.array([[1, 2, 3], [2, 3, 9], [3, 9, 9], [4, 9, 9]]), x[1]),
    {"win_size": 3, "pad_value": 9},
    dtypes=AS_GIVEN,
)


def looked_ahead(rows, weights):
    out = np.zeros_like(rows)
    for t in range(len(rows)):
        out[t] = sum(row * weight for row, weight in zip(rows[t:], weights))
    return out


add(
    "row_conv",
    "",
    {"X": X, "Filter": normal(3, 2)},
    lambda x, w: joined([looked_ahead(rows, w) for rows in split(x)]),
)
add(
    "row_conv",
    "padded",
    {"X": normal(2, 4, 2), "Filter": normal(3, 2)},
    lambda x, w: np.stack([looked_ahead(rows, w) for rows in x]),
)


def patches(x, kernels, strides, paddings):
    return joined(list(unfold(x, kernels, strides, paddings, [1, 1]).swapaxes(1, 2)))


attrs = {"kernels": [2, 3], "strides": [2, 1], "paddings": [1, 0, 2, 1]}
add("im2sequence", "", {"X": normal(2, 2, 4, 5)}, patches, attrs)


def own_patches(x, sizes):
    images = [image[None, :, : (h + 1) // 2, : (w + 1) // 2] for image, (h, w) in zip(x, sizes)]
    return joined([patches(image, [2, 2], [1, 1], [0] * 4)[0] for image in images])


inputs = {"X": normal(2, 2, 4, 5), "Y": ints(8, 5, 3, 10).reshape(2, 2)}
add("im2sequence", "sizes", inputs, own_patches, {"kernels": [2, 2], "out_stride": [2, 2]})
