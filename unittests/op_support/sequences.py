"""Sequences, as OpTest's (rows, lengths) and as lists."""

import numpy as np

from oarlock import fluid


def split(x):
    rows, lod = x
    return np.split(rows, np.cumsum(lod[-1])[:-1])


def joined(sequences, outer=()):
    return np.concatenate(sequences), [*outer, [len(rows) for rows in sequences]]


def lod_tensor(rows, *lod):
    return fluid.create_lod_tensor(np.asarray(rows), list(lod), fluid.CPUPlace())
