import numpy as np

import oarlock
from op_support.activations import sigmoid
from op_support.arguments import ints, named, refusals
from op_support.sequences import joined, lod_tensor, split
from op_support.suite import Suite

suite = Suite(globals())
add = suite.add
LOD = [[2, 0, 3]]


def small(*shape):
    return suite.normal(*shape) / 2


def unrolled(x, states, step, reverse):
    """One sequence after another. Returns each state's rows."""
    results = [[] for _ in states]
    for i, rows in enumerate(split(x)):
        now = [state[i] for state in states]
        outs = [np.empty((len(rows), len(state))) for state in now]
        for t in range(len(rows))[:: -1 if reverse else 1]:
            now = step(rows[t], *now)
            for out, state in zip(outs, now):
                out[t] = state
        for result, out in zip(results, outs):
            result.append(out)
    return map(joined, results)


def lstm(x, h0, c0, weight, bias, projection=None, is_reverse=False, cell_clip=np.inf):
    bias, peepholes = np.split(np.pad(bias[0], (0, 14 - bias.size)), [8])
    to_input, to_forget, to_output = peepholes.reshape(3, 2)

    def step(row, h, c):
        candidate, i, f, o = (row + h @ weight + bias).reshape(4, 2)
        c = sigmoid(i + to_input * c) * np.tanh(candidate) + sigmoid(f + to_forget * c) * c
        c = c.clip(-cell_clip, cell_clip)
        h = sigmoid(o + to_output * c) * np.tanh(c)
        return h if projection is None else np.tanh(h @ projection), c

    slots = ("Hidden" if projection is None else "Projection", "Cell")
    return dict(zip(slots, unrolled(x, [h0, c0], step, is_reverse)))


def gru(x, h0, weight, bias, is_reverse=False, origin_mode=False):
    gates, candidate = weight.ravel()[:8].reshape(2, 4), weight.ravel()[8:].reshape(2, 2)

    def step(row, h):
        row = row + bias[0]
        update, reset = sigmoid(row[:4] + h @ gates).reshape(2, 2)
        fresh = np.tanh(row[4:] + (reset * h) @ candidate)
        kept = update if origin_mode else 1 - update
        return [kept * h + (1 - kept) * fresh]

    return {"Hidden": next(unrolled(x, [h0], step, is_reverse))}


def fused(layer):
    return lambda x, weight, *rest, **attrs: layer((x[0] @ weight, x[1]), *rest, **attrs)


for flag in (False, True):
    states = {"H0": small(3, 2), "C0": small(3, 2)}
    bias = {"Bias": small(1, 14 if flag else 8)}
    attrs = {"is_reverse": flag, "use_peepholes": flag}
    inputs = {"Input": (small(5, 8), LOD), **states, "Weight": small(2, 8), **bias}
    add("lstm", f"{flag}", inputs, lstm, attrs, of=["Hidden", "Cell"])
    inputs = inputs | {"H0": small(3, 3), "Weight": small(3, 8), "ProjWeight": small(2, 3)}
    add("lstmp", f"{flag}", inputs, lstm, attrs | {"cell_clip": 0.3})
    inputs = {"Input": (small(5, 6), LOD), "H0": small(3, 2), "Weight": small(2, 6)}
    attrs = {"is_reverse": flag, "origin_mode": flag}
    add("gru", f"{flag}", inputs | {"Bias": small(1, 6)}, gru, attrs)

x, h0 = (small(5, 3), LOD), small(3, 2)
inputs = {"X": x, "WeightX": small(3, 8), "H0": h0, "C0": small(3, 2), "WeightH": small(2, 8)}
add("fusion_lstm", "", inputs | {"Bias": small(1, 14)}, fused(lstm))
inputs = {"X": x, "WeightX": small(3, 6), "H0": h0, "WeightH": small(2, 6), "Bias": small(1, 6)}
add("fusion_gru", "", inputs, fused(gru))


def stack_step(mode, now, past, states):
    if mode == "LSTM":
        i, f, g, o = np.split(now + past, 4)
        cell = sigmoid(f) * states[1] + sigmoid(i) * np.tanh(g)
        return [sigmoid(o) * np.tanh(cell), cell]
    if mode == "GRU":
        reset, update = np.split(sigmoid(now + past)[:4], 2)
        return [(1 - update) * np.tanh(now[4:] + reset * past[4:]) + update * states[0]]
    return [np.tanh(now + past) if mode == "RNN_TANH" else np.maximum(now + past, 0)]


def stack(x, first, weights, lengths, mode, num_layers, is_bidirec):
    sides, last = 1 + is_bidirec, [state.copy() for state in first]
    for layer in range(num_layers):
        out = np.zeros((*x.shape[:2], sides, 2))
        for side, item in np.ndindex(sides, len(lengths)):
            cell = layer * sides + side
            (w, u), (b, c) = weights[2 * cell :][:2], weights[len(weights) // 2 + 2 * cell :][:2]
            states = [state[cell, item] for state in first]
            for t in range(lengths[item])[:: 1 - 2 * side]:
                states = stack_step(mode, w @ x[t, item] + b, u @ states[0] + c, states)
                out[t, item, side] = states[0]
            for final, state in zip(last, states):
                final[cell, item] = state
        x = out.reshape(*x.shape[:2], -1)
    return {"Out": x, "State": named("last", last)}


def stack_case(mode, layers, sides):
    gates, cells = {"LSTM": 8, "GRU": 6}.get(mode, 2), layers * sides
    widths = [w for cell in range(cells) for w in (3 if cell < sides else 2 * sides, 2)]
    weights = [small(gates, w) for w in widths] + [small(gates) for _ in widths]
    inputs = {
        "Input": small(3, 2, 3),
        "PreState": named("first", [small(cells, 2, 2) for _ in range(1 + (mode == "LSTM"))]),
        "WeightList": named("w", weights),
        "SequenceLength": ints(3, 2),
    }
    return inputs, {"mode": mode, "num_layers": layers, "is_bidirec": sides == 2, "hidden_size": 2}


for case in (("LSTM", 1, 2), ("GRU", 2, 1), ("RNN_TANH", 2, 2), ("RNN_RELU", 1, 1)):
    inputs, attrs = stack_case(*case)
    add("rnn", case[0], inputs, stack, attrs, of=["Out", "last0"])

inputs, attrs = stack_case("RNN_TANH", 2, 1)
ARGUMENTS = attrs | {
    slot: [value for _, value in given] if isinstance(given, list) else given
    for slot, given in inputs.items()
}


def test_dropout_acts_between_layers_in_training_alone():
    def run(**attrs):
        return oarlock.ops.rnn(**ARGUMENTS, **attrs)

    plain, dropped = run(), run(dropout_prob=0.5, seed=3)
    np.testing.assert_array_equal(run(dropout_prob=0.5, is_test=True).Out, plain.Out)
    np.testing.assert_array_equal(run(dropout_prob=0.5, seed=3).Out, dropped.Out)
    np.testing.assert_array_equal(dropped.State[0][0], plain.State[0][0])
    assert not np.allclose(dropped.Out, plain.Out)


rows = lod_tensor(small(5, 6), *LOD)
test_refusals = refusals(
    ("rnn", "must list 12 tensors", ARGUMENTS | {"num_layers": 3}),
    ("rnn", "[0, 4)", ARGUMENTS | {"SequenceLength": ints(4, 1)}),
    ("gru", "H0 must have shape [3, 2]", {"Input": rows, "Weight": small(2, 6), "H0": small(2, 2)}),
)
