import itertools

import numpy as np
import pytest

from network_references import lstm_step, random, sigmoid, signed, unrolled
from ngraph_support import check
from oarlock import ngraph as ng

X, HIDDEN, CELL = signed(2, 3), signed(2, 4), signed(2, 4)


def test_rnn_cell_in_three_orders():
    w, r, b = signed(4, 3), signed(4, 4), signed(8)
    bias = b[:4] + b[4:]
    sums = X @ w.T + HIDDEN @ r.T + bias
    fed = [X, HIDDEN, w, r, bias]
    check(ng.rnn_cell, fed, 4, None, None, None, want=sigmoid(sums))
    check(ng.rnn_cell, fed, 4, ["relu"], [], [], 0.0, want=np.maximum(sums, 0))
    want = np.tanh(np.clip(sums, -0.5, 0.5))
    check(ng.rnn_cell, [X, w, r, HIDDEN], 4, b, ["tanh"], [], [], 0.5, want=want)


@pytest.mark.parametrize("resets_last", [False, True])
def test_gru_cell(resets_last):
    w, r, b = signed(3, 4, 3), signed(3, 4, 4), signed(3 + resets_last, 4)
    update, reset = (sigmoid(X @ w[i].T + HIDDEN @ r[i].T + b[i]) for i in range(2))
    carried = reset * (HIDDEN @ r[2].T + b[3]) if resets_last else (reset * HIDDEN) @ r[2].T
    want = (1 - update) * np.tanh(X @ w[2].T + carried + b[2]) + update * HIDDEN
    fed = [X, HIDDEN, np.vstack(w), np.vstack(r), b.ravel()]
    check(ng.gru_cell, fed, 4, linear_before_reset=resets_last, want=want)


def stepper(w, r, b, clip=np.inf):
    def step(x, hidden, cell):
        sums = np.clip(x @ w.T + hidden @ r.T + b, -clip, clip)
        forget, admit, candidate, emit = np.split(sums, 4, -1)
        return list(lstm_step(admit, forget, candidate, emit, cell))

    return step


def test_lstm_cell():
    weights = signed(16, 3), signed(16, 4), signed(16)
    check(ng.lstm_cell, [X, HIDDEN, CELL, *weights], 4, want=stepper(*weights)(X, HIDDEN, CELL))


@pytest.mark.parametrize("clip", [0, 0.7])
@pytest.mark.parametrize(
    ("direction", "sides"),
    [("forward", [False]), ("REVERSE", [True]), ("bidirectional", [False, True])],
)
def test_lstm_sequence(direction, sides, clip):
    x, states, lengths = signed(5, 2, 3), signed(2, len(sides), 2, 4), np.int32([3, 5])
    weights = [signed(len(sides), 16, *shape) for shape in ([3], [4], [])]
    runs = [
        unrolled(stepper(*(w[i] for w in weights), clip or np.inf), x, states[:, i], lengths, side)
        for i, side in enumerate(sides)
    ]
    want = [np.stack(parts, axis) for parts, axis in zip(zip(*runs), (1, 0, 0))]
    check(ng.lstm_sequence, [x, *states, lengths, *weights], 4, direction, clip=clip, want=want)


@pytest.mark.parametrize("merges", [False, True])
def test_ctc_greedy_decoder(merges):
    x, lengths, want = signed(12, 2, 3), [12, 7], np.full((2, 12, 1, 1), -1.0)
    for n, length in enumerate(lengths):
        best = x[:length, n].argmax(1)
        labels = [label for label, _ in itertools.groupby(best)] if merges else best
        labels = [label for label in labels if label != 2]
        want[n, : len(labels), 0, 0] = labels
    mask = np.float32(np.arange(12)[:, None] < lengths)
    check(ng.ctc_greedy_decoder, [x, mask], merges, want=want)


def test_gather_tree():
    ids, parents = (random.integers(0, most, (6, 2, 3), np.int32) for most in (5, 3))
    lengths, want = np.int32([6, 4]), np.full_like(ids, 4)
    for n, beam in np.ndindex(2, 3):
        path, at = [], beam
        for time in reversed(range(lengths[n])):
            path, at = [ids[time, n, at], *path], parents[time, n, at]
        path = list(itertools.takewhile(lambda token: token != 4, path))
        want[: len(path), n, beam] = path
    check(ng.gather_tree, [ids, parents, lengths, np.int32(4)], want=want)
