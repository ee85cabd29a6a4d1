import numpy as np

from op_support.activations import softmax
from op_support.arguments import ints, refusals
from op_support.sequences import joined, split
from op_support.suite import Suite

suite = Suite(globals())
add, normal = suite.add, suite.normal
POOLS = {"SUM": np.sum, "MEAN": np.mean, "MAX": np.max, "MIN": np.min}


def pooled(x, ids, pooltype, height=None):
    groups = [x[ids == i] for i in range(height or ids.max() + 1)]
    return np.stack([POOLS[pooltype](rows, 0) if len(rows) else x[0] * 0 for rows in groups])


def received(x, sources, targets, pool_type):
    return pooled(x[sources], targets, pool_type, len(x))


for kind in POOLS:
    inputs = {"X": suite.distinct(6, 3), "SegmentIds": ints(0, 0, 2, 2, 2, 3)}
    add("segment_pool", kind, inputs, pooled, {"pooltype": kind})
    edges = {"Src_index": ints(0, 1, 3, 2, 1), "Dst_index": ints(3, 0, 3, 0, 1)}
    add(
        "graph_send_recv", kind, {"X": suite.distinct(4, 3), **edges}, received, {"pool_type": kind}
    )

add(
    "sequence_softmax",
    "",
    {"X": (normal(6, 1) + np.array([[500, 500, -500, -500, -500, 0]]).T, [[2, 0, 3, 1]])},
    lambda x: joined([softmax(rows, 0) for rows in split(x)]),
    dtypes=("float64",),
)


def scattered(x, ids, updates):
    out = x.copy()
    for row, columns, values in zip(out, split(ids), split(updates)):
        np.add.at(row, columns, values)
    return out


lod = [[3, 0, 1]]
inputs = {
    "X": normal(3, 4),
    "Ids": (ints(1, 3, 1, 0)[:, None], lod),
    "Updates": (normal(4, 1), lod),
}
add("sequence_scatter", "", inputs, scattered)


def embedded(table, ids, padding_idx=-1):
    table = table * (np.arange(len(table)) != padding_idx)[:, None]
    return np.stack([table[rows].sum(0).ravel() for rows in split(ids)])


inputs = {"W": normal(5, 3), "Ids": (suite.indices(5, 4, 2, 1), lod)}
add("fused_embedding_seq_pool", "", inputs, embedded, {"padding_idx": 2})
add("fused_embedding_seq_pool", "sparse", inputs, embedded, {"is_sparse": True})

test_refusals = refusals(
    ("segment_pool", "0 follows 1", {"X": np.ones(2), "SegmentIds": ints(1, 0)}),
    ("graph_send_recv", "[0, 2)", {"X": np.ones(2), "Src_index": ints(0), "Dst_index": ints(2)}),
)
