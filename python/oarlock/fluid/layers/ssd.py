"""The head, the loss and the output of a single-shot detector."""

from collections.abc import Sequence
from typing import Any

from oarlock.errors import InvalidValueError
from oarlock.fluid._variable import Variable
from oarlock.fluid.layers import boxes
from oarlock.fluid.layers._helper import apply_all
from oarlock.fluid.layers.activation import softmax
from oarlock.fluid.layers.arithmetic import clip, reduce_sum
from oarlock.fluid.layers.convolution import conv2d
from oarlock.fluid.layers.loss import huber_loss, softmax_with_cross_entropy
from oarlock.fluid.layers.manipulation import concat, reshape, squeeze, transpose


def _sizes_by_ratio(count: int, base_size: int, low: int, high: int) -> tuple[list[Any], list[Any]]:
    step = (high - low) // (count - 2)
    ratios = range(low, high + 1, step)
    return (
        [base_size * ratio / 100 for ratio in (10, *ratios)],
        [base_size * (ratio + step) / 100 for ratio in (20 - step, *ratios)],
    )


def multi_box_head(
    inputs: Sequence[Variable],
    image: Variable,
    base_size: int,
    num_classes: int,
    aspect_ratios: Sequence[Any],
    min_ratio: int | None = None,
    max_ratio: int | None = None,
    min_sizes: Sequence[Any] | None = None,
    max_sizes: Sequence[Any] | None = None,
    steps: Sequence[float] | None = None,
    step_w: Sequence[float] | None = None,
    step_h: Sequence[float] | None = None,
    offset: float = 0.5,
    variance: Sequence[float] = (0.1, 0.1, 0.2, 0.2),
    flip: bool = True,
    clip: bool = False,
    kernel_size: int = 1,
    pad: int = 0,
    stride: int = 1,
    name: str | None = None,
    min_max_aspect_ratios_order: bool = False,
) -> tuple[Variable, ...]:
    """The offsets and scores of the priors of all inputs, those priors, and their variances."""
    if min_sizes is None:
        if len(inputs) <= 2 or min_ratio is None or max_ratio is None:
            raise InvalidValueError(
                "multi_box_head: expected min_sizes, or both ratios and 3 inputs"
            )
        min_sizes, max_sizes = _sizes_by_ratio(len(inputs), base_size, min_ratio, max_ratio)
    parts = []
    for i, features in enumerate(inputs):
        priors = boxes.prior_box(
            features,
            image,
            min_sizes[i],
            max_sizes[i] if max_sizes else None,
            aspect_ratios[i],
            variance,
            flip,
            clip,
            [own[i] if own else 0.0 for own in (steps or step_w, steps or step_h)],
            offset,
            min_max_aspect_ratios_order=min_max_aspect_ratios_order,
        )
        heads = []
        for width in (4, num_classes):
            planes = conv2d(features, priors[0].shape[2] * width, kernel_size, stride, pad)
            heads.append(reshape(transpose(planes, [0, 2, 3, 1]), [0, -1, width]))
        parts.append([*heads, *(reshape(prior, [-1, 4]) for prior in priors)])
    return tuple(concat(levels, axis) for levels, axis in zip(zip(*parts), (1, 1, 0, 0)))


def ssd_loss(
    location: Variable,
    confidence: Variable,
    gt_box: Variable,
    gt_label: Variable,
    prior_box: Variable,
    prior_box_var: Variable | None = None,
    background_label: int = 0,
    overlap_threshold: float = 0.5,
    neg_pos_ratio: float = 3.0,
    neg_overlap: float = 0.5,
    loc_loss_weight: float = 1.0,
    conf_loss_weight: float = 1.0,
    match_type: str = "per_prediction",
    mining_type: str = "max_negative",
    normalize: bool = True,
    sample_size: int | None = None,
) -> Variable:
    """Each image's loss: of the matched priors' boxes and classes, and of hard negatives."""
    overlaps = boxes.iou_similarity(gt_box, prior_box)
    matches, similarity = boxes.bipartite_match(overlaps, match_type, overlap_threshold)
    labels = reshape(gt_label, [0, 1, 1])

    def class_loss(chosen: Variable, negatives: Variable | None) -> tuple[Variable, Variable]:
        wanted, weights = boxes.target_assign(labels, chosen, negatives, background_label)
        return softmax_with_cross_entropy(confidence, wanted.astype("int64")), weights

    negatives, matches = apply_all(
        "mine_hard_examples",
        {
            "ClsLoss": squeeze(class_loss(matches, None)[0], [2]),
            "MatchIndices": matches,
            "MatchDist": similarity,
        },
        ["NegIndices", "UpdatedMatchIndices"],
        neg_pos_ratio=neg_pos_ratio,
        neg_dist_threshold=neg_overlap,
        mining_type=mining_type,
        sample_size=sample_size,
    )
    offsets, is_matched = boxes.target_assign(
        boxes.box_coder(prior_box, prior_box_var, gt_box), matches
    )
    by_class, counts = class_loss(matches, negatives)
    by_box = reduce_sum(huber_loss(location, offsets, 1.0), 2, keep_dim=True) * is_matched
    loss = reduce_sum(by_box * loc_loss_weight + by_class * counts * conf_loss_weight, 1)
    return loss / clip(reduce_sum(is_matched), 1, float("inf")) if normalize else loss


def detection_output(
    loc: Variable,
    scores: Variable,
    prior_box: Variable,
    prior_box_var: Variable,
    background_label: int = 0,
    nms_threshold: float = 0.3,
    nms_top_k: int = 400,
    keep_top_k: int = 200,
    score_threshold: float = 0.01,
    nms_eta: float = 1.0,
    return_index: bool = False,
) -> Any:
    """Rows (class, score, box) from the head's offsets and logits."""
    decoded = boxes.box_coder(prior_box, prior_box_var, loc, "decode_center_size")
    results = apply_all(
        "multiclass_nms2",
        {"BBoxes": decoded, "Scores": transpose(softmax(scores), [0, 2, 1])},
        ["Out", "Index"],
        background_label=background_label,
        nms_threshold=nms_threshold,
        nms_top_k=nms_top_k,
        keep_top_k=keep_top_k,
        score_threshold=score_threshold,
        nms_eta=nms_eta,
    )
    return results if return_index else results[0]
