"""The samples on which an INT8 network is calibrated."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oarlock._places import CPUPlace
from oarlock.errors import InvalidTypeError, InvalidValueError, StateError
from oarlock.turret._checks import whole
from oarlock.turret.buffer import Allocation, InferenceBuffer
from oarlock.turret.graph import Binding, Bindings, NetworkDefinition

__all__ = ["Int8Calibrator"]


def _checked(sample: Any, binding: Binding, is_alone: bool) -> NDArray[Any]:
    what = f"a sample of {binding.name!r}"
    if isinstance(sample, Mapping) and binding.name in sample:
        sample = sample[binding.name]
    elif isinstance(sample, Mapping) or not is_alone:
        got = list(sample) if isinstance(sample, Mapping) else type(sample).__name__
        raise InvalidValueError(f"expected a dict with {what}, but got {got}")
    array, dtype, shape = np.asarray(sample), binding.type.nptype, binding.dimensions.shape
    if array.dtype != dtype:
        raise InvalidTypeError(f"{what} must be {np.dtype(dtype)}, but got {array.dtype}")
    if array.shape != shape:
        raise InvalidValueError(f"{what} must have the shape {shape}, but got {array.shape}")
    # The iterable may fill one array again and again.
    return array.copy()


class Int8Calibrator:
    """A sample is a dict of input names to arrays, or the one input's array. It has no batch."""

    def __init__(self, samples: Iterable[Any], batch_size: int) -> None:
        self._samples = iter(samples)
        self._batch_size = whole("Int8Calibrator: batch_size", batch_size, 1)
        # The builder sets it.
        self.network: NetworkDefinition | None = None

    def get_batch_size(self) -> int:
        return self._batch_size

    def get_batch(self, names: Sequence[str]) -> list[Allocation] | None:
        """None once the samples no longer fill a batch."""
        if self.network is None:
            raise StateError("the calibrator has no network yet: the builder's `build` sets it")
        bindings = [self.network.input_bindings[name] for name in names]
        samples = [
            [_checked(sample, binding, len(names) == 1) for binding in bindings]
            for sample in itertools.islice(self._samples, self._batch_size)
        ]
        if len(samples) < self._batch_size:
            return None
        buffer = InferenceBuffer(Bindings(bindings), self._batch_size, CPUPlace())
        for name, arrays in zip(names, zip(*samples)):
            buffer.put(name, np.stack(arrays))
        return [buffer.get_device_memory(name) for name in names]
