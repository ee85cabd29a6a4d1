"""Losses, metrics and statistics."""

from oarlock.fluid import layers, unique_name
from oarlock.fluid._variable import Variable
from oarlock.mpc._variables import SecureLayer
from oarlock.mpc.layers._arithmetic import elementwise_sub, reduce_sum, square


def square_error_cost(input: Variable, label: Variable) -> Variable:
    return square(elementwise_sub(input, label))


def sigmoid_cross_entropy_with_logits(
    x: Variable, label: Variable, name: str | None = None
) -> Variable:
    """The loss of each element. For the predictions, see `sigmoid`."""
    op_type = "sigmoid_cross_entropy_with_logits"
    return SecureLayer(op_type, name).call(op_type, {"X": x, "Label": label})


def softmax_with_cross_entropy(
    logits: Variable,
    label: Variable,
    soft_label: bool = False,
    return_softmax: bool = False,
    axis: int = -1,
    use_relu: bool = False,
    use_long_div: bool = True,
) -> Variable | tuple[Variable, Variable]:
    """`label` is like the logits, or without `soft_label` may hold the numbers of classes."""
    op_type = "softmax_with_cross_entropy"
    attrs = {"soft_label": soft_label, "axis": axis, "use_relu": use_relu}
    outputs = SecureLayer(op_type).append(op_type, {"Logits": logits, "Label": label}, attrs)
    return (outputs["Loss"], outputs["Softmax"]) if return_softmax else outputs["Loss"]


def mean_normalize(
    f_min: Variable, f_max: Variable, f_mean: Variable, sample_num: Variable
) -> tuple[Variable, Variable]:
    """Each feature's range and mean, from `[owners, features]` and the owners' counts."""
    inputs = {"Min": f_min, "Max": f_max, "Mean": f_mean, "SampleNum": sample_num}
    outputs = SecureLayer("mean_normalize").append(
        "mean_normalize", {**inputs, "TotalNum": reduce_sum(sample_num)}
    )
    return outputs["Range"], outputs["MeanOut"]


def precision_recall(
    input: Variable, label: Variable, threshold: float = 0.5
) -> tuple[Variable, Variable]:
    """Tells all parties precision, recall and F1, of this batch and of all so far, times 2^16."""
    layer = SecureLayer("precision_recall")
    name = unique_name.generate(f"{layer.name}.counts")
    counts = layers.create_global_var([2, 3], 0, "int64", persistable=True, name=name)
    inputs = {"Predicts": input, "Labels": label, "StatesInfo": counts}
    outputs = layer.append(
        "precision_recall", inputs, {"threshold": threshold}, AccumStatesInfo=counts
    )
    return outputs["BatchMetrics"], outputs["AccumMetrics"]
