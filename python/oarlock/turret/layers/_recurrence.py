"""Stacks of recurrent cells, with their weights given gate by gate."""

from __future__ import annotations

import enum
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from oarlock._graph import moves, recurrent
from oarlock._graph.arithmetic import where
from oarlock._graph.deferred import Value
from oarlock._graph.tensor import INT64
from oarlock._graph.tensor import Tensor as Lowered
from oarlock.errors import InvalidValueError
from oarlock.turret._checks import Numbered, instance
from oarlock.turret.foundational import Weights
from oarlock.turret.graph import Tensor
from oarlock.turret.layers._making import Layer, one_batch


class RNNOperation(Numbered):
    RELU = enum.auto()
    TANH = enum.auto()
    LSTM = enum.auto()
    GRU = enum.auto()


class RNNDirection(Numbered):
    UNIDIRECTION = enum.auto()
    BIDIRECTION = enum.auto()


class RNNInputMode(Numbered):
    LINEAR = enum.auto()
    SKIP = enum.auto()


class RNNGateType(Numbered):
    INPUT = enum.auto()
    OUTPUT = enum.auto()
    FORGET = enum.auto()
    UPDATE = enum.auto()
    RESET = enum.auto()
    CELL = enum.auto()
    HIDDEN = enum.auto()


# In the order of a Cell's gates.
_GATES = {
    RNNOperation.LSTM: ("INPUT", "FORGET", "CELL", "OUTPUT"),
    RNNOperation.GRU: ("UPDATE", "RESET", "HIDDEN"),
}
_FLAT_LSTM_GATES = ("FORGET", "INPUT", "CELL", "OUTPUT")

# The layer times the directions plus the direction, the gate's name, and whether it is W or U.
Key = tuple[int, str, bool]
# Gives the array for a key, which should have that shape.
Source = Callable[[Key, tuple[int, ...]], Any]


class Stack:
    def __init__(
        self,
        name: str,
        inputs: Sequence[Tensor | None],
        op: RNNOperation,
        direction: RNNDirection,
        sizes: tuple[int, int, int],
        is_v2: bool,
        mode: RNNInputMode,
    ) -> None:
        """`inputs` are the sequences, the hidden and cell states, and the lengths."""
        self.layer = layer = Layer(name, *inputs, least_rank=2 if is_v2 else 3)
        self.op, self.is_v2 = instance(f"{name}: op", op, RNNOperation), is_v2
        self.directions = 1 + int(instance(f"{name}: direction", direction, RNNDirection))
        self.skips = (
            instance(f"{name}: mode", mode, RNNInputMode) is RNNInputMode.SKIP and not is_v2
        )
        self.depth, self.size, most_steps = (
            layer.whole(what, size, 1)
            for what, size in zip(("number of layers", "hidden size", "sequence length"), sizes)
        )
        self.gates = _GATES.get(op, ("INPUT",))
        self.steps = layer.shape[-2 if is_v2 else 0]
        self.sequences = layer.shape[:-2] if is_v2 else layer.shape[1:-1]
        layer.require(self.steps <= most_steps, f"{most_steps} steps or fewer", inputs[0])
        if self.skips:
            layer.require(
                layer.shape[-1] == self.size, f"{self.size} inputs in SKIP mode", inputs[0]
            )
        self._check_states(*inputs)

    def _shape_with(self, count: int) -> list[int]:
        leading = [*self.sequences, count] if self.is_v2 else [count, *self.sequences]
        return [*leading, self.directions * self.size]

    def _check_states(self, *inputs: Tensor | None) -> None:
        layer, (x, hidden, cell, lengths) = self.layer, inputs
        layer.require_reals(x, hidden, cell)
        layer.require(cell is None or self.op is RNNOperation.LSTM, "no cell state", cell)
        shape = self._shape_with(self.depth)
        for state in filter(None, (hidden, cell)):
            layer.require(
                list(state.dimensions.shape) == shape, f"a state of the shape {shape}", state
            )
        if lengths:
            layer.require_integers("sequence_lengths", lengths)
            count = math.prod(self.sequences)
            layer.require(lengths.dimensions.size == count, f"{count} sequence_lengths", lengths)

    def shape_of(self, index: int, is_input: bool, is_bias: bool) -> tuple[int, ...] | None:
        """Of one gate's array, if there is one."""
        if is_bias or not is_input:
            return (self.size,) if is_bias else (self.size, self.size)
        if index >= self.directions:
            return self.size, self.directions * self.size
        return None if self.skips else (self.size, self.layer.shape[-1])

    def _joined(self, source: Source, index: int, is_input: bool, is_bias: bool) -> Value | None:
        shape = self.shape_of(index, is_input, is_bias)
        if shape is None:
            return None
        parts = []
        for gate in self.gates:
            what = (
                f"{self.layer.name}: {'W' if is_input else 'U'}_{gate.lower()} of layer "
                f"{index // self.directions}'s {'bias' if is_bias else 'weights'}"
            )
            given = source((index, gate, is_input), shape)
            if given is None and not is_bias:
                raise InvalidValueError(f"{what} must have the shape {list(shape)}, but is missing")
            given = np.zeros(shape) if given is None else given
            parts.append(self.layer.network._weights(what, given, shape))
        return self.layer.weights("weights", np.concatenate(parts), "gates", *shape[1:])

    def make(self, weights: Source, biases: Source) -> tuple[Tensor, ...]:
        constants = [
            self._joined(source, index, is_input, source is biases)
            for index in range(self.depth * self.directions)
            for source in (weights, biases)
            for is_input in (True, False)
        ]
        return tuple(self.layer.make_all(self._lower, *constants))

    def _by_step(self, x: Lowered) -> Lowered:
        """As [steps or layers, sequences, width], where the batch counts among the sequences."""
        return moves.regroup(moves.move_axis(x, -2 if self.is_v2 else 1, 0), [1, x.rank - 2, 1])

    def _restored(self, y: Lowered, like: Lowered, count: int) -> Lowered:
        sizes = [count, moves.size_of(like, 0), *self.sequences, self.directions * self.size]
        turned = moves.move_axis(moves.reshape(y, sizes), 0, -2 if self.is_v2 else 1)
        return y.builder.refine(turned, [-1, *self._shape_with(count)])

    def _cell(self, w: Lowered | None, u: Lowered, *biases: Lowered) -> recurrent.Cell:
        kind = self.op.name if self.op in _GATES else "RNN"
        names = recurrent.USUAL[kind] if self.op in _GATES else [self.op.name.lower()]
        return recurrent.Cell(
            kind, w, u, biases, recurrent.activations(names), resets_last=kind == "GRU"
        )

    def _lower(self, *given: Any) -> list[Lowered]:
        x, *states, lengths = one_batch(*given[:4])
        states = [each and self._by_step(each) for each in states]
        if lengths:
            lengths = moves.flat(moves.cast(lengths, INT64))
            lengths = moves.checked(
                where(lengths < 0, lengths - self.steps - 1, lengths), self.steps + 1
            )
        y, constants, last = self._by_step(x), iter(given[4:]), []
        for depth in range(self.depth):
            sides = []
            for side in range(self.directions):
                span = side * self.size, (side + 1) * self.size
                initial = [each and moves.cut(moves.take(each, depth), 1, *span) for each in states]
                cell = self._cell(*itertools.islice(constants, 4))
                sides.append(cell.run(y, initial, lengths, is_reversed=bool(side)))
            y, *ends = (moves.concat(parts, -1) for parts in zip(*sides))
            last.append(ends)
        stacked = (moves.stack(parts, 0) for parts in zip(*last))
        return [
            self._restored(y, x, self.steps),
            *(self._restored(s, x, self.depth) for s in stacked),
        ]


def _from_flat(stack: Stack, what: str, weights: Weights, is_bias: bool) -> Source:
    gates = _FLAT_LSTM_GATES if stack.op is RNNOperation.LSTM else stack.gates
    sizes = {
        (index, gate, is_input): math.prod(stack.shape_of(index, is_input, is_bias) or (0,))
        for index in range(stack.depth * stack.directions)
        for is_input in (True, False)
        for gate in gates
    }
    values = instance(what, weights, Weights).values
    if len(values) != sum(sizes.values()):
        raise InvalidValueError(
            f"{what} must be {sum(sizes.values())} values, but got {len(values)}"
        )
    parts = dict(zip(sizes, np.split(values, list(itertools.accumulate(sizes.values())))))
    return lambda key, shape: parts[key].reshape(shape)


def _from_list(stack: Stack, what: str, entries: Iterable[Any]) -> Source:
    parts = {}
    for index, gate, is_input, weights in entries:
        name = instance(f"{what}: a gate", gate, RNNGateType).name
        if name not in stack.gates or index not in range(stack.depth * stack.directions):
            raise InvalidValueError(
                f"{what} must be for the gates {list(stack.gates)} of "
                f"{stack.depth * stack.directions} cells, but got {name} of {index}"
            )
        parts[index, name, bool(is_input)] = instance(what, weights, Weights).values

    def source(key: Key, shape: tuple[int, ...]) -> Any:
        part = parts.get(key)
        return part.reshape(shape) if part is not None and part.size == math.prod(shape) else part

    return source


def rnn(
    input: Tensor,
    num_layers: int,
    hidden_size: int,
    max_sequence_length: int,
    op: RNNOperation,
    mode: RNNInputMode,
    direction: RNNDirection,
    weights: Weights,
    bias: Weights,
    hidden_state: Tensor | None,
    cell_state: Tensor | None = None,
) -> tuple[Tensor, ...]:
    """The values go by layer, then direction, then W before U, then forget, input, cell, output."""
    sizes = num_layers, hidden_size, max_sequence_length
    stack = Stack("rnn", [input, hidden_state, cell_state, None], op, direction, sizes, False, mode)
    stack.layer.require(op is not RNNOperation.GRU, "RELU, TANH or LSTM (rnn_v2 has a GRU)", op)
    return stack.make(
        _from_flat(stack, "rnn: weights", weights, False),
        _from_flat(stack, "rnn: bias", bias, True),
    )


def rnn_v2(
    input: Tensor,
    num_layers: int,
    hidden_size: int,
    max_sequence_length: int,
    op: RNNOperation,
    mode: RNNInputMode,
    direction: RNNDirection,
    weights: Iterable[tuple[int, RNNGateType, bool, Weights]],
    bias: Iterable[tuple[int, RNNGateType, bool, Weights]],
    hidden_state: Tensor | None,
    cell_state: Tensor | None = None,
    sequence_lengths: Tensor | None = None,
) -> tuple[Tensor, ...]:
    """An entry is the layer times the directions plus the direction, the gate, is_W, the values."""
    inputs = [input, hidden_state, cell_state, sequence_lengths]
    sizes = num_layers, hidden_size, max_sequence_length
    stack = Stack("rnn_v2", inputs, op, direction, sizes, True, mode)
    return stack.make(
        _from_list(stack, "rnn_v2: weights", weights), _from_list(stack, "rnn_v2: bias", bias)
    )
