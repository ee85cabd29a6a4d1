"""Layers on sequences with a LoD."""

from collections.abc import Sequence

from oarlock._dtypes import DType, to_var_type
from oarlock.errors import InvalidValueError
from oarlock.fluid._variable import Variable
from oarlock.fluid.layers._helper import Layer, apply, apply_all, listed, scalar, simple
from oarlock.fluid.param_attr import ParamLike


def lod_reset(
    x: Variable, y: Variable | None = None, target_lod: Sequence[int] | None = None
) -> Variable:
    """x with the LoD of y, or with the offsets that y or target_lod holds."""
    if y is None and target_lod is None:
        raise InvalidValueError("lod_reset: expected y or target_lod, but got neither")
    return apply("lod_reset", {"X": x, "Y": y}, target_lod=target_lod)


def lod_append(x: Variable, level: Variable | Sequence[int]) -> Variable:
    """x with these offsets as one more, innermost level."""
    inputs, attrs = scalar(level, "target_lod", "Y")
    return apply("lod_reset", {"X": x, **inputs}, append=True, **attrs)


def sequence_conv(
    input: Variable,
    num_filters: int,
    filter_size: int = 3,
    filter_stride: int = 1,
    padding: bool = True,
    padding_start: int | None = None,
    bias_attr: ParamLike = None,
    param_attr: ParamLike = None,
    act: str | None = None,
    name: str | None = None,
) -> Variable:
    """A convolution along each sequence, whose window is by default centred on the step."""
    layer = Layer("sequence_conv", name)
    weight = layer.parameter(
        param_attr, [filter_size * layer.size_of(input, 1), num_filters], input.dtype
    )
    start = -(filter_size // 2) if padding_start is None else padding_start
    attrs = {"contextLength": filter_size, "contextStart": start, "contextStride": filter_stride}
    out = layer.call("sequence_conv", {"X": input, "Filter": weight}, attrs)
    return layer.activate(layer.add_bias(out, bias_attr, 1), act)


def row_conv(
    input: Variable, future_context_size: int, param_attr: ParamLike = None, act: str | None = None
) -> Variable:
    """Mixes each step with the next ones, channel by channel."""
    layer = Layer("row_conv")
    weight = layer.parameter(
        param_attr, [future_context_size + 1, layer.size_of(input, -1)], input.dtype
    )
    return layer.activate(layer.call("row_conv", {"X": input, "Filter": weight}), act)


def im2sequence(
    input: Variable,
    filter_size: int | Sequence[int] = 1,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    input_image_size: Variable | None = None,
    out_stride: int | Sequence[int] = 1,
    name: str | None = None,
) -> Variable:
    """For each image, the sequence of its windows."""
    pads = listed(padding, 2)
    return apply(
        "im2sequence",
        {"X": input, "Y": input_image_size},
        name,
        kernels=listed(filter_size, 2),
        strides=listed(stride, 2),
        paddings=pads * 2 if len(pads) == 2 else pads,
        out_stride=listed(out_stride, 2),
    )


def sequence_softmax(input: Variable, use_cudnn: bool = False, name: str | None = None) -> Variable:
    """The softmax over each sequence of a column."""
    return simple("sequence_softmax", input, name)


def sequence_concat(input: Sequence[Variable], name: str | None = None) -> Variable:
    """Sequence i is the sequences i of all the inputs, joined."""
    return apply("sequence_concat", {"X": input}, name)


def sequence_slice(
    input: Variable, offset: Variable, length: Variable, name: str | None = None
) -> Variable:
    """length[i] rows of sequence i, from offset[i] on."""
    return apply("sequence_slice", {"X": input, "Offset": offset, "Length": length}, name)


def sequence_expand(
    x: Variable, y: Variable, ref_level: int = -1, name: str | None = None
) -> Variable:
    """Sequence or row i of x, as often as sequence i at that level of y is long."""
    return apply("sequence_expand", {"X": x, "Y": y}, name, ref_level=ref_level)


def sequence_expand_as(x: Variable, y: Variable, name: str | None = None) -> Variable:
    """Row i of x, repeated into a sequence as long as sequence i of y."""
    return apply("sequence_expand_as", {"X": x, "Y": y}, name)


def sequence_pad(
    x: Variable, pad_value: Variable, maxlen: int | None = None, name: str | None = None
) -> tuple[Variable, ...]:
    """The sequences side by side, and their lengths."""
    inputs = {"X": x, "PadValue": pad_value}
    return apply_all("sequence_pad", inputs, ["Out", "Length"], name, padded_length=maxlen)


def sequence_unpad(x: Variable, length: Variable, name: str | None = None) -> Variable:
    """The first length[i] steps of each x[i], as sequences."""
    return apply("sequence_unpad", {"X": x, "Length": length}, name)


def sequence_reshape(input: Variable, new_dim: int) -> Variable:
    """The elements of each sequence, in rows of new_dim."""
    return simple("sequence_reshape", input, new_dim=new_dim)


def sequence_scatter(
    input: Variable, index: Variable, updates: Variable, name: str | None = None
) -> Variable:
    """The input with sequence i of `updates` added to row i, at the columns that `index` names."""
    return apply("sequence_scatter", {"X": input, "Ids": index, "Updates": updates}, name)


def sequence_enumerate(
    input: Variable, win_size: int, pad_value: int = 0, name: str | None = None
) -> Variable:
    """Each id and those after it in its sequence."""
    return simple("sequence_enumerate", input, name, win_size=win_size, pad_value=pad_value)


def sequence_mask(
    x: Variable,
    maxlen: int | Variable | None = None,
    dtype: DType = "int64",
    name: str | None = None,
) -> Variable:
    """Whether j < x, for j along a new last axis of maxlen, which is by default the largest x."""
    inputs, attrs = scalar(maxlen, "maxlen", "MaxLenTensor")
    return apply("sequence_mask", {"X": x, **inputs}, name, out_dtype=to_var_type(dtype), **attrs)


def sequence_reverse(x: Variable, name: str | None = None) -> Variable:
    """Each sequence backwards."""
    return simple("sequence_reverse", x, name)
