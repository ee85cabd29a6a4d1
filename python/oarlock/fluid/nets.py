"""Common stacks of layers."""

from collections.abc import Sequence
from typing import Any

from oarlock.errors import InvalidValueError
from oarlock.fluid import layers
from oarlock.fluid._variable import Variable
from oarlock.fluid.layers._windows import Padding, PerAxis
from oarlock.fluid.param_attr import ParamLike

__all__ = ["img_conv_group", "simple_img_conv_pool"]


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
