"""The twelve recurrent layers, which take a parameter set for each layer of their stack."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oarlock.errors import InvalidValueError
from oarlock.turret._checks import instance, listed
from oarlock.turret.graph import Tensor
from oarlock.turret.layers._recurrence import (
    RNNDirection,
    RNNInputMode,
    RNNOperation,
    Source,
    Stack,
)


@dataclass(eq=False)
class RNNParameterSet:
    """W is for the input and U for the state. Of biases, both are added."""

    W_input: Any = None
    U_input: Any = None


@dataclass(eq=False)
class LSTMParameterSet:
    W_input: Any = None
    U_input: Any = None
    W_cell: Any = None
    U_cell: Any = None
    W_forget: Any = None
    U_forget: Any = None
    W_output: Any = None
    U_output: Any = None


Sets = Sequence[RNNParameterSet] | Sequence[LSTMParameterSet]
Results = tuple[Tensor, ...]


def _source(name: str, sides: Sequence[Sets], op: RNNOperation) -> Source:
    kind = LSTMParameterSet if op is RNNOperation.LSTM else RNNParameterSet
    cells = [
        instance(f"{name}: a parameter set", each, kind) for row in zip(*sides) for each in row
    ]
    return lambda key, shape: getattr(cells[key[0]], f"{'W' if key[2] else 'U'}_{key[1].lower()}")


def _stack(
    name: str,
    inputs: Sequence[Tensor | None],
    max_seq_len: int,
    sets: Sequence[Any],
    mode: RNNInputMode,
) -> Results:
    """`sets` are the weights of each direction, and then the biases."""
    op = next(each for each in RNNOperation if each.name.lower() in name)
    sets = [listed(f"{name}: each of the weights and biases", each) for each in sets]
    depths, sides = [len(each) for each in sets], len(sets) // 2
    if len(set(depths)) > 1 or not depths[0]:
        raise InvalidValueError(
            f"{name}: expected a parameter set for each layer in each list, but got {depths}"
        )
    weights, biases = _source(name, sets[:sides], op), _source(name, sets[sides:], op)
    square = np.shape(sets[0][0].U_input)
    if not square:
        raise InvalidValueError(f"{name}: U_input must be a matrix, but got {sets[0][0].U_input}")
    sizes, direction = (depths[0], square[0], max_seq_len), RNNDirection(sides - 1)
    return Stack(name, inputs, op, direction, sizes, name.endswith("v2"), mode).make(
        weights, biases
    )


def rnn_relu(
    input: Tensor,
    max_seq_len: int,
    weights: Sets,
    bias: Sets,
    mode: RNNInputMode = RNNInputMode.LINEAR,
    hidden_state: Tensor | None = None,
) -> Results:
    return _stack("rnn_relu", [input, hidden_state, None, None], max_seq_len, [weights, bias], mode)


def rnn_tanh(
    input: Tensor,
    max_seq_len: int,
    weights: Sets,
    bias: Sets,
    mode: RNNInputMode = RNNInputMode.LINEAR,
    hidden_state: Tensor | None = None,
) -> Results:
    return _stack("rnn_tanh", [input, hidden_state, None, None], max_seq_len, [weights, bias], mode)


def brnn_relu(
    input: Tensor,
    max_seq_len: int,
    fwd_weights: Sets,
    bwd_weights: Sets,
    fwd_bias: Sets,
    bwd_bias: Sets,
    mode: RNNInputMode = RNNInputMode.LINEAR,
    hidden_state: Tensor | None = None,
) -> Results:
    return _stack(
        "brnn_relu",
        [input, hidden_state, None, None],
        max_seq_len,
        [fwd_weights, bwd_weights, fwd_bias, bwd_bias],
        mode,
    )


def brnn_tanh(
    input: Tensor,
    max_seq_len: int,
    fwd_weights: Sets,
    bwd_weights: Sets,
    fwd_bias: Sets,
    bwd_bias: Sets,
    mode: RNNInputMode = RNNInputMode.LINEAR,
    hidden_state: Tensor | None = None,
) -> Results:
    return _stack(
        "brnn_tanh",
        [input, hidden_state, None, None],
        max_seq_len,
        [fwd_weights, bwd_weights, fwd_bias, bwd_bias],
        mode,
    )


def lstm(
    input: Tensor,
    max_seq_len: int,
    weights: Sets,
    bias: Sets,
    mode: RNNInputMode = RNNInputMode.LINEAR,
    hidden_state: Tensor | None = None,
    cell_state: Tensor | None = None,
) -> Results:
    return _stack(
        "lstm", [input, hidden_state, cell_state, None], max_seq_len, [weights, bias], mode
    )


def blstm(
    input: Tensor,
    max_seq_len: int,
    fwd_weights: Sets,
    bwd_weights: Sets,
    fwd_bias: Sets,
    bwd_bias: Sets,
    mode: RNNInputMode = RNNInputMode.LINEAR,
    hidden_state: Tensor | None = None,
    cell_state: Tensor | None = None,
) -> Results:
    return _stack(
        "blstm",
        [input, hidden_state, cell_state, None],
        max_seq_len,
        [fwd_weights, bwd_weights, fwd_bias, bwd_bias],
        mode,
    )


def rnn_relu_v2(
    input: Tensor,
    max_seq_len: int,
    weights: Sets,
    bias: Sets,
    mode: RNNInputMode = RNNInputMode.LINEAR,
    hidden_state: Tensor | None = None,
    sequence_lengths: Tensor | None = None,
) -> Results:
    return _stack(
        "rnn_relu_v2",
        [input, hidden_state, None, sequence_lengths],
        max_seq_len,
        [weights, bias],
        mode,
    )


def rnn_tanh_v2(
    input: Tensor,
    max_seq_len: int,
    weights: Sets,
    bias: Sets,
    mode: RNNInputMode = RNNInputMode.LINEAR,
    hidden_state: Tensor | None = None,
    sequence_lengths: Tensor | None = None,
) -> Results:
    return _stack(
        "rnn_tanh_v2",
        [input, hidden_state, None, sequence_lengths],
        max_seq_len,
        [weights, bias],
        mode,
    )


def brnn_relu_v2(
    input: Tensor,
    max_seq_len: int,
    fwd_weights: Sets,
    bwd_weights: Sets,
    fwd_bias: Sets,
    bwd_bias: Sets,
    mode: RNNInputMode = RNNInputMode.LINEAR,
    hidden_state: Tensor | None = None,
    sequence_lengths: Tensor | None = None,
) -> Results:
    return _stack(
        "brnn_relu_v2",
        [input, hidden_state, None, sequence_lengths],
        max_seq_len,
        [fwd_weights, bwd_weights, fwd_bias, bwd_bias],
        mode,
    )


def brnn_tanh_v2(
    input: Tensor,
    max_seq_len: int,
    fwd_weights: Sets,
    bwd_weights: Sets,
    fwd_bias: Sets,
    bwd_bias: Sets,
    mode: RNNInputMode = RNNInputMode.LINEAR,
    hidden_state: Tensor | None = None,
    sequence_lengths: Tensor | None = None,
) -> Results:
    return _stack(
        "brnn_tanh_v2",
        [input, hidden_state, None, sequence_lengths],
        max_seq_len,
        [fwd_weights, bwd_weights, fwd_bias, bwd_bias],
        mode,
    )


def lstm_v2(
    input: Tensor,
    max_seq_len: int,
    weights: Sets,
    bias: Sets,
    mode: RNNInputMode = RNNInputMode.LINEAR,
    hidden_state: Tensor | None = None,
    cell_state: Tensor | None = None,
    sequence_lengths: Tensor | None = None,
) -> Results:
    return _stack(
        "lstm_v2",
        [input, hidden_state, cell_state, sequence_lengths],
        max_seq_len,
        [weights, bias],
        mode,
    )


def blstm_v2(
    input: Tensor,
    max_seq_len: int,
    fwd_weights: Sets,
    bwd_weights: Sets,
    fwd_bias: Sets,
    bwd_bias: Sets,
    mode: RNNInputMode = RNNInputMode.LINEAR,
    hidden_state: Tensor | None = None,
    cell_state: Tensor | None = None,
    sequence_lengths: Tensor | None = None,
) -> Results:
    return _stack(
        "blstm_v2",
        [input, hidden_state, cell_state, sequence_lengths],
        max_seq_len,
        [fwd_weights, bwd_weights, fwd_bias, bwd_bias],
        mode,
    )
