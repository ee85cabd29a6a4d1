import numpy as np

from op_support.arguments import ints, refusals
from op_support.sequences import lod_tensor
from op_support.suite import Suite

suite = Suite(globals())
ATTRS = {"level": 0, "beam_size": 2, "end_id": 0}
# The first source has two live prefixes, the second an ended and a live one, the third has ended.
LOD = [[2, 2, 1], [1] * 5]
LAST = {"pre_ids": ints(4, 5, 0, 6, 0)[:, None], "pre_scores": np.array([[-1, -2, -1.5, -1, -1]]).T}
SCORES = np.array([[-5, -3], [-2.5, -2.25], [0, 0], [-4, -1.25], [0, 0]])


def chosen(*ids):
    lod = [[2, 2, 1], [0, 2, 1, 1, 0]]
    return lambda *_: {
        "selected_ids": (ints(*ids)[:, None], lod),
        "selected_scores": (np.array([[-2.25, -2.5, -1.5, -1.25]]).T, lod),
        "parent_idx": np.array([1, 1, 2, 3], "int32"),
    }


inputs = LAST | {"ids": np.arange(10, 20).reshape(5, 2), "scores": (SCORES, LOD)}
suite.add("beam_search", "", inputs, chosen(13, 12, 0, 17), ATTRS)
inputs = LAST | {"scores": (np.exp(SCORES - LAST["pre_scores"]), LOD)}
suite.add("beam_search", "chances", inputs, chosen(1, 0, 0, 1), ATTRS | {"is_accumulated": False})

test_refusals = refusals(
    ("beam_search", "and a LoD", LAST | ATTRS | {"scores": SCORES}),
    (
        "beam_search",
        "level must be",
        LAST | ATTRS | {"scores": lod_tensor(SCORES, *LOD), "level": 2},
    ),
)
