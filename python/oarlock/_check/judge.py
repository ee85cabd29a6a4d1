"""Puts one case through all checks on one place."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from oarlock import registry
from oarlock._check import journal
from oarlock._check.reference import (
    Reference,
    is_inexact,
    largest_input,
    outputs_of,
    precision_of,
    reference_run,
    wide,
    with_inputs,
)
from oarlock._check.validity import first_line
from oarlock.errors import Error
from oarlock.fluid import core
from oarlock.testing._case import GRAD, Case, Value
from oarlock.testing._gradients import GradientCheck, check_gradients
from oarlock.testing._inference import check_inference
from oarlock.testing._outputs import Tolerance
from oarlock.testing._plan import check_plan_outputs
from oarlock.testing._precision import FLOAT32, Array, is_float, largest_finite
from oarlock.testing._run import Run, place_named

_NEIGHBOURS = 3
_MOST_AT_KINKS = 100
_LARGEST_GAIN = 1000


@dataclass
class Verdict:
    # The check that failed: "run", "output", "inference", "plan" or "gradient".
    failed: str | None = None
    message: str = ""
    kernels: list[registry.KernelUse] = field(default_factory=list)
    judged_gradients: bool = False
    # What a test of the same case needs.
    expected: dict[str, Value] = field(default_factory=dict)
    tolerance: Tolerance = field(default_factory=lambda: Tolerance(0, equal_nan=True))
    gradient_check: GradientCheck | None = None


class _Failed(Exception):
    pass


def judge(case: Case, place: str) -> Verdict:
    journal.note(case, place)
    verdict = Verdict()

    @contextlib.contextmanager
    def checking(what: str) -> Iterator[None]:
        try:
            yield
        except (AssertionError, Error) as error:
            verdict.failed, verdict.message = what, first_line(error)
            raise _Failed from None

    with contextlib.suppress(_Failed), np.errstate(all="ignore"):
        with checking("run"):
            run = Run(case, place_named(place))
            verdict.kernels += run.forward_kernels
        with checking("output"):
            exact = reference_run(case)
            _check_outputs(run, exact, verdict)
        with checking("inference"):
            check_inference(run)
        with checking("plan"):
            check_plan_outputs(run)
        with checking("gradient"):
            for check in _gradient_checks(run, exact):
                verdict.gradient_check = check
                journal.note(case, place, check)
                verdict.judged_gradients |= _check_gradients(run, exact, check)
                verdict.kernels += run.backward_kernels
    if verdict.failed == "run":
        with contextlib.suppress(AssertionError, Error):
            results = outputs_of(reference_run(case))
            verdict.expected = {v.name: replace(v, array=results[v.name]) for v in case.outputs}
    return verdict


def _check_outputs(run: Run, exact: Run, verdict: Verdict) -> None:
    precision = precision_of(run)
    floor = 2 * min(precision.epsilon, FLOAT32.epsilon) * max(largest_input(run.case), 1)
    reference = Reference(exact, outputs_of, precision, floor)
    actual = outputs_of(run)
    for value in run.case.outputs:
        lod = exact.tensor(value.name).recursive_sequence_lengths()
        array = reference.expected(value.name, actual[value.name])
        verdict.expected[value.name] = replace(value, array=array, lod=lod or None)
    is_exact = _is_in_halves(run.case)
    for name, expected in verdict.expected.items():
        where = f"{run.describe()}: output {name}"
        if mismatch := reference.compare(name, actual[name], is_exact):
            verdict.tolerance = mismatch.tolerance
            raise AssertionError(f"{where} {mismatch.message}")
        lod = run.tensor(name).recursive_sequence_lengths()
        if lod != (expected.lod or []):
            raise AssertionError(f"{where} has sequence lengths {lod}, expected {expected.lod}")


def _is_in_halves(case: Case) -> bool:
    """Sums and products of such numbers do not round, so they land on one side of any jump."""
    doubled = (wide(value.data) * 2 for value in case.inputs)
    return all((array == array.round()).all() for array in doubled)


# With these attributes, the gradient is by design not that of the output.
_ALTERS_GRADIENT = {"gumbel_softmax": "hard", "warpctc": "norm_by_times"}


def has_true_gradient(schema: registry.Schema) -> bool:
    """A quantizer's passes straight through its steps, which no difference can confirm."""
    return schema.differentiable and "_quantize_dequantize_" not in schema.type


def gradient_slots(run: Run) -> tuple[list[str], list[str]]:
    """The names of the inputs that get a gradient, and of the outputs that pass one on."""
    case = run.case
    if not has_true_gradient(case.schema) or case.attrs.get(_ALTERS_GRADIENT.get(case.op_type, "")):
        return [], []
    # A Python op cannot name its dtypes, and a backward for real numbers conjugates nothing.
    is_complex = any(value.data.dtype.kind == "c" for value in case.inputs)
    if is_complex and any(k.name.endswith("/python") for k in registry.kernels(case.op_type)):
        return [], []
    backward = registry.schema(f"{case.op_type}_grad")

    def carries(value: Value, array: Array, slots: tuple[registry.Slot, ...]) -> bool:
        is_named = any(slot.name == value.slot + GRAD for slot in slots)
        return is_named and is_inexact(array) and not case.slot_of(value).no_grad

    return (
        [v.name for v in case.inputs if carries(v, v.data, backward.outputs)],
        [v.name for v in case.outputs if carries(v, run.output(v.name), backward.inputs)],
    )


def _gradient_checks(run: Run, exact: Run) -> list[GradientCheck]:
    """Of all inputs at once, and of one alone, which leaves the kernel's other outputs null."""
    inputs, outputs = gradient_slots(run)
    arrays = [value.data for value in run.case.inputs] + [run.output(name) for name in outputs]
    if not inputs or not outputs or any(exact.case.input(n).data.real.itemsize < 8 for n in inputs):
        return []
    if any(not np.isfinite(wide(array)).all() for array in arrays):
        return []
    # Such inputs lie on every kink, where each element costs two runs.
    if _is_in_halves(run.case) and sum(array.size for array in arrays) > _MOST_AT_KINKS:
        return []
    checks = [GradientCheck(inputs, outputs)]
    if len(inputs) > 1:
        alone = inputs[sum(array.size for array in arrays) % len(inputs)]
        checks.append(GradientCheck([alone], outputs, frozenset(inputs) - {alone}))
    return checks


def _has_elements(run: Run, check: GradientCheck) -> bool:
    return any(run.output(name).size for name in check.outputs)


def _check_gradients(run: Run, exact: Run, check: GradientCheck) -> bool:
    """Returns whether any element was judged.

    Differences fail a right gradient at a jump, among ties, and where it is ill-conditioned. So
    their verdict is set aside if the reference's gradient is right nearby, and this is like it.
    """
    try:
        check_gradients(run, check)
    except Error as error:
        if not _is_a_late_refusal(run, check, error):
            raise
        return False
    except AssertionError as failure:
        is_about_values = " is wrong in " in str(failure)
        if not (is_about_values and _is_right_nearby(exact, check) and _agree(run, exact, check)):
            raise
    return _has_elements(run, check)


def _is_a_late_refusal(run: Run, check: GradientCheck, error: Error) -> bool:
    is_from_python = "its backward" in str(error)
    # No kernel runs for empty outputs, so the gradient's may be the first that can refuse.
    if not _has_elements(run, check):
        return is_from_python or isinstance(error, IndexError)
    # An op in Python cannot declare that its inputs share a dtype.
    is_mixed = (
        len({value.data.dtype for value in run.case.inputs if is_float(value.data.dtype)}) > 1
    )
    return is_from_python and is_mixed and isinstance(error, TypeError)


def _is_right_nearby(exact: Run, check: GradientCheck) -> bool:
    random = np.random.default_rng(0)

    def move(array: Array) -> Array:
        return array + (np.abs(array) + 0.01) * random.uniform(-0.01, 0.01, array.shape)

    judged = False
    for _ in range(_NEIGHBOURS):
        try:
            near = Run(with_inputs(exact.case, move), core.CPUPlace(), audit=False)
            if _has_slopes(near, check):
                judged = True
                check_gradients(near, check)
                return True
        except (AssertionError, Error):
            continue
    # Differences mean nothing all around, as for a negative base with a whole exponent.
    return not judged


def _has_slopes(run: Run, check: GradientCheck) -> bool:
    """False outside the op's domain, and among jumps that lie as close as the differences' step."""

    def slopes(step: float) -> list[Array]:
        random = np.random.default_rng(0)
        case = with_inputs(run.case, lambda x: x + step * random.choice([-1, 1], x.shape))
        moved = Run(case, core.CPUPlace(), audit=False)
        return [(wide(moved.output(n)) - wide(run.output(n))) / step for n in check.outputs]

    return all(
        np.allclose(coarse, fine, 0.5, 1e-3 * (1 + np.abs(wide(run.output(name))).max(initial=0)))
        for step in (2e-6, -2e-6)
        for name, coarse, fine in zip(check.outputs, slopes(step), slopes(1e-11))
    )


def _agree(run: Run, exact: Run, check: GradientCheck) -> bool:
    random = np.random.default_rng(0)
    seeds = {}
    for name in check.outputs:
        output = run.output(name)
        sizes = random.uniform(0.5, 1, output.shape) * random.choice([-1, 1], output.shape)
        seeds[name] = np.asarray(sizes).astype(output.dtype)

    def backward(of: Run) -> dict[str, Array]:
        typed = {name: seed.astype(of.output(name).dtype) for name, seed in seeds.items()}
        return of.backward(typed, check.no_grad)

    precision = precision_of(run)
    actual = backward(run)
    count = sum(seed.size for seed in seeds.values())
    largest = max(largest_finite(wide(run.output(name))) for name in check.outputs)
    for name in check.inputs:
        # A term is a seed times a slope, which may come from a rounded output. Terms that cancel
        # may be as large as an output over the input, as in x / |x|.
        gain = np.fmin(largest / np.abs(wide(run.case.input(name).data)), _LARGEST_GAIN)
        unit = precision.epsilon + min(precision.epsilon, FLOAT32.epsilon) * gain
        floor = 4 * unit * max(count / max(actual[name].size, 1), 1) ** 0.5
        reference = Reference(exact, backward, precision, floor)
        if reference.compare(name, actual[name], jumps_are_exact=False):
            return False
    return True
