import numpy as np

from op_support.suite import AS_GIVEN, COMPLEXES, FLOATS, INTEGERS, LARGE, SPECIAL, Suite

suite = Suite(globals())
add, normal, positive, whole = suite.add, suite.normal, suite.positive, suite.whole


def reducing(function):
    def reference(x, dim=(0,), keep_dim=False, reduce_all=False):
        axes = None if reduce_all or x.ndim == 0 else tuple(dim)
        out = np.atleast_1d(function(x, axis=axes, keepdims=keep_dim))
        return out.astype(x.dtype)

    return reference


ARITHMETIC = {"sum": np.sum, "mean": np.mean, "prod": np.prod, "max": np.max, "min": np.min}
AXES = {
    "default": {},
    "last": {"dim": [-1]},
    "middle": {"dim": [1, 2], "keep_dim": True},
    "apart": {"dim": [3, 0]},
    "every": {"dim": [0, 1, 2, 3]},
    "all": {"dim": [1], "reduce_all": True, "keep_dim": True},
}

for name, function in ARITHMETIC.items():
    op, reference = f"reduce_{name}", reducing(function)
    add(op, "", {"X": normal(5, 7)}, reference, {"dim": [1]}, dtypes=FLOATS)
    add(op, "", {"X": whole(0, 5, 3, 7)}, reference, dtypes=INTEGERS)
    add(op, "rank_0", {"X": normal()}, reference)
    add(op, "no_rows", {"X": normal(0, 3)}, reference, {"dim": [1]})
    for kind, attrs in AXES.items():
        add(op, kind, {"X": positive(2, 3, 4, 3)}, reference, attrs)
    pairs = np.stack(np.meshgrid(SPECIAL, SPECIAL, [1.0] * 19), -1).reshape(49, 57)
    for axis in (0, 1):
        x = 1 + normal(*LARGE) / 10
        add(op, f"large_{axis}", {"X": x}, reference, {"dim": [axis]})
        x = pairs if axis else pairs.T
        add(op, f"special_{axis}", {"X": x}, reference, {"dim": [axis]}, grad=())
    x = 1 + normal(*LARGE) / 1000
    # The rounding of so many factors adds up.
    loose = {"atol": 1e-4, "grad": ()} if name == "prod" else {}
    add(op, "large_all", {"X": x}, reference, {"reduce_all": True}, **loose)

for name in ("sum", "mean", "prod"):
    op, reference = f"reduce_{name}", reducing(ARITHMETIC[name])
    add(op, "", {"X": normal(4, 5) + 1j * normal(4, 5)}, reference, dtypes=COMPLEXES)
add("reduce_sum", "of_nothing", {"X": normal(0, 3)}, lambda x: np.zeros(3))
add("reduce_prod", "of_nothing", {"X": normal(0, 3)}, lambda x: np.ones(3))
add("reduce_mean", "of_nothing", {"X": normal(0, 3)}, lambda x: np.full(3, np.nan), twice=False)
add("reduce_sum", "counts", {"X": normal(9, 3) > 0}, lambda x: x.sum(0), dtypes=AS_GIVEN)
add(
    "reduce_sum",
    "out_dtype",
    {"X": np.full((3, 2), 100, np.int8)},
    lambda x: x.sum(0, np.int32),
    {"out_dtype": 2},
    dtypes=AS_GIVEN,
)
for name, function in ARITHMETIC.items():
    half = {"X": np.array([[0.5, -2.0], [1.5, 0.25]])}
    to_half = {"out_dtype": 4}
    add(
        f"reduce_{name}",
        "to_half",
        half,
        reducing(function),
        to_half,
        dtypes=["float16"],
        twice=False,
    )
extremes = np.array([[1e30, 1e30, 0, 1], [1e30, 1e30, 1e-30, 1e-30], [1e-30, 1e-30, 1e30, 1e30]])
add("reduce_prod", "extreme_factors", {"X": extremes.T}, reducing(np.prod), grad=())
add("reduce_prod", "zeros", {"X": np.array([[0, 0, 2.0], [3, 0, 5]])}, reducing(np.prod))
for name in ("max", "amax", "min", "amin"):
    add(
        f"reduce_{name}", "ties", {"X": whole(0, 2, 6, 5)}, reducing(getattr(np, name)), twice=False
    )

for op, function, chance in (("reduce_all", np.all, 0.9), ("reduce_any", np.any, 0.1)):
    for kind, attrs in AXES.items():
        x = suite.random.random((2, 3, 4, 3)) < chance
        add(op, kind, {"X": x}, reducing(function), attrs, dtypes=AS_GIVEN)
    add(op, "of_nothing", {"X": normal(0, 3) > 0}, reducing(function), dtypes=AS_GIVEN)

add("mean", "", {"X": normal(5, 7)}, np.mean, dtypes=FLOATS)
add("mean", "rank_0", {"X": normal()}, np.mean)
# A sum kept in 16 bits would stall long before the end.
add("mean", "large", {"X": positive(*LARGE)}, np.mean, dtypes=FLOATS, grad=())
add("mean", "millions", {"X": np.broadcast_to(0.1, 1 << 22)}, np.mean, grad=())
