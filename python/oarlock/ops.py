"""One op, at once: `oarlock.ops.<op_type>(X=array, attr=value)`.

The result is an array, or a named tuple if the op has several outputs. Outputs that only a
gradient needs are left out. A list slot takes and gives a list. An input with a LoD is given as a
LoDTensor, and an output that has one comes back as such. `place=` picks the kernels.
"""

import collections
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock import _core, registry
from oarlock._dtypes import VarType
from oarlock._places import CPUPlace, Place
from oarlock.errors import Error, InvalidTypeError, InvalidValueError

_CPU = CPUPlace()
_MOST_OPERATORS = 256
_Slots = dict[str, list[str]]

# An Operator keeps its prepared kernels, so that a repeated call skips their set-up.
_operators: dict[object, tuple[_core.Operator, _Slots]] = {}


def _store(scope: _core.Scope, op_type: str, slot: registry.Slot, given: Any) -> list[str]:
    if slot.list and not isinstance(given, list | tuple):
        given = [given]
    names = []
    for index, value in enumerate(given if slot.list else [given]):
        names.append(f"{slot.name}[{index}]")
        tensor = scope.var(names[-1]).get_tensor()
        try:
            if isinstance(value, _core.LoDTensor):
                tensor._share_data_with(value)
            else:
                tensor.set(value)
        except (Error, ValueError) as error:
            kind = type(error) if isinstance(error, Error) else InvalidValueError
            raise kind(f"op '{op_type}': input {slot.name}: {error}") from None
    return names


def _wanted_outputs(schema: registry.Schema, inputs: _Slots) -> list[registry.Slot]:
    def is_wanted(slot: registry.Slot) -> bool:
        if slot.name.endswith("@GRAD"):
            source = slot.name.removesuffix("@GRAD")
            return source in inputs or all(source != other.name for other in schema.inputs)
        return not slot.optional or slot.name.removesuffix("Out") in inputs

    return [slot for slot in schema.outputs if not slot.intermediate and is_wanted(slot)]


def _prepare(
    schema: registry.Schema, scope: _core.Scope, inputs: _Slots, attrs: dict[str, Any]
) -> tuple[_core.Operator, _Slots]:
    wanted = _wanted_outputs(schema, inputs)
    outputs = {slot.name: [slot.name] for slot in wanted}
    desc = _core.OpDesc(schema.type, inputs, outputs, attrs, "")
    if any(slot.list for slot in wanted):
        counts = _core.count_outputs(desc, scope)
        outputs = {slot: [f"{slot}.{i}" for i in range(counts[slot])] for slot in outputs}
        # The attributes that remain raise no second warning.
        desc = _core.OpDesc(schema.type, inputs, outputs, desc.attrs(), "")
    return _core.Operator(desc), outputs


def _key_of(value: Any) -> object:
    """Equal only for equal attributes: repr tells 0.0 from -0.0 and 1 from True."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return tuple(map(_key_of, value)) if isinstance(value, list | tuple) else repr(value)


def _take(scope: _core.Scope, name: str, on_host: bool) -> Any:
    variable = scope.var(name)
    if variable._kind() == VarType.SELECTED_ROWS:
        return variable.get_selected_rows()
    tensor = variable.get_tensor()
    # A view will do on the host, since the scope is about to go.
    return tensor if tensor.lod() else tensor.__array__(copy=False if on_host else None)


@functools.cache
def _result_type(op_type: str, slots: tuple[str, ...]) -> Any:
    fields = [slot.replace("@", "_") for slot in slots]
    return collections.namedtuple(op_type.replace(".", "_"), fields)


def _run(schema: registry.Schema, place: Place, arguments: dict[str, Any]) -> Any:
    scope = _core.Scope()
    inputs = {
        slot.name: _store(scope, schema.type, slot, given)
        for slot in schema.inputs
        if (given := arguments.pop(slot.name, None)) is not None
    }
    key = (
        schema.type,
        tuple(tuple(names) for names in inputs.values()),
        tuple((name, _key_of(value)) for name, value in arguments.items()),
    )
    prepared = _operators.get(key)
    if prepared is None:
        if len(_operators) >= _MOST_OPERATORS:
            _operators.clear()
        prepared = _operators[key] = _prepare(schema, scope, inputs, arguments)
    operator, outputs = prepared
    operator.run(scope, place)

    results = []
    for slot in schema.outputs:
        if slot.name in outputs:
            values = [
                _take(scope, name, place.name in ("cpu", "mkldnn")) for name in outputs[slot.name]
            ]
            results.append(values if slot.list else values[0])
    return results[0] if len(results) == 1 else _result_type(schema.type, tuple(outputs))(*results)


def _usage(schema: registry.Schema) -> str:
    slots = [f"{slot.name}=None" if slot.optional else slot.name for slot in schema.inputs]
    attrs = [a.name if a.default is None else f"{a.name}={a.default!r}" for a in schema.attrs]
    return f"{schema.type}(*, {', '.join(slots + attrs)})"


@functools.cache
def _function(op_type: str) -> Callable[..., Any]:
    try:
        schema = registry.schema(op_type)
    except InvalidValueError as error:
        raise AttributeError(str(error)) from None

    def call(*positional: Any, place: Place = _CPU, **arguments: Any) -> Any:
        if positional:
            raise InvalidTypeError(f"op '{op_type}' takes keywords only: {_usage(schema)}")
        return _run(schema, place, arguments)

    call.__name__ = call.__qualname__ = op_type
    call.__doc__ = f"{_usage(schema)}\n\n{schema.doc}"
    return call


def __getattr__(op_type: str) -> Callable[..., Any]:
    return _function(op_type)


def __dir__() -> list[str]:
    return registry.op_types()
