"""Finite differences of a weighted sum of a case's outputs."""

from collections.abc import Iterable, Mapping

import numpy as np

from oarlock.errors import Error
from oarlock.fluid import core
from oarlock.testing._gradient_run import GradientRun
from oarlock.testing._precision import (
    FLOAT32,
    FLOAT64,
    Array,
    coarsest,
    fits_float32,
    from_parts,
    largest_finite,
    parts,
)
from oarlock.testing._run import Run

_STEP = 1e-6


def finest(run: Run | GradientRun, place: core.Place) -> Run | GradientRun:
    """The same run in float64, or in float32 if the op cannot run so."""
    try:
        return run.widened(place, "float64")
    except Error:
        if any(value.data.dtype == np.float64 for value in run.case.inputs):
            raise
        return run.widened(place, "float32")


class Differences:
    """How sum(weights * outputs) of a widened run moves with its flattened input `name`."""

    def __init__(
        self, run: Run | GradientRun, name: str, weights: Mapping[str, Array], may_round: bool
    ) -> None:
        """With `may_round`, the op is excused for computing in float32 whatever it is given."""
        self._run = run
        self._input = self._run.case.input(name)
        self._outputs = list(weights)
        self.point = parts(self._input.data)

        at_point = self._read()
        if not np.array_equal(at_point, self._evaluate(self.point), equal_nan=True):
            raise AssertionError(
                f"{self._run.describe()}: two runs on the same inputs differ, so differences "
                "mean nothing. Fix the op's seed."
            )
        self._counted = np.isfinite(at_point)
        self._base = at_point[self._counted]
        self._weights = flat(weights.values())[self._counted]

        precision = coarsest(*(self._run.output(output).dtype for output in self._outputs))
        if precision is FLOAT64 and may_round and self._rounds_to_float32(at_point):
            precision = FLOAT32
        relative_step = _STEP if precision is FLOAT64 else precision.epsilon ** (1 / 3)
        self.step = relative_step * _unit(self.point)
        # The error of a slope that comes from rounding the outputs.
        size = float(np.hypot.reduce(self._weights * self._base, initial=0))
        self.noise = 2 * precision.epsilon * size / self.step
        self.term_size = term_size(self.point, self._base, self._weights)

    def along(self, indices: Array, direction: Array) -> tuple[float, Array]:
        """The central slope along `direction`, and that direction as rounding left it."""
        ahead = self._moved(indices, self.step * direction)
        behind = self._moved(indices, -self.step * direction)
        change = self._change(ahead) - self._change(behind)
        span = 2 * self.step
        return float(change.sum()) / span, (ahead[indices] - behind[indices]) / span

    def slopes(self, index: int) -> tuple[float, float]:
        """The least and the greatest slope of one element. They part only at a kink.

        Each output may take its slope from either side, as a valid gradient may.
        """
        sides = []
        for offset in (self.step, -self.step):
            moved = self._moved(index, offset)
            sides.append(self._change(moved) / (moved[index] - self.point[index]))
        # At the edge of the op's domain, one side is NaN.
        return float(np.fmin(*sides).sum()), float(np.fmax(*sides).sum())

    def _rounds_to_float32(self, at_point: Array) -> bool:
        """Whether the outputs move with the input, and yet never use more than float32's digits."""
        if not fits_float32(at_point):
            return False
        moved = self._evaluate(self.point + _STEP * _unit(self.point))
        return fits_float32(moved) and not np.array_equal(moved, at_point, equal_nan=True)

    def _moved(self, indices: Array | int, offsets: Array | float) -> Array:
        moved = self.point.copy()
        moved[indices] += offsets
        return moved

    def _change(self, point: Array) -> Array:
        outputs = self._evaluate(point)
        if outputs.shape != self._counted.shape:
            return np.full(self._base.shape, np.nan)
        change: Array = (outputs[self._counted] - self._base) * self._weights
        return change

    def _evaluate(self, point: Array) -> Array:
        self._run.set_input(self._input, from_parts(point, self._input.data))
        self._run.forward()
        return self._read()

    def _read(self) -> Array:
        return flat(self._run.output(name) for name in self._outputs)


def term_size(point: Array, outputs: Array, weights: Array) -> float:
    """The size of the terms that may have cancelled in a gradient near zero."""
    gain = largest_finite(outputs) / (largest_finite(point) or 1)
    return largest_finite(weights) * min(gain, 1)


def flat(arrays: Iterable[Array]) -> Array:
    return np.concatenate([parts(array).astype(np.float64, copy=False) for array in arrays])


def _unit(point: Array) -> float:
    """The length that the step is a share of: 1, unless the inputs are much smaller or larger."""
    sizes = np.abs(point[np.isfinite(point) & (point != 0)])
    if sizes.size == 0:
        return 1.0
    # The second term keeps the step above the spacing of the largest input.
    return max(min(float(sizes.mean()), 1.0), float(sizes.max()) * 1e-6)
