"""Decoders, which feed a cell with what it has given so far."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from oarlock._dtypes import VarType
from oarlock.fluid._variable import Variable
from oarlock.fluid.layers import _blocks
from oarlock.fluid.layers._helper import apply_all, simple
from oarlock.fluid.layers._nested import leaves, map_nested
from oarlock.fluid.layers.activation import log_softmax, softmax
from oarlock.fluid.layers.arithmetic import (
    cumsum,
    increment,
    logical_and,
    logical_not,
    logical_or,
    reduce_all,
    topk,
)
from oarlock.fluid.layers.cells import RNNCell, _chosen, _swapped
from oarlock.fluid.layers.control_flow import (
    While,
    array_write,
    create_array,
    tensor_array_to_tensor,
)
from oarlock.fluid.layers.indexing import argmax, gather, gather_tree
from oarlock.fluid.layers.manipulation import expand, reshape, shape, unsqueeze
from oarlock.fluid.layers.random import sampling_id
from oarlock.fluid.layers.tensor import assign, fill_constant_batch_size_like, zeros, zeros_like

_Function: TypeAlias = Callable[[Variable], Variable]
# The log of a chance that no real path has. It is finite, so that sums of it still order paths.
_IMPOSSIBLE = -1e9


class Decoder(abc.ABC):
    # Whether `finished` follows a beam as beams change places, and not a fixed row.
    tracks_own_finished = False

    @abc.abstractmethod
    def initialize(self, inits: Any) -> tuple[Any, Any, Variable]:
        """The first inputs, states and `finished`."""

    @abc.abstractmethod
    def step(self, time: Variable, inputs: Any, states: Any, **kwargs: Any) -> tuple[Any, ...]:
        """The outputs, and the next states, inputs and `finished`."""

    def finalize(
        self, outputs: Any, final_states: Any, sequence_lengths: Variable
    ) -> tuple[Any, Any]:
        """The results, from the outputs of all steps."""
        return outputs, final_states


class BeamSearchDecoder(Decoder):
    """Keeps the beam_size likeliest sequences. Its result is their ids, the best beam first."""

    class OutputWrapper(NamedTuple):
        scores: Variable
        predicted_ids: Variable
        parent_ids: Variable

    class StateWrapper(NamedTuple):
        cell_states: Any
        log_probs: Variable
        finished: Variable
        lengths: Variable

    tracks_own_finished = True

    def __init__(
        self,
        cell: RNNCell,
        start_token: int,
        end_token: int,
        beam_size: int,
        embedding_fn: _Function | None = None,
        output_fn: _Function | None = None,
    ) -> None:
        self.cell, self.beam_size = cell, beam_size
        self.start_token, self.end_token = start_token, end_token
        self.embedding_fn, self.output_fn = embedding_fn, output_fn

    @staticmethod
    def tile_beam_merge_with_batch(x: Variable, beam_size: int) -> Variable:
        """Each row of x, beam_size times."""
        return _merged(_tiled(x, beam_size))

    def _by_beam(self, x: Variable) -> Variable:
        rest = [shape(x)[axis] if size < 0 else size for axis, size in enumerate(x.shape) if axis]
        return reshape(x, [-1, self.beam_size, *rest])

    def _embedded(self, ids: Variable) -> Variable:
        return self.embedding_fn(ids) if self.embedding_fn else ids

    def initialize(self, inits: Any) -> tuple[Any, Any, Variable]:
        def each(value: float, dtype: str) -> Variable:
            return fill_constant_batch_size_like(
                leaves(inits)[0], [-1, self.beam_size], dtype, value
            )

        # All beams start alike, so only the first may go on.
        log_probs = each(0, "float32") + np.where(np.arange(self.beam_size), _IMPOSSIBLE, 0)
        tiled = map_nested(lambda state: _tiled(state, self.beam_size), inits)
        log_probs = log_probs.astype(leaves(inits)[0].dtype)
        states = self.StateWrapper(tiled, log_probs, each(False, "bool"), each(0, "int64"))
        return self._embedded(each(self.start_token, "int64")), states, states.finished

    def step(self, time: Variable, inputs: Any, states: Any, **kwargs: Any) -> tuple[Any, ...]:
        merged = map_nested(_merged, [inputs, states.cell_states])
        outputs, cell_states = self.cell(*merged, **kwargs)
        logits = self._by_beam(outputs)
        logits = self.output_fn(logits) if self.output_fn else logits
        words = logits.shape[-1]
        only_end = np.where(np.arange(words) == self.end_token, 0, _IMPOSSIBLE)
        ended = assign(only_end.reshape(1, 1, words)).astype(logits.dtype)
        totals = _chosen(states.finished, ended, log_softmax(logits)) + unsqueeze(
            states.log_probs, [2]
        )
        scores, best = topk(reshape(totals, [-1, self.beam_size * words]), self.beam_size)
        parents, ids = best // words, best % words
        sizes = fill_constant_batch_size_like(best, [-1, 1], "int64", self.beam_size)
        rows = _merged(parents + cumsum(sizes, 0, exclusive=True))

        def inherited(x: Variable) -> Variable:
            return self._by_beam(gather(x, rows))

        had_ended = inherited(_merged(states.finished))
        following = self.StateWrapper(
            map_nested(inherited, cell_states),
            scores,
            logical_or(had_ended, ids == self.end_token),
            inherited(_merged(states.lengths)) + logical_not(had_ended).astype("int64"),
        )
        chosen = self.OutputWrapper(scores, ids, parents)
        return chosen, following, self._embedded(ids), following.finished

    def finalize(
        self, outputs: Any, final_states: Any, sequence_lengths: Variable
    ) -> tuple[Any, Any]:
        return gather_tree(outputs.predicted_ids, outputs.parent_ids), final_states


def _tiled(x: Variable, count: int) -> Variable:
    return expand(unsqueeze(x, [1]), [1, count] + [1] * (len(x.shape) - 1))


def _merged(x: Variable) -> Variable:
    return simple("flatten_contiguous_range", x, start_axis=0, stop_axis=1)


class DecodeHelper(abc.ABC):
    """Tells a BasicDecoder what to feed its cell."""

    @abc.abstractmethod
    def initialize(self) -> tuple[Any, Variable]:
        """The first inputs and `finished`."""

    def sample(self, time: Variable, outputs: Variable, states: Any) -> Variable:
        return argmax(outputs, -1)

    @abc.abstractmethod
    def next_inputs(
        self, time: Variable, outputs: Variable, states: Any, sample_ids: Variable
    ) -> tuple[Variable, Any, Any]:
        """`finished`, and the next inputs and states."""


class TrainingHelper(DecodeHelper):
    """Feeds the given inputs, whatever the cell says."""

    def __init__(self, inputs: Any, sequence_length: Variable, time_major: bool = False) -> None:
        self.inputs = inputs if time_major else map_nested(_swapped, inputs)
        self.sequence_length = sequence_length

    def initialize(self) -> tuple[Any, Variable]:
        return map_nested(lambda x: x[0], self.inputs), self.sequence_length == 0

    def next_inputs(
        self, time: Variable, outputs: Variable, states: Any, sample_ids: Variable
    ) -> tuple[Variable, Any, Any]:
        # The last step has no next input, so it gets the first again.
        index = (time + 1) % shape(leaves(self.inputs)[0])[0]
        return self.sequence_length <= time + 1, map_nested(lambda x: x[index], self.inputs), states


class GreedyEmbeddingHelper(DecodeHelper):
    """Feeds the embedding of the likeliest word."""

    def __init__(self, embedding_fn: _Function, start_tokens: Variable, end_token: int) -> None:
        self.embedding_fn, self.start_tokens, self.end_token = embedding_fn, start_tokens, end_token

    def initialize(self) -> tuple[Any, Variable]:
        finished = fill_constant_batch_size_like(self.start_tokens, [-1], "bool", False)
        return self.embedding_fn(self.start_tokens), finished

    def next_inputs(
        self, time: Variable, outputs: Variable, states: Any, sample_ids: Variable
    ) -> tuple[Variable, Any, Any]:
        return sample_ids == self.end_token, self.embedding_fn(sample_ids), states


class SampleEmbeddingHelper(GreedyEmbeddingHelper):
    """Feeds the embedding of a word that is drawn by its chance."""

    def __init__(
        self,
        embedding_fn: _Function,
        start_tokens: Variable,
        end_token: int,
        softmax_temperature: float | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(embedding_fn, start_tokens, end_token)
        self.softmax_temperature, self.seed = softmax_temperature or 1.0, seed or 0

    def sample(self, time: Variable, outputs: Variable, states: Any) -> Variable:
        chances = softmax(outputs / self.softmax_temperature)
        return sampling_id(chances, seed=self.seed, dtype="int64")


class BasicDecoder(Decoder):
    """Follows one sequence for each sample, as its helper chooses."""

    class OutputWrapper(NamedTuple):
        cell_outputs: Variable
        sample_ids: Variable

    def __init__(
        self, cell: RNNCell, helper: DecodeHelper, output_fn: _Function | None = None
    ) -> None:
        self.cell, self.helper, self.output_fn = cell, helper, output_fn

    def initialize(self, inits: Any) -> tuple[Any, Any, Variable]:
        inputs, finished = self.helper.initialize()
        return inputs, inits, finished

    def step(self, time: Variable, inputs: Any, states: Any, **kwargs: Any) -> tuple[Any, ...]:
        outputs, states = self.cell(inputs, states, **kwargs)
        outputs = self.output_fn(outputs) if self.output_fn else outputs
        ids = self.helper.sample(time, outputs, states)
        finished, inputs, states = self.helper.next_inputs(time, outputs, states, ids)
        return self.OutputWrapper(outputs, ids), states, inputs, finished


def dynamic_decode(
    decoder: Decoder,
    inits: Any = None,
    max_step_num: int | None = None,
    output_time_major: bool = False,
    impute_finished: bool = False,
    is_test: bool = False,
    return_length: bool = False,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Steps until all have finished, or through step number max_step_num, counted from 0.

    Returns the outputs and the last states, and with return_length the lengths.
    """
    inputs, states, finished = _blocks.copied("dynamic_decode", list(decoder.initialize(inits)))
    time, lengths = zeros([1], VarType.INT64), zeros_like(finished.astype("int64"))
    going, program = logical_not(reduce_all(finished)), time.block.program

    def collect(output: Variable) -> Variable:
        with program._building_in(time.block):
            array = create_array(output.dtype)
        return array_write(output, time, array)

    with While(going, is_test).block():
        outputs, next_states, next_inputs, ended = decoder.step(time, inputs, states, **kwargs)
        arrays = map_nested(collect, outputs)
        next_lengths = lengths + logical_not(finished).astype("int64")
        if decoder.tracks_own_finished:
            next_lengths = getattr(next_states, "lengths", next_lengths)
        else:
            ended = logical_or(finished, ended)
            if impute_finished:
                next_states = map_nested(
                    lambda *pair: _chosen(finished, *pair), states, next_states
                )
        _blocks.write_back(
            "dynamic_decode",
            [inputs, states, finished, lengths],
            [next_inputs, next_states, ended, next_lengths],
        )
        increment(time)
        logical_not(reduce_all(finished), going)
        if max_step_num is not None:
            logical_and(going, time <= max_step_num, going)

    stacked = map_nested(lambda array: tensor_array_to_tensor(array, 0, use_stack=True)[0], arrays)
    results, states = decoder.finalize(stacked, states, lengths)
    results = results if output_time_major else map_nested(_swapped, results)
    return (results, states, lengths) if return_length else (results, states)


def beam_search(
    pre_ids: Variable,
    pre_scores: Variable,
    ids: Variable | None,
    scores: Variable,
    beam_size: int,
    end_id: int,
    level: int = 0,
    is_accumulated: bool = True,
    name: str | None = None,
    return_parent_idx: bool = False,
) -> tuple[Variable, ...]:
    """One step of a search over LoD: the ids and scores of the best candidates of each source."""
    inputs = {"pre_ids": pre_ids, "pre_scores": pre_scores, "ids": ids, "scores": scores}
    attrs = {"level": level, "beam_size": beam_size, "end_id": end_id}
    outputs = ["selected_ids", "selected_scores"] + ["parent_idx"] * return_parent_idx
    return apply_all("beam_search", inputs, outputs, name, is_accumulated=is_accumulated, **attrs)


def beam_search_decode(
    ids: Variable, scores: Variable, beam_size: int, end_id: int, name: str | None = None
) -> tuple[Variable, ...]:
    """The sentences and their scores, from arrays of what beam_search chose at each step."""
    inputs, outputs = {"Ids": ids, "Scores": scores}, ["SentenceIds", "SentenceScores"]
    return apply_all(
        "beam_search_decode", inputs, outputs, name, beam_size=beam_size, end_id=end_id
    )
