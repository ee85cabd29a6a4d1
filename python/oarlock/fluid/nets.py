"""Common stacks of layers."""

from collections.abc import Sequence
from typing import Any

from oarlock.errors import InvalidValueError
from oarlock.fluid import layers
from oarlock.fluid._variable import Variable
from oarlock.fluid.layers._windows import Padding, PerAxis
from oarlock.fluid.param_attr import ParamLike

__all__ = [
    "glu",
    "img_conv_group",
    "scaled_dot_product_attention",
    "sequence_conv_pool",
    "simple_img_conv_pool",
]


def simple_img_conv_pool(
    input: Variable,
    num_filters: int,
    filter_size: PerAxis,
    pool_size: PerAxis,
    pool_stride: PerAxis,
    pool_padding: Padding = 0,
    pool_type: str = "max",
    global_pooling: bool = False,
    conv_stride: PerAxis = 1,
    conv_padding: Padding = 0,
    conv_dilation: PerAxis = 1,
    conv_groups: int = 1,
    param_attr: ParamLike = None,
    bias_attr: ParamLike = None,
    act: str | None = None,
    use_cudnn: bool = True,
) -> Variable:
    """conv2d, then pool2d."""
    convolved = layers.conv2d(
        input,
        num_filters,
        filter_size,
        conv_stride,
        conv_padding,
        conv_dilation,
        conv_groups,
        param_attr,
        bias_attr,
        use_cudnn,
        act,
    )
    return layers.pool2d(
        convolved, pool_size, pool_type, pool_stride, pool_padding, global_pooling, use_cudnn
    )


def img_conv_group(
    input: Variable,
    conv_num_filter: Sequence[int],
    pool_size: PerAxis,
    conv_padding: Padding | Sequence[Padding] = 1,
    conv_filter_size: int | Sequence[PerAxis] = 3,
    conv_act: str | None = None,
    param_attr: ParamLike | Sequence[ParamLike] = None,
    conv_with_batchnorm: bool | Sequence[bool] = False,
    conv_batchnorm_drop_rate: float | Sequence[float] = 0.0,
    pool_stride: PerAxis = 1,
    pool_type: str = "max",
    use_cudnn: bool = True,
) -> Variable:
    """A conv2d for each of conv_num_filter, then one pool2d. A list has a value for each conv2d.

    One with batch_norm is activated after that, and followed by dropout if it has a drop rate.
    """

    def for_each(what: str, value: Any) -> Sequence[Any]:
        values = value if isinstance(value, list | tuple) else [value] * len(conv_num_filter)
        if len(values) != len(conv_num_filter):
            raise InvalidValueError(
                f"img_conv_group: {what} must have {len(conv_num_filter)} values, but got {value!r}"
            )
        return values

    x = input
    for filters, padding, size, attr, normalized, drop_rate in zip(
        conv_num_filter,
        for_each("conv_padding", conv_padding),
        for_each("conv_filter_size", conv_filter_size),
        for_each("param_attr", param_attr),
        for_each("conv_with_batchnorm", conv_with_batchnorm),
        for_each("conv_batchnorm_drop_rate", conv_batchnorm_drop_rate),
    ):
        act = None if normalized else conv_act
        x = layers.conv2d(
            x, filters, size, padding=padding, param_attr=attr, act=act, use_cudnn=use_cudnn
        )
        if normalized:
            x = layers.batch_norm(x, act=conv_act)
            x = layers.dropout(x, drop_rate) if drop_rate else x
    return layers.pool2d(x, pool_size, pool_type, pool_stride, use_cudnn=use_cudnn)


def sequence_conv_pool(
    input: Variable,
    num_filters: int,
    filter_size: int,
    param_attr: ParamLike = None,
    act: str | None = "sigmoid",
    pool_type: str = "max",
    bias_attr: ParamLike = None,
) -> Variable:
    """A convolution along each sequence, pooled to one row."""
    features = layers.sequence_conv(
        input, num_filters, filter_size, param_attr=param_attr, bias_attr=bias_attr, act=act
    )
    return layers.sequence_pool(features, pool_type)


def glu(input: Variable, dim: int = -1) -> Variable:
    """The first half along `dim`, times the sigmoid of the second."""
    values, gates = layers.split(input, 2, dim)
    return values * layers.sigmoid(gates)


def scaled_dot_product_attention(
    queries: Variable,
    keys: Variable,
    values: Variable,
    num_heads: int = 1,
    dropout_rate: float = 0.0,
) -> Variable:
    """Attention over [batch, time, width]. With several heads, each input is projected first."""

    def by_head(x: Variable) -> Variable:
        width = x.shape[2]
        if width % num_heads:
            raise InvalidValueError(f"attention: {num_heads} heads must divide the width of {x}")
        x = layers.fc(x, width, 2) if num_heads > 1 else x
        return layers.transpose(
            layers.reshape(x, [0, 0, num_heads, width // num_heads]), [0, 2, 1, 3]
        )

    query, key, value = map(by_head, (queries, keys, values))
    weights = layers.softmax(
        layers.matmul(query, key, transpose_y=True, alpha=key.shape[3] ** -0.5)
    )
    weights = layers.dropout(weights, dropout_rate) if dropout_rate else weights
    mixed = layers.transpose(layers.matmul(weights, value), [0, 2, 1, 3])
    return layers.reshape(mixed, [0, 0, values.shape[2]])
