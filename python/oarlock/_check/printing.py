"""Writes a failing case as a file with an OpTest class."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from oarlock import registry
from oarlock._check.judge import Verdict
from oarlock._check.reference import is_inexact, wide
from oarlock.testing._case import Case, Value
from oarlock.testing._precision import BFLOAT16, Array

_HOST_PLACES = {"cpu": "oarlock.CPUPlace()", "mkldnn": "oarlock.MKLDNNPlace()"}


def as_test_file(case: Case, place: str, verdict: Verdict, set_up: Sequence[str]) -> str:
    """`set_up` are the lines that load the op and the place."""
    # An op that did not run has no results. Any array makes OpTest ask for that output.
    outputs = [
        verdict.expected.get(v.name, Value(v.slot, v.name, np.zeros(0))) for v in case.outputs
    ]
    holds_uint16 = any(value.data.dtype == np.uint16 for value in case.inputs)
    title = "".join(word.title() for word in re.split(r"[._]", case.op_type))
    body = [
        f"class Test{title}(OpTest):",
        *(["    uint16_is_bfloat16 = False", ""] if holds_uint16 else []),
        "    def setUp(self):",
        f'        self.op_type = "{case.op_type}"',
        *_dict("inputs", _slots(case.schema.inputs, case.inputs)),
        *_dict("attrs", [(name, _literal(value)) for name, value in case.attrs.items()]),
        *_dict("outputs", _slots(case.schema.outputs, outputs)),
        "",
        *_test(_HOST_PLACES.get(place, f'oarlock.CustomPlace("{place}", 0)'), verdict),
    ]
    text = "\n".join(body)
    head = [
        *(["import runpy"] if any("runpy" in line for line in set_up) else []),
        "import unittest",
        "",
        *(["import ml_dtypes"] if "ml_dtypes" in text else []),
        "import numpy as np",
        "",
        "import oarlock",
        "from oarlock.testing import OpTest",
        *(["", *set_up] if set_up else []),
    ]
    return "\n".join(
        [*head, "", "", text, "", "", 'if __name__ == "__main__":', "    unittest.main()\n"]
    )


def _test(place: str, verdict: Verdict) -> list[str]:
    if check := verdict.gradient_check:
        arguments = [place, _literal(check.inputs), _literal(check.outputs)]
        arguments += [_literal(sorted(check.no_grad))] if check.no_grad else []
        call = f"self.check_grad_with_place({', '.join(arguments)})"
        return ["    def test_gradient(self):", f"        {call}"]
    tolerance = verdict.tolerance
    limits = f"atol={tolerance.atol}, " + (f"rtol={tolerance.rtol}, " if tolerance.rtol else "")
    call = f"self.check_output_with_place({place}, {limits}equal_nan=True)"
    return ["    def test_output(self):", f"        {call}"]


def _dict(name: str, entries: Sequence[tuple[str, str]]) -> list[str]:
    items = [f'"{key}": {text}' for key, text in entries]
    if len(line := f"        self.{name} = {{{', '.join(items)}}}") <= 100:
        return [line]
    wrapper = textwrap.TextWrapper(
        100, " " * 12, " " * 16, break_long_words=False, break_on_hyphens=False
    )
    return [f"        self.{name} = {{", *(wrapper.fill(f"{i},") for i in items), "        }"]


def _slots(slots: Iterable[registry.Slot], values: Sequence[Value]) -> list[tuple[str, str]]:
    entries = []
    for slot in slots:
        held = [value for value in values if value.slot == slot.name]
        if held and slot.list:
            pairs = ", ".join(f'("{value.name}", {_value(value)})' for value in held)
            entries.append((slot.name, f"[{pairs}]"))
        elif held:
            entries.append((slot.name, _value(held[0])))
    return entries


def _value(value: Value) -> str:
    return f"({_array(value.data)}, {value.lod})" if value.lod else _array(value.data)


def _array(array: Array) -> str:
    dtype = "ml_dtypes.bfloat16" if array.dtype == BFLOAT16 else f'"{array.dtype}"'
    if array.size == 0:
        return f"np.zeros({list(array.shape)}, {dtype})"
    if array.dtype == np.float32:
        # The shortest digits that give the same float32.
        array = array.astype(str)
    elif not is_inexact(array):
        return f"np.array({array.tolist()}, {dtype})"
    return f"np.array({_literal(wide(array).tolist())}, {dtype})"


def _literal(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, complex):
        return f"complex({_literal(value.real)}, {_literal(value.imag)})"
    if isinstance(value, float):
        return re.sub("nan|inf", r"np.\g<0>", repr(float(value)))
    return f'"{value}"' if isinstance(value, str) and value.isidentifier() else repr(value)
