import numpy as np

from op_support.suite import AS_GIVEN, COMPLEXES, FLOATS, Suite

suite = Suite(globals())
add, normal, whole = suite.add, suite.normal, suite.whole


def swapped(x, wanted):
    return np.swapaxes(x, -1, -2) if wanted and x.ndim > 1 else x


def matmul(x, y, transpose_X=False, transpose_Y=False, trans_x=False, trans_y=False, alpha=1):
    left, right = swapped(x, transpose_X or trans_x), swapped(y, transpose_Y or trans_y)
    return np.atleast_1d(alpha * (left @ right))


SHAPES = {
    "vectors": ((7,), (7,)),
    "vector_by_stack": ((5,), (2, 5, 3)),
    "stack_by_vector": ((2, 3, 5), (5,)),
    "stack_by_matrix": ((2, 3, 4, 5), (5, 6)),
    "matrix_by_stack": ((4, 5), (3, 5, 6)),
    "broadcast": ((2, 1, 4, 5), (3, 5, 2)),
    "no_rows": ((0, 5), (5, 3)),
    "no_depth": ((3, 0), (0, 4)),
    "no_batch": ((0, 3, 2), (1, 2, 4)),
    "large": ((131, 67), (67, 257)),
}

for op, flags in (
    ("matmul", ("transpose_X", "transpose_Y")),
    ("matmul_v2", ("trans_x", "trans_y")),
):
    add(op, "", {"X": normal(4, 5), "Y": normal(5, 3)}, matmul, dtypes=FLOATS)
    integers = {"X": whole(-9, 9, 2, 4, 5), "Y": whole(-9, 9, 2, 5, 3)}
    add(op, "", integers, matmul, dtypes=("int32", "int64"))
    complexes = {"X": normal(4, 5) + 1j * normal(4, 5), "Y": normal(5, 3) + 1j * normal(5, 3)}
    add(op, "", complexes, matmul, dtypes=COMPLEXES)
    for kind, (x, y) in SHAPES.items():
        add(op, kind, {"X": normal(*x), "Y": normal(*y)}, matmul)
    for left, right in ((True, False), (False, True), (True, True)):
        for batch in ((), (2,)):
            x, y = swapped(normal(3, 4, 5), left), swapped(normal(*batch, 1, 5, 6), right)
            x, y = (x, y) if batch else (x[0], y[0])
            name = f"transposed_{left:d}{right:d}_rank_{x.ndim}"
            add(op, name, {"X": x, "Y": y}, matmul, dict(zip(flags, (left, right))))
    special = {"X": np.array([[np.nan, 1], [np.inf, 1], [0, 1]]), "Y": np.array([[0, 1.0], [2, 3]])}
    add(op, "special", special, matmul, grad=())

add("matmul", "alpha", {"X": normal(4, 5), "Y": normal(5, 3)}, matmul, {"alpha": -0.5})
add(
    "matmul",
    "outer",
    {"X": normal(4), "Y": normal(3)},
    np.multiply.outer,
    {"transpose_X": True, "transpose_Y": True},
)
add(
    "matmul",
    "fused_moves",
    {"X": normal(2, 3, 8), "Y": normal(2, 2, 4, 5)},
    lambda x, y: (x.reshape(2, 3, 2, 4).swapaxes(1, 2) @ y).swapaxes(1, 2).reshape(2, 3, 10),
    {
        "fused_reshape_X": [0, 0, 2, 4],
        "fused_transpose_X": [0, 2, 1, 3],
        "fused_transpose_Out": [0, 2, 1, 3],
        "fused_reshape_Out": [0, 0, 10],
    },
)
add(
    "matmul_v2",
    "promoted",
    {"X": normal(4, 5), "Y": normal(5, 3) + 1j * normal(5, 3)},
    matmul,
    dtypes=AS_GIVEN,
)


def mul(x, y, x_num_col_dims=1, y_num_col_dims=1):
    rows, columns = x.shape[:x_num_col_dims], y.shape[y_num_col_dims:]
    depth = np.prod(x.shape[x_num_col_dims:])
    return (x.reshape(-1, depth) @ y.reshape(depth, -1)).reshape(rows + columns)


add("mul", "", {"X": normal(4, 2, 3), "Y": normal(6, 5)}, mul, dtypes=FLOATS)
add("mul", "empty", {"X": normal(0, 6), "Y": normal(6, 5)}, mul)
add(
    "mul",
    "col_dims",
    {"X": normal(2, 3, 4, 3), "Y": normal(2, 6, 2, 5)},
    mul,
    {"x_num_col_dims": 2, "y_num_col_dims": 2},
)
add("mul", "lod", {"X": (normal(5, 3), [[2, 3]]), "Y": normal(3, 2)}, lambda x, y: (x[0] @ y, x[1]))
