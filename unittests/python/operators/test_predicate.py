import numpy as np
import pytest

from oarlock import ops
from op_support.suite import FLOATS, INTEGERS, SPECIAL, Suite

suite = Suite(globals())
add, normal, whole = suite.add, suite.normal, suite.whole

SAMPLES = {
    "special": SPECIAL,
    "finite": normal(2, 3),
    "inf": SPECIAL[1:],
    "nan": SPECIAL[:1].reshape(()),
    "empty": normal(0),
}
for op, join in (("isfinite", np.all), ("isinf", np.any), ("isnan", np.any)):
    each = getattr(np, op)
    add(f"{op}_v2", "", {"X": SPECIAL}, each, dtypes=FLOATS)
    add(f"{op}_v2", "", {"X": whole(-5, 5, 4)}, each, dtypes=["int32"])
    for name, x in SAMPLES.items():
        add(op, name, {"X": x}, lambda x, t=each, j=join: j(t(x))[None], dtypes=["float32"])

PAIRS = {"Input": np.repeat(SPECIAL, 7), "Other": np.tile(SPECIAL, 7)}
NEAR = {"Input": np.array([1.0, 1.5, 2.5, 1.0, 0.1]), "Other": np.array([1.0, 1.0, 1.0, 2.0, 0])}
for op, reference in (("isclose", np.isclose), ("allclose", lambda *a, **k: np.allclose(*a, **k))):
    add(op, "special", PAIRS, reference, dtypes=FLOATS)
    add(
        op,
        "nans",
        {"Input": SPECIAL, "Other": SPECIAL},
        lambda x, y, f=reference: f(x, y, equal_nan=True),
        {"equal_nan": True},
    )
    add(op, "text", NEAR, lambda x, y, f=reference: f(x, y, 0.5, 0), {"rtol": "0.5", "atol": "0"})
    add(op, "tensors", NEAR | {"Rtol": np.array([0.0]), "Atol": np.array([1.5])}, reference)

for name, x, y in (
    ("equal", np.arange(6.0), np.arange(6.0)),
    ("unequal", np.arange(6.0), np.arange(6.0) % 5),
    ("other_shape", np.ones(3), np.ones(1)),
    ("empty", np.ones(0), np.ones(0)),
):
    add("equal_all", name, {"X": x, "Y": y}, np.array_equal, dtypes=["float32", "int64", "bool"])
add("equal_all", "nan", {"X": SPECIAL, "Y": SPECIAL}, np.array_equal)

for dtype in (*INTEGERS, "bool"):
    x, y = (suite.random.integers(-(2**63), 2**63 - 1, shape) for shape in ((3, 5), 5))
    x, y = (array > 0 if dtype == "bool" else array.astype(dtype) for array in (x, y))
    add("bitwise_not", "", {"X": x}, np.invert, dtypes=[dtype])
    for op in ("bitwise_and", "bitwise_or", "bitwise_xor"):
        add(op, "", {"X": x, "Y": y}, getattr(np, op), dtypes=[dtype])


def test_a_tolerance_must_be_a_number():
    with pytest.raises(ValueError, match=r"isclose.*rtol must be a number.*'1e'"):
        ops.isclose(Input=np.ones(2), Other=np.ones(2), rtol="1e")
