import ml_dtypes
import numpy as np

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
add, normal, whole = suite.add, suite.normal, suite.whole


def scaled(x, scale=1.0, bias=0.0, bias_after_scale=True):
    return x * scale + bias if bias_after_scale else (x + bias) * scale


AFFINE = {"scale": -2.5, "bias": 0.75}
add("scale", "", {"X": normal(5, 7)}, scaled, AFFINE, dtypes=FLOATS)
add("scale", "bias_first", {"X": normal(5, 7)}, scaled, AFFINE | {"bias_after_scale": False})
add("scale", "large", {"X": normal(*LARGE)}, scaled, AFFINE)
add("scale", "rank_0", {"X": normal()}, scaled, AFFINE)
add("scale", "defaults", {"X": normal(3)}, scaled)
add("scale", "special", {"X": SPECIAL}, scaled, {"scale": 0.0}, grad=())
add("scale", "", {"X": whole(-9, 9, 9)}, lambda x: x * -2, {"scale": -2.3}, dtypes=SIGNED)
add("scale", "tensor", {"X": normal(5), "ScaleTensor": normal(1)}, np.multiply, {"scale": 9.0})

add("increment", "", {"X": whole(0, 9, 1)}, lambda x: x + 1, dtypes=(*FLOATS, *INTEGERS))
add("increment", "step", {"X": normal()}, lambda x, step: x + step, {"step": -0.25})


def clipped(x, min, max):
    return np.clip(x, min, max)


BOUNDS = {"min": -0.5, "max": 0.75}
add("clip", "", {"X": normal(5, 7)}, clipped, BOUNDS, dtypes=FLOATS)
add("clip", "special", {"X": SPECIAL}, clipped, BOUNDS, grad=())
add("clip", "one_point", {"X": whole(0, 3, 9)}, clipped, {"min": 1, "max": 1})
add("clip", "", {"X": whole(-9, 9, 20)}, clipped, {"min": -3, "max": 4}, dtypes=SIGNED)
add(
    "clip",
    "tensors",
    {"X": normal(5, 7), "Min": np.array([-0.2]), "Max": np.array([0.4])},
    np.clip,
    BOUNDS,
)

CODES = dict(zip(EVERY, [6, 5, 4, 22, 21, 1, 2, 3, 20, 37, 38, 23, 24, 0], strict=True))
for target, code in CODES.items():
    for source in (name for name in EVERY if name not in COMPLEXES or target in COMPLEXES):
        x = (whole(0, 400, 37) / 4 * whole(0, 2, 37)).astype(source)
        add(
            "cast",
            f"{source}_to_{target}",
            {"X": x},
            lambda x, target=target: x.astype(target),
            {"in_dtype": CODES[source], "out_dtype": code},
            dtypes=AS_GIVEN,
            grad=["X"] if source in FLOATS and target in FLOATS else (),
        )
add(
    "cast",
    "clamps",
    {"X": np.array([np.nan, np.inf, -np.inf, 1e10, -2.9])},
    lambda x: np.array([0, 2**31 - 1, -(2**31), 2**31 - 1, -2], np.int32),
    {"out_dtype": CODES["int32"]},
    grad=(),
)
for target in (np.float16, ml_dtypes.bfloat16):
    add(
        "cast",
        f"rounds_to_nearest_{target.__name__}",
        {"X": np.concatenate([normal(*LARGE).ravel(), SPECIAL]).astype(np.float32)},
        lambda x, target=target: x.astype(target),
        {"out_dtype": CODES[target.__name__]},
        dtypes=AS_GIVEN,
    )

add("assign", "", {"X": whole(0, 9, 3, 4)}, lambda x: x, dtypes=EVERY)
add("assign", "lod", {"X": (normal(4, 2), [[1, 1], [3, 1]])}, lambda x: x)


def parts(count, *shape):
    return {"X": [(f"x{i}", whole(0, 20, *shape)) for i in range(count)]}


add("sum", "", parts(3, 5, 7), sum, dtypes=(*FLOATS, *INTEGERS, *COMPLEXES))
add("sum", "one", parts(1, 4), sum)
add("sum", "large", parts(2, *LARGE), sum)
add("sum", "empty", parts(2, 0, 3), sum)
add("sum", "one_variable_twice", {"X": parts(1, 4)["X"] * 2}, sum, grad=["x0"])
