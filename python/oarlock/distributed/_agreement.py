"""Finds the first difference between the ranks' programs."""

from __future__ import annotations

import hashlib
import itertools
import numbers
from collections.abc import Iterator
from typing import Any

from oarlock.distributed._world import world
from oarlock.errors import InvalidValueError
from oarlock.fluid._variable import Variable
from oarlock.fluid.framework import _OPTIMIZE, Program

# What is compared, and what is only told.
_Line = tuple[str, str]


def _program_lines(program: Program) -> Iterator[_Line]:
    """Without the updates of an earlier `minimize`, which sharding shares out."""
    for block in program.blocks:
        seen = set[str]()
        for op in block.ops:
            attrs = op.all_attrs()
            if attrs.get("op_role", 0) & _OPTIMIZE:
                continue
            place = f" ({op.desc.origin()})" if op.desc.origin() else ""
            for name in op.input_arg_names:
                if name not in seen and block.has_var(name):
                    yield f"the variable {block.var(name)!r}", place
            seen.update(op.input_arg_names, op.output_arg_names)
            # Ranks may well draw other numbers.
            kept = {key: attrs[key] for key in sorted(attrs) if key != "seed" and key[:3] != "op_"}
            yield f"the op {op.type} of {op.input_arg_names} with {kept}", place


def settings_of(value: Any) -> Any:
    """The numbers and words in an optimizer, its clip and its regularizer."""
    if isinstance(value, Variable):
        return value.name
    if isinstance(value, numbers.Number | str | None):
        return value
    if isinstance(value, dict):
        return {key: settings_of(each) for key, each in value.items() if isinstance(key, str)}
    if type(value).__module__.startswith("oarlock."):
        return {type(value).__name__: settings_of(vars(value))}
    return type(value).__name__


def check_ranks_agree(program: Program, **settings: Any) -> None:
    lines = [*_program_lines(program), *((f"{name} {each}", "") for name, each in settings.items())]
    digest = hashlib.sha256(repr([text for text, _ in lines]).encode()).digest()
    digests = world().all_gather("comparing programs", digest)
    other = next((rank for rank, each in enumerate(digests) if each != digests[0]), None)
    if other is None:
        return
    both = [world().broadcast("a program", lines, root) for root in (0, other)]
    for first, second in itertools.zip_longest(*both, fillvalue=("nothing more", "")):
        if first[0] != second[0]:
            raise InvalidValueError(
                f"the ranks' programs differ. Rank 0 has {''.join(first)}, "
                f"but rank {other} has {''.join(second)}"
            )
