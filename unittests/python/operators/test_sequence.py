import numpy as np

from op_support.sequences import split
from op_support.suite import FLOATS, Suite

suite = Suite(globals())
add, normal = suite.add, suite.normal

POOLS = {
    "AVERAGE": lambda rows: rows.mean(0),
    "SUM": lambda rows: rows.sum(0),
    "SQRT": lambda rows: rows.sum(0) / np.sqrt(len(rows)),
    "MAX": lambda rows: rows.max(0),
    "FIRST": lambda rows: rows[0],
    "LAST": lambda rows: rows[-1],
}


def pooled(x, pooltype, pad_value=0.0):
    pad = np.full(x[0].shape[1:], pad_value)
    out = np.stack([POOLS[pooltype](rows) if len(rows) else pad for rows in split(x)])
    return out, x[1][:-1]


for kind in POOLS:
    op, name, attrs = "sequence_pool", kind.lower(), {"pooltype": kind, "pad_value": -2.5}
    add(op, name, {"X": (suite.distinct(9, 5), [[0, 4, 1, 0, 4, 0]])}, pooled, attrs, dtypes=FLOATS)
    add(op, f"{name}_nested", {"X": (normal(7, 2, 3), [[1, 2], [3, 2, 2]])}, pooled, attrs)
    add(op, f"{name}_no_rows", {"X": (normal(0, 3), [[0, 0]])}, pooled, attrs)
    add(op, f"{name}_large", {"X": (normal(300, 129), [[3] * 100])}, pooled, attrs)
    x = np.array([[1, np.nan, -np.inf], [np.nan, 1, -np.inf], [2, 2, -np.inf]])
    add(op, f"{name}_special", {"X": (x, [[3]])}, pooled, attrs, grad=())


def encoded(x, alpha=1.0, beta=1.0):
    if isinstance(x, tuple):
        return np.concatenate([encoded(rows, alpha, beta) for rows in split(x)]), x[1]
    steps, half = x.shape[-2], x.shape[-1] // 2
    periods = np.geomspace(1, 1e4, half) if half > 1 else 1e4
    angles = np.arange(steps)[:, None] / periods
    return alpha * x + beta * np.hstack([np.sin(angles), np.cos(angles)])


op, attrs = "add_position_encoding", {"alpha": 0.6, "beta": -1.5}
add(op, "", {"X": normal(2, 5, 8)}, encoded, attrs, dtypes=FLOATS)
add(op, "narrow", {"X": normal(2, 5, 2)}, encoded)
add(op, "lod", {"X": (normal(7, 6), [[3, 0, 4]])}, encoded, attrs)
