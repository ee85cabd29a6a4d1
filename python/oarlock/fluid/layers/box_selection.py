"""Layers that keep the best of many boxes."""

from collections.abc import Sequence
from typing import Any, Protocol

from oarlock import registry
from oarlock.fluid._variable import Variable
from oarlock.fluid.layers._helper import Layer, apply, apply_all


class _Suppression(Protocol):
    def __call__(
        self,
        bboxes: Variable,
        scores: Variable,
        score_threshold: float,
        nms_top_k: int,
        keep_top_k: int,
        nms_threshold: float = ...,
        normalized: bool = ...,
        nms_eta: float = ...,
        background_label: int = ...,
        name: str | None = None,
    ) -> Variable: ...


def _suppression(op_type: str, background: int) -> _Suppression:
    def layer(
        bboxes: Variable,
        scores: Variable,
        score_threshold: float,
        nms_top_k: int,
        keep_top_k: int,
        nms_threshold: float = 0.3,
        normalized: bool = True,
        nms_eta: float = 1.0,
        background_label: int = background,
        name: str | None = None,
    ) -> Variable:
        return apply(
            op_type,
            {"BBoxes": bboxes, "Scores": scores},
            name,
            score_threshold=score_threshold,
            nms_top_k=nms_top_k,
            keep_top_k=keep_top_k,
            nms_threshold=nms_threshold,
            normalized=normalized,
            nms_eta=nms_eta,
            background_label=background_label,
        )

    layer.__name__ = layer.__qualname__ = op_type
    layer.__doc__ = registry.schema(op_type).doc
    return layer


multiclass_nms = _suppression("multiclass_nms", 0)
locality_aware_nms = _suppression("locality_aware_nms", -1)


def matrix_nms(
    bboxes: Variable,
    scores: Variable,
    score_threshold: float,
    post_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    use_gaussian: bool = False,
    gaussian_sigma: float = 2.0,
    background_label: int = 0,
    normalized: bool = True,
    return_index: bool = False,
    name: str | None = None,
) -> Any:
    """Rows (class, score, box), where overlapping a better box lowers a score."""
    results = apply_all(
        "matrix_nms",
        {"BBoxes": bboxes, "Scores": scores},
        ["Out", "Index"],
        name,
        score_threshold=score_threshold,
        post_threshold=post_threshold,
        nms_top_k=nms_top_k,
        keep_top_k=keep_top_k,
        use_gaussian=use_gaussian,
        gaussian_sigma=gaussian_sigma,
        background_label=background_label,
        normalized=normalized,
    )
    return results if return_index else results[0]


def retinanet_detection_output(
    bboxes: Sequence[Variable],
    scores: Sequence[Variable],
    anchors: Sequence[Variable],
    im_info: Variable,
    score_threshold: float = 0.05,
    nms_top_k: int = 1000,
    keep_top_k: int = 100,
    nms_threshold: float = 0.3,
    nms_eta: float = 1.0,
) -> Variable:
    """Rows (class, score, box) from the heads of all levels."""
    return apply(
        "retinanet_detection_output",
        {"BBoxes": bboxes, "Scores": scores, "Anchors": anchors, "ImInfo": im_info},
        score_threshold=score_threshold,
        nms_top_k=nms_top_k,
        keep_top_k=keep_top_k,
        nms_threshold=nms_threshold,
        nms_eta=nms_eta,
    )


def generate_proposals(
    scores: Variable,
    bbox_deltas: Variable,
    im_info: Variable,
    anchors: Variable,
    variances: Variable,
    pre_nms_top_n: int = 6000,
    post_nms_top_n: int = 1000,
    nms_thresh: float = 0.5,
    min_size: float = 0.1,
    eta: float = 1.0,
    name: str | None = None,
    return_rois_num: bool = False,
) -> tuple[Variable, ...]:
    """The best regions of each image and their scores, and perhaps how many there are."""
    return apply_all(
        "generate_proposals",
        {
            "Scores": scores,
            "BboxDeltas": bbox_deltas,
            "ImInfo": im_info,
            "Anchors": anchors,
            "Variances": variances,
        },
        ["RpnRois", "RpnRoiProbs"] + ["RpnRoisNum"] * return_rois_num,
        name,
        pre_nms_topN=pre_nms_top_n,
        post_nms_topN=post_nms_top_n,
        nms_thresh=nms_thresh,
        min_size=min_size,
        eta=eta,
    )


def distribute_fpn_proposals(
    fpn_rois: Variable,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: int,
    name: str | None = None,
) -> tuple[list[Variable], Variable]:
    """The boxes of each level, and where each box is in the levels joined."""
    layer = Layer("distribute_fpn_proposals", name)
    levels, order = [layer.temporary() for _ in range(min_level, max_level + 1)], layer.temporary()
    attrs = {
        "min_level": min_level,
        "max_level": max_level,
        "refer_level": refer_level,
        "refer_scale": refer_scale,
    }
    layer.block.append_op(
        layer.key, {"FpnRois": fpn_rois}, {"MultiFpnRois": levels, "RestoreIndex": order}, attrs
    )
    return levels, order


def collect_fpn_proposals(
    multi_rois: Sequence[Variable],
    multi_scores: Sequence[Variable],
    min_level: int,
    max_level: int,
    post_nms_top_n: int,
    name: str | None = None,
) -> Variable:
    """The best boxes of all levels, by image."""
    levels = max_level - min_level + 1
    inputs = {"MultiLevelRois": multi_rois[:levels], "MultiLevelScores": multi_scores[:levels]}
    return apply("collect_fpn_proposals", inputs, name, post_nms_topN=post_nms_top_n)
