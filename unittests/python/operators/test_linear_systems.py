import numpy as np
import pytest

import oarlock
from op_support.arguments import refusals
from op_support.suite import WIDE, Suite

suite = Suite(globals())
add, normal = suite.add, suite.normal
DOUBLE = ("float64",)


def regular(*shape):
    """Well conditioned, but in need of pivoting."""
    return (normal(*shape) / 2 + 3 * np.eye(shape[-1]))[..., ::-1, :].copy()


def triangles(*shape):
    return normal(*shape) / 2 + 3 * np.eye(shape[-1])


def solved_triangle(x, y, upper=True, transpose=False, unitriangular=False):
    x = np.triu(x) if upper else np.tril(x)
    x = np.where(np.eye(x.shape[-1], dtype=bool), 1, x) if unitriangular else x
    return np.linalg.solve(x.swapaxes(-1, -2) if transpose else x, y)


def solved_by_factor(x, y, upper):
    lower = np.triu(y).swapaxes(-1, -2).conj() if upper else np.tril(y)
    return np.linalg.solve(lower @ lower.swapaxes(-1, -2).conj(), x)


def solved_vectors(x, y):
    return np.linalg.solve(x, y[..., None])[..., 0]


add("inverse", "", {"Input": regular(2, 3, 3)}, np.linalg.inv, dtypes=(*WIDE, "float16"))
add("solve", "broadcast", {"X": regular(2, 1, 3, 3), "Y": normal(2, 2, 3, 2)}, np.linalg.solve)
add("solve", "one_side", {"X": regular(2, 3, 3), "Y": normal(3, 2)}, np.linalg.solve)
add("solve", "vectors", {"X": regular(2, 3, 3), "Y": normal(2, 3)}, solved_vectors)
add("solve", "vector", {"X": regular(3, 3, 3), "Y": normal(3)}, solved_vectors)

for name, attrs in {
    "plain": {},
    "transposed": {"upper": False, "transpose": True},
    "unit": {"unitriangular": True},
}.items():
    system = {"X": triangles(2, 3, 3), "Y": normal(2, 1, 3, 2)}
    add("triangular_solve", name, system, solved_triangle, attrs)

for upper in (False, True):
    system = {"X": normal(2, 3, 2), "Y": triangles(1, 3, 3)}
    add("cholesky_solve", str(upper), system, solved_by_factor, {"upper": upper})

a, side = triangles(3, 3) + 1j * normal(3, 3), normal(3, 2) + 1j * normal(3, 2)
for op_type, inputs, reference, attrs in [
    ("inverse", {"Input": a}, np.linalg.inv, {}),
    ("solve", {"X": a, "Y": side}, np.linalg.solve, {}),
    ("triangular_solve", {"X": a, "Y": side}, solved_triangle, {"transpose": True}),
    ("cholesky_solve", {"X": side, "Y": a}, solved_by_factor, {"upper": True}),
]:
    add(op_type, "complex", inputs, reference, attrs, dtypes=DOUBLE, grad=list(inputs))


def power(x, n):
    return np.linalg.matrix_power(x, n)


for n in (-3, 0, 1, 6):
    add("matrix_power", str(n), {"X": regular(2, 3, 3) / 3}, power, {"n": n})

add("determinant", "", {"Input": regular(2, 2, 3, 3)}, np.linalg.det)
add("determinant", "identity", {"Input": np.eye(3)}, lambda x: np.ones(1))
add("determinant", "empty", {"Input": normal(2, 0, 0)}, np.linalg.det, grad=[])
singular = np.array([[[1.0, 2, 4], [2, 4, 8], [1, 0, 1]], np.zeros((3, 3)), np.eye(3)])
add("determinant", "singular", {"Input": singular}, np.linalg.det, twice=False, atol=1e-12)
signed = regular(2, 3, 3) * [[[1]], [[-1]]]
add("slogdeterminant", "", {"Input": signed}, lambda x: np.stack(np.linalg.slogdet(x)))


def test_logarithm_of_a_determinant_neither_overflows_nor_hides_zero():
    x = np.stack([np.eye(40) * 1e30, np.zeros((40, 40))]).astype("float32")
    expected = [[1, 0], [40 * np.log(1e30), -np.inf]]
    np.testing.assert_allclose(oarlock.ops.slogdeterminant(Input=x), expected, rtol=1e-5)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_matrix_that_is_not_finite_spoils_only_itself(bad):
    x = np.stack([np.eye(2), [[1, bad], [0, 1]]])
    np.testing.assert_array_equal(oarlock.ops.inverse(Input=x), [x[0], np.full((2, 2), np.nan)])
    np.testing.assert_array_equal(oarlock.ops.determinant(Input=x), [1, np.nan])


def test_a_batch_that_threads_share():
    x, y = regular(3000, 4, 4), normal(1, 4, 2)
    np.testing.assert_allclose(x @ oarlock.ops.solve(X=x, Y=y), y + np.zeros((3000, 1, 1)), 1e-7)


test_bad_input = refusals(
    ("inverse", "matrix 1 is singular", {"Input": np.stack([np.eye(2), np.ones((2, 2))])}),
    ("inverse", "square", {"Input": normal(2, 3)}),
    ("solve", "the 3 rows", {"X": regular(3, 3), "Y": normal(2, 2)}),
    ("triangular_solve", "singular", {"X": np.zeros((2, 2)), "Y": normal(2, 1)}),
    ("cholesky_solve", "singular", {"Y": np.zeros((2, 2)), "X": normal(2, 1)}),
    ("matrix_power", "singular", {"X": np.ones((2, 2)), "n": -1}),
)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("upper", "transpose"), [(False, False), (True, True), (True, False)])
def test_an_infinity_reaches_only_what_depends_on_it(dtype, upper, transpose):
    order = slice(None, None, 1 if upper == transpose else -1)
    side = np.array([[2, 2], [4, 4], [8, np.inf]], dtype)
    solution = oarlock.ops.triangular_solve(
        X=np.full((3, 3), 2, dtype), Y=side[order], upper=upper, transpose=transpose
    )
    assert solution[order].tolist() == [[1, 1], [1, 1], [2, np.inf]]
