"""Products of matrices."""

from __future__ import annotations

from oarlock._graph import moves
from oarlock._graph.arithmetic import matmul
from oarlock._graph.tensor import FLOAT64, Tensor, is_float
from oarlock.errors import InvalidValueError
from oarlock.onnx._node import Node, converts


@converts("MatMul")
def _matmul(n: Node) -> Tensor:
    return matmul(n[0], n[1])


def _scaled(x: Tensor, factor: float) -> Tensor:
    if is_float(x.dtype) or factor == int(factor):
        return x * factor
    return moves.cast(moves.cast(x, FLOAT64) * factor, x.dtype)


@converts("Gemm", widens=True)
def _gemm(n: Node) -> Tensor:
    a, b, c = n[0], n[1], n.optional(2)
    if n.version == 1 and a.rank > 2:
        a = moves.regroup(a, [1, a.rank - 1])
    if b.rank != 2 or (a.rank != 2 and n.version < 29):
        raise InvalidValueError(f"expected two matrices, but got {a} and {b}")
    product = _scaled(
        matmul(a, b, bool(n.attrs["transA"]), bool(n.attrs["transB"])), n.attrs["alpha"]
    )
    return product + _scaled(c, n.attrs["beta"]) if c and n.attrs["beta"] != 0 else product


@converts("Einsum")
def _einsum(n: Node) -> Tensor:
    # An axis of size 1 is kept in front, since the op gives no tensor of rank 0.
    equation = n.attrs["equation"].replace(" ", "")
    terms, arrow, result = equation.partition("->")
    if not arrow:
        once = sorted(letter for letter in terms if letter.isalpha() and terms.count(letter) == 1)
        result = "..." * ("..." in terms) + "".join(once)
    spare = next(letter for letter in "zyxwvutsrqponmlkjihgfedcbaZYXWVU" if letter not in equation)
    operands = [moves.unsqueeze(n[0], [0]), *n.tensors()[1:]]
    summed = n.builder.call("einsum", operands, equation=f"{spare}{terms}->{spare}{result}")
    return moves.squeeze(summed, [0])


@converts("Det")
def _determinant(n: Node) -> Tensor:
    return moves.squeeze(moves.unsqueeze(n[0], [0]).map("determinant"), [0])
