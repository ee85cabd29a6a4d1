"""Layers that reshape, cut and join."""

import numbers
from collections.abc import Sequence

from oarlock._dtypes import VarType
from oarlock.fluid._variable import Variable
from oarlock.fluid.layers._helper import (
    Layer,
    Sizes,
    apply,
    listed,
    scalar,
    simple,
    without_gradient,
)


def reshape(
    x: Variable,
    shape: Sizes,
    actual_shape: Variable | None = None,
    act: str | None = None,
    inplace: bool = False,
    name: str | None = None,
) -> Variable:
    """x in another shape, where 0 copies a size and -1 takes the rest.

    `actual_shape` overrides a `shape` of plain numbers. The Plan decides on sharing memory,
    whatever `inplace` says.
    """
    layer = Layer("reshape2", name)
    inputs, attrs = layer.sizes(shape, "shape", "Shape", "ShapeTensor")
    return layer.activate(
        layer.call("reshape2", {"X": x, "Shape": actual_shape, **inputs}, attrs), act
    )


def flatten(x: Variable, axis: int = 1, name: str | None = None) -> Variable:
    """x as the matrix whose rows are its axes before `axis`."""
    return Layer("flatten", name).call("flatten2", {"X": x}, {"axis": axis})


def squeeze(input: Variable, axes: int | Sequence[int], name: str | None = None) -> Variable:
    """The input without those of `axes` that have size 1; for [], without all such."""
    return Layer("squeeze", name).call("squeeze2", {"X": input}, {"axes": listed(axes)})


def unsqueeze(input: Variable, axes: int | Sizes, name: str | None = None) -> Variable:
    """The input with axes of size 1 inserted, one after another."""
    layer = Layer("unsqueeze2", name)
    given = axes if isinstance(axes, Variable) else listed(axes)
    inputs, attrs = layer.sizes(given, "axes", "AxesTensor", "AxesTensorList")
    return layer.call("unsqueeze2", {"X": input, **inputs}, attrs)


def transpose(x: Variable, perm: Sequence[int], name: str | None = None) -> Variable:
    """Axis i of the result is axis perm[i] of x."""
    return Layer("transpose", name).call("transpose2", {"X": x}, {"axis": perm})


def shape(input: Variable) -> Variable:
    """The input's shape when it runs, as int32."""
    return without_gradient(simple("shape", input))


def concat(
    input: Sequence[Variable], axis: int | Variable = 0, name: str | None = None
) -> Variable:
    """The variables joined along `axis`."""
    inputs, attrs = scalar(axis, "axis", "AxisTensor")
    return Layer("concat", name).call("concat", {"X": input, **inputs}, attrs)


def split(
    input: Variable,
    num_or_sections: int | Sequence[int | Variable],
    dim: int | Variable = -1,
    name: str | None = None,
) -> list[Variable]:
    """So many equal parts, or parts of these sizes, of which one may be -1."""
    layer = Layer("split", name)
    inputs, attrs = scalar(dim, "axis", "AxisTensor")
    if isinstance(num_or_sections, numbers.Integral):
        attrs["num"] = count = int(num_or_sections)
    else:
        sizes = listed(num_or_sections)
        tensors, sections = layer.sizes(sizes, "sections", "", "SectionsTensorList")
        inputs, attrs, count = {**inputs, **tensors}, {**attrs, **sections}, len(sizes)
    parts = [layer.temporary() for _ in range(max(count, 1))]
    layer.block.append_op("split", {"X": input, **inputs}, {"Out": parts}, attrs)
    return parts


def slice(input: Variable, axes: Sequence[int], starts: Sizes, ends: Sizes) -> Variable:
    """The input from `starts` up to `ends` along `axes`, as in Python."""
    layer = Layer("slice")
    start_inputs, start_attrs = layer.sizes(starts, "starts", "StartsTensor", "StartsTensorList")
    end_inputs, end_attrs = layer.sizes(ends, "ends", "EndsTensor", "EndsTensorList")
    inputs = {"Input": input, **start_inputs, **end_inputs}
    return layer.call("slice", inputs, {"axes": axes, **start_attrs, **end_attrs})


def expand(x: Variable, expand_times: Sizes, name: str | None = None) -> Variable:
    """x tiled so many times along each axis."""
    layer = Layer("expand", name)
    inputs, attrs = layer.sizes(expand_times, "expand_times", "ExpandTimes", "expand_times_tensor")
    return layer.call("expand", {"X": x, **inputs}, attrs)


def masked_select(input: Variable, mask: Variable, name: str | None = None) -> Variable:
    """The elements where the mask holds, as a vector."""
    return Layer("masked_select", name).call("masked_select", {"X": input, "Mask": mask})


def rank(input: Variable) -> Variable:
    """The number of the input's axes, as int32."""
    return Layer("rank").constant(len(input.shape), VarType.INT32)


def size(input: Variable) -> Variable:
    """The number of the input's elements when it runs, as int64."""
    return without_gradient(simple("size", input))


def stack(x: Variable | Sequence[Variable], axis: int = 0) -> Variable:
    """The variables, or the elements of an array, along a new axis."""
    if isinstance(x, Variable) and x.type == VarType.LOD_TENSOR_ARRAY:
        return simple("tensor_array_to_tensor", x, axis=axis, use_stack=True)
    return apply("stack", {"X": x}, axis=axis)


def unstack(x: Variable, axis: int = 0, num: int | None = None) -> list[Variable]:
    """The slices along `axis`, of which there are `num` if its size is unknown."""
    layer = Layer("unstack")
    count = layer.size_of(x, axis) if num is None else num
    parts = [layer.temporary() for _ in range(count)]
    layer.block.append_op("unstack", {"X": x}, {"Y": parts}, {"axis": axis, "num": count})
    return parts


def meshgrid(input: Sequence[Variable], name: str | None = None) -> list[Variable]:
    """Each vector, repeated along the axes of the others."""
    layer = Layer("meshgrid", name)
    grids = [layer.temporary() for _ in input]
    layer.block.append_op("meshgrid", {"X": input}, {"Out": grids})
    return grids


def strided_slice(
    input: Variable, axes: Sequence[int], starts: Sizes, ends: Sizes, strides: Sizes
) -> Variable:
    """`slice`, in steps."""
    layer, inputs, attrs = Layer("strided_slice"), {"Input": input}, {"axes": axes}
    for attr, given in (("starts", starts), ("ends", ends), ("strides", strides)):
        tensors, numbers = layer.sizes(
            given, attr, f"{attr.title()}Tensor", f"{attr.title()}TensorList"
        )
        inputs, attrs = inputs | tensors, attrs | numbers
    return layer.call("strided_slice", inputs, attrs)


def expand_as(x: Variable, target_tensor: Variable, name: str | None = None) -> Variable:
    """x tiled to the shape of target_tensor."""
    return apply("expand_as", {"X": x, "target_tensor": target_tensor}, name)


def reverse(x: Variable, axis: int | Sequence[int]) -> Variable:
    """x backwards along these axes."""
    return simple("reverse", x, axis=listed(axis))


def flip(input: Variable, dims: Sequence[int], name: str | None = None) -> Variable:
    """The input backwards along these axes."""
    return simple("flip", input, name, axis=listed(dims))


def roll(
    input: Variable, shifts: int | Sequence[int], dims: int | Sequence[int] | None = None
) -> Variable:
    """The input rotated along these axes, or else as one vector."""
    return simple("roll", input, shifts=listed(shifts), axis=None if dims is None else listed(dims))
