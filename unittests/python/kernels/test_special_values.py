"""NaN and infinity give the same answer on the CPU and on oneDNN, forward and backward.

The operators' tests hold the forward answers to NumPy's.
"""

import numpy as np
import pytest

from oarlock import CPUPlace, MKLDNNPlace, registry
from oarlock.fluid import core
from oarlock.fluid.op import Operator
from op_support.activations import ACTIVATIONS, OTHER_ATTRIBUTES

IMAGES = (2, 20, 6, 6)
CHANNELS = {"Scale": (20,), "Bias": (20,)}
WINDOW = {"ksize": [3, 3], "strides": [2, 2], "paddings": [1, 1]}
# The op, its inputs' shapes, and its attributes.
CALLS = [
    *((op, {"X": IMAGES}, {}) for op in ACTIVATIONS),
    *((op, {"X": IMAGES}, attrs) for op, attrs in OTHER_ATTRIBUTES.items()),
    *((op, {"X": IMAGES}, {"axis": a}) for op in ("softmax", "log_softmax") for a in (1, 3)),
    ("pool2d", {"X": IMAGES}, WINDOW | {"pooling_type": "max"}),
    ("pool2d", {"X": IMAGES}, WINDOW | {"pooling_type": "avg"}),
    ("conv2d", {"Input": IMAGES, "Filter": (4, 20, 3, 3)}, {}),
    ("conv2d", {"Input": IMAGES, "Filter": (4, 20, 3, 3)}, {"paddings": [1, 1]}),
    ("conv2d", {"Input": IMAGES, "Filter": (4, 20, 2, 2)}, {"fuse_activation": "relu"}),
    ("conv2d_transpose", {"Input": IMAGES, "Filter": (20, 4, 3, 3)}, {"strides": [2, 2]}),
    ("matmul_v2", {"X": IMAGES, "Y": (6, 5)}, {}),
    ("batch_norm", {"X": IMAGES, **CHANNELS, "Mean": (20,), "Variance": (20,)}, {}),
    ("batch_norm", {"X": IMAGES, **CHANNELS, "Mean": (20,), "Variance": (20,)}, {"is_test": True}),
    ("layer_norm", {"X": (9, 20), **CHANNELS}, {}),
    ("group_norm", {"X": IMAGES, **CHANNELS}, {"groups": 4}),
]


def forward_and_backward(op, inputs, attrs, arriving, place):
    scope, schema, gradient = core.Scope(), registry.schema(op), registry.schema(f"{op}_grad")
    for slot, array in inputs.items():
        scope.var(slot).get_tensor().set(array, place)
    slots = {slot: slot for slot in [*inputs, *(slot.name for slot in schema.outputs)]}
    Operator(op, **slots, **attrs).run(scope, place)

    output = schema.outputs[0].name
    shape = scope.var(output).get_tensor().shape()
    scope.var(f"{output}@GRAD").get_tensor().set(np.resize(arriving, shape), place)
    wanted = [s.name for s in gradient.outputs if s.name.removesuffix("@GRAD") in inputs]
    slots = {s.name: s.name for s in gradient.inputs if s.name in slots}
    slots |= {name: name for name in [f"{output}@GRAD", *wanted]}
    Operator(f"{op}_grad", **slots, **attrs).run(scope, place)
    return {name: np.array(scope.var(name).get_tensor()) for name in [output, *wanted]}


@pytest.mark.parametrize("where", ["first input", "second input", "gradient"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(("op", "shapes", "attrs"), CALLS, ids=[call[0] for call in CALLS])
def test_places_agree(op, shapes, attrs, value, where):
    random = np.random.default_rng(0)
    inputs = {slot: random.uniform(0.5, 2, shape).astype("f4") for slot, shape in shapes.items()}
    first, second, *_ = *inputs.values(), *inputs.values()
    first *= random.choice(np.float32([-1, 1]), first.shape)
    arriving = random.standard_normal(4096, np.float32)
    target = {"first input": first, "second input": second, "gradient": arriving}[where]
    np.put(target, [0, 14, 101, 177], value, mode="wrap")

    expected = forward_and_backward(op, inputs, attrs, arriving, CPUPlace())
    actual = forward_and_backward(op, inputs, attrs, arriving, MKLDNNPlace())
    for name in expected:
        np.testing.assert_allclose(actual[name], expected[name], 1e-4, 1e-4, err_msg=name)
