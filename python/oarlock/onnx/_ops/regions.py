"""Ops on boxes in images."""

from __future__ import annotations

import math

from oarlock._graph import moves, regions
from oarlock._graph.tensor import INT64, Tensor
from oarlock.onnx._node import Node, converts


@converts("NonMaxSuppression")
def _suppress(n: Node) -> Tensor:
    limits = [
        n.optional(index) or n.builder.constant(usual)
        for index, usual in enumerate((0.0, 0.0, -math.inf), 2)
    ]
    return regions.suppress(n[0], n[1], limits, bool(n.attrs["center_point_box"]))


@converts("RoiAlign", widens=True, settings=(1,))
def _roi_align(n: Node) -> Tensor:
    is_centered = (
        n.version >= 16
        and n.choice("coordinate_transformation_mode", "half_pixel", "output_half_pixel")
        == "half_pixel"
    )
    return regions.roi_align(
        n[0],
        n[1] * n.attrs["spatial_scale"],
        moves.cast(n[2], INT64),
        [n.attrs["output_height"], n.attrs["output_width"]],
        n.attrs["sampling_ratio"],
        "avg" if n.choice("mode", "avg", "max") == "avg" else "max_term",
        is_centered,
    )


@converts("MaxRoiPool", widens=True, settings=(1,))
def _roi_pool(n: Node) -> Tensor:
    return regions.roi_pool(n[0], n[1], n.attrs["pooled_shape"], n.attrs["spatial_scale"])
