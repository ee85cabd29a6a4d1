"""Normalizations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock._graph import moves
from oarlock._graph.arithmetic import moments, power, reduce, where, window_sums
from oarlock._graph.tensor import Tensor, is_half
from oarlock.errors import InvalidValueError
from oarlock.onnx._node import Node, Value, converts


def _is_training(n: Node) -> bool:
    if n.version >= 14:
        return bool(n.attrs["training_mode"])
    return any(n.outputs[1:])


def fold_norm_into_convolution(inputs: Sequence[Value], norm: Node) -> list[Value] | None:
    """The inputs of a Conv that does the batch norm after it too, if all weights are constants."""
    given = [each for each in (*inputs[1:], *norm.inputs[1:]) if each is not None]
    weights = [each for each in given if isinstance(each, Tensor) and each.is_constant]
    if len(weights) != len(given) or _is_training(norm) or is_half(weights[0].dtype):
        return None
    filters, *vectors = weights
    if any(v.dims != filters.dims[:1] or v.dtype != filters.dtype for v in vectors):
        return None
    scale, shift, mean, variance = vectors[-4:]
    factor = scale / (variance + norm.attrs["epsilon"]).map("sqrt")
    bias = vectors[0] - mean if len(vectors) == 5 else -mean
    return [inputs[0], filters * moves.along(factor, 0, filters.rank), bias * factor + shift]


@converts("BatchNormalization", widens=True, settings=(3, 4))
def _batch_norm(n: Node) -> tuple[Tensor, ...]:
    given, *others = n.tensors()
    # Where `spatial` is 0, each place has statistics of its own.
    merges = given.rank == 1 or not n.attrs.get("spatial", 1)
    x = moves.regroup(given, [1, given.rank - 1]) if merges else given
    scale, shift, mean, variance = (moves.flat(moves.cast(each, x.dtype)) for each in others)
    statistics = () if _is_training(n) else (mean, variance)
    y, *own = n.builder.call_all(
        "prim.batch_norm",
        x,
        scale,
        shift,
        *statistics,
        epsilon=n.attrs["epsilon"],
        count=1 if statistics else 3,
    )
    momentum = n.attrs["momentum"]
    running = [old * momentum + new * (1 - momentum) for old, new in zip((mean, variance), own)]
    return moves.reshape(y, moves.shape_of(given)) if merges else y, *running, *own


def _group_norm(n: Node, scale: Tensor, shift: Tensor, groups: int) -> Tensor:
    return n.builder.call(
        "prim.group_norm", n[0], scale, shift, epsilon=n.attrs["epsilon"], groups=groups
    )


@converts("InstanceNormalization", widens=True)
def _instance_norm(n: Node) -> Tensor:
    return _group_norm(n, n[1], n[2], n[1].fixed(0))


@converts("GroupNormalization", widens=True)
def _grouped(n: Node) -> Tensor:
    groups, (scale, shift) = n.attrs["num_groups"], n.tensors()[1:]
    if n.version < 21:
        channels = moves.size_of(n[0], 1)
        group = moves.count(n.builder, channels) // (channels // groups)
        scale, shift = moves.take(scale, group), moves.take(shift, group)
    return _group_norm(n, scale, shift, groups)


@converts("LayerNormalization")
def _layer_norm(n: Node) -> Any:
    x, scale, shift = n[0], n[1], n.optional(2)
    axis = x.axis(n.attrs["axis"])
    fits = scale.rank == x.rank - axis and all(
        each is None
        or (
            -1 not in each.dims
            and all(
                a == b or (a < 0 and b > 1) for a, b in zip(x.dims[axis:], each.dims, strict=False)
            )
            and each.dims == scale.dims
        )
        for each in (scale, shift)
    )
    if not fits or n.wants(1) or n.wants(2):
        return NotImplemented
    vectors = [each and moves.flat(each) for each in (scale, shift)]
    y = n.builder.call(
        "layer_norm",
        moves.unsqueeze(x, [0]) if axis == 0 else x,
        *vectors,
        epsilon=n.attrs["epsilon"],
        begin_norm_axis=max(axis, 1),
    )
    return moves.squeeze(y, [0]) if axis == 0 else y


@converts("MeanVarianceNormalization", widens=True)
def _standardize(n: Node) -> Tensor:
    centered, _, variance = moments(n[0], n.attrs["axes"] or range(n[0].rank))
    return centered / (variance.map("sqrt") + float(n.attrs.get("epsilon", 1e-9)))


@converts("LpNormalization", widens=True)
def _unit_length(n: Node) -> Tensor:
    x, axes = n[0], [n.attrs["axis"]]
    if n.attrs["p"] not in (1, 2):
        raise InvalidValueError(f"p must be 1 or 2, but got {n.attrs['p']}")
    norm = (
        reduce("sum", x.map("abs"), axes)
        if n.attrs["p"] == 1
        else reduce("sum", x * x, axes).map("sqrt")
    )
    return x / where(norm.equals(0), 1, norm)


@converts("LRN", widens=True)
def _local_response(n: Node) -> Tensor:
    x, size = n[0], n.attrs["size"]
    sums = window_sums(x * x, 1, (size - 1) // 2, size // 2)
    return x / power(sums * (n.attrs["alpha"] / size) + n.attrs["bias"], n.attrs["beta"])
