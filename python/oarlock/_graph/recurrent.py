"""The cells "RNN", "GRU" and "LSTM", for one step or over sequences."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from oarlock._graph import control, moves
from oarlock._graph.arithmetic import clamp, matmul, total, where
from oarlock._graph.indexing import reversed_within
from oarlock._graph.tensor import Tensor
from oarlock.errors import InvalidValueError

USUAL = {"RNN": ["tanh"], "GRU": ["sigmoid", "tanh"], "LSTM": ["sigmoid", "tanh", "tanh"]}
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


class Activation(NamedTuple):
    name: str
    numbers: tuple[float, ...] = ()


def activations(
    names: Iterable[str], alphas: Iterable[float] = (), betas: Iterable[float] = ()
) -> list[Activation]:
    """Each that takes an alpha or a beta takes the next."""
    numbers, made = [iter(alphas), iter(betas)], []
    for name in names:
        if name not in _ACTIVATIONS:
            raise InvalidValueError(
                f"expected activations among {list(_ACTIVATIONS)}, but got {name}"
            )
        made.append(Activation(name, tuple(map(next, numbers, _ACTIVATIONS[name][1]))))
    return made


def in_gate_order(x: Tensor, given: str) -> Tensor:
    """From an LSTM's gates in an order such as "iofc"."""
    gates = dict(zip(given, moves.split(x, 0, 4)))
    return moves.concat([gates[letter] for letter in "ifco"], 0)


@dataclass
class Cell:
    """An LSTM's gates are input, forget, candidate, output; a GRU's update, reset, candidate."""

    kind: str
    # None adds the input itself to each gate.
    input_weights: Tensor | None
    weights: Tensor
    # That of the input, and then that of the state.
    biases: Sequence[Tensor]
    activations: Sequence[Activation]
    clip: float = 0
    resets_last: bool = False
    # For the input, output and forget gates.
    peepholes: Sequence[Tensor] = ()
    forgets_as_it_admits: bool = False

    def projected(self, x: Tensor) -> Tensor:
        if self.input_weights is None:
            sums = moves.concat([x] * (self.weights.fixed(0) // self.weights.fixed(1)), -1)
        else:
            sums = matmul(x, self.input_weights, turns_y=True)
        biases = self.biases[:1] if self.resets_last else self.biases
        return sums + total(biases) if biases else sums

    def _activate(self, index: int, x: Tensor) -> Tensor:
        name, numbers = self.activations[index]
        return _ACTIVATIONS[name][0](*numbers, x)

    def _gate(self, index: int, sums: Tensor) -> Tensor:
        return self._activate(index, clamp(sums, -self.clip, self.clip) if self.clip else sums)

    def step(self, projected: Tensor, states: Sequence[Tensor]) -> list[Tensor]:
        if self.kind == "GRU":
            return [self._gated_step(projected, states[0])]
        sums = projected + matmul(states[0], self.weights, turns_y=True)
        return [self._gate(0, sums)] if self.kind == "RNN" else self._lstm_step(sums, states[1])

    def _gated_step(self, given: Tensor, hidden: Tensor) -> Tensor:
        inputs, weights = moves.split(given, 1, 3), moves.split(self.weights, 0, 3)
        biases = moves.split(self.biases[1], 0, 3) if self.biases and self.resets_last else []

        def recurrent(gate: int, state: Tensor) -> Tensor:
            return matmul(state, weights[gate], turns_y=True) + (biases[gate] if biases else 0)

        update, reset = (self._gate(0, inputs[gate] + recurrent(gate, hidden)) for gate in (0, 1))
        carried = reset * recurrent(2, hidden) if self.resets_last else recurrent(2, reset * hidden)
        return (1 - update) * self._gate(1, inputs[2] + carried) + update * hidden

    def _lstm_step(self, sums: Tensor, cell: Tensor) -> list[Tensor]:
        admit, forget, candidate, emit = moves.split(sums, 1, 4)

        def gate(part: Tensor, peephole: int, seen: Tensor) -> Tensor:
            return self._gate(0, part + (self.peepholes[peephole] * seen if self.peepholes else 0))

        admitted = gate(admit, 0, cell)
        kept = 1 - admitted if self.forgets_as_it_admits else gate(forget, 2, cell)
        cell = kept * cell + admitted * self._gate(1, candidate)
        return [gate(emit, 1, cell) * self._activate(2, cell), cell]

    def _steps(self, sums: Tensor, states: list[Tensor], is_live: Tensor) -> list[Tensor]:
        is_usual = [each.name for each in self.activations] == USUAL["LSTM"]
        if is_usual and not (self.peepholes or self.clip or self.forgets_as_it_admits):
            return sums.builder.call_all("prim.lstm_steps", sums, self.weights, *states, is_live)[
                :3
            ]

        def body(turn: Tensor, before: list[Tensor]) -> tuple[None, list[Tensor], list[Tensor]]:
            moves_on = moves.unsqueeze(moves.take(is_live, turn), [1])
            after = self.step(moves.take(sums, turn), before)
            return None, [where(moves_on, new, old) for new, old in zip(after, before)], after[:1]

        last, hidden = control.loop(sums.builder, moves.size_of(sums, 0), None, states, body)
        return [*hidden, *last]

    def run(
        self, x: Tensor, initial: Sequence[Tensor | None], lengths: Tensor | None, is_reversed: bool
    ) -> list[Tensor]:
        """Over [steps, batch, width]: each step's hidden state or zeros, then the last states."""
        builder, size = x.builder, moves.size_of(self.weights, 1)
        steps, batch, _ = moves.sizes_of(x)
        if lengths is None:
            lengths = moves.expand(moves.as_tensor(builder, steps), [batch])
        is_live = moves.count(builder, steps, trailing=1) < lengths
        ends = moves.along(lengths, 1, 3)
        states = [
            each or moves.full(builder, [batch, size], 0, x.dtype)
            for each in initial[: 1 + (self.kind == "LSTM")]
        ]
        sums = self.projected(reversed_within(x, ends, 0) if is_reversed else x)
        hidden, *last = self._steps(sums, states, is_live)
        hidden = where(
            moves.unsqueeze(is_live, [2]), moves.reshape(hidden, [steps, batch, size]), 0
        )
        hidden = reversed_within(hidden, ends, 0) if is_reversed else hidden
        return [hidden, *(moves.reshape(each, [batch, size]) for each in last)]
