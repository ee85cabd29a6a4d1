"""The references sample point by point."""

import math

import numpy as np

from op_support.arguments import ints, refusals
from op_support.suite import Suite

suite = Suite(globals())
add, normal = suite.add, suite.normal
LOD = [[1, 0, 3]]
IMAGES = [0, 2, 2, 2]
BOXES = np.array(
    [[1.2, 0.7, 9.1, 7.9], [-5.3, 3.1, 16.9, 15.2], [4.1, 4.2, 4.4, 4.9], [30, 1, 34, 5]]
)
ATTRS = {"spatial_scale": 0.5, "pooled_height": 2, "pooled_width": 3}


def sample(image, y, x):
    for place in (x, y):
        size = image.shape[-1]
        image = np.apply_along_axis(
            lambda line, p=place, n=size: np.interp(p, range(n), line), -1, image
        )
    return image


def by_bin(x, boxes, pool):
    out = [
        [[pool(x[image], box, i, j) for j in range(3)] for i in range(2)]
        for image, box in zip(IMAGES, boxes[0] if isinstance(boxes, tuple) else boxes)
    ]
    return np.moveaxis(np.array(out), 3, 1)


def aligned_means(x, boxes, counts=None, aligned=False, sampling_ratio=-1):
    def pool(image, box, i, j):
        left, top = box[:2] / 2 - aligned / 2
        sizes = np.maximum((box[2:] - box[:2]) / 2, 0 if aligned else 1) / (3, 2)
        across, down = (sampling_ratio if sampling_ratio > 0 else math.ceil(n) for n in sizes)
        total = np.zeros(len(image))
        for v, u in np.ndindex(down, across):
            y, x = (
                top + (i + (v + 0.5) / down) * sizes[1],
                left + (j + (u + 0.5) / across) * sizes[0],
            )
            if -1 <= y <= image.shape[1] and -1 <= x <= image.shape[2]:
                total += sample(image, y, x)
        return total / (down * across)

    return by_bin(x, boxes, pool)


X = {"X": suite.distinct(3, 2, 5, 6), "ROIs": (BOXES, LOD)}
add("roi_align", "", X, aligned_means, ATTRS, atol=1e-6)
add("roi_align", "fixed", X, aligned_means, ATTRS | {"sampling_ratio": 2}, atol=1e-6)
counted = X | {"ROIs": BOXES, "RoisNum": ints(*LOD[0])}
add("roi_align", "aligned", counted, aligned_means, ATTRS | {"aligned": True}, atol=1e-6)


def window(image, start, size, i, j):
    low = np.floor(start + size * (j, i) / (3, 2)).clip(0).astype(int)
    high = np.ceil(start + size * (j + 1, i + 1) / (3, 2)).clip(0).astype(int)
    return image[:, low[1] : high[1], low[0] : high[0]]


def rounded(x):
    return np.trunc(x + np.copysign(0.5, x))


def maximum(image, box, i, j):
    box = rounded(box / 2)
    cells = window(image, box[:2], box[2:] - box[:2] + 1, i, j)
    return cells.max((1, 2)) if cells.size else np.zeros(len(image))


def sensitive_mean(image, box, i, j):
    box = rounded(box)
    cells = window(image[i * 3 + j :: 6], box[:2] / 2, (box[2:] - box[:2] + 1) / 2, i, j)
    return cells.mean((1, 2)) if cells.size else np.zeros(len(cells))


def exact_mean(image, box, i, j):
    def weights(low, high, part, parts, size):
        low, high = low + (high - low) * np.array([part, part + 1]) / parts
        knots = np.unique(np.clip([low, high, *range(-1, size + 1)], low, high))
        tents = np.maximum(1 - np.abs((knots[1:] + knots[:-1]) / 2 - np.arange(size)[:, None]), 0)
        return tents @ np.diff(knots) / (high - low)

    return weights(*box[1::2] / 2, i, 2, 5) @ image @ weights(*box[::2] / 2, j, 3, 6)


add("roi_pool", "", X, lambda x, boxes: by_bin(x, boxes, maximum), ATTRS)
add(
    "prroi_pool", "", X, lambda x, b: by_bin(x, b, exact_mean), ATTRS, atol=2e-5, dtypes=["float64"]
)
inputs, attrs = X | {"X": normal(3, 12, 3, 4)}, ATTRS | {"output_channels": 2}
add("psroi_pool", "", inputs, lambda x, boxes: by_bin(x, boxes, sensitive_mean), attrs, atol=1e-6)


def deformed(x, boxes, shifts, no_trans):
    out, counts = np.zeros((2, 4, 4, 2, 3))
    for r, c, i, j in np.ndindex(out.shape):
        box = rounded(boxes[0][r])
        size = (box[2:] + 1 - box[:2]) / 2
        shift = shifts[r, c // 2 * 2 :][:2, i, j * 2 // 3] * (0 if no_trans else 0.1)
        for v, u in np.ndindex(2, 2):
            px, py = box[:2] / 2 - 0.5 + (np.array([j + u / 2, i + v / 2]) / (3, 2) + shift) * size
            if -0.5 <= px <= 5.5 and -0.5 <= py <= 4.5:
                out[r, c, i, j] += sample(x[IMAGES[r], c * 2 + i], py, px)
                counts[r, c, i, j] += 1
    return {"Output": out / np.maximum(counts, 1), "TopCount": counts}


inputs = {"Input": normal(3, 8, 5, 6), "ROIs": (BOXES, LOD), "Trans": normal(4, 4, 2, 2)}
attrs = {"output_dim": 4, "group_size": [2, 1], "part_size": [2, 2], "sample_per_part": 2}
for flag in (False, True):
    given = ATTRS | attrs | {"trans_std": 0.1, "no_trans": flag}
    add(
        "deformable_psroi_pooling",
        f"{flag}",
        inputs,
        deformed,
        given,
        dtypes=["float64"],
        atol=1e-9,
    )


def upright(x, corners):
    """Solves for the homography. The quadrilateral is as wide as 4 of the 5 columns."""
    points = corners[0].reshape(4, 2)
    equations = []
    for (u, v), (px, py) in zip([(0, 0), (3, 0), (3, 2), (0, 2)], points):
        equations += [[u, v, 1, 0, 0, 0, -u * px, -v * px], [0, 0, 0, u, v, 1, -u * py, -v * py]]
    matrix = np.append(np.linalg.solve(equations, points.ravel()), 1)
    out, mask = np.zeros((1, 2, 3, 5)), np.zeros((1, 1, 3, 5), "int32")
    for v, u in np.ndindex(3, 4):
        px, py, scale = matrix.reshape(3, 3) @ (u, v, 1)
        if px / scale < 5.5:
            out[0, :, v, u], mask[0, 0, v, u] = sample(x[1], py / scale, px / scale), 1
    return {"Out": out, "Mask": mask, "TransformMatrix": matrix[None]}


corners = (np.array([[0.3, 0.4, 5.9, 0.9, 5.2, 3.8, 0.8, 4.3]]), [[0, 1]])
attrs = {"transformed_height": 3, "transformed_width": 5}
add(
    "roi_perspective_transform",
    "",
    {"X": normal(2, 2, 5, 6), "ROIs": corners},
    upright,
    attrs,
    atol=2e-5,
    rtol=1e-5,
)

given = {"X": normal(2, 1, 3, 3), "ROIs": BOXES}
test_refusals = refusals(
    ("roi_align", "divided among 2 images", given),
    ("roi_pool", "end at the 4 rows", given | {"RoisNum": ints(1, 1)}),
    ("roi_pool", "", given | {"RoisNum": ints(5, -1)}),
    ("psroi_pool", "must have shape", given | {"RoisNum": ints(2, 2), "output_channels": 2}),
)
