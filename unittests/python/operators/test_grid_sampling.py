import itertools
import math

import numpy as np

from op_support.arguments import ints, refusals
from op_support.suite import Suite

suite = Suite(globals())
add, normal = suite.add, suite.normal


def transformed(theta, output_shape, align_corners):
    image = output_shape[2:]
    axes = [np.linspace(-1, 1, n) * (1 if align_corners else (n - 1) / n) for n in image]
    points = np.stack([*np.meshgrid(*axes, indexing="ij")[::-1], np.ones(image)], -1)
    return np.einsum("nij,...j->n...i", theta, points)


for corners in (True, False):
    attrs = {"align_corners": corners}
    add(
        "affine_grid",
        f"{corners}",
        {"Theta": normal(2, 2, 3)},
        transformed,
        attrs | {"output_shape": [2, 1, 3, 4]},
    )
    inputs = {"Theta": normal(2, 3, 4), "OutputShape": ints(2, 1, 2, 1, 3)}
    add("affine_grid", f"volume_{corners}", inputs, transformed, attrs)


def pixel_weights(coordinate, size, mode, padding, corners):
    while padding == "reflection" and abs(coordinate) > 1:
        coordinate = math.copysign(2, coordinate) - coordinate
    place = np.polyval([(size - corners) / 2, (size - 1) / 2], coordinate)
    distances = np.abs(np.arange(size) - (place if padding == "zeros" else place.clip(0, size - 1)))
    return distances < 0.5 if mode == "nearest" else np.maximum(1 - distances, 0)


def sampled(x, grid, mode="bilinear", padding_mode="zeros", align_corners=True):
    out = np.empty((*grid.shape[:-1], x.shape[1]))
    for point in np.ndindex(grid.shape[:-1]):
        values = x[point[0]]
        for coordinate in grid[point]:
            size = values.shape[-1]
            values = values @ pixel_weights(coordinate, size, mode, padding_mode, align_corners)
        out[point] = values
    return np.moveaxis(out, -1, 1)


for mode, padding, corners in itertools.product(
    ("bilinear", "nearest"), ("zeros", "border", "reflection"), (True, False)
):
    inputs = {"X": normal(2, 2, 3, 4), "Grid": 1.3 * normal(2, 2, 3, 2)}
    attrs = {"mode": mode, "padding_mode": padding, "align_corners": corners}
    add("grid_sampler", f"{mode}_{padding}_{corners}", inputs, sampled, attrs, atol=1e-6)
add(
    "grid_sampler",
    "volume",
    {"X": normal(2, 2, 2, 3, 4), "Grid": normal(2, 1, 2, 3, 3) / 2},
    sampled,
)

for mode in ("bilinear", "nearest"):
    add(
        "grid_sampler",
        f"{mode}_special",
        {"X": np.ones((1, 1, 2, 2)), "Grid": np.array([[[[np.nan, 0], [np.inf, 0], [0, -1e30]]]])},
        lambda *_: np.array([[[[np.nan, 0, 0]]]]),
        {"mode": mode},
        grad=[],
    )

test_bad_input = refusals(
    ("affine_grid", "output_shape must be", {"Theta": normal(1, 2, 3), "output_shape": [2, 2]}),
    ("grid_sampler", "Grid must have shape", {"X": normal(1, 1, 2, 2), "Grid": normal(2, 1, 1, 2)}),
)
