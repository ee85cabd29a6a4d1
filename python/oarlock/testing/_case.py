"""One call of an op, read from the forms in which OpTest classes write it."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oarlock import registry
from oarlock.testing._precision import Array, as_precise, from_bits, is_float, is_inexact

GRAD = "@GRAD"
_CODES = {"float32": 5, "float64": 6}
_NARROW_FLOAT_CODES = (4, 5, 22)


def output_variable(name: str) -> str:
    """Keeps an output apart from an input of its name, so that a run can be repeated."""
    return f"{name}@OUT"


def names_by_slot(names: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    slots: dict[str, list[str]] = {}
    for slot, name in names:
        slots.setdefault(slot, []).append(name)
    return slots


@dataclass(frozen=True)
class Value:
    """A variable of a case. An output that the test does not give has no array."""

    slot: str
    name: str
    array: Array | None = None
    lod: list[list[int]] | None = None

    @property
    def data(self) -> Array:
        assert self.array is not None, f"{self.name} has no value"
        return self.array


@dataclass(frozen=True)
class Case:
    op_type: str
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    attrs: dict[str, Any]

    @staticmethod
    def read(
        op_type: str,
        inputs: Mapping[str, Any],
        outputs: Mapping[str, Any],
        attrs: Mapping[str, Any],
        uint16_is_bfloat16: bool = True,
    ) -> "Case":
        schema = registry.schema(op_type)
        given = _read_side(op_type, "input", schema.inputs, inputs)
        read = from_bits if uint16_is_bfloat16 else np.asarray
        return Case(
            op_type,
            tuple(replace(value, array=read(value.data)) for value in given),
            tuple(_read_side(op_type, "output", schema.outputs, outputs)),
            dict(attrs),
        )

    @property
    def schema(self) -> registry.Schema:
        return registry.schema(self.op_type)

    def input(self, name: str) -> Value:
        return self._find("input", self.inputs, name)

    def output(self, name: str) -> Value:
        return self._find("output", self.outputs, name)

    def slot_of(self, value: Value) -> registry.Slot:
        """The schema's record of the slot that holds `value`."""
        is_input = any(value is given for given in self.inputs)
        slots = self.schema.inputs if is_input else self.schema.outputs
        return next(slot for slot in slots if slot.name == value.slot)

    def widened(self, dtype: str = "float64") -> "Case":
        """The same call in that dtype, with no request for a back end."""
        inputs = tuple(
            replace(value, array=as_precise(value.data, dtype))
            if is_inexact(value.data.dtype)
            else value
            for value in self.inputs
        )
        attrs = {
            name: _CODES[dtype] if _names_narrow_float(name, value) else value
            for name, value in self.attrs.items()
            if name != "use_mkldnn"
        }
        return replace(self, inputs=inputs, attrs=attrs)

    def _find(self, side: str, values: tuple[Value, ...], name: str) -> Value:
        for value in values:
            if value.name == name:
                return value
        names = [value.name for value in values]
        raise ValueError(f"{self.op_type}: expected an {side} among {names}, but got '{name}'")


def _names_narrow_float(name: str, value: Any) -> bool:
    is_code = name.endswith("dtype") and hasattr(value, "__index__")
    return is_code and int(value) in _NARROW_FLOAT_CODES


def _read_side(
    op_type: str, side: str, slots: Sequence[registry.Slot], given: Mapping[str, Any]
) -> Iterator[Value]:
    declared = [slot.name for slot in slots]
    for name in given.keys() - declared:
        message = f"{op_type} has no {side} '{name}', so it is ignored. It has {declared}."
        warnings.warn(message, stacklevel=2)
    for slot in slots:
        entry = given.get(slot.name)
        if entry is not None:
            yield from _read_slot(f"{op_type}: {side} {slot.name}", slot, entry)
        elif side == "output" and not slot.optional and not slot.list:
            yield Value(slot.name, slot.name)
        elif not slot.optional and not slot.intermediate:
            raise ValueError(f"{op_type}: {side} {slot.name} is missing from {list(given)}")


def _read_slot(where: str, slot: registry.Slot, entry: Any) -> list[Value]:
    if not _is_named_list(entry):
        if slot.list:
            raise TypeError(f"{where} must be a list of (name, array), but got {type(entry)}")
        return [_read_value(where, slot.name, slot.name, entry)]
    if not slot.list and len(entry) != 1:
        raise ValueError(f"{where} takes one variable, but got {len(entry)}")
    return [_read_value(where, slot.name, name, value) for name, value in entry]


def _is_named_list(entry: Any) -> bool:
    return isinstance(entry, list) and all(
        isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[0], str)
        for item in entry
    )


def _read_value(where: str, slot: str, name: str, entry: Any) -> Value:
    lod = None
    if isinstance(entry, tuple):
        if len(entry) != 2:
            raise ValueError(f"{where} must be (array, lod), but got a tuple of {len(entry)}")
        entry, lod = entry[0], [[int(length) for length in level] for level in entry[1]]
    array = np.asarray(entry)
    if array.dtype.kind not in "biufc" and not is_float(array.dtype):
        raise TypeError(f"{where} must hold numbers, but got dtype {array.dtype}")
    native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
    return Value(slot, name, array.astype(native, order="C"), lod)
