"""What each type of Caffe's layers means. Caffe's axes count the batch."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oarlock._graph import arithmetic, moves
from oarlock._graph.tensor import Tensor as Lowered
from oarlock.errors import InvalidValueError
from oarlock.turret import layers
from oarlock.turret.caffe._files import Block
from oarlock.turret.foundational import Dimensions, DimensionType
from oarlock.turret.graph import Tensor
from oarlock.turret.layers._elementwise import normalized
from oarlock.turret.layers._making import Layer
from oarlock.turret.layers.builtin import ScaleMode


def dimensions(shape: Sequence[int]) -> Dimensions:
    labels = [DimensionType.CHANNEL, *[DimensionType.SPATIAL] * len(shape)]
    return Dimensions(zip(shape, labels))


@dataclass
class CaffeLayer:
    block: Block
    inputs: list[Tensor]
    weights: list[NDArray[Any]]
    tops: int

    def bottoms(self, least: int, most: float = math.inf) -> list[Tensor]:
        if not least <= len(self.inputs) <= most:
            wanted = least if least == most else f"{least} to {most}"
            raise InvalidValueError(f"expected {wanted} bottoms, but got {len(self.inputs)}")
        return self.inputs

    @property
    def x(self) -> Tensor:
        return self.bottoms(1, 1)[0]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.bottoms(1)[0].dimensions.shape

    def settings(self, kind: str) -> Block:
        return self.block.get(f"{kind}_param", Block())

    def axis(self, given: int) -> int:
        """Of a sample."""
        rank = len(self.shape)
        if not 0 < abs(given) <= rank:
            raise InvalidValueError(
                f"expected an axis in [1, {rank}], after the batch, but got {given}"
            )
        return given - 1 if given > 0 else rank + given

    def blobs(self, *shapes: Sequence[int]) -> list[NDArray[Any]]:
        """Older files add sizes of 1 to each shape."""
        given = [blob.shape for blob in self.weights]
        if [[n for n in s if n != 1] for s in given] != [[n for n in s if n != 1] for s in shapes]:
            raise InvalidValueError(
                f"expected blobs of the shapes {list(map(tuple, shapes))} in the caffemodel, "
                f"but got {given}"
            )
        return [blob.reshape(shape) for blob, shape in zip(self.weights, shapes)]

    def mapped(self, function: Callable[[Lowered], Lowered]) -> Tensor:
        return Layer.of_reals(self.block.get("type", ""), self.x).make(function)


CONVERTERS: dict[str, Callable[[CaffeLayer], Any]] = {
    "absval": lambda n: layers.abs(n.x),
    "bnll": lambda n: n.mapped(lambda x: x.map("softplus")),
    "dropout": lambda n: n.x,
    "sigmoid": lambda n: layers.sigmoid(n.x),
    "silence": lambda n: None,
    "split": lambda n: [n.x] * n.tops,
    "tanh": lambda n: layers.tanh(n.x),
}


def _converts(*kinds: str) -> Callable[[Callable[[CaffeLayer], Any]], None]:
    return lambda convert: CONVERTERS.update(dict.fromkeys(kinds, convert))


def _choice(settings: Block, name: str, default: str, *options: str) -> str:
    """The options are in the order of their numbers."""
    given = settings.get(name, default)
    named = {str(number): option for number, option in enumerate(options)}.get(given, given)
    if named not in options:
        raise InvalidValueError(f"expected a {name} among {list(options)}, but got {given}")
    return named


def _sides(settings: Block, name: str, default: int) -> list[int]:
    both = settings.all("kernel_size" if name == "kernel" else name, int) or [default]
    if len(both) > 2:
        raise InvalidValueError(f"expected a {name} for two axes, but got {both}")
    return [settings.get(f"{name}_{side}", size) for side, size in zip("hw", both * 2)]


def _image(n: CaffeLayer) -> tuple[int, ...]:
    if len(n.shape) != 3:
        raise InvalidValueError(f"expected channels, height and width, but got {list(n.shape)}")
    return n.shape


def _require(settings: Block, name: str, supported: Any) -> None:
    if (given := settings.get(name, supported)) != supported:
        raise InvalidValueError(f"only {name}: {supported} is supported, but got {given}")


def _convolution(is_transposed: bool, n: CaffeLayer) -> list[Tensor]:
    settings, channels = n.settings("convolution"), _image(n)[0]
    _require(settings, "axis", 1)
    count, groups = settings.get("num_output", 0), settings.get("group", 1)
    first, second = (channels, count) if is_transposed else (count, channels)
    shapes = [(first, second // max(groups, 1), *_sides(settings, "kernel", 0)), (count,)]
    filters, *bias = n.blobs(*shapes[: 1 + settings.get("bias_term", True)])
    convolve = functools.partial(
        layers.deconvolution_2d if is_transposed else layers.convolution_2d,
        stride=_sides(settings, "stride", 1),
        padding=_sides(settings, "pad", 0),
        dilation=_sides(settings, "dilation", 1),
        groups=groups,
    )
    return [convolve(x, filters, *bias) for x in n.inputs]


CONVERTERS["convolution"] = functools.partial(_convolution, False)
CONVERTERS["deconvolution"] = functools.partial(_convolution, True)


@_converts("innerproduct")
def _inner_product(n: CaffeLayer) -> Tensor:
    settings = n.settings("inner_product")
    axis, count = n.axis(settings.get("axis", 1)), settings.get("num_output", 0)
    width, turns = math.prod(n.shape[axis:]), settings.get("transpose", False)
    shapes = [(width, count) if turns else (count, width), (count,)]
    matrix, *bias = n.blobs(*shapes[: 1 + settings.get("bias_term", True)])
    x = n.x
    if len(n.shape) != 3 or axis:
        x = layers.reshape(x, dimensions([*n.shape[:axis], width, 1, 1]))
    y = layers.fully_connected(x, matrix.T if turns else matrix, *bias)
    # TensorRT gives [K, 1, 1], where Caffe has [K].
    return layers.reshape(y, dimensions([*n.shape[:axis], count])) if axis else y


@_converts("pooling")
def _pooling(n: CaffeLayer) -> Tensor:
    settings, image = n.settings("pooling"), _image(n)[1:]
    kernel = _sides(settings, "kernel", 0)
    rounding = _choice(settings, "round_mode", "CEIL", "CEIL", "FLOOR")
    window = {
        "mode": "max"
        if _choice(settings, "pool", "MAX", "MAX", "AVE") == "MAX"
        else "mean_with_pads",
        "kernel": image if settings.get("global_pooling", False) else kernel,
        "strides": _sides(settings, "stride", 1),
        "pads": _sides(settings, "pad", 0) * 2,
        "ceil_mode": settings.get("ceil_mode", rounding == "CEIL"),
    }
    return n.mapped(lambda x: x.map("prim.pool_by", **window))


@_converts("lrn")
def _local_response(n: CaffeLayer) -> Tensor:
    settings = n.settings("lrn")
    size, k = settings.get("local_size", 5), settings.get("k", 1.0)
    alpha, beta = settings.get("alpha", 1.0), settings.get("beta", 0.75)
    regions = "ACROSS_CHANNELS", "WITHIN_CHANNEL"
    if _choice(settings, "norm_region", regions[0], *regions) == regions[0]:
        return layers.local_response_normalization(n.x, size, k, alpha, beta)
    window = {"kernel": [size] * 2, "pads": [(size - 1) // 2] * 4, "mode": "mean_with_pads"}
    return n.mapped(
        lambda x: x / arithmetic.power((x * x).map("prim.pool_by", **window) * alpha + 1, beta)
    )


@_converts("batchnorm")
def _batch_norm(n: CaffeLayer) -> Tensor:
    settings = n.settings("batch_norm")
    _require(settings, "use_global_stats", True)
    # The statistics are stored as sums, with their weight.
    *sums, weight = n.blobs(n.shape[:1], n.shape[:1], ())
    mean, variance = (each / weight if weight else np.zeros_like(each) for each in sums)
    eps = settings.get("eps", 1e-5)
    return normalized(n.x, mean, variance, None, None, lambda v: (v + eps).map("sqrt"))


def _lined_up(n: CaffeLayer, tensor: Tensor, axis: int) -> Tensor:
    shape = tensor.dimensions.shape
    return layers.reshape(
        tensor, dimensions([*[1] * axis, *shape, *[1] * (len(n.shape) - axis - len(shape))])
    )


def _affine(kind: str, n: CaffeLayer) -> Tensor:
    settings, (x, *given) = n.settings(kind), n.bottoms(1, 2)
    axis, count = settings.get("axis", 1), settings.get("num_axes", 1)
    has_bias = kind == "scale" and settings.get("bias_term", False)
    combine = layers.prod if kind == "scale" else layers.sum
    if given and axis == 0 and not has_bias:
        # The second bottom has the batch too, as in squeeze-and-excitation.
        return combine(x, _lined_up(n, given[0], 0))
    if given:
        raise InvalidValueError("a second bottom is supported with axis: 0 and no bias_term")
    axis = n.axis(axis) if count else 0
    shape = n.shape[axis:] if count < 0 else n.shape[axis : axis + count]
    arrays = n.blobs(*[shape] * (1 + has_bias))
    mode = ScaleMode.CHANNEL
    if (axis, len(shape)) != (0, 1):
        mode, ones = ScaleMode.ELEMENTWISE, [1] * (len(n.shape) - axis - len(shape))
        arrays = [np.broadcast_to(each.reshape(*shape, *ones), n.shape) for each in arrays]
    names = ("scale", "shift") if kind == "scale" else ("shift",)
    return layers.scale(x, mode, **dict(zip(names, arrays)))


CONVERTERS["scale"] = functools.partial(_affine, "scale")
CONVERTERS["bias"] = functools.partial(_affine, "bias")


@_converts("relu")
def _relu(n: CaffeLayer) -> Tensor:
    slope = n.settings("relu").get("negative_slope", 0.0)
    return n.mapped(lambda x: x.map("leaky_relu", alpha=slope) if slope else x.map("relu"))


@_converts("prelu")
def _prelu(n: CaffeLayer) -> Tensor:
    is_shared = n.settings("prelu").get("channel_shared", False)
    (slopes,) = n.blobs((1,) if is_shared else n.shape[:1])
    return n.mapped(
        lambda x: arithmetic.where(x > 0, x, x * moves.along(x.builder.constant(slopes), 1, x.rank))
    )


@_converts("elu")
def _elu(n: CaffeLayer) -> Tensor:
    alpha = n.settings("elu").get("alpha", 1.0)
    return n.mapped(lambda x: x.map("elu", alpha=alpha))


@_converts("clip")
def _clip(n: CaffeLayer) -> Tensor:
    low, high = n.settings("clip").get("min", -math.inf), n.settings("clip").get("max", math.inf)
    return n.mapped(lambda x: arithmetic.clamp(x, low, high))


@_converts("power")
def _power(n: CaffeLayer) -> Tensor:
    settings = n.settings("power")
    scale, shift = settings.get("scale", 1.0), settings.get("shift", 0.0)
    exponent = settings.get("power", 1.0)
    return n.mapped(lambda x: arithmetic.power(x * scale + shift, exponent))


@_converts("eltwise")
def _eltwise(n: CaffeLayer) -> Tensor:
    settings, terms = n.settings("eltwise"), n.bottoms(2)
    operation = _choice(settings, "operation", "SUM", "PROD", "SUM", "MAX")
    if factors := settings.all("coeff", float):
        if operation != "SUM" or len(factors) != len(terms):
            raise InvalidValueError(f"expected a coeff for each term of a SUM, but got {factors}")
        terms = [layers.scale(x, ScaleMode.UNIFORM, scale=[f]) for x, f in zip(terms, factors)]
    return {"SUM": layers.sum, "PROD": layers.prod, "MAX": layers.max}[operation](*terms)


@_converts("softmax")
def _softmax(n: CaffeLayer) -> Tensor:
    return layers.softmax(n.x, n.axis(n.settings("softmax").get("axis", 1)))


@_converts("reduction")
def _reduction(n: CaffeLayer) -> Tensor:
    settings = n.settings("reduction")
    operation = _choice(settings, "operation", "SUM", "", "SUM", "ASUM", "SUMSQ", "MEAN")
    axis, factor = n.axis(settings.get("axis", 0)), settings.get("coeff", 1.0)

    def lower(x: Lowered) -> Lowered:
        x = x.map("abs") if operation == "ASUM" else x * x if operation == "SUMSQ" else x
        kind = "mean" if operation == "MEAN" else "sum"
        return arithmetic.reduce(kind, x, range(axis + 1, x.rank)) * factor

    return n.mapped(lower)


@_converts("concat")
def _concat(n: CaffeLayer) -> Tensor:
    settings = n.settings("concat")
    return layers.concat(n.inputs, n.axis(settings.get("axis", settings.get("concat_dim", 1))))


@_converts("slice")
def _slice(n: CaffeLayer) -> Any:
    settings = n.settings("slice")
    axis = n.axis(settings.get("axis", settings.get("slice_dim", 1)))
    points, size = settings.all("slice_point", int), n.shape[axis]
    if not points and (not n.tops or size % n.tops):
        raise InvalidValueError(f"expected tops that divide {size}, but got {n.tops}")
    return layers.split(n.x, points or size // n.tops, axis)


@_converts("crop")
def _crop(n: CaffeLayer) -> Tensor:
    settings, (x, like) = n.settings("crop"), n.bottoms(2, 2)
    axis = n.axis(settings.get("axis", 2))
    sizes, axes = like.dimensions.shape[axis:], range(axis + 1, len(n.shape) + 1)
    starts = settings.all("offset", int) or [0]
    starts *= len(axes) if len(starts) == 1 else 1
    ends = [start + size for start, size in zip(starts, sizes)]
    if (
        not len(starts) == len(sizes) == len(axes)
        or min(starts) < 0
        or any(map(int.__gt__, ends, n.shape[axis:]))
    ):
        raise InvalidValueError(f"expected a part of {x}, but got {list(sizes)} from {starts} on")
    return Layer("Crop", x).make(lambda whole: moves.slice_by(whole, axes, starts, ends))


@_converts("flatten")
def _flatten(n: CaffeLayer) -> Tensor:
    settings = n.settings("flatten")
    first, last = n.axis(settings.get("axis", 1)), n.axis(settings.get("end_axis", -1))
    shape = [*n.shape[:first], math.prod(n.shape[first : last + 1]), *n.shape[last + 1 :]]
    # TensorRT keeps the rank.
    return layers.reshape(n.x, dimensions(shape + [1] * (len(n.shape) - len(shape))))


@_converts("reshape")
def _reshape(n: CaffeLayer) -> Tensor:
    settings, whole = n.settings("reshape"), (0, *n.shape)
    first, count = settings.get("axis", 0), settings.get("num_axes", -1)
    first += len(whole) + 1 if first < 0 else 0
    given = settings.get("shape", Block()).all("dim", int)
    _, *shape = sizes = [
        *whole[:first],
        *given,
        *(whole[first + count :] if count >= 0 else ()),
    ] or [0]
    # Some files spell the batch as the 1 of their input.
    if sizes[0] not in (0, 1, -1):
        raise InvalidValueError(f"expected a shape that keeps the batch, but got {given}")
    return layers.reshape(n.x, dimensions(shape))


@_converts("permute")
def _permute(n: CaffeLayer) -> Tensor:
    order = n.settings("permute").all("order", int)
    order += [axis for axis in range(len(n.shape) + 1) if axis not in order]
    if order[0] != 0:
        raise InvalidValueError(f"expected an order that keeps the batch first, but got {order}")
    return layers.shuffle(n.x, [axis - 1 for axis in order[1:]])
