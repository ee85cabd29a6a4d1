"""Runs single ops on the variables of a Scope."""

from typing import Any

from oarlock import _core, registry
from oarlock._origin import user_line
from oarlock._places import Place
from oarlock.errors import InvalidTypeError, InvalidValueError
from oarlock.fluid import core

__all__ = ["Operator"]


def _names(op_type: str, slot: str, given: Any) -> list[str]:
    names = list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(name, str) for name in names):
        raise InvalidTypeError(
            f"op '{op_type}': slot {slot} takes names of variables, but got {given!r}"
        )
    return names


class Operator:
    """`Operator("scale", X="x", Out="y", scale=2.0).run(scope, place)`.

    Slots and attributes share the keywords. A value of None counts as not given.
    """

    def __init__(self, op_type: str | None = None, /, **arguments: Any) -> None:
        if op_type is None:
            op_type = arguments.pop("type", None)
        if op_type is None:
            raise InvalidValueError("Operator needs an op type as its first argument")
        schema = registry.schema(op_type)
        inputs, outputs = (
            {
                slot.name: _names(op_type, slot.name, arguments[slot.name])
                for slot in slots
                if arguments.get(slot.name) is not None
            }
            for slots in (schema.inputs, schema.outputs)
        )
        attrs = {k: v for k, v in arguments.items() if k not in inputs and k not in outputs}
        self._desc = _core.OpDesc(op_type, inputs, outputs, attrs, user_line())
        self._operator = _core.Operator(self._desc)

    def run(self, scope: core.Scope, place: Place) -> None:
        """Runs the kernel of `place`, or oneDNN's if the op has `use_mkldnn=True`."""
        if not isinstance(scope, _core.Scope):
            raise InvalidTypeError(f"op '{self.type()}': expected a Scope, but got {scope!r}")
        self._operator.run(scope, place)

    def last_kernels(self) -> list[registry.KernelUse]:
        """The kernels of the latest run that succeeded, in order."""
        return registry._kernels_used(self._operator.last_report())

    def type(self) -> str:
        return self._desc.type()

    def inputs(self) -> dict[str, list[str]]:
        return {s.name: self._desc.input(s.name) for s in registry.schema(self.type()).inputs}

    def outputs(self) -> dict[str, list[str]]:
        return {s.name: self._desc.output(s.name) for s in registry.schema(self.type()).outputs}

    def input_vars(self) -> list[str]:
        return self._desc.input_arg_names()

    def output_vars(self) -> list[str]:
        return self._desc.output_arg_names()

    def support_gpu(self) -> bool:
        return core.op_support_gpu(self.type())

    def __repr__(self) -> str:
        return f"Operator({self.type()!r}, {self._desc.inputs()} -> {self._desc.outputs()})"

    @staticmethod
    def types() -> list[str]:
        return registry.op_types()

    @staticmethod
    def get_op_inputs(op_type: str) -> list[tuple[str, bool]]:
        """Each slot's name, and whether it takes a list."""
        return [(slot.name, slot.list) for slot in registry.schema(op_type).inputs]

    @staticmethod
    def get_op_outputs(op_type: str) -> list[tuple[str, bool]]:
        return [(slot.name, slot.list) for slot in registry.schema(op_type).outputs]

    @staticmethod
    def get_op_input_names(op_type: str) -> list[str]:
        return [slot.name for slot in registry.schema(op_type).inputs]

    @staticmethod
    def get_op_output_names(op_type: str) -> list[str]:
        return [slot.name for slot in registry.schema(op_type).outputs]

    @staticmethod
    def get_op_attr_names(op_type: str) -> list[str]:
        return [attr.name for attr in registry.schema(op_type).attrs]
