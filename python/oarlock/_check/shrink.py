"""Makes a failing case smaller and plainer, one step at a time, for as long as it still fails."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from oarlock._check.reference import is_inexact, wide
from oarlock.testing._case import Case, Value
from oarlock.testing._precision import Array

# The candidate with its outputs, if it is valid and fails in the same way.
StillFails = Callable[[Case], Case | None]
_MOST_SINGLE_ELEMENTS = 24


def shrink(case: Case, still_fails: StillFails, tries: int) -> Case:
    passes = (_fewer_extras, _fewer_elements, _lower_rank, _plainer_attrs, _plainer_values)
    shrunk = True
    while shrunk:
        shrunk = False
        for simplify in passes:
            # After a success the pass goes on where it was, not with what has just been refused.
            position, candidates = 0, list(simplify(case))
            while position < len(candidates) and tries > 0:
                tries -= 1
                if smaller := still_fails(candidates[position]):
                    case, shrunk, candidates = smaller, True, list(simplify(smaller))
                else:
                    position += 1
    return case


def _without(case: Case, name: str) -> Case:
    return replace(case, attrs={key: value for key, value in case.attrs.items() if key != name})


def _fewer_extras(case: Case) -> Iterator[Case]:
    for attr in case.schema.attrs:
        if attr.name in case.attrs and attr.default is not None and "seed" not in attr.name:
            yield _without(case, attr.name)
    for value in case.inputs:
        others = tuple(other for other in case.inputs if other is not value)
        if case.slot_of(value).optional or any(other.slot == value.slot for other in others):
            yield replace(case, inputs=others)
    if any(value.lod for value in case.inputs):
        yield replace(case, inputs=tuple(replace(value, lod=None) for value in case.inputs))


def _cut(value: Value, axes: list[int], kept: slice) -> Value:
    array = value.data
    for axis in axes:
        array = array.take(range(kept.start, kept.stop), axis)
    lod = [[len(array)]] if value.lod and 0 in axes else value.lod
    return replace(value, array=array, lod=lod)


def _parts(size: int) -> list[slice]:
    half = size // 2
    bounds = [(0, 1), (size - 1, size), (0, half), (half, size), (0, size - 1), (1, size)]
    return [slice(*bound) for bound in dict.fromkeys(bounds)] if size > 1 else []


def _resized(attr: Any, size: int, smaller: int) -> Any:
    if isinstance(attr, list):
        return [_resized(item, size, smaller) for item in attr]
    return smaller if type(attr) is int and attr == size else attr


def _fewer_elements(case: Case) -> Iterator[Case]:
    def cut(holds: Callable[[Value, int], bool], kept: slice) -> Case:
        inputs = (
            _cut(value, [axis for axis in range(value.data.ndim) if holds(value, axis)], kept)
            for value in case.inputs
        )
        return replace(case, inputs=tuple(inputs))

    # Axes of one size may have to stay so, as may attributes that repeat it.
    axes = {(axis, size) for value in case.inputs for axis, size in enumerate(value.data.shape)}
    for size in sorted({size for _, size in axes}, reverse=True):
        for kept in _parts(size):
            smaller = cut(lambda value, axis: value.data.shape[axis] == size, kept)  # noqa: B023
            yield smaller
            attrs = {n: _resized(v, size, kept.stop - kept.start) for n, v in case.attrs.items()}
            if repr(attrs) != repr(case.attrs):
                yield replace(smaller, attrs=attrs)
    for place in sorted(axes):
        for kept in _parts(place[1]):
            yield cut(lambda value, axis: (axis, value.data.shape[axis]) == place, kept)  # noqa: B023
    for one in case.inputs if len(case.inputs) > 1 else ():
        for along, size in enumerate(one.data.shape):
            for kept in _parts(size):
                yield cut(lambda value, axis: value is one and axis == along, kept)  # noqa: B023


def _lower_rank(case: Case) -> Iterator[Case]:
    def squeezed(value: Value, axis: int) -> Value:
        # Rank 0 is a special case, not a plainer one.
        if not 1 < value.data.ndim > axis or value.data.shape[axis] != 1:
            return value
        return replace(value, array=value.data.squeeze(axis), lod=value.lod if axis else None)

    rank = max((value.data.ndim for value in case.inputs), default=0)
    for axis in [*range(rank), -1]:
        for only in [None, *case.inputs] if len(case.inputs) > 1 else [None]:
            inputs = [squeezed(v, axis) if only is None or v is only else v for v in case.inputs]
            if any(new is not old for new, old in zip(inputs, case.inputs)):
                yield replace(case, inputs=tuple(inputs))


def _plainer_attrs(case: Case) -> Iterator[Case]:
    def nearer_zero(number: Any) -> list[int]:
        if type(number) is not int:
            return []
        return [other for other in dict.fromkeys((0, 1, number // 2)) if abs(other) < abs(number)]

    for name, value in case.attrs.items():
        options: list[Any] = nearer_zero(value)
        if isinstance(value, list):
            options = [
                [*value[:position], number, *value[position + 1 :]]
                for position, item in enumerate(value)
                for number in nearer_zero(item)
            ]
        if "seed" not in name and not name.endswith("dtype"):
            yield from (replace(case, attrs=case.attrs | {name: option}) for option in options)


def _plainness(array: Array) -> int:
    """The length of its text, with 1 as the plainest number."""
    return sum(len(str(number)) + (number != 1) for number in array.ravel().tolist())


def _plainer_arrays(array: Array) -> Iterator[Array]:
    yield np.ones_like(array)
    if is_inexact(array):
        for steps in (1, 2, 8, 128):
            yield np.asarray((wide(array) * steps).round() / steps).astype(array.dtype)
    for position in range(array.size if array.size <= _MOST_SINGLE_ELEMENTS else 0):
        number = array.flat[position]
        for plainer in (1, wide(number).round()) if is_inexact(array) else (1, 0):
            changed = array.copy()
            changed.flat[position] = plainer
            yield changed


def _plainer_values(case: Case) -> Iterator[Case]:
    for value in case.inputs:
        with np.errstate(all="ignore"):
            before = _plainness(value.data)
            arrays = [a for a in _plainer_arrays(value.data) if _plainness(a) < before]
        for array in arrays:
            inputs = (replace(v, array=array) if v is value else v for v in case.inputs)
            yield replace(case, inputs=tuple(inputs))
