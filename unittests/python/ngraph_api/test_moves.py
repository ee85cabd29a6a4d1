import itertools

import numpy as np
import pytest

from network_references import signed
from ngraph_support import check
from oarlock import ngraph as ng

X, ROW = signed(2, 6, 4), signed(6)


def test_shapes_and_ranges():
    check(ng.shape_of, [X], want=np.int64([2, 6, 4]))
    check(ng.shape_of, [X], "i32", want=np.int32([2, 6, 4]))
    check(ng.ops.range, np.int32([9, -2, -4]), want=np.int32([9, 5, 1]))
    check(ng.ops.range, np.float32([-1, 0.1, 0.5]), want=np.float32([-1, -0.5, 0]))


def test_reshape():
    check(ng.reshape, [X], [8, 6], want=X.reshape(8, 6))
    check(ng.reshape, [X], [8, 6], [2, 0, 1], want=X.transpose(2, 0, 1).reshape(8, 6))
    check(ng.reshape, [X, np.int32([0, -1, 3])], True, want=X.reshape(2, 8, 3))
    check(ng.transpose, [X], [1, 2, 0], want=X.transpose(1, 2, 0))
    check(ng.unsqueeze, [X], [0, 4], want=X[None, ..., None])
    check(ng.squeeze, [X[None, :, None]], [2], want=X[None])
    check(ng.squeeze, [X[None, :, None]], [], want=X)


def test_broadcasts():
    want = np.broadcast_to(ROW[:, None], X.shape)
    check(ng.broadcast, [ROW], X.shape, {0, 2}, want=want)
    check(ng.broadcast, [ROW], X.shape, [1], "EXPLICIT", want=want)
    check(ng.broadcast, [ROW[:, None]], X.shape, want=want)
    check(ng.broadcast, [ROW[:, None]], [2, 1, 4], broadcast_spec="BIDIRECTIONAL", want=want)
    check(ng.broadcast_to, [ROW], X.shape, 1, want=want)
    check(ng.broadcast_to, [ROW], [2, 6], want=np.stack([ROW, ROW]))
    check(ng.tile, [X], [2, 1, 1, 3], want=np.tile(X, [2, 1, 1, 3]))
    check(ng.tile, [X], [2], want=np.tile(X, 2))


def test_joining_and_splitting():
    check(lambda *x: ng.concat(x, -2), [X, X[:, :1]], want=np.hstack([X, X[:, :1]]))
    check(ng.split, [X], 1, 3, want=np.split(X, 3, 1))
    check(ng.variadic_split, [X], 1, [1, -1, 2], want=np.split(X, [1, 4], 1))


def test_slices():
    check(ng.slice, [X], [0, 1, 0], [1, 6, 3], [1, 2, 2], want=X[:1, 1::2, :3:2])
    want, part = X.copy(), signed(1, 3, 2)
    want[:1, 1::2, :3:2] = part
    check(ng.replace_slice, [X, part], [0, 1, 0], [1, 6, 3], [1, 2, 2], want=want)


@pytest.mark.parametrize(
    ("lists", "key"),
    [
        (([1, -2], [9, 0], [1, -2], [], []), np.s_[1:9, -2:0:-2]),
        (([1, 1], [1, 1], [1, -1], [1, 0], [1, 1]), np.s_[:, 1::-1]),
        (([0, 0, -1], [0, 0, 0], [1] * 3, [], [], [1], [0, 0, 1], [0, 1]), np.s_[None, ..., -1]),
    ],
)
def test_strided_slice(lists, key):
    check(ng.strided_slice, [X], *lists, want=X[key])


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
def test_pad(mode):
    check(ng.pad, [X], [0, 2, 1], [1, 0, 3], mode, want=np.pad(X, [(0, 1), (2, 0), (1, 3)], mode))


def test_pad_with_a_value_and_gaps():
    check(ng.pad, [ROW], [1], [-4], "constant", 7, want=np.float32([7, *ROW[:2]]))
    check(ng.pad, [ROW[:2]], 7, [1], None, [2], want=np.float32([7, ROW[0], 7, 7, ROW[1]]))


def test_reversal():
    for arguments in ([[0, 2]], [[0, 2], "index"], [[True, False, True], "mask"]):
        check(ng.reverse, [X], *arguments, want=X[::-1, :, ::-1])
    want = np.stack([X[0, [2, 1, 0, 3, 4, 5]], X[1, ::-1]])
    check(ng.reverse_sequence, [X, np.int32([3, 6])], 0, 1, want=want)
    check(ng.shuffle_channels, [X], 1, 2, want=X[:, [0, 3, 1, 4, 2, 5]])


@pytest.mark.parametrize("mode", [[], ["blocks_first"], ["DEPTH_FIRST"]])
def test_depth_and_space(mode):
    wide, deep = signed(2, 3, 4, 6), np.zeros((2, 12, 2, 3), np.float32)
    for channel, row, column in itertools.product(range(3), range(2), range(2)):
        block = row * 2 + column
        target = channel * 4 + block if "DEPTH_FIRST" in mode else block * 3 + channel
        deep[:, target] = wide[:, channel, row::2, column::2]
    check(ng.space_to_depth, [wide], *mode, 2, want=deep)
    check(ng.depth_to_space, [deep], *mode, np.float32(2), want=wide)


def test_batch_and_space():
    whole = np.pad(X, [(0, 0), (1, 2), (0, 0)])
    blocks = np.concatenate(
        [whole[:, row::3, column::2] for row in range(3) for column in range(2)]
    )
    check(ng.space_to_batch, [X], [1, 3, 2], [0, 1, 0], [0, 2, 0], want=blocks)
    check(ng.batch_to_space, [blocks], [1, 3, 2], [0, 1, 0], [0, 2, 0], want=X)


def test_gather_and_scatter():
    index, updates, want = np.int32([[5, 0], [2, 3]]), signed(2, 2, 2, 4), X.copy()
    check(ng.gather, [X, index], 1, want=X[:, index])
    want[:, index] = updates
    check(ng.scatter_update, [X, index, updates], 1, want=want)
    want, updates = X[0].copy(), signed(2, 2)
    want[index, [0, 1]] = updates
    check(ng.scatter_elements_update, [X[0], index, updates], 0, want=want)


def test_one_hot():
    index = np.int32([2, 0])
    check(ng.one_hot, [index], [3, 2], 0, want=np.eye(3, dtype=np.int32)[index].T)
    check(ng.one_hot, [index], 3, 5, -1, 0, want=np.int64([[-1, 5], [-1, -1], [5, -1]]))
    check(ng.one_hot, [index], 3, np.float32(1), 0, -1, want=np.eye(3)[index])


def test_searches():
    check(ng.non_zero, [np.maximum(X, 0)], want=np.stack(np.nonzero(X > 0)))
    x, bounds = np.float32([[-2, -1, 0], [1, 1.5, 3]]), np.float32([-1, 1, 2])
    check(ng.bucketize, [x, bounds], want=np.searchsorted(bounds, x))
    check(
        ng.bucketize, [x, bounds], "i32", False, want=np.int32(np.searchsorted(bounds, x, "right"))
    )


def test_embedding_bags():
    table, index, weights = X[0], np.int64([0, 5, 2, 2]), signed(4)
    rows = table[index] * weights[:, None]
    plain = np.stack([table[[0, 5, 2]].sum(0), 0 * table[0], table[2]])
    weighted = np.stack([rows[:3].sum(0), table[4], rows[3]])
    offsets, segments = np.int64([0, 3, 3]), np.int64([0, 0, 0, 2])
    check(ng.embedding_bag_offsets_sum, [table, index, offsets], want=plain)
    check(ng.embedding_bag_offsets_sum, [table, index, offsets], 4, weights, want=weighted)
    check(ng.embedding_segments_sum, [table, index, segments], want=plain)
    check(ng.embedding_segments_sum, [table, index, segments], 3, 4, weights, want=weighted)
    packed = [table, index.reshape(2, 2), weights.reshape(2, 2)]
    check(ng.embedding_bag_packed_sum, packed, want=rows[::2] + rows[1::2])
