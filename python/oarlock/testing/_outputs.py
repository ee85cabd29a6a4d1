"""Compares a run's outputs with the expected ones."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from oarlock.errors import Error
from oarlock.fluid import core
from oarlock.testing._case import Case, Value
from oarlock.testing._precision import (
    FLOAT64,
    Array,
    DType,
    coarsest,
    from_bits,
    is_float,
    largest_finite,
)
from oarlock.testing._run import Run

_NUMPY_DEFAULTS = ("int64", "float64", "complex128")
_NUDGE = 1e-6


@dataclass(frozen=True)
class Tolerance:
    atol: float
    rtol: float | None = None
    equal_nan: bool = False


def check_outputs(run: Run, tolerance: Tolerance, skipped: Collection[str]) -> None:
    values = [
        value
        for value in run.case.outputs
        if value.array is not None and value.slot not in skipped and value.name not in skipped
    ]
    if not values:
        raise AssertionError(f"{run.describe()}: no output is left to compare")
    for value in values:
        if problem := _problem(run, value, tolerance):
            raise AssertionError(f"{run.describe()}: output {value.name} {problem}")


def index_of(flat: int, shape: tuple[int, ...]) -> list[int]:
    return [int(position) for position in np.unravel_index(flat, shape)]


def _problem(run: Run, value: Value, tolerance: Tolerance) -> str | None:
    actual = run.output(value.name)
    expected = value.data if actual.dtype == np.uint16 else from_bits(value.data)
    # NumPy's full reductions have rank 0, where the ops' have shape [1].
    if actual.shape != expected.shape and (actual.shape, expected.shape) != ((1,), ()):
        return f"has shape {list(actual.shape)}, expected {list(expected.shape)}"
    if not _dtype_agrees(run.case, value, actual.dtype, expected.dtype):
        return f"has dtype {actual.dtype}, expected {expected.dtype}"
    lod = run.tensor(value.name).recursive_sequence_lengths()
    if value.lod is not None and lod != value.lod:
        return f"has sequence lengths {lod}, expected {value.lod}"
    if problem := difference(actual, expected, tolerance):
        return problem
    # Large elements excuse an error in a small one only if it is made of large terms.
    if is_float(actual.dtype) and difference(actual, expected, tolerance, term_sizes=1.0):
        return difference(actual, expected, tolerance, _term_sizes(run, value.name))
    return None


def _term_sizes(run: Run, name: str) -> Array | float:
    """For each element, a generous bound on its terms, from how it moves with the inputs."""
    random = np.random.default_rng(0)
    try:
        probe = run.widened(core.CPUPlace(), "float64")
        origin = probe.output(name).astype(np.float64)
        sizes = np.ones(origin.size)
        for _ in range(4):
            for value in (value for value in probe.case.inputs if is_float(value.data.dtype)):
                factors = 1 + _NUDGE * random.standard_normal(value.data.shape)
                probe.set_input(value, np.asarray(value.data * factors))
            probe.forward()
            with np.errstate(invalid="ignore"):
                sizes = np.fmax(sizes, 8 * np.abs(probe.output(name) - origin).ravel() / _NUDGE)
    except (Error, ValueError):
        return np.inf
    return sizes


def difference(
    actual: Array, expected: Array, tolerance: Tolerance, term_sizes: Array | float = np.inf
) -> str | None:
    """What to say of two arrays of one size that do not agree."""
    excess = _excess(actual.ravel(), expected.ravel(), tolerance, term_sizes)
    if not excess.any():
        return None
    worst = int(np.argmax(excess))
    return (
        f"differs in {np.count_nonzero(excess)} of {actual.size} elements; the worst, at "
        f"{index_of(worst, actual.shape)}, is {actual.flat[worst]!s}, "
        f"expected {expected.flat[worst]!s}"
    )


def _dtype_agrees(case: Case, value: Value, actual: DType, expected: DType) -> bool:
    """False where the expected dtype is the test's choice, and not an accident of NumPy's."""
    if actual == expected:
        return True
    first_input = case.inputs[0].data.dtype.name if case.inputs else ""
    if expected.name in _NUMPY_DEFAULTS and expected.name != first_input:
        return True
    if not is_float(actual) or not is_float(expected):
        return False
    wider_reference = actual.name == first_input and expected.itemsize > actual.itemsize
    float32_statistic = actual == np.float32 and expected.itemsize == 2
    return wider_reference or (float32_statistic and case.slot_of(value).intermediate)


def _excess(
    actual: Array, expected: Array, tolerance: Tolerance, term_sizes: Array | float
) -> Array:
    """For each element, how far it lies beyond the tolerance; 0 if within."""
    if actual.dtype.kind in "biu" and expected.dtype.kind in "biu":
        unequal = actual != expected
        # Python's integers, since a float64 cannot tell large neighbours apart.
        gaps = np.abs(actual[unequal].astype(object) - expected[unequal].astype(object))
        excess = np.zeros(actual.shape)
        excess[unequal] = np.maximum(gaps.astype(np.float64) - int(tolerance.atol), 0)
        return excess

    precision = coarsest(actual.dtype, expected.dtype)
    rtol = precision.output_rtol if tolerance.rtol is None else tolerance.rtol
    atol, noise = tolerance.atol, precision.output_noise
    if actual.dtype.kind in "biu":
        rtol = noise = 0
    elif precision is FLOAT64:
        atol = min(atol, noise)
    wide = np.complex128 if "c" in (actual.dtype.kind, expected.dtype.kind) else np.float64
    actual, expected = actual.astype(wide), expected.astype(wide)
    rounding = noise * np.minimum(largest_finite(expected), term_sizes)
    floor = np.maximum(max(atol, precision.smallest), rounding)
    with np.errstate(invalid="ignore", over="ignore"):
        close = np.isclose(actual, expected, rtol, floor, tolerance.equal_nan)
        return np.where(close, 0, np.nan_to_num(np.abs(actual - expected), nan=np.inf))
