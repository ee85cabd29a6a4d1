"""Recurrent cells."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from oarlock._graph import moves, recurrent
from oarlock._graph.tensor import Tensor
from oarlock.errors import InvalidValueError
from oarlock.ngraph.impl._node import Data, Name, Node, make, plain, value_of
from oarlock.ngraph.ops._arguments import check_dims, choice, generations, in_floats, indices, whole

Names = Iterable[str] | None
Numbers = Iterable[float] | None

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
_USUAL = recurrent.USUAL | {"RNN": ["sigmoid"]}


class _Settings(NamedTuple):
    kind: str
    hidden_size: int
    activations: Names
    alphas: Numbers
    betas: Numbers
    clip: float
    # How many parts of the hidden size B has, if not one for each gate.
    bias_parts: int | None = None


def _cell(settings: list[Any], width: int, w: Tensor, r: Tensor, b: Tensor) -> recurrent.Cell:
    kind, size, names, alphas, betas, clip, parts = settings
    size, gates = whole(size, "hidden_size", 1), _GATES[kind]
    check_dims("W", w, gates * size, width)
    check_dims("R", r, gates * size, size)
    check_dims("B", b, (parts or gates) * size)
    names = [str(name).lower() for name in names or _USUAL[kind]][: len(_USUAL[kind])]
    if len(names) < len(_USUAL[kind]):
        raise InvalidValueError(f"expected {len(_USUAL[kind])} activations, but got {names}")
    biases = [b]
    if kind == "LSTM":
        w, r, biases[0] = (recurrent.in_gate_order(each, "fico") for each in (w, r, b))
    elif kind == "GRU" and parts:
        biases = [
            moves.cut(b, 0, 0, 3 * size),
            moves.pad_axis(moves.cut(b, 0, 3 * size), 0, 2 * size, 0),
        ]
    elif parts:
        biases = moves.split(b, 0, parts)
    activations = recurrent.activations(names, alphas or (), betas or ())
    return recurrent.Cell(
        kind, w, r, biases, activations, clip, resets_last=kind == "GRU" and bool(parts)
    )


def _step(x: Tensor, *others: Tensor, settings: list[Any]) -> list[Tensor]:
    *states, w, r, b = others
    check_dims("X", x, -1, -1)
    cell = _cell(settings, x.dims[1], w, r, b)
    for state in states:
        check_dims("a state", state, x.dims[0], r.dims[1])
    return cell.step(cell.projected(x), states)


def _make(name: Name, inputs: Sequence[Data], settings: _Settings) -> Node:
    return make(
        f"{settings.kind}Cell",
        name,
        in_floats(_step),
        *inputs,
        gives=[0] * (len(inputs) - 4),
        settings=settings,
    )


def _rnn_cell(
    X: Data,
    initial_hidden_state: Data,
    W: Data,
    R: Data,
    B: Data,
    hidden_size: int,
    activations: Names,
    activations_alpha: Numbers,
    activations_beta: Numbers,
    clip: float = 0.0,
    name: Name = None,
) -> Node:
    settings = _Settings("RNN", hidden_size, activations, activations_alpha, activations_beta, clip)
    return _make(name, [X, initial_hidden_state, W, R, B], settings)


def _old_rnn_cell(
    X: Data,
    H_t: Data,
    W: Data,
    R: Data,
    B: Data,
    hidden_size: int,
    activations: Names,
    activation_alpha: Numbers,
    activation_beta: Numbers,
    clip: float,
    name: Name = None,
) -> Node:
    return _rnn_cell(
        X, H_t, W, R, B, hidden_size, activations, activation_alpha, activation_beta, clip, name
    )


def _oldest_rnn_cell(
    X: Data,
    W: Data,
    R: Data,
    H_t: Data,
    hidden_size: int,
    B: Data,
    activations: Names,
    activation_alpha: Numbers,
    activation_beta: Numbers,
    clip: float,
    name: Name = None,
) -> Node:
    settings = _Settings(
        "RNN", hidden_size, activations, activation_alpha, activation_beta, clip, 2
    )
    return _make(name, [X, H_t, W, R, B], settings)


def _has_size_last(arguments: Any) -> bool:
    """With keywords alone, the first two generations differ only in the size of B."""
    if isinstance(plain(arguments["B"]), numbers.Real):
        return False
    return value_of(arguments["B"]).dims != (2 * plain(arguments["hidden_size"]),)


rnn_cell = generations("rnn_cell", _oldest_rnn_cell, _old_rnn_cell, _has_size_last, _rnn_cell)


def gru_cell(
    X: Data,
    initial_hidden_state: Data,
    W: Data,
    R: Data,
    B: Data,
    hidden_size: int,
    activations: Names = None,
    activations_alpha: Numbers = None,
    activations_beta: Numbers = None,
    clip: float = 0.0,
    linear_before_reset: bool = False,
    name: Name = None,
) -> Node:
    parts = 4 if linear_before_reset else None
    settings = _Settings(
        "GRU", hidden_size, activations, activations_alpha, activations_beta, clip, parts
    )
    return _make(name, [X, initial_hidden_state, W, R, B], settings)


def lstm_cell(
    X: Data,
    initial_hidden_state: Data,
    initial_cell_state: Data,
    W: Data,
    R: Data,
    B: Data,
    hidden_size: int,
    activations: Names = None,
    activations_alpha: Numbers = None,
    activations_beta: Numbers = None,
    clip: float = 0.0,
    name: Name = None,
) -> Node:
    settings = _Settings(
        "LSTM", hidden_size, activations, activations_alpha, activations_beta, clip
    )
    return _make(name, [X, initial_hidden_state, initial_cell_state, W, R, B], settings)


def _sequence(
    x: Tensor, *others: Tensor, lengths: Tensor, settings: list[Any], direction: str
) -> list[Tensor]:
    direction = choice(direction, "direction", "forward", "reverse", "bidirectional")
    sides, states, weights = 1 + (direction == "bidirectional"), others[:2], others[2:]
    check_dims("X", x, -1, -1, -1)
    check_dims("sequence_lengths", lengths, x.dims[1])
    for each in states:
        check_dims("a state", each, sides, x.dims[1], whole(settings[1], "hidden_size"))
    for each in weights:
        check_dims("each of W, R and B", each, sides, *each.dims[1:])
    results = [
        _cell(settings, x.dims[2], *(moves.take(each, side) for each in weights)).run(
            x,
            [moves.take(each, side) for each in states],
            lengths,
            side == 1 or direction == "reverse",
        )
        for side in range(sides)
    ]
    return [moves.stack(parts, axis) for parts, axis in zip(zip(*results), (1, 0, 0))]


def lstm_sequence(
    X: Data,
    initial_hidden_state: Data,
    initial_cell_state: Data,
    sequence_lengths: Data,
    W: Data,
    R: Data,
    B: Data,
    hidden_size: int,
    direction: str,
    activations: Names = None,
    activations_alpha: Numbers = None,
    activations_beta: Numbers = None,
    clip: float = 0.0,
    name: Name = None,
) -> Node:
    def lower(
        x: Tensor, h: Tensor, c: Tensor, lengths: Tensor, *weights: Tensor, **attrs: Any
    ) -> Any:
        return in_floats(_sequence)(x, h, c, *weights, lengths=indices(lengths), **attrs)

    inputs = (X, initial_hidden_state, initial_cell_state, sequence_lengths, W, R, B)
    settings = _Settings(
        "LSTM", hidden_size, activations, activations_alpha, activations_beta, clip
    )
    return make(
        "LSTMSequence", name, lower, *inputs, gives=[0] * 3, settings=settings, direction=direction
    )
