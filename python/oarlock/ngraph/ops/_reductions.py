"""Reductions, running sums, selection and products of matrices."""

from __future__ import annotations

import numbers
from typing import Any, Protocol

from oarlock._graph import arithmetic, moves
from oarlock._graph.tensor import BOOL, UINT8, Tensor
from oarlock.errors import InvalidValueError
from oarlock.ngraph.impl._node import Data, Name, Node, make, of_one_type
from oarlock.ngraph.impl._types import dtype_of
from oarlock.ngraph.ops._arguments import (
    Ints,
    check_dims,
    check_one_type,
    choice,
    generations,
    in_floats,
    index_type,
    int_of,
    ints_of,
    whole,
    wholes,
)

_INT32 = dtype_of("i32")


class _Reduction(Protocol):
    def __call__(
        self, node: Data, reduction_axes: Data, keep_dims: bool = False, name: Name = None
    ) -> Node: ...


class _OldReduction(Protocol):
    def __call__(
        self, node: Data, reduction_axes: Ints | None = None, name: Name = None
    ) -> Node: ...


def _reduced(kind: str, x: Tensor, axes: list[int] | None, keep: bool) -> Tensor:
    listed = None if axes is None else sorted({x.axis(axis) for axis in axes})
    if x.dtype == BOOL:
        return moves.cast(_reduced(kind, moves.cast(x, UINT8), listed, keep), BOOL)
    return arithmetic.reduce(kind, x, listed, keep)


def _reduction(type_name: str, kind: str) -> _Reduction:
    is_logical = "Logical" in type_name

    def lower(x: Tensor, axes: Tensor, keep_dims: bool) -> Tensor:
        return _reduced(kind, moves.cast(x, BOOL) if is_logical else x, ints_of(axes), keep_dims)

    def call(node: Data, reduction_axes: Data, keep_dims: bool = False, name: Name = None) -> Node:
        gives = [BOOL if is_logical else 0]
        return make(type_name, name, lower, node, reduction_axes, gives=gives, keep_dims=keep_dims)

    return call


def _old_reduction(type_name: str, kind: str) -> _OldReduction:
    def lower(x: Tensor, axes: Any) -> Tensor:
        return _reduced(kind, x, None if axes is None else wholes(axes, "the axes"), keep=False)

    def call(node: Data, reduction_axes: Ints | None = None, name: Name = None) -> Node:
        return make(type_name, name, lower, node, axes=reduction_axes)

    return call


reduce_sum = _reduction("ReduceSum", "sum")
reduce_prod = _reduction("ReduceProd", "prod")
reduce_mean = _reduction("ReduceMean", "mean")
reduce_max = _reduction("ReduceMax", "max")
reduce_min = _reduction("ReduceMin", "min")
reduce_logical_and = _reduction("ReduceLogicalAnd", "min")
reduce_logical_or = _reduction("ReduceLogicalOr", "max")
sum = _old_reduction("Sum", "sum")
prod = _old_reduction("Product", "prod")
max = _old_reduction("Max", "max")
min = _old_reduction("Min", "min")


def _position(type_name: str, op_type: str, data: Data, axis: int) -> Node:
    def lower(x: Tensor, axis: int) -> Tensor:
        axis = x.axis(whole(axis, "the axis"))
        return moves.cast(moves.squeeze(x.map(op_type, axis=axis, keepdims=True), [axis]), _INT32)

    return make(type_name, None, lower, data, gives=[_INT32], axis=axis)


def argmax(data: Data, axis: int = 0) -> Node:
    return _position("ArgMax", "arg_max", data, axis)


def argmin(data: Data, axis: int = 0) -> Node:
    return _position("ArgMin", "arg_min", data, axis)


def _top(x: Tensor, k: Tensor, axis: int, mode: str, sort: str, index_type: str) -> list[Tensor]:
    axis, largest = x.axis(whole(axis, "the axis")), choice(mode, "mode", "max", "min") == "max"
    count = moves.as_size(k)
    given, fixed = (count, 1) if isinstance(count, Tensor) else (None, whole(count, "k", 1))
    values, places = x.builder.call_all("top_k_v2", x, given, k=fixed, axis=axis, largest=largest)
    if choice(sort, "sort", "value", "index", "none") == "index":
        places, order = x.builder.call_all("argsort", places, axis=axis)
        values = moves.take_along(values, order, axis)
    return [values, moves.cast(places, dtype_of(index_type))]


def _topk(
    data: Data,
    k: Data,
    axis: int,
    mode: str,
    sort: str,
    index_element_type: str = "i32",
    name: Name = None,
) -> Node:
    dtype = index_type("TopK", index_element_type)
    return make(
        "TopK",
        name,
        _top,
        data,
        k,
        gives=[0, dtype],
        axis=axis,
        mode=mode,
        sort=sort,
        index_type=dtype.name,
    )


def _old_topk(data: Data, k: int, kaxis: int = -1, cmax: bool = True) -> Node:
    def lower(x: Tensor, count: Tensor, axis: int, largest: bool) -> list[Tensor]:
        # 0 takes them all.
        if count.holds_one_number() and count.number() == 0:
            count = moves.as_tensor(x.builder, moves.size_of(x, x.axis(axis)))
        return _top(x, count, axis, "max" if largest else "min", "value", "i32")[::-1]

    return make("TopK", None, lower, data, k, gives=[_INT32, 0], axis=kaxis, largest=cmax)


topk = generations("topk", _old_topk, _topk, lambda _: True)


def cum_sum(
    arg: Data, axis: Data, exclusive: bool = False, reverse: bool = False, name: Name = None
) -> Node:
    def lower(x: Tensor, along: Tensor, **flags: bool) -> Tensor:
        return x.map("cumsum", axis=x.axis(int_of(along)), **flags)

    return make("CumSum", name, lower, arg, axis, exclusive=bool(exclusive), reverse=bool(reverse))


def _softmax(data: Data, axis: int, name: Name = None) -> Node:
    def lower(x: Tensor, axis: int) -> Tensor:
        return arithmetic.joint_softmax(x, range(x.axis(whole(axis, "the axis")), x.rank))

    return make("Softmax", name, in_floats(lower), data, axis=axis)


def _old_softmax(node: Data, axes: Ints, name: Name = None) -> Node:
    def lower(x: Tensor, axes: Any) -> Tensor:
        return arithmetic.joint_softmax(x, wholes(axes, "the axes") or range(x.rank))

    return make("Softmax", name, in_floats(lower), node, axes=axes)


softmax = generations(
    "softmax", _old_softmax, _softmax, lambda a: isinstance(a["axis"], numbers.Real)
)


def matmul(
    data_a: Data, data_b: Data, transpose_a: bool, transpose_b: bool, name: Name = None
) -> Node:
    def lower(x: Tensor, y: Tensor, turns: list[bool]) -> Tensor:
        check_one_type(x, y)
        if 0 in (x.rank, y.rank):
            return x * y
        return arithmetic.matmul(
            x, y, *(bool(t) and each.rank > 1 for t, each in zip(turns, (x, y)))
        )

    return make(
        "MatMul", name, lower, *of_one_type(data_a, data_b), turns=[transpose_a, transpose_b]
    )


def tensordot(x: Tensor, y: Tensor, count: int | None) -> Tensor:
    check_one_type(x, y)
    shared = int(0 not in (x.rank, y.rank)) if count is None else whole(count, "the count", 0)
    kept = x.rank - shared
    if (
        kept < 0
        or shared > y.rank
        or any(a != b and -1 not in (a, b) for a, b in zip(x.dims[kept:], y.dims))
    ):
        raise InvalidValueError(f"expected {shared} axes that end {x} to begin {y}")
    product = arithmetic.matmul(
        moves.regroup(x, [kept, shared]), moves.regroup(y, [shared, y.rank - shared])
    )
    if kept == y.rank - shared == 1:
        return product
    return moves.reshape(product, moves.sizes_of(x)[:kept] + moves.sizes_of(y)[shared:])


def dot(
    left_node: Data, right_node: Data, reduction_axes_count: int | None = None, name: Name = None
) -> Node:
    return make(
        "Dot", name, tensordot, *of_one_type(left_node, right_node), count=reduction_axes_count
    )


def gemm(
    A: Data,
    B: Data,
    C: Data,
    alpha: float,
    beta: float,
    transA: bool,
    transB: bool,
    name: Name = None,
) -> Node:
    def lower(
        a: Tensor, b: Tensor, c: Tensor, alpha: float, beta: float, turns: list[bool]
    ) -> Tensor:
        if (a.rank, b.rank) != (2, 2):
            raise InvalidValueError(f"expected two matrices, but got {a} and {b}")
        product = arithmetic.matmul(a, b, *map(bool, turns))
        result = product * alpha + c * beta
        check_dims("the sum with C", result, *product.dims)
        return result

    return make(
        "Gemm",
        name,
        in_floats(lower),
        *of_one_type(A, B, C),
        alpha=alpha,
        beta=beta,
        turns=[transA, transB],
    )
