"""List ops, or show the slots, attributes and kernels of some."""

from __future__ import annotations

import argparse
import textwrap
from collections.abc import Collection

from oarlock import _dtypes, registry
from oarlock._check.results import load
from oarlock._cli import selection
from oarlock._cli.table import aligned

_ALL = frozenset(_dtypes.NAMES.values())
_FAMILIES = {
    "any dtype": _ALL,
    "floats": {name for name in _ALL if "float" in name},
    "integers": {name for name in _ALL if "int" in name},
    "complex": {name for name in _ALL if "complex" in name},
}


_REFERENCE_HEAD = """\
# Op reference

`oarlock ops --markdown` generates this page. `oarlock ops NAME` adds an op's dtypes and kernels.
A slot with `?` is optional, and one with `…` takes a list. An attribute with no value is required.

| Op | Meaning | Slots | Attributes | Gradient |
|---|---|---|---|---|"""


def add_command(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "ops", nargs="*", metavar="OP", help="a name to show, or a wildcard to list (default: all)"
    )
    parser.add_argument("--markdown", action="store_true", help="print them as a reference page")
    selection.add_load(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    for file in options.load:
        load(file)
    op_types = selection.op_types(options.ops)
    if options.markdown:
        print(_reference(op_types))
    elif set(op_types) == set(options.ops):
        print("\n\n".join(_described(registry.schema(op_type)) for op_type in op_types))
    else:
        print(
            "\n".join(
                aligned([name, _places(name), registry.schema(name).doc] for name in op_types)
            )
        )


def _places(op_type: str) -> str:
    return ",".join(dict.fromkeys(kernel.place for kernel in registry.kernels(op_type)))


def _dtype_list(dtypes: Collection[str]) -> str:
    words, left = [], list(dtypes)
    for family, members in _FAMILIES.items():
        if members <= set(left):
            words.append(family)
            left = [name for name in left if name not in members]
    return ", ".join(words + left)


def _traits(slot: registry.Slot) -> str:
    traits = {
        "list": slot.list,
        "optional": slot.optional,
        "intermediate": slot.intermediate,
        "no gradient": slot.no_grad,
    }
    return ", ".join(trait for trait, holds in traits.items() if holds)


def _default(attr: registry.Attr) -> str:
    shown = list(attr.default) if isinstance(attr.default, tuple) else attr.default
    return "required" if attr.default is None else repr(shown)


def _kernel_rows(op_type: str) -> list[list[str]]:
    dtypes: dict[tuple[str, str], list[str]] = {}
    for kernel in registry.kernels(op_type):
        dtypes.setdefault((kernel.place, kernel.name), []).append(kernel.dtype)
    return [[place, name, _dtype_list(names)] for (place, name), names in dtypes.items()]


def _described(schema: registry.Schema) -> str:
    sections = {
        "Inputs": [[s.name, _dtype_list(s.dtypes), _traits(s)] for s in schema.inputs],
        "Outputs": [[s.name, _traits(s)] for s in schema.outputs],
        "Attributes": [[attr.name, attr.type, _default(attr)] for attr in schema.attrs],
        "Kernels": _kernel_rows(schema.type),
    }
    lines = [textwrap.fill(f"{schema.type}: {schema.doc}", 100)]
    lines.append("It has a gradient." if schema.differentiable else "It has no gradient.")
    for title, rows in sections.items():
        if rows:
            lines += ["", title, *(f"  {line}" for line in aligned(rows))]
    return "\n".join(lines)


def _reference(op_types: Collection[str]) -> str:
    """It leaves out the kernels, which depend on the build and the plug-ins."""
    lines = [_REFERENCE_HEAD]
    for schema in map(registry.schema, op_types):
        cells = [
            f"`{schema.type}`",
            schema.doc,
            f"{_slot_list(schema.inputs)} → {_slot_list(schema.outputs)}".strip(),
            " ".join(
                f"`{attr.name}`" if attr.default is None else f"`{attr.name}={_default(attr)}`"
                for attr in schema.attrs
            ),
            "yes" if schema.differentiable else "no",
        ]
        lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    return "\n".join(lines)


def _slot_list(slots: Collection[registry.Slot]) -> str:
    return ", ".join(slot.name + "…" * slot.list + "?" * slot.optional for slot in slots)
