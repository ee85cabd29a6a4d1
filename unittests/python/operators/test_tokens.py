import numpy as np

from op_support.arguments import ints, refusals
from op_support.suite import AS_GIVEN, Suite

suite = Suite(globals())


def add(op_type, name, inputs, expected, attrs=None):
    suite.add(op_type, name, inputs, lambda *_: expected, attrs, dtypes=AS_GIVEN)


def tokens(*sequences):
    return ints(*[token for sequence in sequences for token in sequence])[:, None], [
        [len(sequence) for sequence in sequences]
    ]


def floats(*values):
    return np.array(values, "float32")


X = tokens([0, 1, 1, 0, 1, 2], [], [0, 0])
add("sequence_erase", "", {"X": X}, tokens([1, 1, 1], [], []), {"tokens": [2, 0]})
add("ctc_align", "", {"Input": X}, tokens([1, 1, 2], [], []))
add("ctc_align", "unmerged", {"Input": X}, tokens([1, 1, 1, 2], [], []), {"merge_repeated": False})
add(
    "ctc_align",
    "padded",
    {"Input": ints(3, 3, 1, 3, 2, 1, 5, 5).reshape(2, 4), "InputLength": ints(4, 2)},
    {"Output": ints(3, 3, 9, 9, 2, 9, 9, 9).reshape(2, 4), "OutputLength": ints(2, 1)[:, None]},
    {"blank": 1, "padding_value": 9},
)

words = {"Hyps": tokens(b"kitten", b"", b"flaw"), "Refs": tokens(b"sitting", b"ab", b"lawn")}
add("edit_distance", "", words, {"Out": floats([3], [2], [2]), "SequenceNum": ints(3)})
add("edit_distance", "share", words, {"Out": floats([3 / 7], [1], [0.5])}, {"normalized": True})

# The truth has the chunks [0, 1] and [3] of type 0 and [4, 5] of type 1. The guess splits the last.
for scheme, truth, guess in (
    ("IOB", [0, 1, 4, 0, 2, 3], [0, 1, 4, 0, 2, 2]),
    ("IOE", [0, 1, 4, 1, 2, 3], [0, 1, 4, 1, 3, 3]),
    ("IOBES", [0, 2, 8, 3, 4, 6], [0, 2, 8, 3, 7, 7]),
):
    counts = {"NumInferChunks": ints(4), "NumLabelChunks": ints(3), "NumCorrectChunks": ints(2)}
    shares = {"Precision": floats(0.5), "Recall": floats(2 / 3), "F1-Score": floats(4 / 7)}
    inputs = {"Inference": tokens(guess), "Label": tokens(truth)}
    add(
        "chunk_eval",
        scheme,
        inputs,
        counts | shares,
        {"num_chunk_types": 2, "chunk_scheme": scheme},
    )

x = {"X": floats(3, np.nan, 3, 3, -1, np.nan)}
first_seen = {"Out": floats(3, np.nan, -1), "Index": ints(0, 1, 0, 0, 2, 1)}
add("unique", "", x, first_seen, {"dtype": 3})
add("unique_with_counts", "", x, first_seen | {"Count": ints(3, 2, 1)}, {"dtype": 3})
runs = {"Out": floats(3, np.nan, 3, -1, np.nan), "Index": ints(0, 1, 2, 2, 3, 4)}
add("unique_consecutive", "", x, runs | {"Counts": ints(1, 1, 2, 1, 1)})
x = suite.indices(2, 2, 9)
found = np.unique(x, True, True, True, axis=1)
expected = dict(zip(("Out", "Indices", "Index", "Counts"), found)) | {"Index": found[2].ravel()}
add("unique", "columns", {"X": x}, expected, {"dtype": 3, "axis": [1], "is_sorted": True})

labels = {"Inference": ints(5)[None], "Label": ints(0)[None], "num_chunk_types": 2}
test_refusals = refusals(
    ("ctc_align", "from 0 to 1", {"Input": ints(1)[None], "InputLength": ints(2)}),
    ("chunk_eval", "[0, 5)", labels | {"SeqLength": ints(1)}),
)
