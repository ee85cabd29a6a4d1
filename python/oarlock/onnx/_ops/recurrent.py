"""RNN, GRU and LSTM."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator

from oarlock._graph import control, moves
from oarlock._graph.arithmetic import clamp, matmul, where
from oarlock._graph.tensor import INT64, Tensor
from oarlock.errors import InvalidValueError
from oarlock.onnx._node import Node, converts
from oarlock.onnx._ops.indexing import reversed_within

Activation = Callable[[Tensor], Tensor]

_USUAL = {"RNN": ["tanh"], "GRU": ["sigmoid", "tanh"], "LSTM": ["sigmoid", "tanh", "tanh"]}
# The function, and the defaults of as many of alpha and beta as it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], tuple[float, ...]]] = {
    "affine": (lambda a, b, x: x * a + b, (1, 0)),
    "elu": (lambda a, x: x.map("elu", alpha=a), (1,)),
    "hardsigmoid": (lambda a, b, x: x.map("hard_sigmoid", slope=a, offset=b), (0.2, 0.5)),
    "leakyrelu": (lambda a, x: x.map("leaky_relu", alpha=a), (0.01,)),
    "relu": (lambda x: x.map("relu"), ()),
    "scaledtanh": (lambda a, b, x: (x * b).map("tanh") * a, (1, 1)),
    "sigmoid": (lambda x: x.map("sigmoid"), ()),
    "softplus": (lambda x: x.map("softplus", threshold=math.inf), ()),
    "softsign": (lambda x: x.map("softsign"), ()),
    "tanh": (lambda x: x.map("tanh"), ()),
    "thresholdedrelu": (lambda a, x: x.map("thresholded_relu", threshold=a), (1,)),
}


def _activations(n: Node, names: list[str]) -> Iterator[Activation]:
    numbers = [iter(n.attrs.get(name, ())) for name in ("activation_alpha", "activation_beta")]
    for name in names:
        if name not in _ACTIVATIONS:
            raise InvalidValueError(
                f"expected activations among {list(_ACTIVATIONS)}, but got {name}"
            )
        function, defaults = _ACTIVATIONS[name]
        yield functools.partial(function, *map(next, numbers, defaults))


class _Cell:
    """One direction's weights, and its step."""

    def __init__(self, n: Node, side: int, activations: list[Activation]) -> None:
        self._node = n
        self._activations = activations
        self.input_weights, self.weights = moves.take(n[1], side), moves.take(n[2], side)
        self._biases = moves.split(moves.take(n[3], side), 0, 2) if n.optional(3) else []
        self._peepholes = moves.split(moves.take(n[7], side), 0, 3) if n.optional(7) else []
        self._resets_last = bool(n.attrs.get("linear_before_reset"))

    def projected(self, x: Tensor) -> Tensor:
        sums = matmul(x, self.input_weights, turns_y=True)
        if not self._biases:
            return sums
        first, second = self._biases
        return sums + (first if self._resets_last else first + second)

    def _gate(self, index: int, sums: Tensor) -> Tensor:
        limit = self._node.attrs.get("clip")
        return self._activations[index](clamp(sums, -limit, limit) if limit else sums)

    def step(self, given: Tensor, states: list[Tensor]) -> list[Tensor]:
        if self._node.op_type == "GRU":
            return [self._gated_step(given, states[0])]
        sums = given + matmul(states[0], self.weights, turns_y=True)
        return (
            [self._gate(0, sums)]
            if self._node.op_type == "RNN"
            else self._lstm_step(sums, states[1])
        )

    def _gated_step(self, given: Tensor, hidden: Tensor) -> Tensor:
        inputs, weights = moves.split(given, 1, 3), moves.split(self.weights, 0, 3)
        biases = moves.split(self._biases[1], 0, 3) if self._biases and self._resets_last else []

        def recurrent(gate: int, state: Tensor) -> Tensor:
            return matmul(state, weights[gate], turns_y=True) + (biases[gate] if biases else 0)

        update, reset = (self._gate(0, inputs[gate] + recurrent(gate, hidden)) for gate in (0, 1))
        carried = (
            reset * recurrent(2, hidden) if self._resets_last else recurrent(2, reset * hidden)
        )
        return (1 - update) * self._gate(1, inputs[2] + carried) + update * hidden

    def _lstm_step(self, sums: Tensor, cell: Tensor) -> list[Tensor]:
        parts = moves.split(sums, 1, 4)

        def gate(index: int, seen: Tensor) -> Tensor:
            return self._gate(
                0, parts[index] + (self._peepholes[index] * seen if self._peepholes else 0)
            )

        admitted = gate(0, cell)
        kept = 1 - admitted if self._node.attrs["input_forget"] else gate(2, cell)
        cell = kept * cell + admitted * self._gate(1, parts[3])
        return [gate(1, cell) * self._activations[2](cell), cell]


def _in_our_order(x: Tensor, axis: int) -> Tensor:
    admit, emit, forget, candidate = moves.split(x, axis, 4)
    return moves.concat([admit, forget, candidate, emit], axis)


def _run(
    cell: _Cell, sums: Tensor, states: list[Tensor], is_live: Tensor, is_plain_lstm: bool
) -> tuple[Tensor, list[Tensor]]:
    builder = sums.builder
    if is_plain_lstm:
        weights = _in_our_order(cell.weights, 0)
        results = builder.call_all(
            "prim.lstm_steps", _in_our_order(sums, 2), weights, *states, is_live
        )
        return results[0], results[1:3]

    def body(turn: Tensor, before: list[Tensor]) -> tuple[None, list[Tensor], list[Tensor]]:
        moves_on = moves.unsqueeze(moves.take(is_live, turn), [1])
        after = cell.step(moves.take(sums, turn), before)
        return None, [where(moves_on, new, old) for new, old in zip(after, before)], after[:1]

    last, (hidden,) = control.loop(builder, moves.size_of(sums, 0), None, states, body)
    return hidden, last


@converts("RNN", "GRU", "LSTM", widens=True)
def _recurrent(n: Node) -> tuple[Tensor, ...]:
    is_batch_first, usual = bool(n.attrs.get("layout")), _USUAL[n.op_type]

    def swapped(x: Tensor) -> Tensor:
        return moves.move_axis(x, 0, 1) if is_batch_first else x

    # The first GRU misspells its default.
    direction = n.choice("direction", "forward", "foward", "reverse", "bidirectional")
    sides = 2 if direction == "bidirectional" else 1
    names = [name.lower() for name in n.attrs.get("activations") or usual * sides]
    if len(names) < sides * len(usual) or n[1].dims[0] not in (sides, -1):
        raise InvalidValueError(f"expected {sides} directions, but got {n[1]} and {names}")
    activations = list(_activations(n, names))
    is_plain_lstm = names == _USUAL["LSTM"] * sides and not (
        n.optional(7) or n.attrs.get("clip") or n.attrs["input_forget"]
    )
    x = swapped(n[0])
    steps, batch, _ = moves.sizes_of(x)
    size = moves.size_of(n[2], 2)
    lengths = (
        moves.cast(n[4], INT64)
        if n.optional(4)
        else moves.expand(moves.as_tensor(n.builder, steps), [batch])
    )
    is_live = moves.count(n.builder, steps, trailing=1) < lengths
    zeros = moves.full(n.builder, [sides, batch, size], 0, x.dtype)
    initial = [
        swapped(n[i]) if n.optional(i) else zeros for i in ((5, 6) if n.op_type == "LSTM" else (5,))
    ]
    results = []
    for side in range(sides):
        is_reversed = direction == "reverse" or side == 1
        cell = _Cell(n, side, activations[side * len(usual) :])
        sums = cell.projected(
            reversed_within(x, moves.along(lengths, 1, 3), 0) if is_reversed else x
        )
        hidden, last = _run(
            cell, sums, [moves.take(each, side) for each in initial], is_live, is_plain_lstm
        )
        hidden = where(
            moves.unsqueeze(is_live, [2]), moves.reshape(hidden, [steps, batch, size]), 0
        )
        hidden = reversed_within(hidden, moves.along(lengths, 1, 3), 0) if is_reversed else hidden
        results.append([hidden, *(moves.reshape(each, [batch, size]) for each in last)])
    hiddens, *lasts = zip(*results)
    y = moves.stack(hiddens, 1)
    return moves.move_axis(y, 2, 0) if is_batch_first else y, *(
        swapped(moves.stack(each, 0)) for each in lasts
    )
