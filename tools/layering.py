"""Checks that the C++ layers depend on each other in one direction."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterator
from pathlib import Path

LAYERS = ("platform", "framework", "operators", "kernels", "pybind")
CPP_SUFFIXES = (".h", ".cc", ".inc", ".cu", ".cuh")

_COMMENT_OR_LITERAL = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""", re.DOTALL
)
_INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
_BACK_END_HEADER = re.compile(r"(oneapi/|dnnl|mkldnn|cuda|cublas|cudnn|nccl)")
_BACK_END_NAME = re.compile(
    r"\b((?:dnnl|mkldnn)(?:::|_)\w+|DNNL_\w+|namespace\s+dnnl"
    r"|(?:cuda|cublas|cudnn|nccl)[A-Z]\w*|CU[a-z]\w+)"
)
_OP_NAMES = "framework/passes/op_names.h"


def _without_comments(text: str) -> str:
    return _COMMENT_OR_LITERAL.sub(
        lambda match: "\n" * match[0].count("\n") if match[0][0] == "/" else match[0], text
    )


def _include_faults(file: str, header: str) -> Iterator[str]:
    layer = file.split("/")[0]
    if header.startswith("."):
        header = posixpath.normpath(posixpath.join(posixpath.dirname(file), header))
    if header.split("/")[0] in LAYERS[LAYERS.index(layer) + 1 :]:
        yield f"{layer}/ may not include {header}"
    if layer == "framework" and _BACK_END_HEADER.match(header):
        yield f"framework/ may not include the back end's header {header}"


def _framework_faults(file: str, line: str, op_types: Collection[str]) -> Iterator[str]:
    for name in _BACK_END_NAME.findall(_COMMENT_OR_LITERAL.sub(" ", line)):
        yield f"framework/ may not use the back end's {name}"
    if file.startswith("framework/passes/"):
        return
    for literal in _COMMENT_OR_LITERAL.findall(line):
        text = literal[1:-1]
        if text.removesuffix("_grad") in op_types:
            yield f"framework/ may name the op '{text}' only in passes/; see {_OP_NAMES}"


def check(root: Path, op_types: Collection[str]) -> list[str]:
    """Returns a line for each fault in the tree at `root`."""
    faults = []
    for path in sorted(path for layer in LAYERS for path in (root / layer).rglob("*")):
        if path.suffix not in CPP_SUFFIXES:
            continue
        file = path.relative_to(root).as_posix()
        for number, line in enumerate(_without_comments(path.read_text()).split("\n"), 1):
            if include := _INCLUDE.match(line):
                found = _include_faults(file, include[1])
            elif file.startswith("framework/"):
                found = _framework_faults(file, line, op_types)
            else:
                continue
            faults += [f"{file}:{number}: {fault}" for fault in found]
    return faults
