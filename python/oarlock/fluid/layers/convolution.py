"""Convolutions."""

import math
from typing import Any

from oarlock.errors import InvalidValueError
from oarlock.fluid._variable import Variable
from oarlock.fluid.initializer import Normal
from oarlock.fluid.layers._helper import Layer, listed
from oarlock.fluid.layers._windows import Padding, PerAxis, channel_axis, padding_attrs, per_axis
from oarlock.fluid.param_attr import ParamLike


class _Convolution(Layer):
    def __init__(self, op_type: str, name: str | None, x: Variable, data_format: str) -> None:
        super().__init__(op_type, name)
        self.rank = 3 if "3d" in op_type else 2
        self.x = x
        self.shape_of(x, self.rank + 2)
        self.channel_axis = channel_axis(self, data_format, self.rank)
        self.channels = self.size_of(x, self.channel_axis)
        self.attrs: dict[str, Any] = {}

    def slide(
        self, stride: PerAxis, padding: Padding, dilation: PerAxis, groups: int | None
    ) -> None:
        self.attrs.update(
            padding_attrs(self, padding, self.rank, self.channel_axis),
            strides=per_axis(self, "stride", stride, self.rank),
            dilations=per_axis(self, "dilation", dilation, self.rank),
            groups=1 if groups is None else groups,
        )

    def per_group(self, what: str, count: int) -> int:
        groups: int = self.attrs["groups"]
        if groups < 1 or count % groups != 0:
            raise InvalidValueError(
                f"{self.key}: groups must divide the {count} {what}, but got {groups}"
            )
        return count // groups

    def forward_filter(self, attr: ParamLike, num_filters: int, filter_size: PerAxis) -> Variable:
        kernel = per_axis(self, "filter_size", filter_size, self.rank)
        self.per_group("filters", num_filters)
        shape = [num_filters, self.per_group("input channels", self.channels), *kernel]
        deviation = math.sqrt(2 / max(self.channels * math.prod(kernel), 1))
        return self.parameter(attr, shape, self.x.dtype, Normal(0.0, deviation))

    def transposed_filter(
        self,
        attr: ParamLike,
        num_filters: int,
        filter_size: PerAxis | None,
        output_size: PerAxis | None,
    ) -> Variable:
        if output_size is not None:
            self.attrs["output_size"] = per_axis(self, "output_size", output_size, self.rank)
        kernel = per_axis(
            self,
            "filter_size",
            self._kernel_for_output() if filter_size is None else filter_size,
            self.rank,
        )
        shape = [self.channels, self.per_group("filters", num_filters), *kernel]
        return self.parameter(attr, shape, self.x.dtype)

    def _kernel_for_output(self) -> list[int]:
        if "output_size" not in self.attrs or self.attrs.get("padding_algorithm") == "SAME":
            raise InvalidValueError(
                f"{self.key}: filter_size is needed, or else output_size and explicit padding"
            )
        pads = self.attrs.get("paddings", [0] * self.rank)
        kernel = []
        for axis, size in enumerate(self.attrs["output_size"]):
            padded = size + (
                2 * pads[axis] if len(pads) == self.rank else sum(pads[2 * axis :][:2])
            )
            steps = self.size_of(self.x, axis + (2 if self.channel_axis == 1 else 1)) - 1
            extent = padded - steps * self.attrs["strides"][axis]
            kernel.append((extent - 1) // max(self.attrs["dilations"][axis], 1) + 1)
        return kernel

    def finish(
        self, inputs: dict[str, Any], bias_attr: ParamLike, act: str | None, **attrs: Any
    ) -> Variable:
        output = self.call(self.key, {"Input": self.x, **inputs}, {**self.attrs, **attrs})
        return self.activate(self.add_bias(output, bias_attr, self.channel_axis), act)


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
    use_cudnn: bool = True,
    act: str | None = None,
    name: str | None = None,
    data_format: str = "NCHW",
) -> Variable:
    """Cross-correlation of images, with a filter of [num_filters, channels / groups, ...]."""
    layer = _Convolution("conv2d", name, input, data_format)
    layer.slide(stride, padding, dilation, groups)
    inputs = {"Filter": layer.forward_filter(param_attr, num_filters, filter_size)}
    return layer.finish(inputs, bias_attr, act, data_format=data_format, use_cudnn=use_cudnn)


def conv2d_transpose(
    input: Variable,
    num_filters: int,
    output_size: PerAxis | None = None,
    filter_size: PerAxis | None = None,
    padding: Padding = 0,
    stride: PerAxis = 1,
    dilation: PerAxis = 1,
    groups: int | None = None,
    param_attr: ParamLike = None,
    bias_attr: ParamLike = None,
    use_cudnn: bool = True,
    act: str | None = None,
    name: str | None = None,
    data_format: str = "NCHW",
) -> Variable:
    """The transpose of conv2d. Without a filter_size, it takes the one that gives output_size."""
    layer = _Convolution("conv2d_transpose", name, input, data_format)
    layer.slide(stride, padding, dilation, groups)
    inputs = {"Filter": layer.transposed_filter(param_attr, num_filters, filter_size, output_size)}
    return layer.finish(inputs, bias_attr, act, data_format=data_format, use_cudnn=use_cudnn)


def conv3d(
    input: Variable,
    num_filters: int,
    filter_size: PerAxis,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int | None = None,
    param_attr: ParamLike = None,
    bias_attr: ParamLike = None,
    use_cudnn: bool = True,
    act: str | None = None,
    name: str | None = None,
    data_format: str = "NCDHW",
) -> Variable:
    """Cross-correlation of volumes, with a filter of [num_filters, channels / groups, ...]."""
    layer = _Convolution("conv3d", name, input, data_format)
    layer.slide(stride, padding, dilation, groups)
    inputs = {"Filter": layer.forward_filter(param_attr, num_filters, filter_size)}
    return layer.finish(inputs, bias_attr, act, data_format=data_format, use_cudnn=use_cudnn)


def conv3d_transpose(
    input: Variable,
    num_filters: int,
    output_size: PerAxis | None = None,
    filter_size: PerAxis | None = None,
    padding: Padding = 0,
    stride: PerAxis = 1,
    dilation: PerAxis = 1,
    groups: int | None = None,
    param_attr: ParamLike = None,
    bias_attr: ParamLike = None,
    use_cudnn: bool = True,
    act: str | None = None,
    name: str | None = None,
    data_format: str = "NCDHW",
) -> Variable:
    """The transpose of conv3d. Without a filter_size, it takes the one that gives output_size."""
    layer = _Convolution("conv3d_transpose", name, input, data_format)
    layer.slide(stride, padding, dilation, groups)
    inputs = {"Filter": layer.transposed_filter(param_attr, num_filters, filter_size, output_size)}
    return layer.finish(inputs, bias_attr, act, data_format=data_format, use_cudnn=use_cudnn)


def deformable_conv(
    input: Variable,
    offset: Variable,
    mask: Variable | None,
    num_filters: int,
    filter_size: PerAxis,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int | None = None,
    deformable_groups: int | None = None,
    im2col_step: int | None = None,
    param_attr: ParamLike = None,
    bias_attr: ParamLike = None,
    modulated: bool = True,
    name: str | None = None,
) -> Variable:
    """conv2d that samples each kernel cell at its offset and, if modulated, scales it by mask."""
    layer = _Convolution("deformable_conv", name, input, "NCHW")
    layer.slide(stride, padding, dilation, groups)
    if not modulated:
        if mask is not None:
            raise InvalidValueError(
                f"deformable_conv: modulated=False takes no mask, but got {mask}"
            )
        half = offset[:, : layer.size_of(offset, 1) // 2]
        mask = layer.call("fill_any_like", {"X": half}, {"value": 1.0})
    weight = layer.forward_filter(param_attr, num_filters, filter_size)
    inputs = {"Offset": offset, "Mask": mask, "Filter": weight}
    return layer.finish(
        inputs, bias_attr, None, deformable_groups=deformable_groups, im2col_step=im2col_step
    )


def unfold(
    x: Variable,
    kernel_sizes: PerAxis,
    strides: PerAxis = 1,
    paddings: PerAxis = 0,
    dilations: PerAxis = 1,
    name: str | None = None,
) -> Variable:
    """Each window as a column. Four paddings are top, left, bottom and right."""
    given = {
        "kernel_sizes": kernel_sizes,
        "strides": strides,
        "paddings": paddings,
        "dilations": dilations,
    }
    attrs = {attr: listed(value, 2) for attr, value in given.items()}
    return Layer("unfold", name).call("unfold", {"X": x}, attrs)
