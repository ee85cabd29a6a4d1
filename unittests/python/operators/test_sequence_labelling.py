"""The references try every path."""

import itertools

import numpy as np

import oarlock
from op_support.activations import softmax
from op_support.arguments import ints, refusals
from op_support.sequences import joined, lod_tensor, split
from op_support.suite import AS_GIVEN, Suite

suite = Suite(globals())
add, normal = suite.add, suite.normal


def paths(scores):
    return itertools.product(range(scores.shape[1]), repeat=len(scores))


def ctc_loss(logits, label, blank):
    chances = softmax(logits)
    total = sum(
        chances[range(len(path)), path].prod()
        for path in paths(logits)
        if [token for token, _ in itertools.groupby(path) if token != blank] == list(label.flat)
    )
    return [-np.log(total) if total else 0]


def ctc(logits, labels, frames=None, sizes=None, blank=0):
    if frames is None:
        pairs = zip(split(logits), split(labels))
    else:
        pairs = [(logits[:t, i], labels[i, :n]) for i, (t, n) in enumerate(zip(frames, sizes))]
    return {"Loss": np.array([ctc_loss(*pair, blank) for pair in pairs], float)}


labels = (ints(1, 1, 2, 2, 2, 1)[:, None], [[3, 0, 2, 1]])
add("warpctc", "", {"Logits": (normal(12, 3), [[5, 2, 2, 3]]), "Label": labels}, ctc)
PADDED = {"Logits": normal(4, 2, 3), "Label": ints(0, 1, 1, 7).reshape(2, 2)}
PADDED |= {"LogitsLength": ints(4, 3), "LabelLength": ints(2, 1)}
add("warpctc", "padded", PADDED, ctc, {"blank": 2})


def test_norm_by_times_divides_the_gradient_alone():
    loss = oarlock.ops.warpctc(**PADDED, blank=2)
    np.testing.assert_array_equal(oarlock.ops.warpctc(**PADDED, blank=2, norm_by_times=True), loss)
    given = PADDED | {"Loss": loss, "Loss@GRAD": np.ones((2, 1)), "blank": 2}
    plain, divided = (oarlock.ops.warpctc_grad(**given, norm_by_times=f) for f in (False, True))
    np.testing.assert_allclose(divided * [[4], [3]], plain, atol=1e-12)


def score(emissions, moves, path):
    steps = moves[2:][list(path[:-1]), list(path[1:])].sum()
    return moves[0, path[0]] + emissions[range(len(path)), path].sum() + steps + moves[1, path[-1]]


def cut(x, lengths):
    return split(x) if lengths is None else [rows[:n] for rows, n in zip(x, lengths)]


def crf(emissions, moves, labels, lengths=None):
    def loss(rows, label):
        scores = [score(rows, moves, path) for path in paths(rows)]
        return np.logaddexp.reduce(scores) - score(rows, moves, label.ravel())

    pairs = zip(cut(emissions, lengths), cut(labels, lengths))
    return {"LogLikelihood": np.array([[loss(*pair) if len(pair[0]) else 0] for pair in pairs])}


def best_path(rows, moves):
    return ints(*max(paths(rows), key=lambda path: path and score(rows, moves, path)))


def decoded(emissions, moves, labels=None):
    path, lod = joined([best_path(rows, moves)[:, None] for rows in split(emissions)])
    return path if labels is None else (path == labels[0]).astype("int64"), lod


LOD = [[3, 0, 1, 4]]
inputs = {"Emission": (normal(8, 3), LOD), "Transition": normal(5, 3)}
labelled = inputs | {"Label": (suite.indices(3, 8, 1), LOD)}
add("linear_chain_crf", "", labelled, crf)
add("crf_decoding", "", inputs, decoded)
add("crf_decoding", "labelled", labelled, decoded)
inputs = {"Emission": 30 * normal(2, 4, 3), "Transition": normal(5, 3)}
inputs |= {"Label": suite.indices(3, 2, 4), "Length": ints(4, 2)}
add("linear_chain_crf", "padded", inputs, crf, dtypes=("float64",), atol=1e-10, twice=False)


def viterbi(x, pairs, lengths, include_bos_eos_tag):
    moves = np.vstack([pairs[[-1, -2]] * include_bos_eos_tag, pairs])
    found = [best_path(rows, moves) for rows in cut(x, lengths)]
    return {
        "Scores": np.array([score(rows, moves, path) for rows, path in zip(x, found)]),
        "Path": np.stack([np.pad(path, (0, lengths.max() - len(path))) for path in found]),
    }


for flag in (False, True):
    inputs = {"Input": normal(3, 5, 4), "Transition": normal(4, 4), "Length": ints(4, 1, 3)}
    add("viterbi_decode", f"{flag}", inputs, viterbi, {"include_bos_eos_tag": flag})


def traced(ids, parents):
    out = np.empty_like(ids)
    for item, beam in np.ndindex(ids.shape[1:]):
        at = beam
        for t in range(len(ids))[::-1]:
            out[t, item, beam], at = ids[t, item, at], parents[t, item, at]
    return out


inputs = {"Ids": suite.indices(99, 4, 2, 3), "Parents": suite.indices(3, 4, 2, 3)}
add("gather_tree", "", inputs, traced, dtypes=AS_GIVEN)

rows, label = lod_tensor(normal(2, 3), [2]), lod_tensor([[3], [0]], [2])
test_refusals = refusals(
    ("warpctc", "[0, 3)", {"Logits": rows, "Label": label}),
    ("warpctc", "blank must be among", {"Logits": rows, "Label": label, "blank": 3}),
    ("linear_chain_crf", "but got", {"Emission": rows, "Transition": normal(5, 3), "Label": label}),
)
