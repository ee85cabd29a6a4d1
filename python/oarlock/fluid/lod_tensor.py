"""Makes tensors that hold sequences."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock._places import Place
from oarlock.errors import InvalidValueError
from oarlock.fluid import core

__all__ = ["create_lod_tensor", "create_random_int_lodtensor"]


def _flattened(data: list[Any], lengths: list[list[int]]) -> Any:
    found = [len(sequence) for sequence in data]
    if [found] != lengths[-1:]:
        raise InvalidValueError(
            f"create_lod_tensor got sequences of lengths {found}, but was told {lengths}"
        )
    # An empty list has no dtype to join with the others'.
    parts = [np.asarray(sequence) for sequence in data if len(sequence) > 0]
    return (np.concatenate(parts) if parts else np.zeros(0, np.int64))[..., np.newaxis]


def create_lod_tensor(
    data: Any, recursive_seq_lens: Sequence[Sequence[int]], place: Place
) -> core.LoDTensor:
    """`data` cut by these lengths. A list of sequences is joined, and gains a last axis of 1."""
    tensor = core.LoDTensor()
    tensor.set_recursive_sequence_lengths(recursive_seq_lens)
    lengths = tensor.recursive_sequence_lengths()
    tensor.set(_flattened(data, lengths) if isinstance(data, list) else data, place)
    if not tensor.has_valid_recursive_sequence_lengths():
        raise InvalidValueError(
            f"create_lod_tensor got the lengths {lengths}, which need {sum(lengths[-1])} rows, "
            f"but the data has shape {tensor.shape()}"
        )
    return tensor


def create_random_int_lodtensor(
    recursive_seq_lens: Sequence[Sequence[int]],
    base_shape: Sequence[int],
    place: Place,
    low: int,
    high: int,
) -> core.LoDTensor:
    """int64 values from `low` to `high` inclusive, drawn by NumPy's global generator."""
    shape = (sum(recursive_seq_lens[-1]), *base_shape)
    data = np.random.randint(low, high + 1, shape, np.int64)
    return create_lod_tensor(data, recursive_seq_lens, place)
