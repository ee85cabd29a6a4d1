"""Valid calls of every op, given wrong ranks, dtypes, indices, LoD and attributes."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

import oarlock
from oarlock import _dtypes, fluid, mpc, registry
from oarlock._check.cases import Drawer, dtypes_of
from oarlock._check.one_op import why_not_alone
from oarlock.testing._case import Case, Value, output_variable
from oarlock.testing._program import CaseProgram
from oarlock.testing._run import Run
from tools.fuzz import running
from tools.fuzz.damage import EDGES, ODD_FLOATS, odd_number

_VALID_CALLS = 3
_DTYPES = [_dtypes.to_numpy(code) for code in _dtypes.NAMES]
_PLACES = (oarlock.CPUPlace(), oarlock.MKLDNNPlace())
_Array = np.ndarray[Any, Any]


def _guess(schema: registry.Schema) -> Case:
    """For an op of which no valid call on tensors is known."""
    shape = (2, 3) if schema.type.startswith(("mpc_", "prim.mpc_")) else (1,)
    inputs = (
        Value(
            slot.name,
            slot.name,
            np.ones(shape, "float32" if "float32" in slot.dtypes else slot.dtypes[0]),
        )
        for slot in schema.inputs
        if not slot.optional
    )
    blanks = {"string": "", "int": 1, "float": 1.0, "bool": False, "block": 0}
    attrs = {a.name: blanks.get(a.type, []) for a in schema.attrs if a.default is None}
    return Case(
        schema.type, tuple(inputs), tuple(Value(s.name, s.name) for s in schema.outputs), attrs
    )


def _on_shares(schema: registry.Schema, plain: Case) -> Case:
    slots = {slot.name: slot for slot in schema.inputs}
    inputs = tuple(
        replace(
            v, array=np.ones(np.insert(v.data.shape, 1 if v.lod else 0, 2).astype(int), np.int64)
        )
        if slots[v.slot].dtypes == ("int64",)
        else v
        for v in plain.inputs
        if v.slot in slots
    )
    attrs = {a.name: plain.attrs[a.name] for a in schema.attrs if a.name in plain.attrs}
    return replace(_guess(schema), inputs=inputs, attrs=attrs)


@functools.cache
def _valid_call(op_type: str, number: int) -> Case:
    schema, plain = registry.schema(op_type), op_type.removeprefix("mpc_")
    if plain != op_type and plain in registry.op_types():
        return _on_shares(schema, _valid_call(plain, number))
    if why_not_alone(schema):
        return _guess(schema)
    dtypes = dtypes_of(schema)
    dtype = "float32" if "float32" in dtypes else dtypes[0]
    return Drawer(op_type, number).draw(dtype, 0) or _guess(schema)


def _resized(array: _Array, shape: Sequence[int]) -> _Array:
    is_small = math.prod(shape) < 2**20 and math.prod(filter(None, shape)) < 2**58
    return np.resize(array, shape) if is_small else array


def _reshaped(random: Random, array: _Array) -> _Array:
    shape, kind = list(array.shape), random.randrange(5)
    at = random.randrange(len(shape) + 1)
    if len(shape) > 1 and random.random() < 0.1:
        # Without elements, a size can be anything.
        empty, huge = random.sample(range(len(shape)), 2)
        shape[empty], shape[huge] = 0, random.choice((2**31, 2**40))
        return _resized(array, shape)
    if kind == 0:
        shape[at:at] = random.choice(([1], [2], [0], [1] * 6, [1] * (32 - len(shape))))
    elif kind == 1:
        del shape[at : at + random.choice((1, 9))]
    elif kind == 2:
        random.shuffle(shape)
    elif shape:
        shape[at - 1] = random.choice((0, 1, shape[at - 1] + 1, abs(shape[at - 1] - 1), 67))
    return _resized(array, shape)


def _with_odd_elements(random: Random, array: _Array) -> _Array:
    odd = array.copy()
    number = np.array(random.choice(EDGES if array.dtype.kind in "iu" else (*ODD_FLOATS, *EDGES)))
    if odd.size:
        odd.reshape(-1)[random.choice((random.randrange(odd.size), slice(None)))] = number.astype(
            array.dtype
        )
    return odd


def _odd_lod(random: Random, rows: int) -> list[list[int]] | None:
    cuts = sorted(random.randint(0, rows) for _ in range(random.randrange(4)))
    fitting = np.diff([0, *cuts, rows]).tolist()
    sound = [[fitting], [fitting], [[len(fitting)], fitting], [[0, 1], [rows]]]
    unsound: list[list[list[int]]] = [[[]], [[rows + 1]], [[rows // 2]], [[2**40]], [[3], [rows]]]
    return random.choice([None, *sound, *unsound])


def _odd_attribute(random: Random, kind: str, old: Any) -> Any:
    if kind.endswith("[]"):
        values, how = list(old or ()), random.random()
        if values and how < 0.6:
            at = random.randrange(len(values))
            values[at] = _odd_attribute(random, kind[:-2], values[at])
            return [values[at]] * len(values) if how < 0.15 else values
        return values[1:] if how < 0.8 else [*values, _odd_attribute(random, kind[:-2], 1)]
    if kind == "string":
        return random.choice(
            ("", "?", "NHWC", "SAME", "max", "ij,->k", f"{old}{old}", str(old)[1:])
        )
    if kind == "float":
        return random.choice(ODD_FLOATS)
    return not old if kind == "bool" else odd_number(random, old if isinstance(old, int) else 0)


def _malformed(random: Random, case: Case) -> Case:
    schema, inputs = case.schema, list(case.inputs)
    if schema.attrs and (not inputs or random.random() < 0.4):
        attr = random.choice(schema.attrs)
        odd = _odd_attribute(random, attr.type, case.attrs.get(attr.name, attr.default))
        return replace(case, attrs={**case.attrs, attr.name: odd})
    if not inputs:
        return case
    at, kind = random.randrange(len(inputs)), random.random()
    value = inputs[at]
    if kind < 0.3:
        inputs[at] = replace(value, array=_reshaped(random, value.data))
    elif kind < 0.4:
        # All that were alike stay so, which gets past the checks that compare them.
        shape = _reshaped(random, value.data).shape
        inputs = [
            replace(v, array=_resized(v.data, shape)) if v.data.shape == value.data.shape else v
            for v in inputs
        ]
    elif kind < 0.65:
        inputs[at] = replace(value, array=_with_odd_elements(random, value.data))
    elif kind < 0.75:
        dtype = random.choice(_DTYPES)
        alike = [v for v in inputs if v.data.dtype == value.data.dtype] if kind < 0.7 else [value]
        inputs = [
            replace(v, array=v.data.real.astype(float).astype(dtype))
            if any(v is a for a in alike)
            else v
            for v in inputs
        ]
    elif kind < 0.9:
        inputs[at] = replace(value, lod=_odd_lod(random, (*value.data.shape, 1)[0]))
    elif kind < 0.95:
        del inputs[at]
    else:
        slot = random.choice(schema.inputs).name
        inputs.append(replace(value, slot=slot, name=f"{slot}.more"))
    return replace(case, inputs=tuple(inputs))


def _call(case: Case, way: int) -> None:
    """As one op on either host place, with its gradient; or compiled, with the passes."""
    if way == 2:
        built, names = CaseProgram(case), [output_variable(v.name) for v in case.outputs]
        executor, scope = fluid.Executor(), fluid.Scope()
        executor.run(built.block.program, built._feed, names, scope=scope, return_numpy=False)
        return
    run = Run(case, _PLACES[way], audit=False)
    if case.schema.differentiable and not case.op_type.endswith("_grad"):
        outputs = (v.name for v in case.outputs if not case.slot_of(v).no_grad)
        run.backward({name: run.output(name) for name in outputs}, unwanted=())


def target(folder: Path) -> running.Case:
    op_types = [op for op in registry.op_types() if not op.startswith("test.")]

    def one(random: Random) -> None:
        os.chdir(folder)
        op_type = random.choice(op_types)
        with np.errstate(all="ignore"):
            case = _valid_call(op_type, random.randrange(_VALID_CALLS))
            for _ in range(random.choice((1, 1, 2, 3))):
                case = _malformed(random, case)
        way = random.randrange(3)
        running.describe(
            f"way {way}",
            case.op_type,
            case.attrs,
            *(
                (v.name, v.data.dtype.name, v.data.shape, v.lod, v.data.ravel()[:12].tolist())
                for v in case.inputs
            ),
        )
        if "mpc_" in op_type:
            mpc.Simulation().each(lambda role: _call(case, way))
        else:
            _call(case, way)

    return one
