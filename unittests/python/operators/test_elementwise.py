import numpy as np

from op_support.activations import ACTIVATIONS, gelu
from op_support.suite import (
    AS_GIVEN,
    COMPLEXES,
    EVERY,
    FLOATS,
    INTEGERS,
    LARGE,
    SIGNED,
    SPECIAL,
    Suite,
)

suite = Suite(globals())
add, normal, positive, whole = suite.add, suite.normal, suite.positive, suite.whole


def aligned(function):
    def reference(x, y, axis=-1):
        rank = max(x.ndim, y.ndim)
        if axis != -1:
            x, y = (
                a.reshape(a.shape + (1,) * (rank - axis - a.ndim)) if a.ndim < rank else a
                for a in (x, y)
            )
        return function(x, y)

    return reference


def divide(x, y):
    return np.trunc(x / y) if x.dtype.kind in "iu" else x / y


ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": divide,
    "floordiv": np.floor_divide,
    "mod": np.mod,
    "pow": np.power,
    "max": np.maximum,
    "min": np.minimum,
    "fmax": np.fmax,
    "fmin": np.fmin,
    "heaviside": lambda x, y: np.heaviside(x, y).astype(x.dtype),
}
SHAPES = {
    "trailing": ((2, 3, 5), (5,), -1),
    "axis": ((2, 3, 4, 5), (3, 4), 1),
    "x_shorter": ((2,), (2, 3, 4), 0),
    "both_ways": ((3, 1, 5), (4, 1), -1),
    "scalar": ((3, 7), (), -1),
    "rank_0": ((), (), -1),
    "empty": ((0, 3), (3,), -1),
}
ALL_PAIRS = {"X": SPECIAL[:, None], "Y": SPECIAL}

for name, function in ARITHMETIC.items():
    op, reference = f"elementwise_{name}", aligned(function)
    left = positive if name == "pow" else normal
    add(op, "", {"X": left(5, 7), "Y": positive(5, 7)}, reference, dtypes=FLOATS)
    for kind, (x, y, axis) in SHAPES.items():
        add(op, kind, {"X": left(*x), "Y": positive(*y)}, reference, {"axis": axis})
    add(op, "large", {"X": left(*LARGE), "Y": positive(LARGE[1])}, reference)
    add(op, "special", ALL_PAIRS, reference, grad=())
    add(op, "", {"X": whole(0, 6, 5, 7), "Y": whole(1, 4, 7)}, reference, dtypes=INTEGERS)
    if name != "pow":
        signs = {"X": whole(-9, 9, 9, 4), "Y": np.array([-4.0, -1, 2, 3])}
        add(op, "signs", signs, reference, dtypes=(*SIGNED, "float64"), grad=())

for name in ("add", "sub", "mul", "div"):
    op, reference = f"elementwise_{name}", ARITHMETIC[name]
    x, y = normal(3, 5) + 1j * normal(3, 5), normal(5) + 1j * normal(5)
    add(op, "", {"X": x, "Y": y}, reference, dtypes=COMPLEXES)
    add(op, "promoted", {"X": normal(3, 5), "Y": y}, reference, dtypes=AS_GIVEN)

for name in ("max", "min", "fmax", "fmin"):
    ties = {"X": whole(0, 3, 20), "Y": whole(0, 3, 20)}
    add(f"elementwise_{name}", "ties", ties, ARITHMETIC[name])
add("elementwise_fmax", "nan", {"X": np.array([np.nan, 1]), "Y": np.array([2, np.nan])}, np.fmax)
add(
    "elementwise_heaviside",
    "zeros",
    {"X": whole(-1, 2, 9), "Y": normal(9)},
    np.heaviside,
    grad=["Y"],
)
add(
    "elementwise_add",
    "beyond_float64",
    {"X": np.array([2**62 + 1]), "Y": np.array([2])},
    np.add,
    dtypes=AS_GIVEN,
)
add(
    "elementwise_add",
    "lod",
    {"X": (normal(5, 3), [[1, 4]]), "Y": normal(3)},
    lambda x, y: (x[0] + y, x[1]),
)
shared = [("x", normal(4, 3))]
add(
    "elementwise_mul",
    "one_variable_twice",
    {"X": shared, "Y": shared},
    lambda x, y: x[0] * y[0],
    grad=["x"],
)

COMPARISONS = {
    "equal": np.equal,
    "not_equal": np.not_equal,
    "less_than": np.less,
    "less_equal": np.less_equal,
    "greater_than": np.greater,
    "greater_equal": np.greater_equal,
}
LOGIC = {"logical_and": np.logical_and, "logical_or": np.logical_or, "logical_xor": np.logical_xor}

for op, function in (COMPARISONS | LOGIC).items():
    small = {"X": whole(0, 3, 5, 7), "Y": whole(0, 3, 7)}
    add(op, "", small, function, dtypes=(*FLOATS, *INTEGERS, "bool"))
    add(op, "special", ALL_PAIRS, function)
    add(op, "large", {"X": whole(0, 3, *LARGE), "Y": whole(0, 3)}, function)
    add(op, "empty", {"X": normal(0, 2), "Y": normal(2)}, function)
for op, function in COMPARISONS.items():
    add(op, "axis", {"X": whole(0, 3, 4, 5), "Y": whole(0, 3, 4)}, aligned(function), {"axis": 0})

add("logical_not", "", {"X": whole(0, 2, 5, 7)}, np.logical_not, dtypes=EVERY)
add("logical_not", "special", {"X": SPECIAL}, np.logical_not)


def fused(x, y, functor_list, scale):
    functors = ACTIVATIONS | {
        "elementwise_add": np.add,
        "elementwise_mul": np.multiply,
        "scale": lambda value: value * scale,
        "gelu": lambda value: gelu(value, approximate=True),
    }
    outer, inner = (functors[name] for name in functor_list)
    if functor_list[0].startswith("elementwise"):
        return {"Out": outer(x, inner(y)), "IntermediateOut": inner(y)}
    return {"Out": outer(inner(x, y)), "IntermediateOut": inner(x, y)}


for binary in ("elementwise_add", "elementwise_mul"):
    for unary in ("scale", "relu", "gelu", "tanh", "sigmoid"):
        for functors in ([binary, unary], [unary, binary]):
            add(
                "fused_elemwise_activation",
                "_".join(functors),
                {"X": normal(2, 3, 5), "Y": normal(3, 5)},
                fused,
                {"functor_list": functors, "scale": 0.3, "save_intermediate_out": True},
                dtypes=("float32", "float16"),
                of=["Out", "IntermediateOut"],
            )
