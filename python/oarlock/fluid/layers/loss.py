"""Losses and accuracy."""

from typing import Literal, overload

from oarlock.errors import InvalidValueError
from oarlock.fluid._variable import Variable
from oarlock.fluid.layers._helper import Layer, without_gradient
from oarlock.fluid.layers.arithmetic import reduce_mean, topk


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
