"""Recipes for the ops on sequences, and for the losses over a few of many classes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from oarlock._check.recipes import Arguments, recipe
from oarlock.testing._draw import Draw

Sequences = tuple[NDArray[Any], list[list[int]]]


def _lengths(draw: Draw) -> list[int]:
    return draw.lengths(min(draw.shape(1)[0], 9))


def _others(draw: Draw, lengths: list[int]) -> list[int]:
    return draw.integers(len(lengths), 0, 3)


def _rows(draw: Draw, lengths: list[int], *row: int) -> Sequences:
    return draw.array((sum(lengths), *row)), [lengths]


def _ids(draw: Draw, lengths: list[int], count: int, dtype: Any = "int64") -> Sequences:
    return draw.array((sum(lengths), 1), 0, count - 1, dtype), [lengths]


def _weights(draw: Draw, *shape: int) -> NDArray[Any]:
    return draw.array(shape, -0.7, 0.7)


@recipe("lod_reset", "prim.with_lod")
def _new_lod(draw: Draw) -> Arguments:
    lengths = _lengths(draw)
    x, offsets = _rows(draw, lengths, 2), np.cumsum([0, *draw.lengths(sum(lengths))])
    if draw.op_type == "prim.with_lod":
        return {"X": x, "Offsets": [offsets]}
    return {"X": x, "Y": draw.attr("Y", None, offsets), "target_lod": offsets.tolist()}


@recipe("sequence_reverse", "sequence_softmax", "prim.lod_offsets")
def _column(draw: Draw) -> Arguments:
    return {"X": _rows(draw, _lengths(draw), 1)}


@recipe("sequence_concat", "sequence_expand", "sequence_expand_as")
def _two_lods(draw: Draw) -> Arguments:
    lengths = _lengths(draw)
    x, y = _rows(draw, lengths, 2), _rows(draw, _others(draw, lengths), 2)
    if draw.op_type == "sequence_concat":
        return {"X": [x, y]}
    by_row = draw.op_type == "sequence_expand_as" or draw.chance(0.5)
    return {"X": draw.array((len(lengths), 2)) if by_row else x, "Y": y}


@recipe("sequence_pad", "sequence_unpad", "sequence_slice", "sequence_reshape")
def _cuts(draw: Draw) -> Arguments:
    lengths = _lengths(draw)
    x, sizes = _rows(draw, lengths, 4), np.array([draw.integer(0, n) for n in lengths])
    recipes: dict[str, Arguments] = {
        "sequence_pad": {"X": x, "PadValue": draw.array((draw.choice((1, 4)),))},
        "sequence_unpad": {"X": draw.array((len(lengths), max(lengths), 2)), "Length": sizes},
        "sequence_slice": {"X": x, "Offset": (lengths - sizes) // 2, "Length": sizes},
        "sequence_reshape": {"X": x, "new_dim": draw.choice((1, 2, 4))},
    }
    return recipes[draw.op_type]


@recipe("sequence_mask")
def _mask(draw: Draw) -> Arguments:
    return {
        "X": draw.array(draw.shape(), 0, 6),
        "maxlen": draw.attr("maxlen", 4, -1),
        "out_dtype": draw.choice((0, 3, 5)),
    }


@recipe("sequence_conv", "row_conv")
def _context(draw: Draw) -> Arguments:
    width, size = draw.integer(1, 3), draw.integer(1, 3)
    x, start = _rows(draw, _lengths(draw), width), -draw.integer(0, size - 1)
    if draw.op_type == "row_conv":
        return {"X": x, "Filter": draw.array((size, width))}
    return {
        "X": x,
        "Filter": draw.array((size * width, 2)),
        "PaddingData": draw.array((size - 1, width)),
        "contextLength": size,
        "contextStart": start,
    }


@recipe("im2sequence")
def _patches(draw: Draw) -> Arguments:
    shape = draw.shape(4)
    return {"X": draw.array(shape), "kernels": [draw.integer(1, min(n, 3)) for n in shape[2:]]}


@recipe("segment_pool", "graph_send_recv", "prim.scatter_extremes")
def _segments(draw: Draw) -> Arguments:
    x = draw.array(draw.shape(2))
    ids, others = draw.array((2, len(x)), 0, len(x) - 1, "int64")
    recipes: dict[str, Arguments] = {
        "segment_pool": {"SegmentIds": np.sort(ids)},
        "graph_send_recv": {"Src_index": ids, "Dst_index": others},
        "prim.scatter_extremes": {"Index": ids, "height": len(x)},
    }
    return {"X": x} | recipes[draw.op_type]


@recipe("sequence_scatter", "fused_embedding_seq_pool")
def _by_id(draw: Draw) -> Arguments:
    lengths, count = _lengths(draw), draw.size()
    ids = _ids(draw, lengths, count)
    if draw.op_type == "fused_embedding_seq_pool":
        return {"W": draw.array((count, 3)), "Ids": ids}
    return {"X": draw.array((len(lengths), count)), "Ids": ids, "Updates": _rows(draw, lengths, 1)}


@recipe("lstm", "lstmp", "gru", "fusion_lstm", "fusion_gru")
def _layer(draw: Draw) -> Arguments:
    lengths, cells, is_lstm = _lengths(draw), draw.integer(1, 3), "lstm" in draw.op_type
    hidden = draw.integer(1, 3) if draw.op_type == "lstmp" else cells
    width = cells * (4 if is_lstm else 3)
    case: Arguments = {
        "Bias": _weights(draw, 1, width),
        "H0": draw.attr("H0", None, _weights(draw, len(lengths), hidden)),
    }
    if is_lstm:
        case["C0"] = draw.attr("C0", None, _weights(draw, len(lengths), cells))
        case["use_peepholes"] = draw.attr("use_peepholes", True, False)
        case["Bias"] = _weights(draw, 1, 7 * cells if case["use_peepholes"] else width)
    if draw.op_type == "lstmp":
        case["ProjWeight"] = _weights(draw, cells, hidden)
    weight = _weights(draw, hidden, width)
    if not draw.op_type.startswith("fusion"):
        return case | {"Input": _rows(draw, lengths, width), "Weight": weight}
    return case | {
        "X": _rows(draw, lengths, 2),
        "WeightX": _weights(draw, 2, width),
        "WeightH": weight,
    }


@recipe("rnn", "prim.rnn")
def _stack(draw: Draw) -> Arguments:
    steps, count, width = (min(size, 4) for size in draw.shape(3))
    mode = draw.attr("mode", "LSTM", "GRU", "RNN_TANH", "RNN_RELU")
    hidden, layers, sides = draw.integers(3, 1, 2)
    gates, cells = hidden * {"LSTM": 4, "GRU": 3}.get(mode, 1), layers * sides
    widths = [n for i in range(cells) for n in (width if i < sides else sides * hidden, hidden)]
    return {
        "Input": draw.array((steps, count, width)),
        "PreState": [_weights(draw, cells, count, hidden) for _ in range(1 + (mode == "LSTM"))],
        "WeightList": [_weights(draw, gates, n) for n in widths]
        + [_weights(draw, gates) for _ in widths],
        "SequenceLength": draw.attr(
            "SequenceLength", None, draw.array((count,), 0, steps, "int32")
        ),
        "mode": mode,
        "hidden_size": hidden,
        "num_layers": layers,
        "is_bidirec": sides == 2,
    }


@recipe("prim.lstm_steps")
def _lstm_steps(draw: Draw) -> Arguments:
    steps, count, size = (min(size, 4) for size in draw.shape(3))
    return {
        "X": draw.array((steps, count, 4 * size)),
        "Weight": _weights(draw, 4 * size, size),
        "H0": _weights(draw, count, size),
        "C0": _weights(draw, count, size),
        "Live": draw.array((steps, count), 0, 3, "int32") > 0,
    }


@recipe("warpctc", "linear_chain_crf", "crf_decoding", "viterbi_decode")
def _labelling(draw: Draw) -> Arguments:
    lengths, tags = _lengths(draw), draw.integer(2, 4)
    if draw.op_type == "warpctc":
        labels, lod = _ids(draw, _others(draw, lengths), tags - 1)
        return {"Logits": _rows(draw, lengths, tags), "Label": (labels + 1, lod), "blank": 0}
    padded = draw.array((len(lengths), max(lengths), tags))
    if draw.op_type == "viterbi_decode":
        return {
            "Input": padded,
            "Transition": _weights(draw, tags, tags),
            "Length": np.array(lengths),
        }
    case: Arguments = {"Transition": _weights(draw, tags + 2, tags)}
    # The loss is a difference of two sums of scores, which keeps no digits if they are huge.
    rows, padded = draw.array((sum(lengths), tags), -4, 4), draw.array(padded.shape, -4, 4)
    if draw.chance(0.5):
        return case | {"Emission": (rows, [lengths]), "Label": _ids(draw, lengths, tags)}
    labels = draw.array(padded.shape[:2], 0, tags - 1, "int64")
    return case | {"Emission": padded, "Label": labels, "Length": np.array(lengths)}


@recipe("sequence_erase", "sequence_enumerate", "ctc_align", "edit_distance", "chunk_eval")
def _tokens(draw: Draw) -> Arguments:
    lengths = _lengths(draw)
    x, y = (_ids(draw, lengths, 3, draw.dtype) for _ in range(2))
    recipes: dict[str, Arguments] = {
        "sequence_erase": {"X": x, "tokens": [1]},
        "sequence_enumerate": {"X": x, "win_size": draw.integer(1, 3)},
        "ctc_align": {"Input": x},
        "edit_distance": {"Hyps": x, "Refs": _ids(draw, _others(draw, lengths), 3)},
        "chunk_eval": {"Inference": x, "Label": y, "num_chunk_types": 2},
    }
    return recipes[draw.op_type]


@recipe("gather_tree")
def _tree(draw: Draw) -> Arguments:
    shape = draw.shape(3)
    return {"Ids": draw.array(shape), "Parents": draw.array(shape, 0, shape[2] - 1, "int64")}


@recipe("beam_search")
def _beams(draw: Draw) -> Arguments:
    lengths = _lengths(draw)
    rows = sum(lengths)
    return {
        "pre_ids": _ids(draw, lengths, 3)[0],
        "pre_scores": draw.array((rows, 1), -3, 0, "float32"),
        "scores": (draw.array((rows, 3), 0, 1, "float32"), [lengths, [1] * rows]),
        "level": 0,
        "beam_size": draw.integer(1, 3),
        "end_id": 0,
    }


@recipe("nce", "hierarchical_sigmoid")
def _few_classes(draw: Draw) -> Arguments:
    x, classes = draw.array(draw.shape(2)), draw.integer(2, 7)
    weight = _weights(draw, classes, x.shape[1])
    case: Arguments = {
        "Label": draw.array((len(x), 1), 0, classes - 1, "int64"),
        "Bias": draw.attr("Bias", None, _weights(draw, classes, 1)),
    }
    if draw.op_type == "hierarchical_sigmoid":
        return case | {"X": x, "W": weight, "num_classes": classes}
    chances = draw.array((classes,), 0.1, 1)
    return case | {
        "Input": x,
        "Weight": weight,
        "num_total_classes": classes,
        "CustomDistProbs": chances,
    }


@recipe("auc")
def _histograms(draw: Draw) -> Arguments:
    (rows,), steps = draw.shape(1), draw.attr("slide_steps", 1, 0, 2)
    state = np.zeros(8 * (steps + 1) + (steps > 0), "int64")
    return {
        "Predict": draw.array((rows, 2), 0, 1),
        "Label": draw.array((rows, 1), 0, 1, "int64"),
        "StatPos": state,
        "StatNeg": state,
        "num_thresholds": 7,
        "slide_steps": steps,
    }


@recipe("random_crop")
def _crop(draw: Draw) -> Arguments:
    shape = draw.shape()
    return {"X": draw.array(shape), "shape": [draw.integer(min(n, 1), n) for n in shape[-2:]]}
