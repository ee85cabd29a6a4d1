"""Judges an op's gradients, against finite differences or against given arrays."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any

import numpy as np

from oarlock.errors import Error
from oarlock.fluid import core
from oarlock.testing._case import GRAD
from oarlock.testing._differences import Differences, finest, flat, term_size
from oarlock.testing._gradient_run import GradientRun
from oarlock.testing._outputs import index_of
from oarlock.testing._plan import check_plan_gradients
from oarlock.testing._precision import (
    FLOAT32,
    FLOAT64,
    Array,
    Precision,
    coarsest,
    fits_float32,
    from_bits,
    from_parts,
    is_inexact,
    largest_finite,
)
from oarlock.testing._run import Run

# Enough to show a pattern. Finding all would cost two runs for each element.
_MOST_REPORTED = 16
# Screening a block this small costs as much as judging each of its elements.
_SMALLEST_SCREENED = 4
_RESCALE = 0.7


class NothingToCheck(AssertionError):
    """Any gradient would pass."""


@dataclass(frozen=True)
class GradientCheck:
    inputs: Sequence[str]
    outputs: Sequence[str]
    no_grad: frozenset[str] = frozenset()
    max_relative_error: float = 0.005
    numeric_place: core.Place = field(default_factory=core.CPUPlace)
    given_gradients: Sequence[Any] | None = None
    given_seeds: Sequence[Any] | None = None
    random_seed: int = 0


@dataclass(frozen=True)
class _Mismatch:
    index: int
    actual: float
    low: float
    high: float

    @property
    def error(self) -> float:
        gap = float(np.maximum(self.low - self.actual, self.actual - self.high))
        return np.inf if np.isnan(gap) else gap


def check_gradients(run: Run, check: GradientCheck) -> None:
    _check_request(run, check)
    random = np.random.default_rng(check.random_seed)
    seeds = _output_gradients(run, check, random)
    # One output's large part of a gradient would hide a fault in another's small one.
    if len(seeds) > 1 and check.given_gradients is None:
        for name, seed in seeds.items():
            _judge(run, check, {name: seed}, random)
    gradients = _judge(run, check, seeds, random)
    check_plan_gradients(
        run, seeds, {name: gradients[name] for name in check.inputs}, check.no_grad
    )


def check_second_derivatives(run: Run, check: GradientCheck) -> GradientRun:
    """Checks the gradient of the gradient, for the inputs and for the outputs' gradients."""
    _check_request(run, check)
    random = np.random.default_rng(check.random_seed)
    first = GradientRun(run.case, run.place, _output_gradients(run, check, random), check.inputs)
    second = replace(
        check,
        inputs=[*check.inputs, *(name + GRAD for name in check.outputs)],
        outputs=[name + GRAD for name in check.inputs],
    )
    _judge(first, second, _output_gradients(first, second, random), random)
    return first


def _judge(
    run: Run | GradientRun,
    check: GradientCheck,
    seeds: Mapping[str, Array],
    random: np.random.Generator,
) -> Mapping[str, Array]:
    """Returns the gradients, if they are right."""
    gradients = run.backward(seeds, check.no_grad)
    # A gradient is linear in the seeds, so scaling them changes only how it rounds.
    scaled = {name: (seed * _RESCALE).astype(seed.dtype) for name, seed in seeds.items()}
    rescaled = run.backward(scaled, check.no_grad)
    unrounded = {} if check.given_gradients is not None else _unrounded(run, check, seeds)
    for position, name in enumerate(check.inputs):
        where = f"{run.describe(backward=True)}: the gradient of {name}"
        gradient, value = gradients[name], run.case.input(name).data
        if (gradient.shape, gradient.dtype) != (value.shape, value.dtype):
            raise AssertionError(
                f"{where} is {gradient.dtype} {list(gradient.shape)}, "
                f"expected {value.dtype} {list(value.shape)}"
            )
        precision = coarsest(gradient.dtype, *(seed.dtype for seed in seeds.values()))
        actual = flat([gradient])
        if check.given_gradients is None:
            differences = Differences(
                finest(run, check.numeric_place), name, seeds, precision is not FLOAT64
            )
            again = flat([rescaled[name]]) / _RESCALE
            floor = _rounding_floor(differences, actual, again, precision)
            search = _Search(differences, actual, floor, check.max_relative_error, random)
            wide = flat([unrounded.get(name, gradient)])
            mismatches = search.mismatches(wide)
            # Only if that search finds nothing, since this one would name the same elements.
            if not fits_float32(wide) and precision is not FLOAT64:
                mismatches = _or_else(mismatches, _shared(differences, actual, wide, check, random))
        else:
            given = _given(where, check.given_gradients[position], value)
            terms = term_size(flat([value]), flat(map(run.output, seeds)), flat(seeds.values()))
            mismatches = _against_given(actual, given, terms, precision, check.max_relative_error)
        with np.errstate(invalid="ignore", over="ignore"):
            found = list(islice(mismatches, _MOST_REPORTED))
        if found:
            shape = (*value.shape, 2) if value.dtype.kind == "c" else value.shape
            raise AssertionError(f"{where} {_report(found, shape)}")
    return gradients


def _unrounded(
    run: Run | GradientRun, check: GradientCheck, seeds: Mapping[str, Array]
) -> Mapping[str, Array]:
    """The op's own gradients, widened, if the test's are not float64 and the op can give them."""
    dtypes = [run.case.input(name).data.dtype for name in check.inputs]
    if coarsest(*dtypes) is FLOAT64:
        return {}
    wide = finest(run, check.numeric_place)
    wide_seeds = {name: seed.astype(wide.output(name).dtype) for name, seed in seeds.items()}
    try:
        return wide.backward(wide_seeds, check.no_grad)
    except (Error, AssertionError):
        # They are an aid, and not what the test asked about.
        return {}


def _shared(
    differences: Differences,
    actual: Array,
    wide: Array,
    check: GradientCheck,
    random: np.random.Generator,
) -> Iterator[_Mismatch]:
    """Errors below the floor that are no rounding, since the float64 gradient has them too."""
    floor = FLOAT64.gradient_noise * largest_finite(wide) + differences.noise
    floor += 256 * FLOAT64.epsilon * differences.term_size
    search = _Search(differences, wide, floor, check.max_relative_error, random)
    for found in search.mismatches(wide):
        if abs(actual[found.index] - found.actual) < found.error / 2:
            yield replace(found, actual=float(actual[found.index]))


def _or_else(first: Iterator[_Mismatch], second: Iterator[_Mismatch]) -> Iterator[_Mismatch]:
    found = next(first, None)
    yield from second if found is None else chain([found], first)


def _check_request(run: Run, check: GradientCheck) -> None:
    case = run.case
    if not check.inputs or not check.outputs:
        raise ValueError(
            f"{case.op_type}: a gradient check needs inputs and outputs, "
            f"but got {list(check.inputs)} and {list(check.outputs)}"
        )
    if not case.schema.differentiable:
        raise AssertionError(f"{case.op_type} has no gradient")
    for name in check.no_grad.intersection(check.inputs):
        raise ValueError(f"{case.op_type}: {name} is both checked and in no_grad_set")
    dtypes = [(case.input(name), case.input(name).data.dtype) for name in check.inputs]
    dtypes += [(case.output(name), run.output(name).dtype) for name in check.outputs]
    for value, dtype in dtypes:
        if case.slot_of(value).no_grad or not is_inexact(dtype):
            raise AssertionError(f"{case.op_type}: {value.name} ({dtype}) carries no gradient")
    inputs = [case.input(name).data for name in check.inputs]
    outputs = [run.output(name) for name in check.outputs]
    for side, arrays in (("inputs", inputs), ("outputs", outputs)):
        has_elements = any(a.size for a in inputs) and any(a.size for a in arrays)
        if has_elements and not any(np.isfinite(a).any() for a in arrays):
            raise NothingToCheck(f"{run.describe()}: no element of the {side} is finite")
    for argument, given, names in (
        ("user_defined_grads", check.given_gradients, check.inputs),
        ("user_defined_grad_outputs", check.given_seeds, check.outputs),
    ):
        if given is not None and len(given) != len(names):
            raise ValueError(
                f"{case.op_type}: {argument} must have an array for each of {list(names)}, "
                f"but got {len(given)}"
            )


def _output_gradients(
    run: Run | GradientRun, check: GradientCheck, random: np.random.Generator
) -> Mapping[str, Array]:
    seeds = {}
    for position, name in enumerate(check.outputs):
        output = run.output(name)
        if check.given_seeds is not None:
            where = f"{run.case.op_type}: the gradient of {name}"
            seed = _given(where, check.given_seeds[position], output)
        elif check.given_gradients is not None:
            # Such arrays were worked out for Paddle's loss, the average of the outputs' means.
            seed = flat([np.ones_like(output)]) / (len(check.outputs) * max(output.size, 1))
        else:
            finite = np.isfinite(flat([output]))
            # Of sizes on both sides of 1, where a gradient that is clipped would show.
            seed = np.where(finite, 1.5 * _signed(random, finite.size), 0)
        seeds[name] = from_parts(seed, output)
    return seeds


def _signed(random: np.random.Generator, count: int) -> Array:
    """Numbers of either sign and of size 0.5 to 1, so that none hides its element."""
    drawn = random.uniform(-0.5, 0.5, count)
    return np.asarray(drawn + np.copysign(0.5, drawn))


def _given(where: str, entry: Any, like: Array) -> Array:
    array, shape = from_bits(np.asarray(entry)), like.shape
    if array.shape != shape and (array.shape, shape) != ((), (1,)):
        raise AssertionError(f"{where} has shape {list(shape)}, but {list(array.shape)} was given")
    return flat([array.astype(np.complex128 if like.dtype.kind == "c" else np.float64)])


def _against_given(
    actual: Array, given: Array, terms: float, precision: Precision, max_relative_error: float
) -> Iterator[_Mismatch]:
    floor = precision.gradient_noise * largest_finite(given) + precision.smallest
    # Where the terms cancel, as softmax's do under a mean, both arrays hold only their rounding.
    rounding = 4 * precision.epsilon * terms
    floor += rounding if largest_finite(given) <= rounding else min(rounding, floor)
    if not given.any():
        floor = max(floor, min(precision.epsilon, FLOAT32.epsilon) / max(given.size, 1))
    wrong = ~np.isclose(actual, given, max_relative_error, floor, equal_nan=True)
    for index in np.flatnonzero(wrong):
        yield _Mismatch(int(index), actual[index], given[index], given[index])


def _rounding_floor(
    differences: Differences, actual: Array, again: Array, precision: Precision
) -> float:
    """The error that rounding may leave in any element. `again` is `actual` rounded otherwise."""
    # 16-bit floats do their arithmetic in float32, so they cancel no worse than that.
    unit = min(precision.epsilon, FLOAT32.epsilon) * differences.term_size
    with np.errstate(invalid="ignore"):
        seen = largest_finite(actual - again)
    # The upper bound keeps a faulty kernel from buying room with its own scatter.
    cancellation = min(max(8 * seen, 4 * unit), 256 * unit)
    rounding = precision.gradient_noise * largest_finite(actual) + precision.smallest
    return rounding + cancellation + differences.noise


class _Search:
    """Finds wrong elements. A block passes if random projections of it agree up to rounding;
    any other is halved, down to single elements, which alone can fail."""

    def __init__(
        self,
        differences: Differences,
        actual: Array,
        floor: float,
        max_relative_error: float,
        random: np.random.Generator,
    ) -> None:
        self._differences = differences
        self._actual = actual
        self._max_relative_error = max_relative_error
        self._random = random
        self._floor = floor
        self._screened = actual

    def mismatches(self, unrounded: Array) -> Iterator[_Mismatch]:
        """Projects `unrounded` in place of each element that agrees with it. Else the rounding of
        many right elements adds up, and a large gradient is halved down to small blocks."""
        with np.errstate(invalid="ignore"):
            room = self._max_relative_error * np.abs(unrounded) + self._floor
            agrees = np.isfinite(unrounded) & (np.abs(self._actual - unrounded) <= room / 2)
        self._screened = np.where(agrees, unrounded, self._actual)
        return self._within(np.flatnonzero(np.isfinite(self._differences.point)))

    def _within(self, block: Array) -> Iterator[_Mismatch]:
        if block.size < _SMALLEST_SCREENED:
            for index in block:
                yield from self._judge(int(index))
        # Errors may cancel along one direction by chance, but hardly along two.
        elif not (self._projection_agrees(block) and self._projection_agrees(block)):
            for half in np.array_split(block, 2):
                yield from self._within(half)

    def _projection_agrees(self, block: Array) -> bool:
        slope, direction = self._differences.along(block, _signed(self._random, block.size))
        return bool(abs(slope - (self._screened[block] * direction).sum()) <= self._floor / 2)

    def _judge(self, index: int) -> Iterator[_Mismatch]:
        low, high = self._differences.slopes(index)
        actual = float(self._actual[index])
        nearest = float(np.clip(actual, low, high))
        if not abs(actual - nearest) <= self._max_relative_error * abs(nearest) + self._floor:
            yield _Mismatch(index, actual, low, high)


def _report(found: Sequence[_Mismatch], shape: tuple[int, ...]) -> str:
    worst = max(found, key=lambda mismatch: mismatch.error)
    count = f"at least {len(found)}" if len(found) == _MOST_REPORTED else str(len(found))
    expected = f"{(worst.low + worst.high) / 2:.8g}"
    if not np.isclose(worst.low, worst.high, rtol=1e-3, atol=0, equal_nan=True):
        expected = f"{worst.low:.8g} to {worst.high:.8g}"
    return (
        f"is wrong in {count} of {int(np.prod(shape))} elements; the worst found, at "
        f"{index_of(worst.index, shape)}, is {worst.actual:.8g}, expected {expected}"
    )
