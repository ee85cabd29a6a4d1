"""Layers that make, compare and move boxes."""

from collections.abc import Sequence
from typing import TypeAlias

from oarlock.fluid._variable import Variable
from oarlock.fluid.layers._helper import apply, apply_all, listed, scalar, simple

_Numbers: TypeAlias = float | Sequence[float]
_VARIANCE = (0.1, 0.1, 0.2, 0.2)


def _numbers(given: _Numbers | None) -> list[float] | None:
    return None if given is None else listed(given)


def prior_box(
    input: Variable,
    image: Variable,
    min_sizes: _Numbers,
    max_sizes: _Numbers | None = None,
    aspect_ratios: _Numbers = (1.0,),
    variance: Sequence[float] = _VARIANCE,
    flip: bool = False,
    clip: bool = False,
    steps: Sequence[float] = (0.0, 0.0),
    offset: float = 0.5,
    name: str | None = None,
    min_max_aspect_ratios_order: bool = False,
) -> tuple[Variable, ...]:
    """SSD's boxes for each cell of the input, and their variances."""
    return apply_all(
        "prior_box",
        {"Input": input, "Image": image},
        ["Boxes", "Variances"],
        name,
        min_sizes=listed(min_sizes),
        max_sizes=_numbers(max_sizes),
        aspect_ratios=listed(aspect_ratios),
        variances=variance,
        flip=flip,
        clip=clip,
        step_w=steps[0],
        step_h=steps[1],
        offset=offset,
        min_max_aspect_ratios_order=min_max_aspect_ratios_order,
    )


def density_prior_box(
    input: Variable,
    image: Variable,
    densities: Sequence[int] | None = None,
    fixed_sizes: Sequence[float] | None = None,
    fixed_ratios: Sequence[float] | None = None,
    variance: Sequence[float] = _VARIANCE,
    clip: bool = False,
    steps: Sequence[float] = (0.0, 0.0),
    offset: float = 0.5,
    flatten_to_2d: bool = False,
    name: str | None = None,
) -> tuple[Variable, ...]:
    """Grids of boxes within each cell of the input, and their variances."""
    return apply_all(
        "density_prior_box",
        {"Input": input, "Image": image},
        ["Boxes", "Variances"],
        name,
        densities=densities,
        fixed_sizes=fixed_sizes,
        fixed_ratios=fixed_ratios,
        variances=variance,
        clip=clip,
        step_w=steps[0],
        step_h=steps[1],
        offset=offset,
        flatten_to_2d=flatten_to_2d,
    )


def anchor_generator(
    input: Variable,
    anchor_sizes: _Numbers | None = None,
    aspect_ratios: _Numbers | None = None,
    variance: Sequence[float] = _VARIANCE,
    stride: Sequence[float] | None = None,
    offset: float = 0.5,
    name: str | None = None,
) -> tuple[Variable, ...]:
    """Faster R-CNN's anchors for each cell of the input, and their variances."""
    return apply_all(
        "anchor_generator",
        {"Input": input},
        ["Anchors", "Variances"],
        name,
        anchor_sizes=_numbers(anchor_sizes),
        aspect_ratios=_numbers(aspect_ratios),
        variances=variance,
        stride=stride,
        offset=offset,
    )


def iou_similarity(
    x: Variable, y: Variable, box_normalized: bool = True, name: str | None = None
) -> Variable:
    """Intersection over union of each box of x with each of y."""
    return apply("iou_similarity", {"X": x, "Y": y}, name, box_normalized=box_normalized)


def box_coder(
    prior_box: Variable,
    prior_box_var: Variable | Sequence[float] | None,
    target_box: Variable,
    code_type: str = "encode_center_size",
    box_normalized: bool = True,
    name: str | None = None,
    axis: int = 0,
) -> Variable:
    """Each box as offsets from each prior, or boxes from such offsets."""
    inputs, attrs = scalar(prior_box_var, "variance", "PriorBoxVar")
    attrs.update(code_type=code_type, box_normalized=box_normalized, axis=axis)
    return apply(
        "box_coder", {"PriorBox": prior_box, "TargetBox": target_box, **inputs}, name, **attrs
    )


def box_clip(input: Variable, im_info: Variable, name: str | None = None) -> Variable:
    """The boxes, cut to their images."""
    return apply("box_clip", {"Input": input, "ImInfo": im_info}, name)


def box_decoder_and_assign(
    prior_box: Variable,
    prior_box_var: Variable,
    target_box: Variable,
    box_score: Variable,
    box_clip: float,
    name: str | None = None,
) -> tuple[Variable, ...]:
    """Each prior moved by the offsets of each class, and by those of its best class."""
    inputs = {
        "PriorBox": prior_box,
        "PriorBoxVar": prior_box_var,
        "TargetBox": target_box,
        "BoxScore": box_score,
    }
    return apply_all(
        "box_decoder_and_assign", inputs, ["DecodeBox", "OutputAssignBox"], name, box_clip=box_clip
    )


def polygon_box_transform(input: Variable, name: str | None = None) -> Variable:
    """EAST's corners, from their offsets to each pixel."""
    return simple("polygon_box_transform", input, name)


def yolo_box(
    x: Variable,
    img_size: Variable,
    anchors: Sequence[int],
    class_num: int,
    conf_thresh: float,
    downsample_ratio: int,
    clip_bbox: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
) -> tuple[Variable, ...]:
    """The boxes and class scores of a YOLOv3 head."""
    return apply_all(
        "yolo_box",
        {"X": x, "ImgSize": img_size},
        ["Boxes", "Scores"],
        name,
        anchors=anchors,
        class_num=class_num,
        conf_thresh=conf_thresh,
        downsample_ratio=downsample_ratio,
        clip_bbox=clip_bbox,
        scale_x_y=scale_x_y,
    )


def yolov3_loss(
    x: Variable,
    gt_box: Variable,
    gt_label: Variable,
    anchors: Sequence[int],
    anchor_mask: Sequence[int],
    class_num: int,
    ignore_thresh: float,
    downsample_ratio: int,
    gt_score: Variable | None = None,
    use_label_smooth: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
) -> Variable:
    """The loss of a YOLOv3 head for each image."""
    return apply(
        "yolov3_loss",
        {"X": x, "GTBox": gt_box, "GTLabel": gt_label, "GTScore": gt_score},
        name,
        anchors=anchors,
        anchor_mask=anchor_mask,
        class_num=class_num,
        ignore_thresh=ignore_thresh,
        downsample_ratio=downsample_ratio,
        use_label_smooth=use_label_smooth,
        scale_x_y=scale_x_y,
    )


def bipartite_match(
    dist_matrix: Variable,
    match_type: str | None = None,
    dist_threshold: float | None = None,
    name: str | None = None,
) -> tuple[Variable, ...]:
    """For each image and column, the row that it is paired with or -1, and their similarity."""
    outputs = ["ColToRowMatchIndices", "ColToRowMatchDist"]
    inputs = {"DistMat": dist_matrix}
    return apply_all(
        "bipartite_match",
        inputs,
        outputs,
        name,
        match_type=match_type,
        dist_threshold=dist_threshold,
    )


def target_assign(
    input: Variable,
    matched_indices: Variable,
    negative_indices: Variable | None = None,
    mismatch_value: int | None = None,
    name: str | None = None,
) -> tuple[Variable, ...]:
    """For each prior, the row that it is matched with, and its weight."""
    inputs = {"X": input, "MatchIndices": matched_indices, "NegIndices": negative_indices}
    return apply_all(
        "target_assign", inputs, ["Out", "OutWeight"], name, mismatch_value=mismatch_value
    )
