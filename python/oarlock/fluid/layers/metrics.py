"""Layers that score a classifier."""

from oarlock.fluid._variable import Variable
from oarlock.fluid.layers._helper import Layer, apply_all
from oarlock.fluid.layers.tensor import create_global_var


def auc(
    input: Variable,
    label: Variable,
    curve: str = "ROC",
    num_thresholds: int = 2**12 - 1,
    topk: int = 1,
    slide_steps: int = 1,
) -> tuple[Variable, Variable, list[Variable]]:
    """The area over all runs so far, that over the last slide_steps, and their states."""
    layer, areas, states = Layer("auc"), [], []
    for steps in (slide_steps, 0):
        size = (steps + 1) * (num_thresholds + 1) + (steps > 0)
        hits, misses = (create_global_var([size], 0, "int64", persistable=True) for _ in range(2))
        inputs = {"Predict": input, "Label": label, "StatPos": hits, "StatNeg": misses}
        attrs = {"curve": curve, "num_thresholds": num_thresholds, "slide_steps": steps}
        areas.append(layer.append("auc", inputs, attrs, StatPosOut=hits, StatNegOut=misses)["AUC"])
        states += [hits, misses]
    return areas[1], areas[0], states


def mean_iou(input: Variable, label: Variable, num_classes: int) -> tuple[Variable, ...]:
    """The mean over classes of intersection over union, and each class's wrong and right pixels."""
    inputs, outputs = (
        {"Predictions": input, "Labels": label},
        ["OutMeanIou", "OutWrong", "OutCorrect"],
    )
    return apply_all("mean_iou", inputs, outputs, num_classes=num_classes)
