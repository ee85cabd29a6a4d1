"""NumPy's vectors may have other signs, so ours are held to what defines them."""

import numpy as np
import pytest

from oarlock import ops
from op_support.arguments import refusals
from op_support.suite import Suite

suite = Suite(globals())
add, normal = suite.add, suite.normal
DOUBLE = ("float64",)
SHAPES = {"square": (2, 3, 3), "tall": (4, 2), "wide": (2, 4)}


def adjoint(x):
    return x.swapaxes(-1, -2).conj()


def complexes(*shape):
    return normal(*shape) + 1j * normal(*shape)


def cholesky(x, upper):
    return adjoint(np.linalg.cholesky(adjoint(x))) if upper else np.linalg.cholesky(x)


for upper in (False, True):
    attrs = {"upper": upper}
    add("cholesky", str(upper), {"X": normal(2, 3, 3) + 6 * np.eye(3)}, cholesky, attrs)
    x = {"X": complexes(3, 3) + 8 * np.eye(3)}
    add("cholesky", f"complex_{upper}", x, cholesky, attrs, dtypes=DOUBLE, grad=["X"])


def eliminated(x, pivots=True):
    x, swaps = x.copy(), np.zeros((*x.shape[:-2], min(x.shape[-2:])), np.int32)
    for index in np.ndindex(x.shape[:-2]):
        a = x[index]
        for k in range(min(a.shape)):
            row = k + (np.abs(a[k:, k].real) + np.abs(a[k:, k].imag)).argmax() * pivots
            a[[k, row]], swaps[index][k] = a[[row, k]], row + 1
            a[k + 1 :, k] /= a[k, k]
            a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return {"Out": x, "Pivots": swaps, "Infos": np.zeros(x.shape[:-2] or 1, np.int32)}


def qr(x, mode):
    return {"R": np.linalg.qr(x, "r")} if mode == "r" else dict(zip("QR", np.linalg.qr(x, mode)))


def with_our_vectors(op_type, slot, values):
    """Has the gradients of the vectors checked. The tests below check their values."""

    def reference(x, **attrs):
        return getattr(ops, op_type)(X=x, **attrs)._asdict() | {slot: values(x, **attrs)}

    return reference


svd = with_our_vectors("svd", "S", lambda x, **_: np.linalg.svd(x, compute_uv=False))
eigh = with_our_vectors("eigh", "Eigenvalues", np.linalg.eigvalsh)
eig = with_our_vectors("eig", "Eigenvalues", lambda x: np.linalg.eigvals(x).astype(complex))

for name, shape in SHAPES.items():
    x = {"X": normal(*shape)}
    add("lu", name, x, eliminated)
    add("lu", f"complex_{name}", {"X": complexes(*shape)}, eliminated, dtypes=DOUBLE, grad=["X"])
    add("qr", name, x, qr, {"mode": "reduced"}, of=["Q", "R"])
    add("svd", name, x, svd, dtypes=DOUBLE, of=["U", "S", "VH"])

x = {"X": normal(4, 3)}
add("lu", "unpivoted", {"X": normal(4, 3) + 4 * np.eye(4, 3)}, eliminated, {"pivots": False})
add("qr", "complete", x, qr, {"mode": "complete"}, of=["Q", "R"])
add("qr", "r", x, qr, {"mode": "r"})
add("svd", "full", x, svd, {"full_matrices": True}, dtypes=DOUBLE, of=["U", "S", "VH"])

both = ["Eigenvalues", "Eigenvectors"]
for triangle in "LU":
    attrs = {"UPLO": triangle}
    add("eigh", triangle, {"X": normal(2, 3, 3)}, eigh, attrs, dtypes=DOUBLE, of=both)
    for name, x in {"real": normal(2, 3, 3), "complex": complexes(3, 3)}.items():
        add(
            "eigvalsh",
            name + triangle,
            {"X": x},
            lambda x, UPLO: np.linalg.eigvalsh(x, UPLO),
            attrs,
            dtypes=DOUBLE,
            grad=["X"],
        )

add("eigh", "complex", {"X": complexes(3, 3)}, eigh, dtypes=DOUBLE, grad=["X"], of=both)
turning = np.array([[0, -2, 0], [3, 0, 0], [0, 0, 1]]) + normal(3, 3) / 4
add("eig", "real", {"X": turning}, eig, dtypes=DOUBLE, of=both)
add("eig", "complex", {"X": complexes(3, 3)}, eig, dtypes=DOUBLE, grad=["X"], of=both)

graded = np.diag([3.0, -1, 0.25, 0])
add("matrix_rank", "", {"X": normal(2, 5, 2) @ normal(2, 2, 4)}, lambda x: np.array([2, 2]))
add("matrix_rank", "empty", {"X": normal(0, 3)}, lambda x: np.array([0]))
attrs = {"hermitian": True, "tol": 0.5, "use_default_tol": False}
add("matrix_rank", "tol", {"X": graded}, lambda x: np.array([2]), attrs)
limits = {"X": graded, "TolTensor": np.array([0.1, 2, 4])}
add("matrix_rank", "tensor", limits, lambda x, tol: np.array([3, 1, 0]))


def assert_close(actual, expected):
    atol = 1e-4 if actual.real.dtype == np.float32 else 1e-11
    np.testing.assert_allclose(actual, np.broadcast_to(expected, actual.shape), 0, atol)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("shape", [(2, 5, 3), (3, 5), (3, 0), (0, 2)])
def test_singular_vectors(shape, full, dtype):
    x = normal(*shape).astype(dtype)
    u, s, vh = ops.svd(X=x, full_matrices=full)
    k = min(shape[-2:])
    assert_close(u[..., :k] * s[..., None, :] @ vh[..., :k, :], x)
    assert_close(adjoint(u) @ u, np.eye(shape[-2] if full else k))
    assert_close(vh @ adjoint(vh), np.eye(shape[-1] if full else k))


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
@pytest.mark.parametrize("op_type", ["eig", "eigh"])
def test_eigenvectors(op_type, dtype):
    x = (complexes if "complex" in dtype else normal)(3, 6, 6).astype(dtype)
    x = x + adjoint(x) if op_type == "eigh" else x
    values, vectors = getattr(ops, op_type)(X=x)
    assert_close(x @ vectors, vectors * values[..., None, :])
    assert_close(np.linalg.norm(vectors, axis=-2), 1)
    assert_close(vectors.real.max(-2), np.abs(vectors).max(-2))


@pytest.mark.parametrize("bad", [np.nan, -np.inf])
@pytest.mark.parametrize("op_type", ["cholesky", "lu", "qr", "svd", "eigh", "eig"])
def test_a_matrix_that_is_not_finite_gives_nan(op_type, bad):
    x = np.stack([np.eye(3), np.eye(3)])
    x[1, 2, 0] = bad
    result = getattr(ops, op_type)(X=x)
    first = result if op_type == "cholesky" else result[0]
    assert np.isfinite(first[0]).all()
    assert np.isnan(first[1]).all()


def test_lu_names_the_zero_pivot():
    assert ops.lu(X=np.ones((3, 3))).Infos.tolist() == [2]


test_bad_input = refusals(
    ("cholesky", "positive definite", {"X": np.diag([1.0, -1])}),
    ("eigh", "UPLO", {"X": np.eye(2), "UPLO": "X"}),
    ("eig", "square", {"X": normal(2, 3)}),
    ("qr", "mode", {"X": np.eye(2), "mode": "raw"}),
    ("svd", "rank", {"X": normal(3)}),
)
