"""Ops that make tensors, or move elements by their positions."""

from __future__ import annotations

from typing import Any

from oarlock._graph import layouts, moves
from oarlock._graph.arithmetic import where
from oarlock._graph.tensor import FLOAT32, INT64, Tensor
from oarlock.errors import InvalidValueError, UnimplementedError
from oarlock.onnx._node import Node, converts
from oarlock.onnx._tensors import dtype_of


@converts("Constant")
def _constant(n: Node) -> Any:
    if len(n.attrs) != 1:
        raise InvalidValueError(f"expected one attribute with a value, but got {list(n.attrs)}")
    ((name, value),) = n.attrs.items()
    if "string" in name:
        raise UnimplementedError("oarlock has no tensors of strings")
    if isinstance(value, Tensor):
        return value
    return n.builder.constant(value, FLOAT32 if "float" in name else INT64)


@converts("ConstantOfShape")
def _filled(n: Node) -> Tensor:
    return moves.expand(moves.scalar(n.attrs.get("value") or n.builder.constant(0, FLOAT32)), n[0])


@converts("ConstantFill")
def _constant_fill(n: Node) -> Tensor:
    sizes = n.attrs.get("shape", [])
    if n.inputs:
        sizes = moves.elements_of(n[0]) if n.attrs.get("input_as_shape") else moves.sizes_of(n[0])
    sizes = [*sizes, *n.attrs.get("extra_shape", [])]
    return moves.full(n.builder, sizes, n.attrs.get("value", 0), dtype_of(n.attrs.get("dtype", 1)))


@converts("Shape")
def _shape(n: Node) -> Tensor:
    shape = moves.shape_of(n[0])
    start, end = n.attrs.get("start", 0), n.attrs.get("end", moves.END)
    return shape if (start, end) == (0, moves.END) else moves.cut(shape, 0, start, end)


@converts("Size")
def _size(n: Node) -> Tensor:
    return moves.as_tensor(n.builder, moves.product(moves.sizes_of(n[0])))


def _required(n: Node, index: int, attr: str) -> Tensor:
    return n.integers(index, attr) or n[index]


@converts("Reshape")
def _reshape(n: Node) -> Tensor:
    return moves.reshape(n[0], _required(n, 1, "shape"), not n.attrs.get("allowzero"))


@converts("Flatten")
def _flatten(n: Node) -> Tensor:
    x = n[0]
    axis = x.rank if n.attrs["axis"] == x.rank else x.axis(n.attrs["axis"])
    return moves.regroup(x, [axis, x.rank - axis])


@converts("Squeeze")
def _squeeze(n: Node) -> Tensor:
    x, axes = n[0], n.integers(1, "axes")
    return moves.squeeze(x, axes.ints() if axes else [i for i in range(x.rank) if x.fixed(i) == 1])


@converts("Unsqueeze")
def _unsqueeze(n: Node) -> Tensor:
    return moves.unsqueeze(n[0], _required(n, 1, "axes").ints())


@converts("Transpose")
def _transpose(n: Node) -> Tensor:
    return moves.transpose(
        n[0], [n[0].axis(i) for i in n.attrs.get("perm", range(n[0].rank)[::-1])]
    )


@converts("Expand")
def _expand(n: Node) -> Tensor:
    return moves.expand(n[0], n[1])


@converts("Concat")
def _concat(n: Node) -> Tensor:
    return moves.concat(n.tensors(), n.attrs.get("axis", 1))


@converts("Split", settings=(1,))
def _split(n: Node) -> tuple[Tensor, ...]:
    x, given, parts = n[0], n.integers(1, "split"), len(n.outputs)
    axis = x.axis(n.attrs.get("axis", 0))
    if given is None and n.version >= 18:
        size = (moves.size_of(x, axis) + (parts - 1)) // parts
        return tuple(moves.cut(x, axis, size * i, size * (i + 1)) for i in range(parts))
    sizes = moves.elements_of(given) if given else [moves.size_of(x, axis) // parts] * parts
    if len(sizes) != parts:
        raise InvalidValueError(
            f"expected {parts} sizes, one for each output, but got {len(sizes)}"
        )
    return tuple(layouts.split_by(x, axis, sizes))


@converts("Slice")
def _slice(n: Node) -> Tensor:
    starts, ends, given = _required(n, 1, "starts"), _required(n, 2, "ends"), n.integers(3, "axes")
    axes = given.ints() if given else moves.unrolled(moves.flat(starts).fixed(0), "starts")
    return moves.slice_by(n[0], axes, starts, ends, n.optional(4))


@converts("Tile", settings=(1, 2))
def _tile(n: Node) -> Tensor:
    x, repeats = n[0], moves.elements_of(n[1])
    if n.version < 6:
        repeats = [repeats[0] if i == x.axis(n[2].ints()[0]) else 1 for i in range(x.rank)]
    return layouts.tile(x, repeats)


@converts("Pad")
def _pad(n: Node) -> Tensor:
    x, axes = n[0], n.optional(3)
    pads: moves.Sizes = _required(n, 1, "paddings" if n.version == 1 else "pads")
    mode = n.choice("mode", "constant", "reflect", "edge", "wrap")
    if axes or mode != "constant":
        listed = [x.axis(axis) for axis in axes.ints()] if axes else list(range(x.rank))
        given = moves.elements_of(moves.vector(n.builder, pads))
        if len(given) != 2 * len(listed):
            raise InvalidValueError(
                f"expected {2 * len(listed)} pads for {x}, but got {len(given)}"
            )
        sides = [dict(zip(listed, side)) for side in (given, given[len(listed) :])]
        pads = [side.get(axis, 0) for side in sides for axis in range(x.rank)]
        if mode != "constant":
            return layouts.pad_from_within(x, pads, mode)
    value = n.attrs.get("value", n.optional(2))
    if isinstance(value, Tensor) and 0 in value.dims:
        value = None
    return moves.pad(x, pads, value)


@converts("Range", widens=True)
def _range(n: Node) -> Tensor:
    return layouts.arange(*map(moves.scalar, n.tensors()))


def _diagonals(x: Tensor) -> Tensor:
    """Each element's column less its row."""
    rows, columns = (moves.size_of(x, axis) for axis in (-2, -1))
    return moves.count(x.builder, columns) - moves.count(x.builder, rows, trailing=1)


@converts("EyeLike")
def _eye(n: Node) -> Tensor:
    dtype = dtype_of(n.attrs["dtype"]) if "dtype" in n.attrs else n[0].dtype
    return moves.cast(_diagonals(n[0]).equals(n.attrs["k"]), dtype)


@converts("Trilu")
def _triangle(n: Node) -> Tensor:
    k = moves.scalar(n[1]) if n.optional(1) else 0
    return where(_diagonals(n[0]) >= k if n.attrs["upper"] else _diagonals(n[0]) <= k, n[0], 0)


@converts("DepthToSpace", "SpaceToDepth")
def _blocks(n: Node) -> Tensor:
    move = layouts.space_to_depth if n.op_type == "SpaceToDepth" else layouts.depth_to_space
    if n[0].rank != 4:
        raise InvalidValueError(f"expected images of two axes, but got {n[0]}")
    return move(n[0], n.attrs["blocksize"], n.choice("mode", "DCR", "CRD") == "DCR")
