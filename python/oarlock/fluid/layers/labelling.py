"""Layers that label sequences, and score the labels."""

from collections.abc import Sequence
from typing import Any

from oarlock.errors import InvalidValueError
from oarlock.fluid._variable import Variable
from oarlock.fluid.layers._helper import Layer, apply, apply_all, simple
from oarlock.fluid.layers.arithmetic import topk
from oarlock.fluid.layers.manipulation import squeeze
from oarlock.fluid.param_attr import ParamLike, _to_attr


def linear_chain_crf(
    input: Variable, label: Variable, param_attr: ParamLike = None, length: Variable | None = None
) -> Variable:
    """The negative log-likelihood of each sequence's labels. Padded sequences need `length`."""
    layer = Layer("linear_chain_crf")
    tags = layer.size_of(input, -1)
    transition = layer.parameter(param_attr, [tags + 2, tags], input.dtype)
    inputs = {"Emission": input, "Transition": transition, "Label": label, "Length": length}
    return layer.call("linear_chain_crf", inputs)


def crf_decoding(
    input: Variable,
    param_attr: ParamLike,
    label: Variable | None = None,
    length: Variable | None = None,
) -> Variable:
    """The best tags under the transitions of that name; with `label`, whether each is right."""
    layer, name = Layer("crf_decoding"), _to_attr(param_attr).name
    if name is None:
        raise InvalidValueError("crf_decoding: param_attr must name linear_chain_crf's parameter")
    tags = layer.size_of(input, -1)
    transition = layer.parameter(param_attr, [tags + 2, tags], input.dtype)
    inputs = {"Emission": input, "Transition": transition, "Label": label, "Length": length}
    return layer.call("crf_decoding", inputs)


def warpctc(
    input: Variable,
    label: Variable,
    blank: int = 0,
    norm_by_times: bool = False,
    input_length: Variable | None = None,
    label_length: Variable | None = None,
) -> Variable:
    """The CTC loss of each sequence of logits. With lengths, they are [time, batch, classes]."""
    inputs = {
        "Logits": input,
        "Label": label,
        "LogitsLength": input_length,
        "LabelLength": label_length,
    }
    return apply("warpctc", inputs, blank=blank, norm_by_times=norm_by_times)


def ctc_greedy_decoder(
    input: Variable,
    blank: int,
    input_length: Variable | None = None,
    padding_value: int = 0,
    name: str | None = None,
) -> Any:
    """The best class of each step, without repeats and blanks; if padded, also the new lengths."""
    _, best = topk(input, 1)
    if input_length is None:
        return simple("ctc_align", best, name, blank=blank)
    inputs = {"Input": squeeze(best, [2]), "InputLength": input_length}
    outputs = ["Output", "OutputLength"]
    return apply_all("ctc_align", inputs, outputs, name, blank=blank, padding_value=padding_value)


def edit_distance(
    input: Variable,
    label: Variable,
    normalized: bool = True,
    ignored_tokens: Sequence[int] | None = None,
    input_length: Variable | None = None,
    label_length: Variable | None = None,
) -> tuple[Variable, ...]:
    """The Levenshtein distance of each pair of sequences, and their number."""
    if ignored_tokens:
        input, label = (simple("sequence_erase", x, tokens=ignored_tokens) for x in (input, label))
    inputs = {"Hyps": input, "Refs": label, "HypsLength": input_length, "RefsLength": label_length}
    return apply_all("edit_distance", inputs, ["Out", "SequenceNum"], normalized=normalized)


def chunk_eval(
    input: Variable,
    label: Variable,
    chunk_scheme: str,
    num_chunk_types: int,
    excluded_chunk_types: Sequence[int] | None = None,
    seq_length: Variable | None = None,
) -> tuple[Variable, ...]:
    """Precision, recall and F1, and the numbers of inferred, labelled and correct chunks."""
    return apply_all(
        "chunk_eval",
        {"Inference": input, "Label": label, "SeqLength": seq_length},
        ["Precision", "Recall", "F1-Score", "NumInferChunks", "NumLabelChunks", "NumCorrectChunks"],
        chunk_scheme=chunk_scheme,
        num_chunk_types=num_chunk_types,
        excluded_chunk_types=excluded_chunk_types,
    )
