"""Layers that add or cut margins."""

from collections.abc import Sequence

from oarlock.fluid._variable import Variable
from oarlock.fluid.layers._helper import Layer, Sizes, apply, scalar, simple


def pad(
    x: Variable, paddings: Sequence[int], pad_value: float = 0.0, name: str | None = None
) -> Variable:
    """x with so many values before and after it, along each axis in turn."""
    return simple("pad", x, name, paddings=paddings, pad_value=pad_value)


def pad2d(
    input: Variable,
    paddings: Sequence[int] | Variable = (0, 0, 0, 0),
    mode: str = "constant",
    pad_value: float = 0.0,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Variable:
    """Images with margins at the top, bottom, left and right: "constant", "reflect" or "edge"."""
    inputs, attrs = scalar(paddings, "paddings", "Paddings")
    attrs.update(mode=mode, pad_value=pad_value, data_format=data_format)
    return apply("pad2d", {"X": input, **inputs}, name, **attrs)


def pad_constant_like(
    x: Variable, y: Variable, pad_value: float = 0.0, name: str | None = None
) -> Variable:
    """y, filled up at its ends to the shape of x."""
    return apply("pad_constant_like", {"X": x, "Y": y}, name, pad_value=pad_value)


def crop(
    x: Variable,
    shape: Sequence[int] | Variable | None = None,
    offsets: Sequence[int] | Variable | None = None,
    name: str | None = None,
) -> Variable:
    """The box at `offsets` that has this shape, or the shape of this variable."""
    (like, sizes), (tensor, starts) = (
        scalar(shape, "shape", "Y"),
        scalar(offsets, "offsets", "Offsets"),
    )
    return apply("crop", {"X": x, **like, **tensor}, name, **sizes, **starts)


def crop_tensor(
    x: Variable, shape: Sizes | None = None, offsets: Sizes | None = None, name: str | None = None
) -> Variable:
    """The box of `shape` at `offsets`. A size of -1 reaches to the end."""
    layer, rank = Layer("crop_tensor", name), len(x.shape)
    inputs, attrs = layer.sizes(
        [-1] * rank if shape is None else shape, "shape", "Shape", "ShapeTensor"
    )
    more = layer.sizes(
        [0] * rank if offsets is None else offsets, "offsets", "Offsets", "OffsetsTensor"
    )
    return layer.call("crop_tensor", {"X": x, **inputs, **more[0]}, attrs | more[1])
