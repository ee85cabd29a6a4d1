"""Recipes for the ops that move elements by position or by index, and that resample images."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oarlock._check.recipes import Arguments, recipe
from oarlock.testing._draw import Draw, Shape


def _indices(draw: Draw, shape: Shape, size: int) -> NDArray[Any]:
    is_primitive = draw.op_type.startswith("prim.")
    return draw.array(shape, 0, size - 1, "int64" if is_primitive or draw.chance(0.6) else "int32")


def _with_axis(draw: Draw) -> tuple[Shape, int]:
    shape = draw.shape() or draw.shape(1)
    return shape, draw.integer(0, len(shape) - 1)


def _resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _given(
    draw: Draw, attr: str, values: list[int], vector: str | None, scalars: str | None = None
) -> Arguments:
    """The integers in the attribute, or in one of the slots that stand in for it."""
    tensor = np.array(values, np.int32)
    forms: Arguments = {
        vector or attr: tensor,
        scalars or attr: list(tensor[:, None]),
        attr: values,
    }
    chosen = draw.attr(f"form of {attr}", attr, *forms) if values else attr
    return dict.fromkeys(forms) | {chosen: forms[chosen]}


@recipe("range")
def _range(draw: Draw) -> Arguments:
    # Halves, since rounding must not change the count.
    start, end, step = np.array(draw.integers(3, -30, 30)).reshape(3, 1) / [[2], [2], [8]]
    return {
        slot: value.astype(draw.dtype)
        for slot, value in {"Start": start, "End": end, "Step": step}.items()
    }


@recipe("linspace", "logspace")
def _spaced(draw: Draw) -> Arguments:
    arguments: Arguments = {slot: draw.array((1,), 0, 3) for slot in ("Start", "Stop")}
    if draw.op_type == "logspace":
        arguments["Base"] = draw.array((1,), 1, 3)
    return arguments | {"Num": np.array([draw.integer(0, 9)])}


@recipe("fill")
def _fill(draw: Draw) -> Arguments:
    shape = draw.shape()
    return {"shape": list(shape), "value": draw.array(shape, dtype="float64").ravel().tolist()}


@recipe("empty", "*_random_batch_size_like")
def _shaped(draw: Draw) -> Arguments:
    return {"shape": list(draw.shape())}


@recipe("one_hot", "one_hot_v2")
def _one_hot(draw: Draw) -> Arguments:
    shape = (*draw.shape(), 1) if draw.op_type == "one_hot" else draw.shape()
    depth = draw.size()
    tensor = np.array([depth]) if draw.attr("depth is a tensor", False, True) else None
    return {"X": draw.array(shape, 0, depth - 1), "depth": depth, "depth_tensor": tensor}


@recipe("shard_index")
def _shards(draw: Draw) -> Arguments:
    count, shards = draw.integer(1, 30), draw.size()
    return {
        "X": draw.array(draw.shape(), 0, count - 1),
        "index_num": count,
        "nshards": shards,
        "shard_id": draw.integer(0, shards - 1),
    }


@recipe("expand_v2", "expand_as_v2", "expand_as")
def _expansion(draw: Draw) -> Arguments:
    shape = draw.shape()
    if draw.op_type == "expand_as":
        tiled = [size * draw.integer(1, 2) for size in shape]
        return {"X": draw.array(shape), "target_tensor": draw.array(tiled)}
    own = [draw.choice((size, 1)) for size in shape[draw.integer(0, 1) :]]
    x = {"X": draw.array(own)}
    if draw.op_type == "expand_v2":
        return x | _given(draw, "shape", list(shape), "Shape", "expand_shapes_tensor")
    return x | {"target_shape": list(shape), "Y": draw.choice((None, draw.array(shape)))}


@recipe("meshgrid")
def _vectors(draw: Draw) -> Arguments:
    return {"X": [draw.array((size,)) for size in draw.shape(draw.attr("count", 2, 1, 3))]}


@recipe("repeat_interleave")
def _repeats(draw: Draw) -> Arguments:
    shape, axis = _with_axis(draw)
    counts = draw.attr("has counts", None, _indices(draw, shape[axis : axis + 1], 3))
    return {"X": draw.array(shape), "dim": axis, "Repeats": 2, "RepeatsTensor": counts}


@recipe("strided_slice", "set_value")
def _selection(draw: Draw) -> Arguments:
    shape = draw.shape()
    axes = [axis for axis in range(len(shape)) if draw.chance(0.6)]
    picked = [slice(None)] * len(shape)
    for axis in axes:
        step = draw.choice((1, 1, 2, 3, -1, -2))
        low, high = (
            draw.integer(0, shape[axis] // 2),
            draw.integer(shape[axis] // 2, shape[axis] + 1),
        )
        picked[axis] = slice(low, high, step) if step > 0 else slice(high, low, step)
    x = draw.array(shape)
    selected = x[tuple(picked)].shape
    dropped = [axis for axis in axes if selected[axis] == 1 and draw.chance(0.5)]
    writes = draw.op_type == "set_value"
    arguments: Arguments = {"Input": x, "axes": axes}
    steps = "steps" if writes else "strides"
    for attr, part in (("starts", "start"), ("ends", "stop"), (steps, "step")):
        values = [getattr(picked[axis], part) for axis in axes]
        slot = f"{attr.title()}Tensor"
        arguments |= _given(draw, attr, values, None if writes else slot, f"{slot}List")
    if not writes:
        return arguments | {"decrease_axis": dropped}
    kept = [
        draw.choice((size, size, 1)) for axis, size in enumerate(selected) if axis not in dropped
    ]
    lists = ["fp32_values", "fp64_values", "bool_values", "int32_values", "int64_values"]
    arguments |= dict.fromkeys([*lists, "ValueTensor"]) | {"decrease_axes": dropped}
    if draw.attr("has a tensor", True, False):
        return arguments | {"ValueTensor": draw.array(kept)}
    return arguments | {"shape": kept, draw.choice(lists): draw.integers(math.prod(kept), 0, 1)}


@recipe("prim.slice", "prim.pad")
def _box(draw: Draw) -> Arguments:
    outer = draw.shape()
    steps = [draw.attr("step", 1, 2, -1, -3) for _ in outer]
    starts = [draw.integer(0, size - 1) for size in outer]
    inner = [
        draw.choice((len(range(size)[start::step]), min(size, 1)))
        for size, start, step in zip(outer, starts, steps)
    ]
    given, result = (outer, inner) if draw.op_type == "prim.slice" else (inner, outer)
    return {"X": draw.array(given), "shape": list(result), "starts": starts, "steps": steps}


@recipe("crop", "crop_tensor")
def _crop(draw: Draw) -> Arguments:
    shape = draw.shape()
    offsets = [draw.integer(0, size // 2) for size in shape]
    sizes = [draw.integer((size - at + 1) // 2, size - at) for size, at in zip(shape, offsets)]
    x = {"X": draw.array(shape)}
    if draw.op_type == "crop":
        like = {"shape": sizes, "Y": draw.choice((None, draw.array(sizes)))}
        return x | like | _given(draw, "offsets", offsets, "Offsets")
    return (
        x
        | _given(draw, "shape", sizes, "Shape", "ShapeTensor")
        | _given(draw, "offsets", offsets, "Offsets", "OffsetsTensor")
    )


@recipe("pad[23]d")
def _margins(draw: Draw) -> Arguments:
    rank = 3 if "3d" in draw.op_type else 2
    paddings = draw.integers(2 * rank, 0, draw.attr("widest", 1, 2))
    return {"X": draw.array(draw.shape(rank + 2))} | _given(draw, "paddings", paddings, "Paddings")


@recipe("pixel_shuffle", "pixel_unshuffle", "space_to_depth")
def _blocks(draw: Draw) -> Arguments:
    r = draw.attr("factor", 2, 1, 2, 3)
    attr, factors = {
        "pixel_shuffle": ("upscale_factor", (1, r * r, 1, 1)),
        "pixel_unshuffle": ("downscale_factor", (1, 1, r, r)),
        "space_to_depth": ("blocksize", (1, r * r, r, r)),
    }[draw.op_type]
    n, c, h, w = (-(-size // factor) * factor for size, factor in zip(draw.shape(4), factors))
    if draw.op_type != "space_to_depth" and draw.attr("channels last", False, True):
        return {"X": draw.array((n, h, w, c)), attr: r, "data_format": "NHWC"}
    return {"X": draw.array((n, c, h, w)), attr: r}


@recipe("gather_nd", "scatter_nd_add")
def _coordinates(draw: Draw) -> Arguments:
    shape = draw.shape()
    depth = draw.integer(0, len(shape))
    batch = tuple(draw.integers(draw.integer(0, 2), 1, 3))
    index = np.zeros((*batch, depth), np.int64)
    for axis in range(depth):
        index[..., axis] = _indices(draw, batch, shape[axis])
    arguments = {"X": draw.array(shape), "Index": index}
    if draw.op_type == "gather_nd":
        return arguments
    return arguments | {"Updates": draw.array((*batch, *shape[depth:]))}


@recipe("scatter")
def _rows(draw: Draw) -> Arguments:
    shape, count = _with_axis(draw)[0], draw.size()
    return {
        "X": draw.array(shape),
        "Ids": _indices(draw, (count,), shape[0]),
        "Updates": draw.array(_resized(shape, 0, count)),
    }


@recipe("take_along_axis", "put_along_axis")
def _along(draw: Draw) -> Arguments:
    shape, axis = _with_axis(draw)
    picked = _resized(tuple(draw.choice((size, size, 1)) for size in shape), axis, draw.size())
    arguments = {
        "Input": draw.array(shape),
        "Index": _indices(draw, picked, shape[axis]),
        "Axis": axis,
    }
    return arguments | ({"Value": draw.array(picked)} if "put" in draw.op_type else {})


@recipe("multiplex")
def _candidates(draw: Draw) -> Arguments:
    shape, count = _with_axis(draw)[0], draw.integer(1, 4)
    return {
        "X": [draw.array(shape) for _ in range(count)],
        "Ids": _indices(draw, (shape[0], 1), count),
    }


@recipe("fill_diagonal_tensor")
def _diagonal(draw: Draw) -> Arguments:
    x = draw.array(draw.shape(draw.attr("rank", 2, 3, 4)))
    first, second = (int(axis) for axis in draw.random.permutation(x.ndim)[:2])
    offset = draw.attr("offset", 0, -1, 2)
    y = draw.array(x.diagonal(offset, first, second).shape)
    return {"X": x, "Y": y, "dim1": first, "dim2": second, "offset": offset}


@recipe("searchsorted", "prim.search_sorted")
def _search(draw: Draw) -> Arguments:
    is_primitive = draw.op_type.startswith("prim.")
    shape = draw.shape(2) if is_primitive else _with_axis(draw)[0]
    lines = draw.array(shape)
    # NumPy does not sort NaN among bfloat16.
    order = np.argsort(lines.astype(float) if lines.dtype.kind not in "iu" else lines)
    return {
        "X" if is_primitive else "SortedSequence": np.take_along_axis(lines, order, -1),
        "Values": draw.array((*shape[:-1], draw.size())),
    }


@recipe("bincount")
def _bins(draw: Draw) -> Arguments:
    shape = draw.shape(1)
    weights = draw.array(shape, dtype=draw.choice(("float32", "float64", "int64")))
    return {"X": draw.array(shape, 0, 9), "Weights": draw.choice((None, weights))}


@recipe("*_interp", "*_interp_v2")
def _resize(draw: Draw) -> Arguments:
    rank = {"linear": 1, "trilinear": 3}.get(draw.op_type.partition("_")[0], 2)
    sizes = [draw.size() for _ in range(rank)]
    scale = draw.choice((0.5, 1.25, 2.0))
    forms: Arguments = {
        "OutSize": np.array(sizes, np.int32),
        "SizeTensor": [np.array([size], np.int32) for size in sizes],
        "Scale": np.array([scale], np.float32),
        "scale": [scale] * rank if draw.op_type.endswith("v2") else scale,
    }
    chosen = draw.attr("form of the size", None, *forms)
    return (
        {name: value if name == chosen else None for name, value in forms.items()}
        | dict(zip(("out_w", "out_h", "out_d"), sizes))
        | {"X": draw.array(draw.shape(rank + 2))}
    )


@recipe("affine_grid")
def _affine(draw: Draw) -> Arguments:
    rank = draw.attr("rank", 2, 2, 3)
    shape = draw.shape(rank + 2)
    theta = {"Theta": draw.array((shape[0], rank, rank + 1))}
    return theta | _given(draw, "output_shape", list(shape), "OutputShape")


@recipe("grid_sampler")
def _grid(draw: Draw) -> Arguments:
    rank = draw.attr("rank", 2, 2, 3)
    shape = draw.shape(rank + 2)
    grid = (shape[0], *draw.integers(rank, 1, 3), rank)
    return {"X": draw.array(shape), "Grid": draw.array(grid, -1.5, 1.5)}


@recipe("max_pool[23]d_with_index", "unpool", "unpool3d")
def _indexed_pooling(draw: Draw) -> Arguments:
    rank = 3 if "3d" in draw.op_type else 2
    shape = draw.shape(rank + 2)
    arguments: Arguments = {"X": draw.array(shape)}
    for attr, usual, least in (("ksize", 2, 1), ("strides", 2, 1), ("paddings", 0, 0)):
        arguments[attr] = draw.attr(attr, [usual] * rank, draw.integers(rank, least, usual + 1))
    if draw.op_type.startswith("unpool"):
        arguments["Indices"] = _indices(draw, shape, math.prod(shape[2:]))
    return arguments


@recipe("randint")
def _bounds(draw: Draw) -> Arguments:
    low = draw.integer(-9, 9)
    return {"shape": list(draw.shape()), "low": low, "high": low + draw.size()}
