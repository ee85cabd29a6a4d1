import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fluid_support import check_gradients, parameter, random, start
from oarlock import fluid
from oarlock.fluid import layers


def doubles(*shape, seed=0):
    return random(*shape, dtype="float64", seed=seed)


W = doubles(2, 2)


def stepped(rows, state):
    return [state := np.tanh(row + state @ W) for row in rows]


def sequences(rows, lengths):
    return fluid.create_lod_tensor(rows, [lengths], fluid.CPUPlace())


def test_static_rnn_steps_along_the_first_axis(exe):
    x, w, first = parameter("x", doubles(4, 3, 2)), parameter("w", W), parameter("h", doubles(3, 2))
    rnn = layers.StaticRNN()
    with rnn.step():
        row, state = rnn.step_input(x), rnn.memory(first)
        new = layers.tanh(row + state @ w)
        rnn.update_memory(state, new)
        rnn.step_output(new)
    out = rnn()
    check_gradients(exe, layers.reduce_sum(out * out), [{}])
    assert_allclose(exe.run(fetch_list=[out])[0], stepped(doubles(4, 3, 2), doubles(3, 2)))


@pytest.mark.parametrize("lengths", [[2, 4, 1], [3, 0, 3], [1, 1, 1]])
def test_dynamic_rnn_keeps_each_sequence_apart(exe, lengths):
    x = fluid.data("x", [None, 2], "float64", lod_level=1) * parameter("gain", np.ones(2))
    w, first, rnn = parameter("w", W), parameter("h", doubles(3, 2)), layers.DynamicRNN()
    with rnn.block():
        row, state = rnn.step_input(x), rnn.memory(first, need_reorder=True)
        new = layers.tanh(row + state @ w)
        rnn.update_memory(state, new)
        rnn.output(new)
    out, rows = rnn(), doubles(sum(lengths), 2)
    feed = {"x": sequences(rows, lengths)}
    check_gradients(exe, layers.reduce_sum(out * out), [feed])
    (found,) = exe.run(feed=feed, fetch_list=[out], return_numpy=False)
    parts = np.split(rows, np.cumsum(lengths)[:-1])
    assert_allclose(found, [h for part, h0 in zip(parts, doubles(3, 2)) for h in stepped(part, h0)])
    assert found.recursive_sequence_lengths() == [lengths]


def test_a_rank_table_puts_the_longest_first_and_keeps_ties_in_order(exe):
    x = fluid.data("x", [None, 1], "int64", lod_level=1)
    table = layers.lod_rank_table(x)
    fetches = [table, layers.reorder_lod_tensor_by_rank(x, table)]
    feed = {"x": sequences(np.arange(5)[:, None], [1, 3, 1])}
    ranks, moved = exe.run(feed=feed, fetch_list=fetches, return_numpy=False)
    assert_array_equal(ranks, [[1, 3], [0, 1], [2, 1]])
    assert np.ravel(moved).tolist() == [1, 2, 3, 0, 4]
    assert moved.recursive_sequence_lengths() == [[3, 1, 1]]


@pytest.mark.parametrize(("use_stack", "join"), [(False, np.concatenate), (True, np.stack)])
def test_an_array_becomes_a_tensor(exe, use_stack, join):
    w, array = parameter("w", W), layers.create_array("float64")
    for i, value in enumerate([w, w * w]):
        layers.array_write(value, layers.fill_constant([1], "int64", i), array)
    out, _ = layers.tensor_array_to_tensor(array, 1, use_stack=use_stack)
    check_gradients(exe, layers.reduce_sum(layers.sin(out)), [{}])
    assert_allclose(exe.run(fetch_list=[out])[0], join([W, W * W], 1))


@pytest.mark.parametrize("cell", [layers.GRUCell, layers.LSTMCell])
@pytest.mark.parametrize("is_reverse", [False, True])
def test_a_cell_ignores_the_padding(exe, cell, is_reverse):
    x, lengths = fluid.data("x", [None, None, 2], "float64"), fluid.data("n", [None], "int64")
    out, last = layers.rnn(cell(2, dtype="float64"), x, None, lengths, is_reverse=is_reverse)
    last = last[0] if isinstance(last, list | tuple) else last
    padded = {"x": doubles(2, 4, 2), "n": [4, 2]}
    check_gradients(exe, layers.reduce_sum(last * last), [padded])
    outs, lasts = exe.run(feed=padded, fetch_list=[out, last])
    alone = exe.run(feed={"x": padded["x"][1:, :2], "n": [2]}, fetch_list=[out, last])
    assert_allclose(outs[1:, :2], alone[0])
    assert_allclose(lasts[1:], alone[1])


class Markov(layers.RNNCell):
    """Its input is already the logits of the next token."""

    def call(self, inputs, states):
        return inputs, states


def test_a_beam_as_wide_as_all_paths_finds_the_likeliest(exe):
    logits = random(4, 4, seed=3)
    logits[:, 0] = -30  # So that no path ends early.
    table = parameter("table", logits)
    decoder = layers.BeamSearchDecoder(
        Markov(), 1, 0, 9, lambda ids: fluid.embedding(ids, [4, 4], param_attr=table.name)
    )
    paths, _ = layers.dynamic_decode(decoder, layers.zeros([1, 1], "float32"), max_step_num=2)
    start(exe)
    (found,) = exe.run(fetch_list=[paths])
    odds = logits - np.log(np.exp(logits).sum(1, keepdims=True))
    best = max(
        itertools.product(range(1, 4), repeat=found.shape[1]),
        key=lambda path: odds[(1, *path[:-1]), path].sum(),
    )
    assert found.shape[1] >= 2
    assert tuple(found[0, :, 0]) == best


def test_beam_search_decode_traces_each_beam_back(exe):
    steps = [
        ([[1]], [[0, 1], [0, 1]]),
        ([[2], [3]], [[0, 1], [0, 2]]),
        ([[4], [5]], [[0, 2], [0, 0, 2]]),
    ]
    ids, scores, feed = layers.create_array("int64"), layers.create_array("float32"), {}
    for i, (tokens, lod) in enumerate(steps):
        for array, dtype in ((ids, "int64"), (scores, "float32")):
            fed = fluid.data(f"{dtype}_{i}", [None, 1], dtype, lod_level=2)
            layers.array_write(fed, layers.fill_constant([1], "int64", i), array)
            feed[fed.name] = tensor = fluid.LoDTensor()
            tensor.set(np.array(tokens, dtype))
            tensor.set_lod(lod)
    sentences, _ = layers.beam_search_decode(ids, scores, 2, 0)
    (found,) = exe.run(feed=feed, fetch_list=[sentences], return_numpy=False)
    assert np.ravel(found).tolist() == [1, 3, 5, 1, 3, 4]
    assert found.recursive_sequence_lengths() == [[2], [3, 3]]


# After token t, t + 1 is likeliest, and after 3 the end, 0.
CHAIN = np.log(np.roll(np.eye(4, dtype="float32"), 1, 1) * 0.8 + [0.02, 0.04, 0.06, 0.08]).astype(
    "f"
)


def test_a_loop_of_lod_beam_searches_ends_when_all_beams_do(exe):
    table = parameter("table", CHAIN)
    step, limit = (layers.fill_constant([1], "int64", n) for n in (0, 8))
    ids = layers.array_write(fluid.data("ids", [None, 1], "int64", lod_level=2), step)
    scores = layers.array_write(fluid.data("scores", [None, 1], lod_level=2), step)
    states = layers.array_write(fluid.data("state", [None, 1]), step)
    going = layers.less_than(step, limit)
    with layers.While(going).block():
        last, score = layers.array_read(ids, step), layers.array_read(scores, step)
        state = layers.sequence_expand(layers.array_read(states, step), score)
        odds = layers.lod_reset(
            layers.embedding(last, [4, 4], param_attr=table.name) + state, score
        )
        best, tokens = layers.topk(odds, 3)
        totals = layers.elementwise_add(best, layers.reshape(score, [-1]), axis=0)
        chosen, totals = layers.beam_search(last, score, tokens, totals, 2, 0)
        layers.increment(step)
        for value, array in (
            (chosen, ids),
            (totals, scores),
            (state, states),
        ):
            layers.array_write(value, step, array)
        layers.logical_and(step < limit, layers.logical_not(layers.is_empty(chosen)), going)
    sentences, _ = layers.beam_search_decode(ids, scores, 2, 0)
    place, zeros = fluid.CPUPlace(), np.zeros((2, 1), "float32")
    feed = {
        "ids": fluid.create_lod_tensor(np.array([[1], [2]]), [[1, 1], [1, 1]], place),
        "scores": fluid.create_lod_tensor(zeros, [[1, 1], [1, 1]], place),
        "state": zeros,
    }
    start(exe)
    (found,) = exe.run(feed=feed, fetch_list=[sentences], return_numpy=False)
    sources, offsets = found.lod()
    beams = np.split(np.ravel(found), offsets[1:-1])
    assert [beams[first].tolist() for first in sources[:-1]] == [[1, 2, 3, 0], [2, 3, 0]]


def test_a_greedy_decoder_stops_each_row_at_its_end(exe):
    table = parameter("table", CHAIN)
    helper = layers.GreedyEmbeddingHelper(
        lambda ids: fluid.embedding(ids, [4, 4], param_attr=table.name),
        layers.assign(np.array([1, 2])),
        0,
    )
    out, _, lengths = layers.dynamic_decode(
        layers.BasicDecoder(Markov(), helper),
        layers.zeros([2, 1], "float32"),
        9,
        return_length=True,
    )
    start(exe)
    tokens, lengths = exe.run(fetch_list=[out.sample_ids, lengths])
    assert [row[:n].tolist() for row, n in zip(tokens, lengths)] == [[2, 3, 0], [3, 0]]


def test_a_static_input_follows_its_sequence(exe):
    x = fluid.data("x", [None, 2], "float64", lod_level=1)
    context = fluid.data("context", [None, 2], "float64", lod_level=1) * parameter("w", W[0])
    rnn = layers.DynamicRNN()
    with rnn.block():
        row, total = rnn.step_input(x), rnn.memory(shape=[2], dtype="float64")
        new = total + row * layers.sequence_pool(rnn.static_input(context), "sum")
        rnn.update_memory(total, new)
        rnn.output(new)
    out = layers.sequence_last_step(rnn())
    feed = {"x": sequences(np.ones((4, 2)), [1, 3]), "context": sequences(np.ones((7, 2)), [5, 2])}
    check_gradients(exe, layers.reduce_sum(out * out), [feed])
    assert_allclose(exe.run(feed=feed, fetch_list=[out])[0], [5 * W[0], 6 * W[0]])
