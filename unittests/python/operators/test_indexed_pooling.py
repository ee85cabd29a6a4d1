import numpy as np

from op_support.arguments import refusals
from op_support.suite import FLOATS, Suite

suite = Suite(globals())
add, normal, distinct = suite.add, suite.normal, suite.distinct


def spans(size, kernel, stride, pad):
    starts = range(-pad, size + pad - kernel + 1, stride)
    return [slice(max(start, 0), start + kernel) for start in starts]


def maxima(x, ksize, strides=(1, 1, 1), paddings=(0, 0, 0), adaptive=False, global_pooling=False):
    image = x.shape[2:]
    axes = list(map(spans, image, ksize, strides, paddings))
    if adaptive or global_pooling:
        counts = [1] * len(image) if global_pooling else ksize
        axes = [
            [slice(i * n // k, -(-(i + 1) * n // k)) for i in range(k)]
            for n, k in zip(image, counts)
        ]
    offsets = np.arange(np.prod(image)).reshape(image)
    mask = np.empty((*x.shape[:2], *map(len, axes)), np.int32)
    out = np.empty(mask.shape)
    for at in np.ndindex(mask.shape):
        window = tuple(axis[i] for axis, i in zip(axes, at[2:]))
        mask[at] = offsets[window].flat[x[at[:2]][window].argmax()]
        out[at] = x[at[:2]].flat[mask[at]]
    return {"Out": out, "Mask": mask}


WINDOW = {"ksize": [3, 2], "strides": [2, 1], "paddings": [1, 1]}
X = {"X": distinct(2, 2, 5, 7)}
add("max_pool2d_with_index", "", X, maxima, WINDOW, dtypes=FLOATS)
add("max_pool2d_with_index", "adaptive", X, maxima, {"ksize": [3, 9], "adaptive": True})
add("max_pool2d_with_index", "global", X, maxima, {"ksize": [1, 1], "global_pooling": True})
ties = suite.random.choice([-np.inf, -np.inf, -np.inf, 1, 1, np.nan], (2, 2, 5, 4))
add("max_pool2d_with_index", "ties", {"X": ties}, maxima, WINDOW, grad=[])
add("max_pool3d_with_index", "", {"X": distinct(1, 2, 3, 4, 5)}, maxima, {"ksize": [2, 3, 2]})


def unpooled(*image):
    def reference(x, offsets):
        out = np.zeros((*x.shape[:2], *image))
        for at in np.ndindex(x.shape):
            out[at[:2]].flat[offsets[at]] = x[at]
        return out

    return reference


MAX = {"unpooling_type": "max"}
POOLED = {"X": normal(2, 2, 3, 4), "Indices": suite.indices(15, 2, 2, 3, 4)}
add("unpool", "", POOLED, unpooled(5, 3), WINDOW | MAX)
add("unpool", "sized", POOLED, unpooled(6, 4), WINDOW | MAX | {"output_size": [6, 4]})
volume = {"X": normal(1, 2, 2, 2, 2), "Indices": suite.indices(27, 1, 2, 2, 2, 2)}
add("unpool3d", "", volume, unpooled(3, 3, 3), MAX | {"ksize": [2, 2, 2]})


def pyramid(x, pooling_type):
    pool = np.max if pooling_type == "max" else np.mean
    quarters = [pool(x[:, :, h, w], (2, 3)) for h in np.s_[:2, 2:] for w in np.s_[:3, 3:]]
    return np.hstack([pool(x, (2, 3)), np.stack(quarters, 2).reshape(len(x), -1)])


for kind in ("max", "avg"):
    add(
        "spp",
        kind,
        {"X": distinct(2, 3, 5, 6)},
        pyramid,
        {"pyramid_height": 2, "pooling_type": kind},
    )

test_bad_input = refusals(
    ("max_pool2d_with_index", "strides must be", X | WINDOW | {"strides": [0, 1]}),
    ("max_pool2d_with_index", "less than ksize", X | WINDOW | {"paddings": [3, 0]}),
    ("unpool", "[0, 4)", POOLED | WINDOW | MAX | {"output_size": [2, 2]}),
    ("spp", "pyramid_height", X | {"pyramid_height": 0, "pooling_type": "max"}),
)
