"""Pictures of programs."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from oarlock import _dtypes
from oarlock.fluid._variable import Parameter
from oarlock.fluid.framework import Block

__all__ = ["draw_block_graphviz"]


def _quoted(*lines: str) -> str:
    printable = ("".join(c if c.isprintable() else "?" for c in line) for line in lines)
    escaped = (re.sub(r'["\\]', r"\\\g<0>", line).replace("&", "&amp;") for line in printable)
    return '"' + "\\n".join(escaped) + '"'


def draw_block_graphviz(
    block: Block,
    highlights: Iterable[str] | None = None,
    path: str | os.PathLike[str] = "./temp.dot",
) -> None:
    """Writes the block for Graphviz's `dot`. Names that match a pattern of `highlights` are red.

    A variable has a node for each time that it is written, so the picture has no cycle.
    """
    patterns, lines, latest = list(highlights or ()), list[str](), dict[str, str]()

    def node(style: str, *label: str) -> str:
        color = ", color=red" * any(re.match(pattern, label[0]) for pattern in patterns)
        lines.append(f"n{len(lines)} [label={_quoted(*label)}, {style}{color}];")
        return f"n{len(lines) - 1}"

    def value(name: str) -> str:
        variable = block._var_recursive(name)
        sizes = list(variable.shape) if variable.desc.has_shape() else "[?]"
        style = "shape=box3d" if isinstance(variable, Parameter) else "shape=box"
        latest[name] = node(style, name, f"{_dtypes.NAMES[variable.dtype]}{sizes}")
        return latest[name]

    for op in block.ops:
        sources = [latest.get(name) or value(name) for name in op.input_arg_names]
        own = node("style=filled, fillcolor=lightblue", op.type)
        targets = [value(name) for name in op.output_arg_names]
        lines += [f"{source} -> {own};" for source in sources] + [f"{own} -> {t};" for t in targets]
    Path(path).write_text("\n  ".join(["digraph program {", *lines]) + "\n}\n", encoding="utf-8")
