"""Each layer passes its arguments to its op. The OpTests hold the ops to their meanings."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fluid_support import random, start
from oarlock import fluid
from oarlock.fluid import layers, nets


class Ragged:
    def __init__(self, rows, *lengths):
        self.rows, self.lengths = np.asarray(rows), list(lengths)


def floats(*values):
    return np.array(values, "float32")


def ints(*values):
    return np.array(values, "int32")


A, B, SQUARE = random(2, 3), random(2, 3, seed=1), random(3, 3)
CUBE, IMAGE, VOLUME = random(2, 3, 4), random(2, 4, 6, 6), random(1, 2, 4, 4, 4)
PICKS, LABELS, ODDS = np.array([1, 0, 1]), np.array([[2], [0]]), floats([0.2], [0.7])
ROWS = random(5, 4)
WORDS, TAGS = Ragged(ROWS, 3, 2), Ragged([[0], [1], [1], [0], [1]], 3, 2)
BOXES = floats([0, 0, 2, 2], [1, 1, 3, 3], [0, 0, 4, 4])
REGIONS, INFO = Ragged(BOXES, 2, 1), floats([6, 6, 1], [6, 6, 1])
SCORES, VARIANCES = floats([[0, 0, 0], [0.9, 0.8, 0.7]]), np.full((3, 4), 0.1, "float32")
ZEROS = np.zeros((2, 18, 4, 4), "float32")

# The layer, its arguments, and the value or else the shape of its first result.
TABLE = [
    ("addcmul", (A, A, B, 2.0), A + 2 * A * B),
    ("addmm", (A, B, SQUARE, 2.0, 3.0), 3 * A + 2 * B @ SQUARE),
    ("bmm", (A[None], SQUARE[None]), (A @ SQUARE)[None]),
    ("bilinear_tensor_product", (A, B, 5), (2, 5)),
    ("clip_by_norm", (A, 0.5), A * 0.5 / np.linalg.norm(A)),
    ("cos_sim", (A, -2 * A), floats([-1], [-1])),
    ("cross", (A, B, 1), np.cross(A, B)),
    ("diag", (A[0],), np.diag(A[0])),
    ("diag_embed", (A[0], 1), np.diag(A[0], 1)),
    ("dist", (A, B, 1), abs(A - B).sum()[None]),
    ("dot", (A[0], B[0]), (A[0] @ B[0])[None]),
    ("eye", (2, 3), np.eye(2, 3)),
    ("fsp_matrix", (IMAGE, IMAGE), np.einsum("nahw,nbhw->nab", IMAGE, IMAGE) / 36),
    ("kron", (A, B), np.kron(A, B)),
    ("l2_normalize", (A, 1), A / np.linalg.norm(A, axis=1, keepdims=True)),
    ("logsumexp", (A, 1), np.log(np.exp(A).sum(1))),
    ("spectral_norm", (A, 0, 200), A / np.linalg.norm(A, 2)),
    ("t", (A,), A.T),
    ("trace", (SQUARE, 1), np.trace(SQUARE, 1)[None]),
    ("tril", (SQUARE, -1), np.tril(SQUARE, -1)),
    ("triu", (SQUARE, 1), np.triu(SQUARE, 1)),
    ("argmax", (A, 1), A.argmax(1)),
    ("argmin", (A,), A.argmin(0)),
    ("argsort", (A, 1, True), -np.sort(-A)),
    ("gather", (A, PICKS), A[PICKS]),
    ("gather_nd", (A, np.array([[1, 2]])), A[1, 2:]),
    ("index_sample", (A, LABELS), np.take_along_axis(A, LABELS, 1)),
    ("index_select", (A, PICKS, 1), A[:, PICKS]),
    ("multiplex", ([A, B], ints([1], [0])), np.stack([B[0], A[1]])),
    ("nonzero", (PICKS,), np.array([[0], [2]])),
    ("one_hot", (LABELS, 3), np.eye(3)[[2, 0]]),
    ("scatter", (A, ints(1), B[:1]), np.stack([A[0], B[0]])),
    ("scatter_nd", (ints([1], [1]), A, [2, 3]), np.stack([np.zeros(3), A.sum(0)])),
    ("scatter_nd_add", (A, ints([1], [0]), B), A + B[::-1]),
    ("shard_index", (LABELS, 4, 2, 1), np.array([[0], [-1]])),
    ("unique", (PICKS,), np.array([1, 0])),
    ("unique_with_counts", (PICKS,), np.array([1, 0])),
    ("where", (A > 0,), np.argwhere(A > 0)),
    ("expand", (A, [2, 1]), np.tile(A, (2, 1))),
    ("expand_as", (A[:1], A), A[[0, 0]]),
    ("flip", (A, [1]), A[:, ::-1]),
    ("masked_select", (A, A > 0), A[A > 0]),
    ("meshgrid", ([A[0], A[1, :2]],), np.tile(A[0][:, None], 2)),
    ("reverse", (A, 0), A[::-1]),
    ("roll", (A, 1, 1), np.roll(A, 1, 1)),
    ("strided_slice", (A, [1], [0], [3], [2]), A[:, ::2]),
    ("unstack", (A, 1), A[:, 0]),
    ("crop", (A, [1, 2], [1, 1]), A[1:, 1:]),
    ("crop_tensor", (A, [1, 2], [1, 1]), A[1:, 1:]),
    ("pad", (A, [0, 1, 2, 0], 7.0), np.pad(A, [(0, 1), (2, 0)], constant_values=7)),
    (
        "pad2d",
        (IMAGE, [1, 0, 0, 2], "edge"),
        np.pad(IMAGE, [(0, 0)] * 2 + [(1, 0), (0, 2)], "edge"),
    ),
    ("pad_constant_like", (SQUARE, A), np.pad(A, [(0, 1), (0, 0)])),
    ("clamp", (A, -0.1, 0.2), A.clip(-0.1, 0.2)),
    ("cumsum", (A, 1), A.cumsum(1)),
    ("allclose", (A, A + 1e-3, 0.0, 1e-2), np.array([True])),
    ("has_nan", (floats(1, np.nan),), np.array([True])),
    ("has_inf", (floats(1, np.nan),), np.array([False])),
    ("arange", (1, 7, 2), np.arange(1, 7, 2)),
    ("linspace", (0, 1, 3, "float32"), floats(0, 0.5, 1)),
    ("full_like", (A, 2), np.full((2, 3), 2)),
    ("randint", (3, 4, [2]), np.array([3, 3])),
    ("randn", ([2, 3],), (2, 3)),
    ("randperm", (4,), (4,)),
    ("random_crop", (CUBE, [2, 2]), (2, 2, 2)),
    ("sampling_id", (floats([0, 1], [1, 0]),), np.array([1, 0])),
    ("gaussian_random_batch_size_like", (A, [-1, 5]), (2, 5)),
    ("uniform_random_batch_size_like", (A, [-1, 5]), (2, 5)),
    ("bpr_loss", (A, LABELS), (2, 1)),
    ("center_loss", (A, LABELS, 3, 0.1, fluid.ParamAttr()), (2, 1)),
    ("dice_loss", (floats([0, 0, 1], [0.5, 0.5, 0]), LABELS, 0.0), floats(0.25)),
    ("huber_loss", (ODDS, ODDS + 3, 1.0), floats([2.5], [2.5])),
    ("kldiv_loss", (np.log(ODDS), ODDS, "sum"), floats(0)),
    ("label_smooth", (A, None, 0.3), A * 0.7 + 0.1),
    ("log_loss", (ODDS, floats([1], [0]), 0.0), -np.log(floats([0.2], [0.3]))),
    ("margin_rank_loss", (floats([1], [-1]), ODDS, ODDS * 0, 0.5), floats([0.3], [1.2])),
    ("npair_loss", (A, B, floats(0, 1)), (1,)),
    ("rank_loss", (ODDS * 0, ODDS, ODDS * 0), np.log1p(np.exp(ODDS))),
    ("sigmoid_focal_loss", (A, ints([1], [0]), ints(1)), (2, 3)),
    ("smooth_l1", (A, A + 2), floats([4.5], [4.5])),
    ("teacher_student_sigmoid_loss", (ODDS, ODDS), (2, 1)),
    ("hsigmoid", (A, LABELS, 4), (2, 1)),
    ("nce", (A, LABELS, 9), (2, 1)),
    ("sampled_softmax_with_cross_entropy", (random(2, 9), LABELS, 3), (2, 1)),
    ("auc", (floats([0.8, 0.2], [0.3, 0.7]), np.array([[0], [1]])), np.array([1.0])),
    ("mean_iou", (ints(0, 1, 1), ints(0, 1, 0), 2), floats(0.5)),
    ("add_position_encoding", (CUBE, 2.0, 0.0), 2 * CUBE),
    ("continuous_value_model", (ROWS, ROWS[:, :2], False), ROWS[:, 2:]),
    ("adaptive_pool2d", (IMAGE, 1, "avg"), IMAGE.mean((2, 3), keepdims=True)),
    ("adaptive_pool3d", (VOLUME, 1), VOLUME.max((2, 3, 4), keepdims=True)),
    ("affine_channel", (IMAGE, floats(2, 2, 2, 2), floats(1, 1, 1, 1)), 2 * IMAGE + 1),
    ("affine_grid", (A[None], [1, 1, 4, 5]), (1, 4, 5, 2)),
    ("grid_sampler", (IMAGE, -np.ones((2, 1, 1, 2), "float32")), IMAGE[:, :, :1, :1]),
    ("image_resize", (IMAGE, [2, 2]), IMAGE[:, :, ::5, ::5]),
    ("image_resize_short", (IMAGE[:, :, :3], 6), (2, 4, 6, 12)),
    ("resize_bilinear", (IMAGE, None, 2.0), (2, 4, 12, 12)),
    ("resize_nearest", (IMAGE, [2, 2]), IMAGE[:, :, ::5, ::5]),
    ("resize_trilinear", (VOLUME, [2, 2, 2]), VOLUME[:, :, ::3, ::3, ::3]),
    ("pixel_shuffle", (IMAGE, 2), (2, 1, 12, 12)),
    ("shuffle_channel", (IMAGE, 2), IMAGE[:, [0, 2, 1, 3]]),
    ("space_to_depth", (IMAGE, 2), (2, 16, 3, 3)),
    ("temporal_shift", (IMAGE, 2), IMAGE.shape),
    ("maxout", (IMAGE, 2), IMAGE.reshape(2, 2, 2, 6, 6).max(2)),
    ("lrn", (IMAGE, 3, 1.0, 0.0), IMAGE),
    ("inplace_abn", (IMAGE,), IMAGE.shape),
    ("unfold", (IMAGE, 3), (2, 36, 16)),
    ("deformable_conv", (IMAGE, ZEROS, ZEROS[:, :9], 5, 3), np.zeros((2, 5, 4, 4))),
    ("roi_align", (IMAGE, REGIONS, 2, 3), (3, 4, 2, 3)),
    ("roi_pool", (IMAGE, REGIONS, 2, 3), (3, 4, 2, 3)),
    ("prroi_pool", (IMAGE, REGIONS, 1.0, 2, 3), (3, 4, 2, 3)),
    ("psroi_pool", (IMAGE, REGIONS, 1, 1.0, 2, 2), (3, 1, 2, 2)),
    ("deformable_roi_pooling", (IMAGE, REGIONS, random(3, 2, 1, 1)), (3, 4, 1, 1)),
    (
        "roi_perspective_transform",
        (IMAGE, Ragged(floats([0, 0, 4, 0, 4, 4, 0, 4]), 1, 0), 2, 3),
        (1, 4, 2, 3),
    ),
    ("anchor_generator", (IMAGE, [8.0], [1.0, 2.0], [0.1] * 4, [2.0, 2.0]), (6, 6, 2, 4)),
    ("bipartite_match", (floats([0.1, 0.9], [0.8, 0.7]),), np.array([[1, 0]])),
    ("box_clip", (REGIONS, INFO - floats(3, 3, 0)), BOXES.clip(0, 2)),
    ("box_coder", (BOXES, VARIANCES, BOXES[:2]), (2, 3, 4)),
    ("box_decoder_and_assign", (BOXES, VARIANCES[0], random(3, 8), random(3, 2), 4.0), (3, 8)),
    ("density_prior_box", (IMAGE, IMAGE, [2], [2.0], [1.0]), (6, 6, 4, 4)),
    ("prior_box", (IMAGE, IMAGE, [2.0], [3.0]), (6, 6, 2, 4)),
    ("iou_similarity", (BOXES[:1], BOXES), floats([1, 1 / 7, 1 / 4])),
    ("polygon_box_transform", (IMAGE,), IMAGE.shape),
    ("target_assign", (Ragged(BOXES[:, None], 3), ints([2, -1])), floats([BOXES[2], [0] * 4])),
    ("yolo_box", (random(1, 7, 2, 2), ints([64, 64]), [9, 9], 2, 0.0, 32), (1, 4, 4)),
    (
        "yolov3_loss",
        (random(1, 7, 2, 2), floats([[0.5] * 4]), ints([1]), [9, 9], [0], 2, 0.7, 32),
        (1,),
    ),
    ("multiclass_nms", (BOXES[None], SCORES, 0.1, -1, -1, 0.1), floats([1, 0.9, *BOXES[0]])),
    ("matrix_nms", (BOXES[None], SCORES, 0.1, 0.85, -1, -1), floats([1, 0.9, *BOXES[0]])),
    ("locality_aware_nms", (BOXES[None], SCORES[:, 1:], 0.1, -1, -1, 0.9), (3, 6)),
    ("collect_fpn_proposals", ([REGIONS] * 2, [Ragged(SQUARE[:, :1], 2, 1)] * 2, 2, 3, 4), (4, 4)),
    ("distribute_fpn_proposals", (REGIONS, 2, 3, 3, 224), BOXES),
    (
        "generate_proposals",
        (
            floats([[[0.9]]]),
            ZEROS[:1, :4, :1, :1],
            INFO[:1],
            BOXES[None, None, 2:],
            VARIANCES[None, None, 2:],
        ),
        (1, 4),
    ),
    (
        "retinanet_detection_output",
        ([BOXES[None] * 0], [floats([[0.9], [0.8], [0.7]])], [BOXES], INFO[:1], 0.05, 9, 2, 0.9),
        (2, 6),
    ),
    ("detection_output", (BOXES[None] * 0, random(1, 3, 2), BOXES, VARIANCES), (3, 6)),
    ("multi_box_head", ([IMAGE] * 3, IMAGE, 300, 3, [[2.0]] * 3, 20, 90), (2, 432, 4)),
    (
        "ssd_loss",
        (random(2, 3, 4), random(2, 3, 2), REGIONS, Ragged(ints([1], [1], [1]), 2, 1), BOXES),
        (2, 1),
    ),
    ("im2sequence", (IMAGE, 3, 3), (8, 36)),
    ("lod_append", (WORDS, [0, 1, 2, 3, 4, 5]), ROWS),
    ("row_conv", (WORDS, 2), (5, 4)),
    ("sequence_concat", ([WORDS, WORDS],), ROWS[[0, 1, 2, 0, 1, 2, 3, 4, 3, 4]]),
    ("sequence_conv", (WORDS, 6), (5, 6)),
    ("sequence_enumerate", (TAGS, 2, 9), np.array([[0, 1], [1, 1], [1, 9], [0, 1], [1, 9]])),
    ("sequence_expand", (A, WORDS), A[[0, 0, 0, 1, 1]]),
    ("sequence_expand_as", (A, WORDS), A[[0, 0, 0, 1, 1]]),
    ("sequence_mask", (np.array([1, 2]),), np.array([[1, 0], [1, 1]])),
    ("sequence_pad", (WORDS, floats(0)), np.pad(ROWS, [(0, 1), (0, 0)]).reshape(2, 3, 4)),
    ("sequence_reshape", (WORDS, 2), ROWS.reshape(10, 2)),
    ("sequence_reverse", (WORDS,), ROWS[[2, 1, 0, 4, 3]]),
    (
        "sequence_scatter",
        (A, TAGS, Ragged(floats(*[[1]] * 5), 3, 2)),
        A + ints([1, 2, 0], [1, 1, 0]),
    ),
    ("sequence_slice", (WORDS, np.array([[1], [0]]), np.array([[2], [1]])), ROWS[1:4]),
    ("sequence_softmax", (Ragged(ODDS, 1, 1),), np.ones((2, 1))),
    ("sequence_unpad", (CUBE, np.array([1, 2])), CUBE.reshape(6, 4)[[0, 3, 4]]),
    ("chunk_eval", (TAGS, TAGS, "IOB", 1), floats(1)),
    ("ctc_greedy_decoder", (Ragged(np.eye(3, dtype="float32")[[1, 1, 0, 2]], 4), 0), np.c_[[1, 2]]),
    ("edit_distance", (TAGS, Ragged([[0], [1]], 1, 1), False), floats([2], [1])),
    ("warpctc", (WORDS, Ragged(ints([1], [2]), 1, 1)), (2, 1)),
    ("linear_chain_crf", (WORDS, TAGS), (2, 1)),
    ("dynamic_gru", (Ragged(random(5, 6), 3, 2), 2), (5, 2)),
    ("dynamic_lstm", (WORDS, 4), (5, 1)),
    ("dynamic_lstmp", (WORDS, 4, 3), (5, 3)),
    ("gru_unit", (A, ODDS, 3), (2, 1)),
    ("lstm_unit", (A, B, B), (2, 3)),
    ("lstm", (CUBE, random(2, 2, 5), random(2, 2, 5), 3, 5, 2), (2, 3, 5)),
    ("glu", (ROWS,), ROWS[:, :2] / (1 + np.exp(-ROWS[:, 2:]))),
    ("sequence_conv_pool", (WORDS, 6, 3), (2, 6)),
    ("scaled_dot_product_attention", (CUBE * 0, CUBE, CUBE), CUBE.mean(1)[:, None].repeat(3, 1)),
]


def fed(argument, feed):
    if isinstance(argument, list):
        return [fed(member, feed) for member in argument]
    name = f"x{len(feed)}"
    if isinstance(argument, np.ndarray):
        feed[name] = argument
        return fluid.data(name, argument.shape, argument.dtype)
    if isinstance(argument, Ragged):
        rows = argument.rows
        feed[name] = fluid.create_lod_tensor(rows, [argument.lengths], fluid.CPUPlace())
        return fluid.data(name, [None, *rows.shape[1:]], rows.dtype, lod_level=1)
    return argument


@pytest.mark.parametrize(("name", "arguments", "expected"), TABLE, ids=[row[0] for row in TABLE])
def test_the_layer(exe, name, arguments, expected):
    feed, layer = {}, getattr(layers, name, None) or getattr(nets, name)
    out = layer(*fed(list(arguments), feed))
    while isinstance(out, list | tuple):
        out = out[0]
    start(exe)
    found = np.array(exe.run(feed=feed, fetch_list=[out], return_numpy=False)[0])
    if isinstance(expected, tuple):
        assert found.shape == expected
        assert np.isfinite(found).all()
    else:
        assert found.shape == expected.shape
        assert_allclose(found, expected, 1e-4, 1e-6)
