"""The layers of neural networks."""

from collections.abc import Sequence

from oarlock._dtypes import DType
from oarlock.fluid._variable import Variable
from oarlock.fluid.initializer import Constant, Initializer
from oarlock.fluid.layers._helper import scalar
from oarlock.fluid.layers._windows import Padding, PerAxis, channel_axis, padding_attrs, per_axis
from oarlock.fluid.layers.convolution import _Convolution
from oarlock.fluid.layers.dense import _fully_connected
from oarlock.fluid.layers.normalization import _channels
from oarlock.fluid.param_attr import ParamAttr, ParamLike
from oarlock.mpc._variables import SecureLayer
from oarlock.mpc.input import _require_int64


class _SecureConvolution(_Convolution, SecureLayer):
    pass


def create_mpc_parameter(
    shape: Sequence[int],
    dtype: DType,
    name: str | None = None,
    attr: ParamLike = None,
    is_bias: bool = False,
    default_initializer: Initializer | None = None,
) -> Variable:
    """A secret parameter of this shape."""
    _require_int64(dtype, "create_mpc_parameter")
    layer = SecureLayer("create_parameter")
    return layer.parameter(
        name if attr is None else attr, shape, dtype, default_initializer, is_bias
    )


def fc(
    input: Variable | Sequence[Variable],
    size: int,
    num_flatten_dims: int = 1,
    param_attr: ParamLike | Sequence[ParamLike] = None,
    bias_attr: ParamLike = None,
    act: str | None = None,
    name: str | None = None,
) -> Variable:
    layer = SecureLayer("fc", name)
    return _fully_connected(layer, input, size, num_flatten_dims, param_attr, bias_attr, act)


def conv2d(
    input: Variable,
    num_filters: int,
    filter_size: PerAxis,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int | None = None,
    param_attr: ParamLike = None,
    bias_attr: ParamLike = None,
    act: str | None = None,
    name: str | None = None,
    data_format: str = "NCHW",
) -> Variable:
    layer = _SecureConvolution("conv2d", name, input, data_format)
    layer.slide(stride, padding, dilation, groups)
    inputs = {"Input": input, "Filter": layer.forward_filter(param_attr, num_filters, filter_size)}
    output = layer.append("conv2d", inputs, {**layer.attrs, "data_format": data_format})["Output"]
    return layer.activate(layer.add_bias(output, bias_attr, layer.channel_axis), act)


def pool2d(
    input: Variable,
    pool_size: PerAxis = -1,
    pool_type: str = "max",
    pool_stride: PerAxis = 1,
    pool_padding: Padding = 0,
    global_pooling: bool = False,
    ceil_mode: bool = False,
    name: str | None = None,
    exclusive: bool = True,
    data_format: str = "NCHW",
) -> Variable:
    layer = SecureLayer("pool2d", name)
    attrs = padding_attrs(layer, pool_padding, 2, channel_axis(layer, data_format, 2))
    attrs.update(
        pooling_type=pool_type,
        ksize=per_axis(layer, "pool_size", pool_size, 2),
        strides=per_axis(layer, "pool_stride", pool_stride, 2),
        global_pooling=global_pooling,
        ceil_mode=ceil_mode,
        exclusive=exclusive,
        data_format=data_format,
    )
    return layer.call("pool2d", {"X": input}, attrs)


def batch_norm(
    input: Variable,
    act: str | None = None,
    is_test: bool = False,
    momentum: float | Variable = 0.9,
    epsilon: float = 1e-4,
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
    layer = SecureLayer("batch_norm", name)
    shape = [_channels(layer, input, data_layout)]
    inputs, attrs = scalar(momentum, "momentum", "MomentumTensor")
    for slot, attr, first in (
        ("Scale", ParamAttr(trainable=False) if param_attr is False else param_attr, 1.0),
        ("Bias", ParamAttr(trainable=False) if bias_attr is False else bias_attr, 0.0),
        ("Mean", ParamAttr(moving_mean_name, trainable=False), 0.0),
        ("Variance", ParamAttr(moving_variance_name, trainable=False), 1.0),
    ):
        inputs[slot] = layer.parameter(attr, shape, "int64", Constant(first), slot == "Bias")
    attrs.update(
        is_test=is_test, epsilon=epsilon, data_layout=data_layout, use_global_stats=use_global_stats
    )
    running = {"MeanOut": inputs["Mean"], "VarianceOut": inputs["Variance"]}
    return layer.activate(
        layer.append("batch_norm", {"X": input, **inputs}, attrs, **running)["Y"], act
    )


def dynamic_gru(
    input: Variable,
    size: int,
    param_attr: ParamLike = None,
    bias_attr: ParamLike = None,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    candidate_activation: str = "relu",
    h_0: Variable | None = None,
    origin_mode: bool = False,
) -> Variable:
    """From `[rows, 2, 3 * size]` with a LoD to `[rows, 2, size]`. `h_0` is `[2, n, size]`."""
    layer = SecureLayer("gru")
    inputs = {"Input": input, "H0": h_0, "Weight": layer.parameter(param_attr, [size, 3 * size])}
    inputs["Bias"] = layer.bias(bias_attr, [1, 3 * size], "int64")
    attrs = {
        "is_reverse": is_reverse,
        "gate_activation": gate_activation,
        "activation": candidate_activation,
        "origin_mode": origin_mode,
    }
    return layer.append("gru", inputs, attrs)["Hidden"]
