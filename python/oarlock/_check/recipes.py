"""Recipes for the ops whose shapes and attributes hang together too closely to be guessed."""

import contextlib
import fnmatch
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from oarlock import ops
from oarlock._check.draw import Draw, Shape
from oarlock.errors import Error, InvalidTypeError

Arguments = dict[str, Any]
Recipe = Callable[[Draw], Mapping[str, Any]]

_recipes: list[tuple[str, Recipe]] = []


def recipe(*op_types: str) -> Callable[[Recipe], Recipe]:
    """Has `oarlock check` draw cases of these ops, or wildcards, with the decorated function.

    It takes a Draw and returns inputs and attributes by name. None leaves one out; one that it
    does not name is drawn from the schema. The latest recipe for an op holds.
    """
    if not op_types or not all(isinstance(op_type, str) for op_type in op_types):
        raise InvalidTypeError(f"recipe takes op types such as 'my_op', but got {op_types!r}")

    def add(function: Recipe) -> Recipe:
        _recipes.extend((op_type, function) for op_type in op_types)
        return function

    return add


def recipe_for(op_type: str) -> Recipe | None:
    matches = (made for pattern, made in _recipes[::-1] if fnmatch.fnmatchcase(op_type, pattern))
    return next(matches, None)


def _divisor(draw: Draw, name: str, count: int, usual: int = 1) -> int:
    return draw.attr(name, usual, *(n for n in range(1, 8) if count % n == 0))


def _list(draw: Draw, name: str, usual: list[int], low: int, high: int) -> list[int]:
    return draw.attr(name, usual, draw.integers(len(usual), low, high))


def _kernel(draw: Draw, name: str, image: Shape) -> list[int]:
    usual = [max(min(size, 3), 1) for size in image]
    return draw.attr(name, usual, [draw.integer(1, min(size, 4)) for size in image])


@dataclass
class _Window:
    """A window over the first input, which is [batch, channels, *image]."""

    batch: int
    channels: int
    image: Shape
    kernel: list[int]
    strides: list[int]
    dilations: list[int]
    # All those before the image, then all those after it.
    pads: list[int]

    @staticmethod
    def over(draw: Draw, rank: int) -> "_Window":
        shape = draw.shape(rank + 2)
        return _Window(
            shape[0],
            shape[1],
            shape[2:],
            _kernel(draw, "kernel", shape[2:]),
            _list(draw, "strides", [1] * rank, 1, 3),
            _list(draw, "dilations", [1] * rank, 1, 2),
            _list(draw, "pads", [0] * 2 * rank, 0, 2),
        )

    @property
    def shape(self) -> Shape:
        return (self.batch, self.channels, *self.image)

    @property
    def positions(self) -> Shape:
        padded = map(sum, zip(self.image, self.pads, self.pads[len(self.image) :]))
        return tuple(
            max((size - dilation * (kernel - 1) - 1) // stride + 1, 0)
            for size, kernel, stride, dilation in zip(
                padded, self.kernel, self.strides, self.dilations
            )
        )

    @property
    def columns(self) -> Shape:
        return (self.batch, self.channels * math.prod(self.kernel), math.prod(self.positions))

    def sampling(self, draw: Draw, groups: int) -> Arguments:
        samples = groups * math.prod(self.kernel)
        return {
            "Offset": draw.array((self.batch, 2 * samples, *self.positions)),
            "Mask": draw.array((self.batch, samples, *self.positions)),
        }


@recipe("conv[23]d", "conv[23]d_transpose", "depthwise_conv2d", "depthwise_conv2d_transpose")
def _convolution(draw: Draw) -> Arguments:
    rank = 3 if "3d" in draw.op_type else 2
    transposed = draw.op_type.endswith("transpose")
    shape = draw.shape(rank + 2)
    layout = draw.attr("data_format", "NCHW", "NCHW", "NDHWC" if rank == 3 else "NHWC")
    channels, image = (shape[-1], shape[1:-1]) if layout.endswith("C") else (shape[1], shape[2:])
    is_depthwise = "depthwise" in draw.op_type
    groups = _divisor(draw, "groups", channels, max(channels, 1) if is_depthwise else 1)
    each = draw.size() if groups == 1 else draw.attr("multiplier", 1, 2, 3)
    filters = (channels, each) if transposed else (each * groups, channels // groups)
    kernel = _kernel(draw, "kernel", image)
    arguments: Arguments = {
        "Input": draw.array(shape),
        "Filter": draw.array((*filters, *kernel)),
        "Bias": draw.array((each * groups,)) if draw.attr("has bias", False, True) else None,
        "data_format": layout,
        "groups": groups,
    }
    if draw.attr("keeps its size", False, False, False, True):
        # The one shape of the output that is known without its arithmetic.
        arguments |= {"padding_algorithm": "SAME", "strides": [1] * rank}
        out = (*image, each * groups) if layout.endswith("C") else (each * groups, *image)
        if transposed:
            return arguments | {"output_size": list(image)}
        return arguments | {"ResidualData": draw.array((shape[0], *out))}
    pads = [draw.integers(count, 0, 2) for count in (rank, 2 * rank)]
    return arguments | {
        "strides": _list(draw, "strides", [1] * rank, 1, 3),
        "dilations": _list(draw, "dilations", [1] * rank, 1, 2),
        "paddings": draw.attr("paddings", [0] * rank, *pads),
    }


@recipe("pool[23]d")
def _pooling(draw: Draw) -> Arguments:
    rank = 3 if "3d" in draw.op_type else 2
    pads = [draw.integers(count, 0, 1) for count in (rank, 2 * rank)]
    return {
        "X": draw.array(draw.shape(rank + 2)),
        "pooling_type": draw.attr("pooling_type", "max", "avg"),
        "ksize": _list(draw, "ksize", [2] * rank, 1, 3),
        "strides": _list(draw, "strides", [2] * rank, 1, 3),
        "paddings": draw.attr("paddings", [0] * rank, *pads),
    }


@recipe("deformable_conv", "deformable_conv_v1")
def _deformable(draw: Draw) -> Arguments:
    window = _Window.over(draw, 2)
    paddings = _list(draw, "paddings", [0, 0], 0, 2)
    window.pads = paddings * 2
    groups = _divisor(draw, "groups", window.channels)
    sampled_groups = _divisor(draw, "deformable_groups", window.channels)
    sampling = window.sampling(draw, sampled_groups)
    if draw.op_type.endswith("v1"):
        del sampling["Mask"]
    return sampling | {
        "Input": draw.array(window.shape),
        "Filter": draw.array((groups * draw.size(), window.channels // groups, *window.kernel)),
        "strides": window.strides,
        "dilations": window.dilations,
        "paddings": paddings,
        "groups": groups,
        "deformable_groups": sampled_groups,
    }


@recipe("fold", "unfold")
def _patches(draw: Draw) -> Arguments:
    window = _Window.over(draw, 2)
    arguments = {
        "kernel_sizes": window.kernel,
        "strides": window.strides,
        "dilations": window.dilations,
        "paddings": window.pads,
    }
    if draw.op_type == "unfold":
        return arguments | {"X": draw.array(window.shape)}
    return arguments | {"X": draw.array(window.columns), "output_sizes": list(window.image)}


@recipe("prim.conv*", "prim.*im2col", "prim.col2im", "prim.pool*")
def _windowed_primitive(draw: Draw) -> Arguments:
    name = draw.op_type.removeprefix("prim.")
    window = _Window.over(draw, 2 if "deformable" in name else draw.attr("rank", 2, 1, 3))
    groups = _divisor(draw, "groups", window.channels)
    filters = groups * (draw.size() if groups == 1 else draw.integer(1, 2))
    weights = (filters, window.channels // groups, *window.kernel)
    result = (window.batch, filters, *window.positions)
    shapes = {
        "conv": {"Filter": weights} | draw.attr("has bias", {}, {"Bias": (filters,)}),
        "conv_transpose": {"X": result, "Filter": weights},
        "conv_filter": {"Y": result},
        "pool_at_maxima": {"Values": window.shape},
        "col2im": {"X": window.columns},
    }.get(name, {})
    arguments: Arguments = {
        slot: draw.array(shape) for slot, shape in ({"X": window.shape} | shapes).items()
    }
    if name == "deformable_im2col":
        arguments |= window.sampling(draw, groups)
    if name.startswith("pool"):
        window.dilations = [1] * len(window.image)
        arguments["output"] = list(window.positions)
    arguments |= {
        "image": list(window.image),
        "kernel": window.kernel,
        "strides": window.strides,
        "dilations": window.dilations,
        "pads": window.pads,
        "groups": groups,
    }
    if name == "pool_at_maxima":
        pooling = {key: value for key, value in arguments.items() if key != "Values"}
        with contextlib.suppress(Error):
            arguments["Maxima"] = getattr(ops, "prim.pool")(**pooling, mode="max")
    return arguments


@recipe("assign_value", "prim.constant")
def _listed_values(draw: Draw) -> Arguments:
    shape = draw.shape()
    if draw.op_type == "prim.constant":
        names = ["floats", "ints"]
    else:
        names = ["fp32_values", "bool_values", "int32_values", "int64_values"]
    name = draw.choice(names)
    dtype = "float64" if name == names[0] else "bool" if "bool" in name else "int32"
    values = draw.array(shape, dtype=dtype).ravel()
    listed = (values if name == names[0] else values.astype(int)).tolist()
    return dict.fromkeys(names) | {"shape": list(shape), name: listed}


@recipe("fill_constant", "fill_constant_batch_size_like")
def _filled(draw: Draw) -> Arguments:
    text = draw.attr("str_value", "", "", "3", "-2.5", "inf", "nan", "9007199254740993")
    return {"shape": list(draw.shape()), "str_value": text}


@recipe("*uniform_random", "*gaussian_random", "prim.fill")
def _shaped(draw: Draw) -> Arguments:
    return {"shape": list(draw.shape())}


@recipe("*reduce_prod")
def _product(draw: Draw) -> Arguments:
    x = draw.array(draw.shape())
    if x.size > 12 and x.dtype.kind not in "biu":
        # Whether a long product leaves its dtype's range on the way depends on the order.
        ordinary = np.isfinite(x) & (x != 0)
        x[ordinary] = (
            x[ordinary] / np.abs(x[ordinary]) * draw.random.uniform(0.8, 1.25, ordinary.sum())
        )
    return {"X": x}


@recipe("fused_elemwise_activation")
def _fusion(draw: Draw) -> Arguments:
    pair = [
        draw.attr("binary", "elementwise_add", "elementwise_mul"),
        draw.attr("unary", "relu", "scale", "gelu", "tanh", "sigmoid"),
    ]
    return {"functor_list": draw.attr("functor_list", pair, pair[::-1])}
