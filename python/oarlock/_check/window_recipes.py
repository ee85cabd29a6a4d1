"""Recipes for the ops that slide a window over an image."""

import contextlib
import math
from dataclasses import dataclass

from oarlock import ops
from oarlock._check.recipes import Arguments, recipe
from oarlock.errors import Error
from oarlock.testing._draw import Draw, Shape


def _divisor(draw: Draw, name: str, count: int, usual: int = 1) -> int:
    return draw.attr(name, usual, *(n for n in range(1, 8) if count % n == 0))


def _list(draw: Draw, name: str, usual: list[int], low: int, high: int) -> list[int]:
    return draw.attr(name, usual, draw.integers(len(usual), low, high))


def _kernel(draw: Draw, name: str, image: Shape) -> list[int]:
    usual = [max(min(size, 3), 1) for size in image]
    return draw.attr(name, usual, [draw.integer(1, min(size, 4)) for size in image])


@dataclass
class Window:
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
    def over(draw: Draw, rank: int) -> "Window":
        shape = draw.shape(rank + 2)
        return Window(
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
    window = Window.over(draw, 2)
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
    window = Window.over(draw, 2)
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
    window = Window.over(draw, 2 if "deformable" in name else draw.attr("rank", 2, 1, 3))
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
