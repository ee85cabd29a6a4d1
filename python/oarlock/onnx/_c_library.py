"""Writes a saved model, and a C function that runs it through liboarlock."""

from __future__ import annotations

import os
import re
from pathlib import Path
from string import Template

from oarlock import fluid
from oarlock._files import holding, write_all
from oarlock._graph.builder import code_of
from oarlock.errors import InvalidValueError
from oarlock.onnx._loaded import LoadedModel

_TEMPLATES = Path(__file__).parent / "templates"


def _literal(text: bytes) -> str:
    """As C's string, whatever the text holds."""
    return (
        '"'
        + "".join(chr(b) if re.match(rb"[\w .:-]", bytes([b])) else f"\\{b:03o}" for b in text)
        + '"'
    )


def write(model: LoadedModel, function: str, library: str, folder: Path) -> None:
    if not re.fullmatch(r"[A-Za-z_]\w*", function, re.ASCII):
        raise InvalidValueError(f"expected the name of a C function, but got {function!r}")
    if not re.fullmatch(r"\w[\w.-]*", library, re.ASCII):
        raise InvalidValueError(f"expected a file's name for the library, but got {library!r}")
    saved = folder.absolute() / f"{library}_model"
    program = model._whole().builder.program
    results = [program.global_block().var(name) for name in model._whole().fetches]
    with fluid.scope_guard(model._weights):
        fluid.io.save_inference_model(
            saved,
            model.input_names,
            results,
            fluid.Executor(),
            program,
            params_filename="__params__",
        )
    inputs = model._inputs.values()
    ports = [
        f"input {i}: {_literal(each.name.encode())}, {each.dtype.name}{each.sizes}"
        for i, each in enumerate(inputs)
    ]
    ports += [
        f"output {i}: {_literal(name.encode())}, {model._whole().values[name]}"
        for i, name in enumerate(model.output_names)
    ]
    fields = {
        "function": function,
        "library": library,
        "model": _literal(os.fsencode(saved)),
        "ports": "\n".join(f" *   {line}" for line in ports),
        "dtypes": ", ".join(str(code_of(each.dtype)) for each in inputs),
        "outputs": len(results),
    }
    write_all(
        {
            folder / f"{library}.{suffix}": holding(
                Template((_TEMPLATES / f"library.{suffix}.in").read_text())
                .substitute(fields)
                .encode()
            )
            for suffix in ("h", "cpp")
        }
    )
