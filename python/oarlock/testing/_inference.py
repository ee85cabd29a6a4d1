"""Compares what InferShape says while a Program is built with what a run gave."""

import contextlib
from collections.abc import Callable, Sequence

from oarlock.errors import Error
from oarlock.testing._case import Case, Value, output_variable
from oarlock.testing._program import CaseProgram
from oarlock.testing._run import Run

# How an op refuses -1 for a size that sets the number or the rank of its outputs.
_NEEDS_THE_SIZE = "must be known"


def check_inference(run: Run) -> None:
    """With the real sizes, with an unknown batch, and with all sizes unknown."""
    case = run.case
    _compare(run, CaseProgram(case), "")
    if not case.inputs:
        return
    batch = case.inputs[0].data.shape[:1]
    # Some shapes fit only because there is no element, so an empty batch is not any batch.
    without_batch = _hiding(case, lambda axis, size: axis == 0 and (size,) == batch != (0,))
    try:
        program = CaseProgram(case, without_batch)
    except Error as error:
        if _NEEDS_THE_SIZE in str(error):
            return
        raise AssertionError(
            f"{run.describe()}: InferShape must take -1 as the batch size, but raised: {error}"
        ) from error
    _compare(run, program, ", given -1 as the batch size")
    # An op may insist on knowing its other sizes, but must not guess them.
    with contextlib.suppress(Error):
        _compare(run, CaseProgram(case, _hiding(case, lambda axis, size: True)), ", given -1 sizes")


def _holds_sizes(case: Case, value: Value) -> bool:
    return value.data.dtype.kind in "iu" and case.slot_of(value).optional


def _hiding(case: Case, hides: Callable[[int, int], bool]) -> Callable[[Value], Sequence[int]]:
    """A size of 1 stays, since an op may broadcast or squeeze it; so does the length of a shape."""
    return lambda value: [
        -1 if size != 1 and hides(axis, size) and not _holds_sizes(case, value) else size
        for axis, size in enumerate(value.data.shape)
    ]


def _compare(run: Run, program: CaseProgram, given: str) -> None:
    # Where sizes come as tensors, InferShape takes the overridden attribute's word, true or not.
    sizes_are_hints = any(_holds_sizes(run.case, value) for value in run.case.inputs)
    for value in run.case.outputs:
        declared, real = program.block.var(output_variable(value.name)), run.tensor(value.name)
        shape = real.shape()
        fits = len(declared.shape) == len(shape) and all(
            sizes_are_hints or said in (-1, size) for said, size in zip(declared.shape, shape)
        )
        # An op that is told to drop an axis, as squeeze is, must take it that its size is 1.
        fits = fits or (bool(given) and len(declared.shape) < len(shape))
        levels = len(real.recursive_sequence_lengths())
        # Whether rows keep their LoD may depend on a size that is hidden.
        lod_fits = declared.lod_level == levels or bool(given) or sizes_are_hints
        if not fits or declared.dtype != real._dtype() or not lod_fits:
            raise AssertionError(
                f"{run.describe()}: output {value.name} is {real._dtype().name} {list(shape)} with "
                f"{levels} LoD levels, but InferShape said {declared.dtype.name} "
                f"{list(declared.shape)} with {declared.lod_level}{given}"
            )
