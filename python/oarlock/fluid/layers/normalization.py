"""Normalizations. The parameters of 16-bit floats are float32."""

import math
from typing import Any

from oarlock._dtypes import widened
from oarlock.fluid._variable import Variable
from oarlock.fluid.initializer import Constant
from oarlock.fluid.layers._helper import Layer, scalar, simple
from oarlock.fluid.param_attr import ParamAttr, ParamLike


def _affine(
    layer: Layer, x: Variable, size: int, param_attr: ParamLike, bias_attr: ParamLike
) -> dict[str, Variable]:
    """The op's inputs. An attr of False leaves its parameter out."""
    inputs, dtype = {"X": x}, widened(x.dtype)
    if param_attr is not False:
        inputs["Scale"] = layer.parameter(param_attr, [size], dtype, Constant(1.0))
    if bias_attr is not False:
        inputs["Bias"] = layer.parameter(bias_attr, [size], dtype, is_bias=True)
    return inputs


def _channels(layer: Layer, x: Variable, data_layout: str) -> int:
    return layer.size_of(x, -1 if str(data_layout).endswith("C") and data_layout != "NC" else 1)


def batch_norm(
    input: Variable,
    act: str | None = None,
    is_test: bool = False,
    momentum: float | Variable = 0.9,
    epsilon: float = 1e-05,
    param_attr: ParamLike = None,
    bias_attr: ParamLike = None,
    data_layout: str = "NCHW",
    in_place: bool = False,
    name: str | None = None,
    moving_mean_name: str | None = None,
    moving_variance_name: str | None = None,
    do_model_average_for_mean_and_var: bool = True,
    use_global_stats: bool = False,
) -> Variable:
    """Normalizes each channel by the batch's statistics in training, and by running ones in tests.

    The Plan decides on sharing memory, whatever `in_place` says.
    """
    layer = Layer("batch_norm", name)
    channels, dtype = _channels(layer, input, data_layout), widened(input.dtype)
    inputs = _affine(layer, input, channels, param_attr, bias_attr)
    for slot, value in (("Scale", 1.0), ("Bias", 0.0)):
        if slot not in inputs:
            inputs[slot] = layer.constant(value, dtype, [channels])
    for slot, given, value in (
        ("Mean", moving_mean_name, 0.0),
        ("Variance", moving_variance_name, 1.0),
    ):
        attr = ParamAttr(
            given,
            Constant(value),
            trainable=False,
            do_model_average=do_model_average_for_mean_and_var,
        )
        inputs[slot] = layer.parameter(attr, [channels], dtype)
    tensors, attrs = scalar(momentum, "momentum", "MomentumTensor")
    attrs.update(
        is_test=is_test, epsilon=epsilon, data_layout=data_layout, use_global_stats=use_global_stats
    )
    outputs = layer.append(
        "batch_norm",
        {**inputs, **tensors},
        attrs,
        MeanOut=inputs["Mean"],
        VarianceOut=inputs["Variance"],
    )
    return layer.activate(outputs["Y"], act)


def layer_norm(
    input: Variable,
    scale: bool = True,
    shift: bool = True,
    begin_norm_axis: int = 1,
    epsilon: float = 1e-05,
    param_attr: ParamLike = None,
    bias_attr: ParamLike = None,
    act: str | None = None,
    name: str | None = None,
) -> Variable:
    """Normalizes over the axes from begin_norm_axis on."""
    layer = Layer("layer_norm", name)
    axes = range(len(layer.shape_of(input)))[begin_norm_axis:]
    size = math.prod(layer.size_of(input, axis) for axis in axes) if scale or shift else 0
    inputs = _affine(
        layer, input, size, param_attr if scale else False, bias_attr if shift else False
    )
    attrs = {"epsilon": epsilon, "begin_norm_axis": begin_norm_axis}
    return layer.activate(layer.call("layer_norm", inputs, attrs), act)


def group_norm(
    input: Variable,
    groups: int,
    epsilon: float = 1e-05,
    param_attr: ParamLike = None,
    bias_attr: ParamLike = None,
    act: str | None = None,
    data_layout: str = "NCHW",
    name: str | None = None,
) -> Variable:
    """Normalizes each sample's groups of channels."""
    layer = Layer("group_norm", name)
    inputs = _affine(layer, input, _channels(layer, input, data_layout), param_attr, bias_attr)
    attrs = {"epsilon": epsilon, "groups": groups, "data_layout": data_layout}
    return layer.activate(layer.call("group_norm", inputs, attrs), act)


def instance_norm(
    input: Variable,
    epsilon: float = 1e-05,
    param_attr: ParamLike = None,
    bias_attr: ParamLike = None,
    name: str | None = None,
) -> Variable:
    """Normalizes each channel of each sample."""
    layer = Layer("instance_norm", name)
    inputs = _affine(layer, input, layer.size_of(input, 1), param_attr, bias_attr)
    return layer.call("instance_norm", inputs, {"epsilon": epsilon})


def lrn(
    input: Variable,
    n: int = 5,
    k: float = 1.0,
    alpha: float = 1e-4,
    beta: float = 0.75,
    name: str | None = None,
    data_format: str = "NCHW",
) -> Variable:
    """input / (k + alpha * the sum of squares over n channels) ** beta."""
    return simple("lrn", input, name, n=n, k=k, alpha=alpha, beta=beta, data_format=data_format)


def inplace_abn(
    input: Variable,
    act: str | None = None,
    *arguments: Any,
    act_alpha: float = 1.0,
    **keywords: Any,
) -> Variable:
    """batch_norm, and then leaky_relu or elu of act_alpha. The Plan decides on sharing memory."""
    normalized = batch_norm(input, None, *arguments, **keywords)
    return (
        normalized if act is None or act == "identity" else simple(act, normalized, alpha=act_alpha)
    )
