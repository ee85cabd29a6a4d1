"""Recipes for the primitives that serve any shapes, and for those of quantized numbers."""

import numpy as np

from oarlock import _dtypes
from oarlock._check.indexing_recipes import _given, _with_axis
from oarlock._check.recipes import Arguments, recipe
from oarlock._check.window_recipes import Window
from oarlock.testing._draw import Draw


@recipe("prim.count")
def _count(draw: Draw) -> Arguments:
    size = draw.size()
    return draw.choice(({"size": size, "Size": None}, {"Size": np.array([size])}))


@recipe("prim.reshape_to")
def _reshape(draw: Draw) -> Arguments:
    shape = draw.shape()
    return {"X": draw.array(shape)} | _given(draw, "shape", [*shape[::-1], 1], "Shape")


@recipe("prim.regroup")
def _regroup(draw: Draw) -> Arguments:
    shape = draw.shape()
    dropped = [axis for axis, size in enumerate(shape) if size == 1 and draw.chance(0.5)]
    rank = len(shape) - len(dropped)
    first = draw.integer(0, rank)
    return {"X": draw.array(shape), "dropped": dropped, "groups": [first, rank - first]}


@recipe("prim.expand")
def _expand(draw: Draw) -> Arguments:
    shape = draw.shape()
    sizes = [2, *(draw.size() if size == 1 else draw.choice((1, size)) for size in shape)]
    return {"X": draw.array(shape)} | _given(draw, "shape", sizes, "Shape")


@recipe("prim.slice_by")
def _slice(draw: Draw) -> Arguments:
    shape, axis = _with_axis(draw)
    step = draw.attr("steps", [1], [2], [-1], [-3])
    start, end = [draw.integer(-9, 1), draw.integer(-1, 9)][:: 1 if step[0] > 0 else -1]
    return (
        {"X": draw.array(shape), "axes": [axis]}
        | _given(draw, "starts", [start], "Starts")
        | _given(draw, "ends", [end], "Ends")
        | _given(draw, "steps", step, "Steps")
    )


@recipe("prim.pad_by")
def _pad(draw: Draw) -> Arguments:
    shape = draw.shape()
    pads = [draw.integer(-min(size, 1), 2) for size in shape] + draw.integers(len(shape), 0, 1)
    value = draw.array((1,)) if draw.chance(0.5) else None
    return {"X": draw.array(shape), "Value": value} | _given(draw, "pads", pads, "Pads")


@recipe("prim.take")
def _take(draw: Draw) -> Arguments:
    shape, axis = _with_axis(draw)
    size = shape[axis]
    index = draw.array((min(size, draw.size()),), -size, size - 1, draw.choice(("int32", "int64")))
    return {"X": draw.array(shape), "Index": index, "axis": axis}


@recipe("prim.convolve", "prim.deconvolve", "prim.pool_by")
def _sliding(draw: Draw) -> Arguments:
    window = Window.over(draw, draw.attr("rank", 2, 1, 3))
    shared: Arguments = {
        "X": draw.array(window.shape),
        "strides": window.strides,
        "pads": window.pads,
        "auto_pad": draw.attr("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"),
    }
    if draw.op_type == "prim.pool_by":
        return shared | {
            "kernel": window.kernel,
            "dilations": draw.attr("dilations", [], [1] * len(window.kernel)),
            "pads": [min(pad, size - 1) for pad, size in zip(window.pads, window.kernel * 2)],
            "mode": draw.attr("mode", "max", "mean", "mean_with_pads"),
        }
    groups, each = draw.attr("groups", 1, max(window.channels, 1)), draw.size()
    channels = (groups * each, window.channels // groups)
    if draw.op_type == "prim.deconvolve":
        channels = (window.channels, each)
        grown = [size * stride for size, stride in zip(window.image, window.strides)]
        shared["output_padding"] = [draw.integer(0, stride - 1) for stride in window.strides]
        shared["output_shape"] = draw.attr("output_shape", [], grown)
    return shared | {
        "Filter": draw.array((*channels, *window.kernel)),
        "Bias": draw.array((groups * each,)) if draw.chance(0.5) else None,
        "dilations": window.dilations,
        "groups": groups,
    }


@recipe("prim.quantize", "prim.dequantize")
def _coded(draw: Draw) -> Arguments:
    shape, axis = _with_axis(draw)
    each = (shape[axis],) if draw.chance(0.5) else ()
    codes = draw.choice(("int8", "uint8")) if draw.op_type == "prim.quantize" else draw.dtype.name
    return {
        "X": draw.array(shape),
        # Powers of two, since rounding must not change a code.
        "Scale": np.asarray(2.0 ** draw.array(each, -6, 1, "int32"), np.float32),
        "Zero": draw.array(each, 0, 100, codes) if draw.chance(0.7) else None,
        "axis": axis,
    } | ({"dtype": int(_dtypes.to_var_type(codes))} if draw.op_type == "prim.quantize" else {})


@recipe("prim.bitcast")
def _bits(draw: Draw) -> Arguments:
    return {
        "X": draw.array(draw.shape()),
        "dtype": int(_dtypes.to_var_type(f"int{8 * min(draw.dtype.itemsize, 8)}")),
    }
