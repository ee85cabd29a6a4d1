"""What ops there are, what they take, and where they run."""

import functools
from dataclasses import dataclass
from typing import Any

from oarlock import _core, _gpu
from oarlock.errors import InvalidTypeError

__all__ = [
    "Attr",
    "Kernel",
    "KernelUse",
    "Schema",
    "Slot",
    "kernels",
    "op_types",
    "places",
    "schema",
]


@dataclass(frozen=True)
class Slot:
    name: str
    dtypes: tuple[str, ...]
    optional: bool
    list: bool
    intermediate: bool
    no_grad: bool


@dataclass(frozen=True)
class Attr:
    """`type` is such as "float" or "int[]". `default` is None if required; a list is a tuple."""

    name: str
    type: str
    default: Any


@dataclass(frozen=True)
class Schema:
    type: str
    doc: str
    inputs: tuple[Slot, ...]
    outputs: tuple[Slot, ...]
    attrs: tuple[Attr, ...]
    differentiable: bool
    random: bool


@dataclass(frozen=True)
class Kernel:
    place: str
    dtype: str
    name: str


@dataclass(frozen=True)
class KernelUse:
    """A kernel that ran for an op of type `op_type`. An op that decomposes has several."""

    op_type: str
    place: str
    dtype: str
    name: str


def op_types() -> list[str]:
    """The declared types, sorted. Each differentiable one also answers to `<type>_grad`."""
    return _core.op_types()


def places() -> list[str]:
    """The names of the places that can run ops, those of loaded plug-ins included."""
    _gpu.load()
    return _core.place_names()


def schema(op_type: str) -> Schema:
    """Raises ValueError, with the nearest name, for an unknown type."""
    if not isinstance(op_type, str):
        raise InvalidTypeError(f"expected an op type such as 'relu', but got {op_type!r}")
    return _schema(op_type)


@functools.cache
def _schema(op_type: str) -> Schema:
    doc, inputs, outputs, attrs, differentiable, random = _core.schema(op_type)
    return Schema(
        op_type,
        doc,
        tuple(Slot(*slot) for slot in inputs),
        tuple(Slot(*slot) for slot in outputs),
        tuple(
            Attr(name, kind, tuple(default) if isinstance(default, list) else default)
            for name, kind, default in attrs
        ),
        differentiable,
        random,
    )


def kernels(op_type: str) -> list[Kernel]:
    """Where the op runs without fallback, by its own kernels or by those of its primitives.

    The GPU's are listed wherever they were built, even if there is no GPU to run them.
    """
    _gpu.load()
    return [Kernel(*record) for record in _core.kernels(schema(op_type).type)]


def _kernels_used(report: _core.RunReport | None) -> list[KernelUse]:
    return [KernelUse(*record) for record in report.kernels()] if report else []
