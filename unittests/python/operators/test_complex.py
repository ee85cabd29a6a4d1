import numpy as np

from op_support.arguments import refusals
from op_support.suite import SPECIAL, Suite

suite = Suite(globals())
add, normal = suite.add, suite.normal
# Under this dtype complex inputs stay as they are, and their gradients are checked.
DOUBLE = ("float64",)


def complexes(*shape):
    return normal(*shape) + 1j * normal(*shape)


def joined(x, y):
    z = np.zeros(np.broadcast_shapes(x.shape, y.shape), complex)
    z.real, z.imag = x, y
    return z


for op_type, reference in {
    "real": np.real,
    "imag": np.imag,
    "conj": np.conj,
    "angle": np.angle,
    "as_real": lambda z: np.stack([z.real, z.imag], -1),
}.items():
    add(op_type, "", {"X": complexes(2, 3)}, reference, dtypes=DOUBLE, grad=["X"])
    special = {"X": joined(SPECIAL[:, None], SPECIAL)}
    add(op_type, "special", special, reference, dtypes=DOUBLE)

add("conj", "real", {"X": normal(3)}, np.conj)
add("angle", "real", {"X": np.array([-2, 3, 0, np.nan])}, np.angle, grad=[])
add("complex", "", {"X": normal(2, 1), "Y": normal(3)}, joined, dtypes=DOUBLE)
add("complex", "special", {"X": SPECIAL[:, None], "Y": SPECIAL}, joined, dtypes=DOUBLE, grad=[])
add("as_complex", "", {"X": normal(3, 2)}, lambda x: joined(*x.T), dtypes=DOUBLE)

# Every gradient rule that conjugates.
x, y = complexes(3, 3), complexes(3, 3)
for op_type, inputs, reference, attrs in [
    ("elementwise_mul", {"X": x, "Y": y}, np.multiply, {}),
    ("elementwise_div", {"X": x, "Y": y}, np.divide, {}),
    ("matmul_v2", {"X": x, "Y": y}, np.matmul, {}),
    ("kron", {"X": x[:2], "Y": y[:1]}, np.kron, {}),
    ("abs", {"X": x}, np.abs, {}),
    ("reduce_prod", {"X": x}, lambda x: x.prod(0), {"dim": [0]}),
    ("cumprod", {"X": x}, lambda x: x.cumprod(1), {"dim": 1}),
]:
    add(op_type, "complex", inputs, reference, attrs, dtypes=DOUBLE, grad=list(inputs))

mixed = {"X": normal(3), "Y": complexes(2, 3)}
add("elementwise_mul", "mixed", mixed, np.multiply, dtypes=DOUBLE, grad=["X", "Y"])

test_bad_input = refusals(
    ("as_complex", "[4, 2]", {"X": normal(4, 3)}),
    ("real", "complex", {"X": normal(2)}),
    ("complex", "broadcast", {"X": normal(2), "Y": normal(3)}),
)
