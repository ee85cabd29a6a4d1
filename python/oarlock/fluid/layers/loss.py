"""Losses and accuracy."""

from typing import Literal, overload

from oarlock._dtypes import DType
from oarlock.errors import InvalidValueError
from oarlock.fluid._variable import Variable
from oarlock.fluid.layers._helper import Layer, apply, without_gradient
from oarlock.fluid.layers.activation import softplus
from oarlock.fluid.layers.arithmetic import clip, matmul, reduce_mean, reduce_sum, topk
from oarlock.fluid.layers.indexing import one_hot
from oarlock.fluid.layers.manipulation import reshape
from oarlock.fluid.param_attr import ParamLike


def cross_entropy(
    input: Variable, label: Variable, soft_label: bool = False, ignore_index: int = -100
) -> Variable:
    """The cross entropy of each row of probabilities."""
    inputs = {"X": input, "Label": label}
    if soft_label:
        return Layer("cross_entropy").call("cross_entropy", inputs, {"soft_label": True})
    return Layer("cross_entropy2").call("cross_entropy2", inputs, {"ignore_index": ignore_index})


@overload
def softmax_with_cross_entropy(
    logits: Variable,
    label: Variable,
    soft_label: bool = ...,
    ignore_index: int = ...,
    numeric_stable_mode: bool = ...,
    return_softmax: Literal[False] = ...,
    axis: int = ...,
) -> Variable: ...
@overload
def softmax_with_cross_entropy(
    logits: Variable,
    label: Variable,
    soft_label: bool = ...,
    ignore_index: int = ...,
    numeric_stable_mode: bool = ...,
    *,
    return_softmax: Literal[True],
    axis: int = ...,
) -> tuple[Variable, Variable]: ...
def softmax_with_cross_entropy(
    logits: Variable,
    label: Variable,
    soft_label: bool = False,
    ignore_index: int = -100,
    numeric_stable_mode: bool = True,
    return_softmax: bool = False,
    axis: int = -1,
) -> Variable | tuple[Variable, Variable]:
    """The cross entropy of softmax(logits), and on request that softmax too."""
    attrs = {
        "soft_label": soft_label,
        "ignore_index": ignore_index,
        "numeric_stable_mode": numeric_stable_mode,
        "axis": axis,
    }
    layer = Layer("softmax_with_cross_entropy")
    outputs = layer.append(layer.key, {"Logits": logits, "Label": label}, attrs)
    return (outputs["Loss"], outputs["Softmax"]) if return_softmax else outputs["Loss"]


def sigmoid_cross_entropy_with_logits(
    x: Variable,
    label: Variable,
    ignore_index: int = -100,
    name: str | None = None,
    normalize: bool = False,
) -> Variable:
    """The binary cross entropy of sigmoid(x), for each element."""
    layer = Layer("sigmoid_cross_entropy_with_logits", name)
    attrs = {"ignore_index": ignore_index, "normalize": normalize}
    return layer.call(layer.key, {"X": x, "Label": label}, attrs)


def square_error_cost(input: Variable, label: Variable) -> Variable:
    """(input - label) ** 2, for each element."""
    layer = Layer("square_error_cost")
    difference = layer.call("elementwise_sub", {"X": input, "Y": label})
    # [N, 1] against [N] would broadcast to [N, N], and train quietly on nonsense.
    if input.desc.has_shape() and label.desc.has_shape():
        grows = any(a == 1 != b for a, b in zip(input.shape[::-1], difference.shape[::-1]))
        if grows or len(difference.shape) > len(input.shape):
            raise InvalidValueError(f"square_error_cost: {label} does not fit the shape of {input}")
    return layer.call("square", {"X": difference})


def mse_loss(input: Variable, label: Variable) -> Variable:
    """The mean of (input - label) ** 2."""
    return reduce_mean(square_error_cost(input, label))


def log_loss(
    input: Variable, label: Variable, epsilon: float = 1e-4, name: str | None = None
) -> Variable:
    """The binary cross entropy of probabilities, each moved by epsilon."""
    inputs = {"Predicted": input, "Labels": label}
    return Layer("log_loss", name).call("log_loss", inputs, {"epsilon": epsilon})


def huber_loss(input: Variable, label: Variable, delta: float) -> Variable:
    """Half the squared error up to delta, and linear beyond."""
    return Layer("huber_loss").call("huber_loss", {"X": input, "Y": label}, {"delta": delta})


def smooth_l1(
    x: Variable,
    y: Variable,
    inside_weight: Variable | None = None,
    outside_weight: Variable | None = None,
    sigma: float | None = None,
) -> Variable:
    """Each row's sum of the smooth L1 loss of x - y."""
    inputs = {"X": x, "Y": y, "InsideWeight": inside_weight, "OutsideWeight": outside_weight}
    return Layer("smooth_l1_loss").call("smooth_l1_loss", inputs, {"sigma": sigma})


def kldiv_loss(
    x: Variable, target: Variable, reduction: str = "mean", name: str | None = None
) -> Variable:
    """target * (log(target) - x), reduced by "none", "mean", "sum" or "batchmean"."""
    inputs = {"X": x, "Target": target}
    return Layer("kldiv_loss", name).call("kldiv_loss", inputs, {"reduction": reduction})


def bpr_loss(input: Variable, label: Variable, name: str | None = None) -> Variable:
    """The mean log-loss of ranking the label's score above each other one."""
    return apply("bpr_loss", {"X": input, "Label": label}, name)


def rank_loss(
    label: Variable, left: Variable, right: Variable, name: str | None = None
) -> Variable:
    """RankNet's loss, where `label` is the chance that the left one is better."""
    return apply("rank_loss", {"Label": label, "Left": left, "Right": right}, name)


def margin_rank_loss(
    label: Variable, left: Variable, right: Variable, margin: float = 0.1, name: str | None = None
) -> Variable:
    """max(0, margin - label * (left - right))."""
    return apply("margin_rank_loss", {"Label": label, "X1": left, "X2": right}, name, margin=margin)


def sigmoid_focal_loss(
    x: Variable, label: Variable, fg_num: Variable, gamma: float = 2.0, alpha: float = 0.25
) -> Variable:
    """RetinaNet's loss for each class, over the number of foreground samples."""
    return apply(
        "sigmoid_focal_loss", {"X": x, "Label": label, "FgNum": fg_num}, gamma=gamma, alpha=alpha
    )


def center_loss(
    input: Variable,
    label: Variable,
    num_classes: int,
    alpha: float | Variable,
    param_attr: ParamLike,
    update_center: bool = True,
) -> Variable:
    """Half the squared distance to the centre of the label's class, which moves by alpha."""
    layer = Layer("center_loss")
    centers = layer.parameter(param_attr, [num_classes, layer.size_of(input, 1)], input.dtype)
    rate = alpha if isinstance(alpha, Variable) else layer.constant(alpha, input.dtype)
    inputs = {
        "X": input,
        "Label": label,
        "Centers": without_gradient(centers),
        "CenterUpdateRate": rate,
    }
    attrs = {"cluster_num": num_classes, "need_update": update_center}
    return layer.append("center_loss", inputs, attrs, CentersOut=centers)["Loss"]


def npair_loss(
    anchor: Variable, positive: Variable, labels: Variable, l2_reg: float = 0.002
) -> Variable:
    """The cross entropy of pairing each anchor with its label's positives, and a norm penalty."""
    alike = apply("equal", {"X": reshape(labels, [-1, 1]), "Y": reshape(labels, [1, -1])}).astype(
        anchor.dtype
    )
    shares = alike / reduce_sum(alike, 1, keep_dim=True)
    entropy = softmax_with_cross_entropy(matmul(anchor, positive, transpose_y=True), shares, True)
    lengths = reduce_sum(anchor * anchor + positive * positive, 1)
    return reduce_mean(entropy) + reduce_mean(lengths) * (l2_reg / 4)


def dice_loss(
    input: Variable, label: Variable, epsilon: float = 1e-05, name: str | None = None
) -> Variable:
    """One less the mean over samples of Dice's overlap between chances and one-hot labels."""
    wanted, axes = one_hot(label, input.shape[-1]).astype(input.dtype), range(1, len(input.shape))
    return reduce_mean(
        1 - 2 * reduce_sum(input * wanted, axes) / (reduce_sum(input + wanted, axes) + epsilon)
    )


def teacher_student_sigmoid_loss(
    input: Variable,
    label: Variable,
    soft_max_up_bound: float = 15.0,
    soft_max_lower_bound: float = -15.0,
) -> Variable:
    """The cross entropy with a click, plus that with a teacher's score if there is one.

    A label is -2 or -1 without a teacher, and else the score plus 0 or 1. The larger means a click.
    """
    logit = clip(input, soft_max_lower_bound, soft_max_up_bound)
    taught = (label >= 0).astype(input.dtype)
    click = (label >= 1).astype(input.dtype) + (label >= -1).astype(input.dtype) - taught
    return softplus(logit) * (1 + taught) - logit * (click + taught * (label - click))


def label_smooth(
    label: Variable,
    prior_dist: Variable | None = None,
    epsilon: float = 0.1,
    dtype: DType = "float32",
    name: str | None = None,
) -> Variable:
    """(1 - epsilon) * label + epsilon * prior_dist, which is by default uniform."""
    return apply("label_smooth", {"X": label, "PriorDist": prior_dist}, name, epsilon=epsilon)


def accuracy(
    input: Variable,
    label: Variable,
    k: int = 1,
    correct: Variable | None = None,
    total: Variable | None = None,
) -> Variable:
    """The share of rows whose label is among their k highest scores, of shape [1]."""
    layer = Layer("accuracy")
    scores, indices = topk(input, k)
    inputs = {"Out": scores, "Indices": indices, "Label": label}
    return without_gradient(
        layer.append("accuracy", inputs, Correct=correct, Total=total)["Accuracy"]
    )
