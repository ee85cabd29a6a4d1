"""Convolutions and pooling."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any, NamedTuple

from oarlock._graph import moves
from oarlock._graph.arithmetic import at_least, power, reduce, total, where
from oarlock._graph.indexing import flat_offsets, put_rows
from oarlock._graph.tensor import FLOAT32, Size, Tensor, is_float
from oarlock.errors import InvalidValueError, UnimplementedError
from oarlock.onnx._node import Node, converts


def _given(n: Node, *names: str) -> dict[str, Any]:
    return {
        name: n.attrs[name] for name in ("strides", "dilations", "pads", *names) if name in n.attrs
    }


def convolve(n: Node, x: Tensor, filters: Tensor, bias: Tensor | None) -> Tensor:
    kernel = n.attrs.get("kernel_shape", filters.dims[2:])
    if len(kernel) != filters.rank - 2 or any(
        b not in (a, -1) for a, b in zip(kernel, filters.dims[2:])
    ):
        raise InvalidValueError(
            f"kernel_shape must be that of the weights, {filters}, but got {kernel}"
        )
    op_type = "prim.deconvolve" if n.op_type == "ConvTranspose" else "prim.convolve"
    attrs = _given(n, "auto_pad", "output_padding", "output_shape")
    if len(attrs.get("output_shape", ())) == x.rank:
        attrs["output_shape"] = attrs["output_shape"][2:]
    return n.builder.call(op_type, x, filters, bias, groups=n.attrs["group"], **attrs)


@converts("Conv", "ConvTranspose")
def _convolution(n: Node) -> Tensor:
    return convolve(n, n[0], n[1], n.optional(2))


@converts("DeformConv")
def _deformable(n: Node) -> Tensor:
    if n[0].rank != 4:
        raise UnimplementedError(f"expected images of two axes, but got {n[0]}")
    top, left, bottom, right = n.attrs.get("pads", [0] * 4)
    attrs = _given(n) | {"groups": n.attrs["group"], "deformable_groups": n.attrs["offset_group"]}
    attrs.pop("pads", None)
    op_type, masks = ("deformable_conv", [n[4]]) if n.optional(4) else ("deformable_conv_v1", [])
    y = n.builder.call(
        op_type, n[0], n[2], *masks, n[1], paddings=[top, bottom, left, right], **attrs
    )
    return y + moves.along(n[3], 1, 4) if n.optional(3) else y


def _listed(n: Node, name: str, count: int, usual: int) -> list[int]:
    values: list[int] = n.attrs.get(name) or [usual] * count
    if len(values) != count or min(values) < usual:
        raise InvalidValueError(f"{name} must be {count} numbers from {usual} on, but got {values}")
    return values


@converts("Col2Im")
def _from_columns(n: Node) -> Tensor:
    image, kernel = n[1].ints(), n[2].ints()
    ones = {name: _listed(n, name, len(image), 1) for name in ("strides", "dilations")}
    pads = _listed(n, "pads", 2 * len(image), 0)
    return n[0].map("prim.col2im", image=image, kernel=kernel, pads=pads, **ones)


class _Taps(NamedTuple):
    """Along one axis, as [kernel, windows] among the axes of the patches."""

    at: Tensor
    is_inside: Tensor
    is_within_pads: Tensor


def _patches(n: Node, x: Tensor) -> tuple[Tensor, list[_Taps]]:
    """As [batch, channels, kernel, windows, kernel, windows, ...]."""
    rank = x.rank - 2
    pads = _listed(n, "pads", 2 * rank, 0)
    mode = n.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    lists = (_listed(n, name, rank, 1) for name in ("kernel_shape", "strides", "dilations"))
    patches, taps = x, []
    for axis, (kernel, stride, dilation) in enumerate(zip(*lists)):
        size, extent = moves.size_of(x, 2 + axis), (kernel - 1) * dilation + 1
        before: Size = pads[axis] if mode == "NOTSET" else 0
        after: Size = pads[rank + axis] if mode == "NOTSET" else 0
        if mode.startswith("SAME"):
            both = at_least(extent - 1 - (size - 1) % stride, 0)
            before = (both + int(mode == "SAME_LOWER")) // 2
            after = both - before
        slack = moves.as_tensor(n.builder, size + before + after - extent)
        windows = slack // stride + 1
        if n.attrs.get("ceil_mode") and mode == "NOTSET":
            has_more = (slack % stride > 0) & (windows * stride < size + before)
            windows = windows + moves.cast(has_more, windows.dtype)
        starts = moves.count(n.builder, moves.as_size(windows)) * stride - before
        at = moves.count(n.builder, kernel, trailing=1) * dilation + starts
        is_inside = (at >= 0) & (at < size)
        patches = moves.take(patches, where(is_inside, at, 0), 2 + 2 * axis)
        parts = (at, is_inside, at < size + after)
        taps.append(_Taps(*(moves.along(each, 2 + 2 * axis, 2 + 2 * rank) for each in parts)))
    return patches, taps


def _over_taps(kind: str, patches: Tensor, keep: bool = False) -> Tensor:
    return reduce(kind, patches, range(2, patches.rank, 2), keep)


def _all(conditions: Any) -> Tensor:
    every: Tensor = functools.reduce(operator.and_, conditions)
    return every


def _pooled(n: Node, x: Tensor, mode: str) -> Tensor | None:
    """By the primitive, if it can."""
    if set(n.attrs.get("dilations", ())) - {1} or x.rank > 5:
        return None
    ceil_mode, kernel = bool(n.attrs.get("ceil_mode")), n.attrs["kernel_shape"]
    return x.map(
        "prim.pool_by", kernel=kernel, mode=mode, ceil_mode=ceil_mode, **_given(n, "auto_pad")
    )


@converts("AveragePool", widens=True)
def _average_pool(n: Node) -> Tensor:
    counts_pads = n.attrs.get("count_include_pad")
    if pooled := _pooled(n, n[0], "mean_with_pads" if counts_pads else "mean"):
        return pooled
    patches, taps = _patches(n, n[0])
    is_inside = _all(each.is_inside for each in taps)
    counted = _all(each.is_within_pads for each in taps) if counts_pads else is_inside
    sums = _over_taps("sum", where(is_inside, patches, 0))
    return sums / _over_taps("sum", moves.cast(counted, sums.dtype))


@converts("LpPool", widens=True)
def _norm_pool(n: Node) -> Tensor:
    patches, taps = _patches(n, power(n[0].map("abs"), n.attrs["p"]))
    sums = _over_taps("sum", where(_all(each.is_inside for each in taps), patches, 0))
    return power(sums, 1 / n.attrs["p"])


@converts("MaxPool")
def _max_pool(n: Node) -> Any:
    x = n[0] if is_float(n[0].dtype) else moves.cast(n[0], FLOAT32)
    if pooled := None if n.wants(1) else _pooled(n, x, "max"):
        return moves.cast(pooled, n[0].dtype)
    patches, taps = _patches(n, x)
    is_inside = _all(each.is_inside for each in taps)
    most = _over_taps("max", where(is_inside, patches, -math.inf), keep=True)
    sizes = moves.sizes_of(x)
    image = sizes[2:]
    offsets = flat_offsets(image, [each.at for each in taps])
    is_most = is_inside & (patches.equals(most) | ~patches.equals(patches))
    first = _over_taps("min", where(is_most, offsets, moves.END))
    if n.attrs.get("storage_order"):
        first = total(
            first // moves.product(image[i + 1 :]) % size * moves.product(image[:i])
            for i, size in enumerate(image)
        )
    planes = moves.reshape(
        moves.count(n.builder, sizes[0] * sizes[1]), [*sizes[:2], *[1] * len(image)]
    )
    values = moves.cast(moves.squeeze(most, range(2, most.rank, 2)), n[0].dtype)
    return values, first + planes * moves.product(image)


@converts("MaxUnpool")
def _unpool(n: Node) -> Tensor:
    x, rank = n[0], n[0].rank - 2
    sizes, pads = moves.sizes_of(x), _listed(n, "pads", 2 * rank, 0)
    lists = (_listed(n, name, rank, 1) for name in ("kernel_shape", "strides"))
    for axis, (kernel, stride) in enumerate(zip(*lists)):
        sizes[2 + axis] = (sizes[2 + axis] - 1) * stride + (kernel - pads[axis] - pads[rank + axis])
    zeros = moves.full(n.builder, [moves.product(sizes), 1], 0, x.dtype)
    image = moves.reshape(put_rows(zeros, moves.flat(n[1]), moves.regroup(x, [x.rank, 0])), sizes)
    if not n.optional(2):
        return image
    more = [wanted - size for wanted, size in zip(moves.elements_of(n[2]), sizes, strict=True)]
    return moves.pad(image, [*[0] * x.rank, *more])


@converts("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool", widens=True)
def _global_pool(n: Node) -> Tensor:
    x, axes = n[0], range(2, n[0].rank)
    if n.op_type == "GlobalLpPool":
        return power(reduce("sum", power(x.map("abs"), n.attrs["p"]), axes), 1 / n.attrs["p"])
    return reduce("max" if n.op_type == "GlobalMaxPool" else "mean", x, axes)
