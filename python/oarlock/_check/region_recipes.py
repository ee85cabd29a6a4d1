"""Recipes for the ops on regions of images."""

import numpy as np

from oarlock._check.recipes import Arguments, recipe
from oarlock.testing._draw import Draw


def _counts(draw: Draw, images: int) -> list[int]:
    return [draw.integer(0, 2) for _ in range(min(images, 3))] + [0] * max(images - 3, 0)


@recipe("prim.*_bins")
def _weighted(draw: Draw) -> Arguments:
    images, channels, height, width = draw.shape(4)
    regions, rows, columns = draw.integers(3, 1, 3)
    down, across = draw.array((regions, rows, height)), draw.array((regions, columns, width))
    down[draw.random.random(down.shape) < 0.3] = 0
    shared = {
        "Image": draw.array((regions,), 0, images - 1, "int64"),
        "Down": down,
        "Across": across,
    }
    if draw.op_type == "prim.spread_bins":
        return {"X": draw.array((regions, channels, rows, columns)), "images": images, **shared}
    return {"X": draw.array((images, channels, height, width)), **shared}


@recipe("roi_align", "roi_pool", "psroi_pool", "prroi_pool", "deformable_psroi_pooling")
def _boxes(draw: Draw) -> Arguments:
    images, channels, height, width = draw.shape(4)
    counts = _counts(draw, images)
    corners = draw.array((sum(counts), 2), -2, min(height, width))
    boxes = np.hstack([corners, corners + draw.array(corners.shape, 0, 6)])
    rows, columns = draw.attr("pooled_height", 2, 1, 3), draw.attr("pooled_width", 2, 1)
    case: Arguments = {
        "ROIs": (boxes, [counts]),
        "pooled_height": rows,
        "pooled_width": columns,
        "spatial_scale": draw.attr("spatial_scale", 1.0, 0.5),
    }
    if draw.op_type == "deformable_psroi_pooling":
        classes = draw.choice([n for n in (1, 2) if channels % n == 0])
        parts, groups = draw.integers(2, 1, 2), draw.integers(2, 1, 2)
        return case | {
            "Input": draw.array((images, channels * groups[0] * groups[1], height, width)),
            "Trans": draw.array((sum(counts), 2 * classes, *parts), -1, 1),
            "output_dim": channels,
            "group_size": groups,
            "part_size": parts,
            "sample_per_part": draw.attr("sample_per_part", 2, 1, 3),
            "trans_std": 0.1,
        }
    slot = "BatchRoINums" if draw.op_type == "prroi_pool" else "RoisNum"
    case[slot] = None
    if draw.chance(0.5):
        case |= {"ROIs": boxes, slot: np.array(counts, "int32")}
    if draw.op_type == "psroi_pool":
        case["output_channels"] = channels
        channels *= rows * columns
    return case | {"X": draw.array((images, channels, height, width))}


@recipe("roi_perspective_transform")
def _quadrilaterals(draw: Draw) -> Arguments:
    shape = draw.shape(4)
    counts = _counts(draw, shape[0])
    corners = draw.array((sum(counts), 8), -1, 1) + np.array([0, 0, 4, 0, 4, 4, 0, 4], draw.dtype)
    return {
        "X": draw.array(shape),
        "ROIs": (corners, [counts]),
        "spatial_scale": draw.attr("spatial_scale", 1.0, 0.5),
        "transformed_height": draw.attr("transformed_height", 3, 1, 2),
        "transformed_width": draw.attr("transformed_width", 3, 1, 4),
    }
