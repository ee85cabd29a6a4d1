"""The codes of an INT8 network: of its products' weights and inputs, and of its residuals."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oarlock import _core
from oarlock._graph.arithmetic import reduce, where
from oarlock._graph.builder import code_of
from oarlock._graph.deferred import Inputs, Step, Value
from oarlock._graph.tensor import FLOAT32, UINT8, Tensor
from oarlock.errors import InvalidValueError, StateError
from oarlock.turret import graph
from oarlock.turret._entropy import Histogram
from oarlock.turret._stages import layers_of
from oarlock.turret.foundational import DimensionType

# The owners of Steps. What a PRODUCT gives, a SCALE of its channels still counts as giving.
PRODUCT, SCALE, SUM = "product", "scale", "sum"
_LEAST_SCALE = 1e-30


def coded_weights(weights: Tensor) -> Tensor:
    """With a scale for each row: in 8 bits with VNNI, and else in 7, which any x86 multiplies."""
    bits, call = 8 if _core.has_vnni() else 7, weights.builder.call
    peaks = reduce("max", weights.map("abs"), range(1, weights.rank), keep=False)
    if not np.isfinite(peaks.array()).all():
        raise InvalidValueError("an INT8 network needs finite weights, but got others")
    scales = where(peaks > _LEAST_SCALE, peaks / (2 ** (bits - 1) - 1), 1)
    codes = call("prim.quantize", weights, scales, axis=0, dtype=code_of(np.dtype(np.int8)))
    return call("prim.dequantize", codes, scales, axis=0, bits=bits, folds=False)


def _is_product(value: Value | None) -> bool:
    while value and value.step.owner == SCALE:
        value = value.step.inputs[0]
    return value is not None and value.step.owner == PRODUCT


class ActivationCoder:
    def __init__(self, network: graph.NetworkDefinition) -> None:
        # Whether all of a value's readers read its codes, or only the products.
        self._for_all: dict[Value, bool] = {}
        for step in layers_of(network, [tensor._value for tensor in network._outputs.values()]):
            if step.owner == PRODUCT and step.inputs[0]:
                self._for_all.setdefault(step.inputs[0], False)
            # A residual in codes lets the convolution add it in integers.
            if step.owner == SUM and any(map(_is_product, step.inputs)):
                residual = step.inputs[_is_product(step.inputs[0])]
                if residual and residual.constant is None:
                    self._for_all[residual] = True
        self.watched = [
            graph.Tensor(network, value, [DimensionType.SPATIAL] * len((value.dims or ())[1:]))
            for value in self._for_all
        ]
        self._settings: dict[Value, tuple[float, int]] = {}
        self._coded: dict[Tensor, Tensor] = {}

    def calibrate(self, batches: Iterable[Sequence[NDArray[Any]]]) -> int:
        """On the values of `watched`. Gives the number of batches."""
        histograms, count = {value: Histogram() for value in self._for_all}, 0
        for arrays in batches:
            count += 1
            for (value, histogram), array in zip(histograms.items(), arrays):
                if not np.isfinite(array).all():
                    raise InvalidValueError(
                        f"calibration needs finite values, but {value.step.origin} gave others"
                    )
                histogram.add(array)
        if not count:
            raise StateError("calibration needs a whole batch of samples, but got none")
        for value, histogram in histograms.items():
            top, zero = (127, 128) if histogram.is_signed else (255, 0)
            scale = histogram.threshold(top + 1) / top
            self._settings[value] = scale if scale > _LEAST_SCALE else 1, zero
        return count

    def _through_codes(self, value: Value, x: Tensor) -> Tensor:
        if x not in self._coded:
            settings = list(map(x.builder.constant, self._settings[value], (FLOAT32, UINT8)))
            codes = x.builder.call("prim.quantize", x, *settings, dtype=code_of(UINT8))
            scale, zero = settings
            self._coded[x] = x.builder.call(
                "prim.dequantize", codes, scale, zero if zero.number() else None
            )
        return self._coded[x]

    def adjust(self, step: Step, inputs: Inputs) -> Inputs:
        return [
            self._through_codes(value, x)
            if value
            and x
            and value in self._for_all
            and (self._for_all[value] or step.owner == PRODUCT)
            else x
            for value, x in zip(step.inputs, inputs)
        ]
