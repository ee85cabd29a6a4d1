"""The optimizers of ONNX's preview of training."""

from __future__ import annotations

from oarlock._graph import moves
from oarlock._graph.arithmetic import power, where
from oarlock._graph.tensor import Tensor
from oarlock.onnx._node import Node, converts


def _adagrad(
    n: Node, rate: Tensor, time: Tensor, x: Tensor, grad: Tensor, *state: Tensor
) -> list[Tensor]:
    squares = state[0] + grad * grad
    step = rate / (time * n.attrs["decay_factor"] + 1) * grad
    return [x - step / (squares.map("sqrt") + n.attrs["epsilon"]), squares]


def _adam(
    n: Node, rate: Tensor, time: Tensor, x: Tensor, grad: Tensor, *state: Tensor
) -> list[Tensor]:
    alpha, beta = x.like(n.attrs["alpha"]), x.like(n.attrs["beta"])
    mean, squares = (
        alpha * state[0] + (1 - alpha) * grad,
        beta * state[1] + (1 - beta) * grad * grad,
    )
    rate = where(
        time > 0, rate * (1 - power(beta, time)).map("sqrt") / (1 - power(alpha, time)), rate
    )
    moved = x - rate * mean / (squares.map("sqrt") + n.attrs["epsilon"])
    return [moved * (1 - n.attrs["norm_coefficient_post"]), mean, squares]


def _momentum(
    n: Node, rate: Tensor, time: Tensor, x: Tensor, grad: Tensor, *state: Tensor
) -> list[Tensor]:
    velocity = state[0] * n.attrs["alpha"] + where(time > 0, x.like(n.attrs["beta"]), 1) * grad
    looks_ahead = n.choice("mode", "standard", "nesterov") == "nesterov"
    return [x - rate * (grad + velocity * n.attrs["alpha"] if looks_ahead else velocity), velocity]


@converts("Adagrad", "Adam", "Momentum", domain="ai.onnx.preview.training")
def _update(n: Node) -> tuple[Tensor, ...]:
    rate, time, *rest = n.tensors()
    rule = {"Adagrad": _adagrad, "Adam": _adam, "Momentum": _momentum}[n.op_type]
    count = len(rest) // (4 if rule is _adam else 3)
    results = []
    for x, grad, *state in (rest[index::count] for index in range(count)):
        decayed = grad + x * n.attrs["norm_coefficient"]
        results.append(
            rule(n, moves.cast(rate, x.dtype), moves.cast(time, x.dtype), x, decayed, *state)
        )
    return tuple(each for kind in zip(*results) for each in kind)
