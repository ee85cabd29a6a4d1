"""The device under test: a real GPU where there is one, or else the simulator if it is loaded."""

import re
from pathlib import Path

import numpy as np
import pytest

import oarlock
from oarlock import _gpu, fluid, registry
from oarlock.fluid.op import Operator
from optimization_support import flags

ROOT = Path(__file__).parents[1]
MANUAL = (ROOT / "docs" / "gpu.md").read_text()
NAME = next((name for name in ("gpu", "simulated") if name in registry.places()), None)
PLACE = oarlock.CustomPlace(NAME, 0) if NAME else None

needs_the_build = pytest.mark.skipif(not _gpu.LIBRARY.exists(), reason="built without CUDA")
needs_a_real_gpu = pytest.mark.skipif(NAME != "gpu", reason="there is no GPU")


def example(language):
    (block,) = re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)
    return block


def run_op(place, op_type, inputs, output="Out", **attrs):
    """Returns that output, and the names of the kernels that ran."""
    scope = fluid.Scope()
    for slot, array in inputs.items():
        scope.var(slot).get_tensor().set(array, place)
    outputs = {slot.name: f"{slot.name}!" for slot in registry.schema(op_type).outputs}
    operator = Operator(op_type, **{slot: slot for slot in inputs}, **outputs, **attrs)
    with flags(check_kernels=True):
        operator.run(scope, place)
    kernels = operator.last_kernels()
    assert {kernel.place for kernel in kernels} <= {place.name}
    return np.array(scope.var(f"{output}!").get_tensor()), [kernel.name for kernel in kernels]


def on_device(array):
    tensor = fluid.core.LoDTensor()
    tensor.set(array, PLACE)
    return tensor
