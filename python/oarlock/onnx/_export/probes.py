"""Lowers a Program to primitives at several sizes, to learn how each number depends on them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oarlock import _core, _dtypes
from oarlock._graph.tensor import DType
from oarlock.errors import InvalidValueError, UnimplementedError
from oarlock.fluid.framework import Program

# Odd and even, and unlike any size that a model is likely to have of its own.
_SIZES = (67, 106, 139, 188)
_APART = 22
ADVICE = "Give the inputs' sizes as shapes={name: sizes}"

# A number in each probe.
Varying = tuple[Any, ...]


class Step(NamedTuple):
    type: str
    source: str  # The Program's op that it is a part of.
    attrs: list[dict[str, Any]]  # In each probe.
    inputs: dict[str, list[int]]
    outputs: dict[str, list[int]]


@dataclass
class Lowered:
    steps: list[Step]
    dtypes: list[DType]
    shapes: list[list[Varying]]
    # The values that are fed, with their declared sizes, and those that are stored.
    feeds: dict[str, tuple[int | None, DType, list[int | str]]]
    weights: dict[int, tuple[str, NDArray[Any]]]
    results: dict[str, int]


def _declared(program: Program, name: str, given: Sequence[int | str] | None) -> list[int | str]:
    variable = program.global_block().var(name)
    if variable.lod_level:
        raise UnimplementedError(f"the input '{name}' has a LoD, which ONNX lacks")
    sizes = list(variable.shape if given is None else given)
    if len(sizes) != len(variable.shape) or any(
        a not in (-1, b) for a, b in zip(variable.shape, sizes)
    ):
        raise InvalidValueError(f"expected a shape of {variable}, but got {sizes}")
    names = ["batch", *(f"size_{axis}" for axis in range(1, len(sizes)))]
    return [default if size == -1 else size for size, default in zip(sizes, names)]


def probe(
    program: Program,
    feeds: Sequence[str],
    fetches: Sequence[str],
    scope: _core.Scope,
    shapes: Mapping[str, Sequence[int | str]],
    kept: Sequence[str],
) -> Lowered:
    block = program.global_block()
    if strays := [name for name in (*feeds, *fetches) if not block.has_var(name)] + sorted(
        set(shapes) - set(feeds)
    ):
        raise InvalidValueError(
            f"expected inputs and outputs of the forward pass, but got {strays}"
        )
    # What computes an input is left out, so that a part can be cut from the middle.
    for index, op in reversed(list(enumerate(block.ops))):
        if not set(feeds).isdisjoint(op.output_arg_names):
            block._remove_op(index)
    declared = {name: _declared(program, name, shapes.get(name)) for name in feeds}
    free = sorted({size for sizes in declared.values() for size in sizes if isinstance(size, str)})

    def lower(turn: int) -> Any:
        def tensor_for(name: str) -> _core.LoDTensor | None:
            if name not in declared:
                found = scope.find_var(name) if block.var(name).persistable else None
                return found.get_tensor() if found else None
            tensor = _core.LoDTensor()
            tensor._allocate(
                block.var(name).dtype, [size_in(turn, size) for size in declared[name]]
            )
            tensor.__array__(copy=False)[...] = 1
            return tensor

        return _core.lower(program.desc, tensor_for, fetches, kept)

    def size_in(turn: int, size: int | str) -> int:
        if isinstance(size, int):
            return size
        place = free.index(size)
        return _SIZES[turn * (1 + place % 2 * 2) % 4] + _APART * place * (1 + turn)

    try:
        probes = [lower(turn) for turn in range(len(_SIZES) if free else 1)]
    except InvalidValueError as error:
        raise InvalidValueError(f"{error}\n{ADVICE}" if free else str(error)) from None
    steps, metas, read, written, finals, guarded = probes[0]
    if fed := [name for name in guarded if name in declared]:
        raise UnimplementedError(f"shapes in the program depend on the elements of {fed}")
    outlines = [[(step[0], *step[3:]) for step in each[0]] for each in probes]
    if any(outline != outlines[0] for outline in outlines):
        raise UnimplementedError(f"its steps depend on the sizes {free}. {ADVICE}")
    weights = {}
    for name in read.keys() - declared.keys():
        variable = scope.find_var(name)
        assert variable
        weights[read[name]] = (name, np.asarray(variable.get_tensor()))
    values = read | written
    if absent := [name for name in finals if name not in values]:
        raise InvalidValueError(f"expected outputs that an op computes, but got {absent}")
    return Lowered(
        [
            Step(step[0], step[1], [each[0][i][2] for each in probes], step[3], step[4])
            for i, step in enumerate(steps)
        ],
        [_dtypes.to_numpy(code) for code, _ in metas],
        [list(zip(*(each[1][i][1] for each in probes))) for i in range(len(metas))],
        {n: (read.get(n), _dtypes.to_numpy(block.var(n).dtype), declared[n]) for n in feeds},
        weights,
        {name: values[final] for name, final in zip(fetches, finals)},
    )
