"""What a case should give, and how far rounding may take a result from that."""

import contextlib
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from oarlock.errors import Error
from oarlock.fluid import core
from oarlock.testing._case import Case
from oarlock.testing._outputs import Tolerance, difference
from oarlock.testing._precision import (
    FLOAT32,
    FLOAT64,
    Array,
    Precision,
    coarsest,
    is_float,
    largest_finite,
)
from oarlock.testing._run import Run

Results = Mapping[str, Array]

_PROBES = 12
# OpTest's own is made for references that were written by hand, in any way.
_FLOAT64_RTOL = 1e-11
# float64 cannot resolve a smaller move well enough to measure its effect.
_LEAST_STEP = 2.0**-30


@dataclass(frozen=True)
class Mismatch:
    message: str
    # With which OpTest, too, tells the two arrays apart.
    tolerance: Tolerance


def is_inexact(array: Array) -> bool:
    return is_float(array.dtype) or array.dtype.kind == "c"


def wide(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def with_inputs(case: Case, change: Callable[[Array], Array]) -> Case:
    """Changes each input that is not of integers."""
    inputs = tuple(
        replace(value, array=np.asarray(change(value.data))) if is_inexact(value.data) else value
        for value in case.inputs
    )
    return replace(case, inputs=inputs)


def outputs_of(run: Run) -> dict[str, Array]:
    return {value.name: run.output(value.name) for value in run.case.outputs}


def reference_run(case: Case) -> Run:
    """On the CPU, in double precision if the op has that. Random numbers depend on the dtype."""
    if not case.schema.random or any(is_inexact(value.data) for value in case.inputs):
        with contextlib.suppress(Error):
            return Run(with_inputs(case.widened(), wide), core.CPUPlace(), audit=False)
    return Run(case, core.CPUPlace(), audit=False)


class Reference:
    """`evaluate` of a reference run, with its condition: how it moves when the inputs round."""

    def __init__(
        self,
        run: Run,
        evaluate: Callable[[Run], Results],
        precision: Precision,
        floor: float | Array,
    ) -> None:
        """`floor` is the absolute error that terms which cancel inside the op may leave."""
        self.results = evaluate(run)
        self._case = run.case
        self._evaluate = evaluate
        self._precision = precision
        self._floor = floor

    def expected(self, name: str, like: Array) -> Array:
        result = self.results[name]
        return result.astype(like.dtype) if is_inexact(result) and is_inexact(like) else result

    def compare(self, name: str, actual: Array, jumps_are_exact: bool) -> Mismatch | None:
        """Where rounding could cross a jump either side is right, unless `jumps_are_exact`."""
        expected = self.expected(name, actual)
        if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
            return Mismatch(
                f"is {actual.dtype} {list(actual.shape)}, "
                f"expected {expected.dtype} {list(expected.shape)}",
                Tolerance(0),
            )
        rtol = _FLOAT64_RTOL if self._precision is FLOAT64 else self._precision.output_rtol
        tolerance = Tolerance(0, rtol, equal_nan=True)
        if not difference(actual, expected, tolerance):
            return None
        spread = self._spread[name]
        if jumps_are_exact:
            spread = np.where(self._jumps[name], 0, spread)
        if is_inexact(actual):
            allowed = 2 * spread + self._floor + self._precision.smallest
            gap = np.abs(wide(actual) - wide(self.results[name]))
            excused = gap <= allowed + 2 * rtol * np.abs(wide(self.results[name]))
        else:
            allowed, excused = np.zeros(actual.shape), spread > 0
        if actual.dtype.kind == "c":
            # Once one part of a complex number overflows, the other means nothing.
            excused |= ~np.isfinite(actual) & ~np.isfinite(expected)
        excused &= np.isfinite(wide(self.results[name]))
        if actual.dtype.kind == "c":
            # One part may be infinite while the other is rounded.
            parts = ((actual.real, expected.real), (actual.imag, expected.imag))
            real, imaginary = (np.isclose(*pair, rtol, allowed, equal_nan=True) for pair in parts)
            excused |= real & imaginary
        problem = difference(np.where(excused, expected, actual), expected, tolerance)
        if problem is None:
            return None
        least = float(np.asarray(allowed)[~excused & (actual != expected)].min())
        return Mismatch(problem, replace(tolerance, atol=float(f"{least * 0.9:.1g}") / 2))

    @property
    def _step(self) -> float:
        # Several operations round in turn, but 16-bit ones do their arithmetic in float32.
        is_half = self._precision.epsilon > FLOAT32.epsilon
        return self._precision.epsilon * (1 if is_half else 4)

    @functools.cached_property
    def _spread(self) -> Results:
        step = max(self._step, _LEAST_STEP)
        return {
            name: np.where(self._jumps[name], moved, moved * self._step / step)
            for name, moved in self._moves(step).items()
        }

    @functools.cached_property
    def _jumps(self) -> Results:
        """Where a move of the inputs has the same effect however small it is."""
        near, nearer = self._moves(_LEAST_STEP), self._moves(_LEAST_STEP / 64)
        return {name: nearer[name] > near[name] / 4 for name in self.results}

    def _moves(self, step: float) -> Results:
        random = np.random.default_rng(0)
        moves = {name: np.zeros(result.shape) for name, result in self.results.items()}

        def move(array: Array) -> Array:
            return (array * (1 + step * random.uniform(-1, 1, array.shape))).astype(array.dtype)

        for _ in range(_PROBES):
            with contextlib.suppress(Error):
                run = Run(with_inputs(self._case, move), core.CPUPlace(), audit=False)
                for name, moved in self._evaluate(run).items():
                    if moved.shape == moves[name].shape:
                        gap = np.abs(wide(moved) - wide(self.results[name]))
                        moves[name] = np.maximum(moves[name], np.where(np.isfinite(gap), gap, 0))
        return moves


def precision_of(run: Run) -> Precision:
    arrays = [*(value.data for value in run.case.inputs), *outputs_of(run).values()]
    return coarsest(*(array.dtype for array in arrays))


def largest_input(case: Case) -> float:
    return max((largest_finite(wide(value.data)) for value in case.inputs), default=0)
