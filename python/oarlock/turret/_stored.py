"""The bytes of a serialized engine. docs/turret.md describes them."""

from __future__ import annotations

import hashlib
import io
import json
import struct
from collections.abc import Iterator
from typing import Any

from oarlock import _core, _dtypes
from oarlock._graph.runnable import Runnable
from oarlock._places import Place
from oarlock.errors import InvalidValueError, StateError
from oarlock.fluid.framework import Program
from oarlock.turret._stages import PluginStage, ProgramStage, Schedule, Slot, Stage, slot_of
from oarlock.turret.foundational import DataType, Dimensions, DimensionType
from oarlock.turret.graph import Binding, Bindings
from oarlock.turret.plugin import PluginFactory, _stored

_MAGIC, _VERSION = b"OARLOCKE", 1
_HEAD = struct.Struct("<8sI32s")
_LENGTH = struct.Struct("<Q")

# A list stands for any number of its one form, and a tuple for one of each.
_HEADER = {
    "max_batch_size": int,
    "nlayers": int,
    "bindings": [(str, bool, str, [(int, str)])],
    "slots": [(str, [int])],
    "stages": [{"kind": str, "inputs": [int], "outputs": [int]}],
}
_STAGES = {
    "plugin": {"workspace_size": int},
    "program": {"shared": [int], "weights": [str], "feeds": [str], "fetches": [str]},
}


def _expect(form: Any, value: Any) -> None:
    if isinstance(form, dict):
        for key, inner in form.items():
            _expect(inner, value[key])
    elif isinstance(form, list | tuple) and isinstance(value, list):
        for inner, item in zip(
            form * len(value) if isinstance(form, list) else form, value, strict=True
        ):
            _expect(inner, item)
    elif type(value) is not form or (form is int and not 0 <= value < 2**63):
        raise ValueError(f"its header has {value!r:.40} in place of {form}")
    elif form is str:
        value.encode()


def _described(stage: Stage) -> tuple[dict[str, Any], list[bytes]]:
    entry: dict[str, Any] = {"inputs": stage.inputs, "outputs": stage.outputs}
    if isinstance(stage, PluginStage):
        stored = _stored(stage.plugin, len(stage.inputs), len(stage.outputs))
        return entry | {"kind": "plugin", "workspace_size": stage.workspace_size}, [stored]
    runnable = stage.runnable
    entry |= {"kind": "program", "shared": stage.shared, "weights": runnable.weights}
    entry |= {"feeds": runnable.feeds, "fetches": runnable.fetches}
    weights = (runnable.scope.var(name).get_tensor() for name in runnable.weights)
    program = runnable.program.desc.serialize_to_string()
    return entry, [program, *map(_core.serialize_tensor, weights)]


def serialized(bindings: Bindings, max_batch_size: int, schedule: Schedule) -> bytes:
    stages = list(map(_described, schedule.stages))
    header = {
        "max_batch_size": max_batch_size,
        "nlayers": schedule.nlayers,
        "bindings": [
            [
                each.name,
                each.is_input,
                str(each.type),
                [[d.size, str(d.type)] for d in each.dimensions],
            ]
            for each in bindings
        ],
        "slots": [[slot.dtype, slot.shape] for slot in schedule.slots],
        "stages": [entry for entry, _ in stages],
    }
    parts = [json.dumps(header).encode(), *(part for _, parts in stages for part in parts)]
    body = b"".join(piece for part in parts for piece in (_LENGTH.pack(len(part)), part))
    return _HEAD.pack(_MAGIC, _VERSION, hashlib.sha256(body).digest()) + body


def _parts(content: bytes) -> Iterator[bytes]:
    if len(content) < _HEAD.size or not content.startswith(_MAGIC):
        raise StateError(
            f"expected an engine that oarlock serialized, but got {len(content)} bytes "
            f"that begin with {content[:8]!r}"
        )
    _, version, digest = _HEAD.unpack_from(content)
    if version != _VERSION:
        raise StateError(f"expected an engine of format version {_VERSION}, but got {version}")
    if hashlib.sha256(memoryview(content)[_HEAD.size :]).digest() != digest:
        raise StateError(f"the engine is damaged: its {len(content)} bytes fail their checksum")
    end = _HEAD.size
    while end < len(content):
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(content, end)[0]
        yield content[start:end]


def _program_stage(entry: dict[str, Any], parts: Iterator[bytes], place: Place) -> ProgramStage:
    if (len(entry["feeds"]), len(entry["fetches"])) != (
        len(entry["inputs"]),
        len(entry["outputs"]),
    ):
        raise InvalidValueError("a stage's names do not fit its slots")
    program = Program.parse_from_string(next(parts))
    weights = {name: _core.parse_tensor(next(parts), 0)[0] for name in entry["weights"]}
    runnable = Runnable(program, weights, entry["feeds"], entry["fetches"], place)
    return ProgramStage(runnable, entry["inputs"], entry["shared"], entry["outputs"], place)


def _bindings(entries: list[Any]) -> Bindings:
    return Bindings(
        Binding(
            name, i, is_input, DataType[dtype], Dimensions((n, DimensionType[t]) for n, t in dims)
        )
        for i, (name, is_input, dtype, dims) in enumerate(entries)
    )


def _check_slots(header: dict[str, Any], bindings: Bindings, slots: list[Slot]) -> None:
    """A plug-in gets their addresses, and trusts their sizes."""
    used = [index for entry in header["stages"] for index in entry["inputs"] + entry["outputs"]]
    if (
        slots[: len(bindings)] != list(map(slot_of, bindings))
        or not all(index in range(len(slots)) for index in used)
        or min(header["max_batch_size"], *(size for slot in slots for size in slot.shape), 1) < 1
    ):
        raise InvalidValueError("its slots do not fit its bindings and stages")


def parsed(
    content: bytes, place: Place, factory: PluginFactory | None
) -> tuple[Bindings, int, Schedule]:
    parts = _parts(content)
    # The plug-ins are made last, so that their own errors are not taken for damage.
    stages: list[ProgramStage | tuple[bytes, list[int], list[int], int]] = []
    try:
        _expect(_HEADER, header := json.loads(next(parts)))
        bindings, max_batch_size = _bindings(header["bindings"]), header["max_batch_size"]
        slots = [
            Slot(_dtypes.NAMES[_dtypes.to_var_type(dtype)], tuple(shape))
            for dtype, shape in header["slots"]
        ]
        schedule = Schedule(slots, [], header["nlayers"])
        _check_slots(header, bindings, slots)
        for entry in header["stages"]:
            _expect(_STAGES[entry["kind"]], entry)
            stages.append(
                (next(parts), entry["inputs"], entry["outputs"], entry["workspace_size"])
                if entry["kind"] == "plugin"
                else _program_stage(entry, parts, place)
            )
    except (
        LookupError,
        RecursionError,
        StopIteration,
        TypeError,
        ValueError,
        struct.error,
    ) as error:
        raise StateError(f"the engine is damaged: {error!r}") from None
    for stage in stages:
        if isinstance(stage, ProgramStage):
            schedule.stages.append(stage)
        elif factory is None:
            raise StateError("the engine has plug-ins, so it needs a plugin_factory, but got None")
        else:
            schedule.stages.append(PluginStage(factory.create(io.BytesIO(stage[0])), *stage[1:]))
    return bindings, max_batch_size, schedule
