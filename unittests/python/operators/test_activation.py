import numpy as np

from op_support.activations import (
    ACTIVATIONS,
    NEED_POSITIVE,
    OTHER_ATTRIBUTES,
    log_softmax,
    softmax,
)
from op_support.suite import AS_GIVEN, FLOATS, LARGE, SIGNED, SPECIAL, Suite

suite = Suite(globals())
add, normal, positive, whole = suite.add, suite.normal, suite.positive, suite.whole

for op, reference in ACTIVATIONS.items():
    draw = positive if op in NEED_POSITIVE else lambda *shape: 2.5 * normal(*shape)
    add(op, "", {"X": draw(7, 11)}, reference, dtypes=FLOATS)
    add(op, "large", {"X": draw(*LARGE)}, reference)
    add(op, "rank_0", {"X": positive()}, reference)
    add(op, "empty", {"X": draw(0, 3)}, reference)
    add(op, "special", {"X": np.tile(SPECIAL, 5)}, reference, dtypes=FLOATS, grad=())
    if op in OTHER_ATTRIBUTES:
        add(op, "attributes", {"X": draw(7, 11)}, reference, OTHER_ATTRIBUTES[op])

for op in ("abs", "hard_shrink", "hard_swish", "leaky_relu", "relu", "relu6", "softshrink"):
    add(op, "at_kinks", {"X": np.array([-3, -0.5, 0, 0.5, 3, 6])}, ACTIVATIONS[op], twice=False)
for op in ("abs", "relu", "square"):
    add(op, "", {"X": whole(-9, 9, 5, 7)}, ACTIVATIONS[op], dtypes=SIGNED)
add("relu", "lod", {"X": (normal(5, 2), [[2, 0, 3]])}, lambda x: (np.maximum(x[0], 0), x[1]))
add("abs", "complex", {"X": normal(9) + 1j * normal(9)}, np.abs, dtypes=AS_GIVEN)

for op, reference in (("softmax", softmax), ("log_softmax", log_softmax)):
    add(op, "", {"X": normal(6, 11)}, reference, dtypes=FLOATS)
    add(op, "large", {"X": normal(*LARGE)}, reference)
    add(op, "one_class", {"X": normal(4, 1)}, reference)
    add(op, "rank_0", {"X": normal()}, lambda x, f=reference: f(x[None])[0])
    add(op, "empty", {"X": normal(0, 3)}, reference)
    add(op, "no_classes", {"X": normal(3, 0)}, reference)
    add(op, "far_from_zero", {"X": normal(3, 9) + 1000}, reference)
    rows = np.array([[0, -np.inf, 1], [0, np.nan, 1], [0, np.inf, 1], [-np.inf] * 3, [1, 2, 3]])
    add(op, "special", {"X": rows}, reference, grad=())
    add(op, "special_columns", {"X": rows.T}, reference, {"axis": 0}, grad=())
    # oneDNN's logarithm is only absolutely accurate near 1, where the sum over a short axis may be.
    atol = 5e-6 if op == "log_softmax" else 0
    for axis in (0, 1, -2):
        add(op, f"axis_{axis % 4}", {"X": normal(3, 4, 5, 7)}, reference, {"axis": axis}, atol=atol)


def power(x, factor=1.0):
    return x**factor


add("pow", "", {"X": positive(5, 7)}, power, {"factor": 2.5}, dtypes=FLOATS)
add("pow", "negative_base", {"X": normal(5, 7)}, power, {"factor": 3})
add("pow", "zeroth", {"X": np.array([0.0, 2, -3])}, power, {"factor": 0})
add("pow", "", {"X": whole(-5, 5, 9)}, power, {"factor": 3}, dtypes=SIGNED)
add(
    "pow",
    "factor_tensor",
    {"X": positive(5, 7), "FactorTensor": np.array([1.5], np.float32)},
    np.power,
    {"factor": 9.0},
    grad=["X", "FactorTensor"],
)
