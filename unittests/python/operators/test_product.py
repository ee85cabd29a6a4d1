import numpy as np
import pytest

from oarlock import ops
from op_support.suite import AS_GIVEN, FLOATS, Suite

suite = Suite(globals())
add, normal, whole = suite.add, suite.normal, suite.whole


def listed(*shapes):
    return [(f"x{i}", normal(*shape)) for i, shape in enumerate(shapes)]


def dot(x, y):
    return (x * y).sum(-1, keepdims=True, dtype=x.dtype)


def conv_shift(x, y):
    return sum(np.roll(x, y.shape[1] // 2 - tap, 1) * y[:, [tap]] for tap in range(y.shape[1]))


def fsp(x, y):
    return (x[:, :, None] * y[:, None]).mean((3, 4))


for op, reference, pairs in (
    ("bmm", np.matmul, [((2, 3, 4), (2, 4, 5)), ((2, 3, 0), (2, 0, 5))]),
    ("mv", np.matmul, [((3, 4), (4,)), ((0, 2), (2,))]),
    ("dot", dot, [((3, 5), (3, 5)), ((4,), (4,)), ((2, 0), (2, 0))]),
    ("kron", np.kron, [((2, 3), (2, 3, 2)), ((), (2,)), ((0, 2), (3,))]),
    ("cross", np.cross, [((2, 3), (2, 3)), ((0, 3), (0, 3))]),
    ("conv_shift", conv_shift, [((2, 6), (2, 3)), ((2, 5), (2, 5)), ((2, 2), (2, 1))]),
    ("fsp", fsp, [((2, 3, 2, 2), (2, 4, 2, 2))]),
):
    slots = ["X", "Vec" if op == "mv" else "Y"]
    for i, shapes in enumerate(pairs):
        add(
            op,
            str(i),
            {s: normal(*shape) for s, shape in zip(slots, shapes)},
            reference,
            dtypes=FLOATS[: 2 if i else 3],
        )
    if op != "fsp":
        add(
            op,
            "",
            {s: whole(-9, 9, *shape) for s, shape in zip(slots, pairs[0])},
            reference,
            dtypes=["int32"],
        )
add(
    "conv_shift",
    "lod",
    {"X": (normal(3, 4), [[1, 2]]), "Y": normal(3, 3)},
    lambda x, y: (conv_shift(x[0], y), x[1]),
)
add("dot", "complex", {"X": normal(4) + 1j * normal(4), "Y": 1j * normal(4)}, dot, dtypes=AS_GIVEN)
add(
    "cross",
    "first_of_3",
    {"X": normal(3, 3), "Y": normal(3, 3)},
    lambda x, y: np.cross(x, y, axis=0),
)
add("cross", "dim", {"X": normal(3, 3), "Y": normal(3, 3)}, np.cross, {"dim": -1})

MATRICES = {"X": normal(3, 4), "Y": normal(4, 5)}
for shape in ((3, 5), (3, 1), (5,)):
    add(
        "addmm",
        "by".join(map(str, shape)),
        {"Input": normal(*shape)} | MATRICES,
        lambda z, x, y: 2 * x @ y - z / 2,
        {"Alpha": 2.0, "Beta": -0.5},
    )
add(
    "addmm",
    "unread",
    {"Input": np.array([np.nan])} | MATRICES,
    lambda z, x, y: x @ y,
    {"Beta": 0.0},
    grad=(),
)

for i, shapes in enumerate(
    [
        [(4,), (4,)],
        [(2, 5), (5, 3), (3,)],
        [(3,), (3, 2), (2, 4)],
        [(5, 1), (1, 4), (4, 2), (2, 6), (6, 3)],
    ]
):
    add(
        "multi_dot",
        str(i),
        {"X": listed(*shapes)},
        lambda xs: np.atleast_1d(np.linalg.multi_dot(xs)),
    )

EQUATIONS = {
    "bij,bjk->kib": [(2, 3, 4), (2, 4, 5)],
    "ba, Cb": [(2, 3), (4, 2)],
    "...i,i...": [(2, 1, 3), (3, 4)],
    "i...j->j...": [(2, 3, 2, 4)],
    "iji->j": [(3, 2, 3)],
    "iii,jj->ij": [(2, 2, 2), (3, 3)],
    "ij,ij->": [(3, 1), (3, 4)],
    "i,,j->ji": [(3,), (), (2,)],
    "ab,bc,cd,b->da": [(2, 3), (3, 4), (4, 2), (3,)],
    "ij,jk": [(2, 0), (0, 3)],
    "ii": [(0, 0)],
}
for i, (equation, shapes) in enumerate(EQUATIONS.items()):
    add(
        "einsum",
        str(i),
        {"Operands": listed(*shapes)},
        lambda xs, equation: np.atleast_1d(np.einsum(equation, *xs)),
        {"equation": equation},
    )


def test_multi_dot_takes_the_cheap_order():
    # In the other, the first product overflows.
    column, row = np.full((9, 1), 1e200), np.full((1, 9), 1e200)
    np.testing.assert_allclose(ops.multi_dot(X=[column, row, 1 / column]), 9 * column)


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("ij,jk", "needs 2 operands"),
        ("i", "must label each axis"),
        ("ijk...", "must label each axis"),
        ("ii", "must agree in size"),
        ("i1", "must be letters"),
        ("...i...", "must be letters"),
        ("ij->k", "from the operands"),
        ("ij->ii", "each once"),
    ],
)
def test_a_bad_equation(equation, message):
    with pytest.raises(ValueError, match=f"einsum.*{message}"):
        ops.einsum(Operands=[np.ones((2, 3))], equation=equation)


@pytest.mark.parametrize("op", ["bmm", "conv_shift", "cross", "dot", "fsp"])
def test_shapes_that_do_not_fit(op):
    with pytest.raises(ValueError, match=f"{op}.*must"):
        getattr(ops, op)(X=np.ones((2, 4)), Y=np.ones((2, 2)))
