import numpy as np
import pytest

from network_references import lstm_step, sigmoid, signed, unrolled
from oarlock.turret import layers as L
from oarlock.turret.foundational import Weights
from oarlock.turret.layers import builtin
from oarlock.turret.layers.builtin import RNNDirection, RNNGateType, RNNInputMode, RNNOperation
from turret_support import build, check, run

STEPS, SEQUENCES, WIDTH, SIZE = 5, 2, 3, 4
PLAIN = [L.rnn_relu, L.rnn_tanh, L.brnn_relu, L.brnn_tanh, L.lstm, L.blstm]
V2 = [L.rnn_relu_v2, L.rnn_tanh_v2, L.brnn_relu_v2, L.brnn_tanh_v2, L.lstm_v2, L.blstm_v2]


class Stack:
    """Random parameters for a layer function, and what it should compute."""

    def __init__(self, layer, depth=2, width=WIDTH):
        self.layer, self.name, self.depth = layer, layer.__name__, depth
        self.sides, self.is_lstm = 1 + self.name.startswith("b"), "lstm" in self.name
        kind, gates = (L.LSTMParameterSet, 4) if self.is_lstm else (L.RNNParameterSet, 1)
        widths = [width] + [self.sides * SIZE] * (depth - 1)

        def sets(shapes):
            return [
                [kind(*(signed(*s) / 2 for s in pair * gates)) for pair in shapes]
                for _ in range(self.sides)
            ]

        self.weights = sets([[(SIZE, each), (SIZE, SIZE)] for each in widths])
        self.biases = sets([[(SIZE,), (SIZE,)]] * depth)

    def make(self, x, *states, mode=RNNInputMode.LINEAR, **more):
        return self.layer(x, STEPS, *self.weights, *self.biases, mode, *states, **more)

    def states(self, *shape):
        return [signed(*shape, self.sides * SIZE) for _ in range(1 + self.is_lstm)]

    def _stepper(self, w, b):
        def step(x, hidden, *cell):
            def gate(name):
                (p, q), (r, s) = ([getattr(each, f"{m}_{name}") for m in "WU"] for each in (w, b))
                return p @ x + q @ hidden + r + s

            if cell:
                return lstm_step(*map(gate, ("input", "forget", "cell", "output")), *cell)
            return [np.maximum(gate("input"), 0) if "relu" in self.name else np.tanh(gate("input"))]

        return step

    def _sample(self, x, states, lengths):
        last = []
        for depth in range(self.depth):
            runs = []
            for side in range(self.sides):
                initial = [np.split(each[depth], self.sides, 1)[side] for each in states]
                step = self._stepper(self.weights[side][depth], self.biases[side][depth])
                runs.append(unrolled(step, x, initial, lengths, side == 1))
            x, *ends = (np.concatenate(parts, -1) for parts in zip(*runs))
            last.append(ends)
        return [x, *map(np.stack, zip(*last))]

    def reference(self, x, *states, lengths=None):
        order = (0, 2, 1, 3) if "v2" in self.name else (0, 1, 2, 3)
        x, *states = (each.transpose(order) for each in (x, *states))
        zeros = np.zeros((len(x), self.depth, x.shape[2], self.sides * SIZE))
        states = states or [zeros] * (1 + self.is_lstm)
        lengths = np.full((len(x), x.shape[2]), STEPS) if lengths is None else lengths
        samples = [self._sample(x[n], [s[n] for s in states], lengths[n]) for n in range(len(x))]
        return [np.stack(parts).transpose(order) for parts in zip(*samples)]


@pytest.mark.parametrize("layer", PLAIN)
def test_layers_with_time_first(layer):
    stack, x = Stack(layer), signed(3, STEPS, SEQUENCES, WIDTH)
    check(stack.make, [x], stack.reference)
    check(stack.make, [x, *stack.states(3, 2, SEQUENCES)], stack.reference)


@pytest.mark.parametrize("layer", V2)
def test_layers_with_sequences_first(layer):
    stack, x = Stack(layer, depth=3), signed(3, SEQUENCES, STEPS, WIDTH)
    check(stack.make, [x], stack.reference)
    check(
        lambda lengths, *given: stack.make(*given, sequence_lengths=lengths),
        [np.int32([[2, 5], [0, 1], [5, 4]]), x, *stack.states(3, SEQUENCES, 3)],
        lambda lengths, *given: stack.reference(*given, lengths=lengths),
    )


@pytest.mark.parametrize("sequences", [(), (2, 3)])
def test_the_sequences_may_have_any_number_of_dimensions(sequences):
    stack = Stack(L.blstm_v2)

    def reference(*given):
        results = stack.reference(*(x.reshape(len(x), -1, *x.shape[-2:]) for x in given))
        return [y.reshape(len(y), *sequences, *y.shape[-2:]) for y in results]

    check(
        stack.make,
        [signed(2, *sequences, STEPS, WIDTH), *stack.states(2, *sequences, 2)],
        reference,
    )


def test_skip_mode_has_no_first_matrix():
    stack = Stack(L.lstm, width=SIZE)
    for gate in ("input", "forget", "cell", "output"):
        setattr(stack.weights[0][0], f"W_{gate}", np.eye(SIZE))
    given = Stack(L.lstm, width=SIZE)
    given.weights = [
        [L.LSTMParameterSet(**vars(stack.weights[0][0]) | {"W_cell": None}), stack.weights[0][1]]
    ]
    given.biases = stack.biases
    check(
        lambda x: given.make(x, mode=RNNInputMode.SKIP),
        [signed(2, STEPS, 1, SIZE)],
        stack.reference,
    )


def in_order(sides):
    """Each cell's number, gate, whether it is W, and array, in the order of flat weights."""
    for index, each in enumerate(cell for row in zip(*sides) for cell in row):
        for matrix in "WU":
            for gate in ("forget", "input", "cell", "output"):
                yield (
                    index,
                    RNNGateType[gate.upper()],
                    matrix == "W",
                    getattr(each, f"{matrix}_{gate}"),
                )


def test_the_builtin_layers_take_flat_and_listed_weights():
    settings = 2, SIZE, STEPS, RNNOperation.LSTM, RNNInputMode.LINEAR, RNNDirection.BIDIRECTION
    stack = Stack(L.blstm)
    arrays = [list(in_order(each)) for each in (stack.weights, stack.biases)]
    flat = [Weights(np.concatenate([entry[3].ravel() for entry in each])) for each in arrays]
    check(
        lambda x: builtin.rnn(x, *settings, *flat, None),
        [signed(2, STEPS, 2, WIDTH)],
        stack.reference,
    )
    listed = [[(*entry[:3], Weights(entry[3])) for entry in each] for each in arrays]
    stack.name += "_v2"
    check(
        lambda x: builtin.rnn_v2(x, *settings, *listed, None),
        [signed(2, 2, STEPS, WIDTH)],
        stack.reference,
    )


def test_a_gru():
    w, u, biases = signed(3, SIZE, WIDTH), signed(3, SIZE, SIZE), signed(2, 3, SIZE)
    gates = RNNGateType.UPDATE, RNNGateType.RESET, RNNGateType.HIDDEN
    listed = [
        [
            (0, gate, side == 0, Weights(pair[side][i]))
            for side in (0, 1)
            for i, gate in enumerate(gates)
        ]
        for pair in ((w, u), biases)
    ]

    def step(x, hidden):
        given, carried = w @ x + biases[0], u @ hidden + biases[1]
        update, reset = sigmoid(given[:2] + carried[:2])
        return [(1 - update) * np.tanh(given[2] + reset * carried[2]) + update * hidden]

    def reference(x):
        y, last = unrolled(
            step, x.swapaxes(0, 1), [np.zeros((len(x), SIZE))], [STEPS] * len(x), False
        )
        return [y.swapaxes(0, 1), last[:, None]]

    settings = 1, SIZE, STEPS, RNNOperation.GRU, RNNInputMode.LINEAR, RNNDirection.UNIDIRECTION
    check(
        lambda x: builtin.rnn_v2(x, *settings, *listed, None), [signed(2, STEPS, WIDTH)], reference
    )


def test_bad_stacks_are_refused():
    stack, x = Stack(L.blstm), signed(1, STEPS, 1, WIDTH)
    with pytest.raises(
        ValueError, match=r"blstm: W_input of layer 0's weights.*\[4, 2\].*\[4, 3\]"
    ):
        build(stack.make, [x[..., :2]])
    with pytest.raises(RuntimeError, match="5 steps or fewer"):
        build(stack.make, [np.hstack([x, x])])
    with pytest.raises(RuntimeError, match=r"a state of the shape \[2, 1, 8\]"):
        build(stack.make, [x, x])
    stack.biases[1].pop()
    with pytest.raises(ValueError, match=r"\[2, 2, 2, 1\]"):
        build(stack.make, [x])


@pytest.mark.parametrize("length", [-1, STEPS + 1])
def test_a_length_out_of_range_raises_in_the_run(length):
    stack, fed = Stack(L.lstm_v2), [signed(1, 1, STEPS, WIDTH), np.int32([[length]])]
    with pytest.raises(IndexError, match="lstm_v2"):
        run(build(lambda x, lengths: stack.make(x, sequence_lengths=lengths), fed), fed)
