import numpy as np
import pytest

from oarlock import ops
from oarlock.fluid import core
from oarlock.fluid.op import Operator
from op_support.activations import softplus
from op_support.functions import FUNCTIONS, digamma, lgamma, logit, round_away
from op_support.suite import AS_GIVEN, FLOATS, SPECIAL, Suite

suite = Suite(globals())
add, normal, whole, uniform = suite.add, suite.normal, suite.whole, suite.random.uniform

EDGES = np.concatenate([SPECIAL, [1, -1, 0.5, -0.5, 2.5, -3]])
for op, (reference, low, high) in FUNCTIONS.items():
    add(op, "", {"X": uniform(low, high, (3, 7))}, reference, dtypes=FLOATS[:3])
    add(op, "rank_0", {"X": uniform(low, high, ())}, reference, dtypes=["float32"])
    add(op, "empty", {"X": normal(0, 3)}, reference, dtypes=["float32"])
    add(op, "special", {"X": EDGES}, reference, grad=(), atol=1e-9 if op == "logit" else 0)

for op, attrs in {
    "brelu": {"t_min": -1.0, "t_max": 0.5},
    "celu": {"alpha": -1.5},
    "logit": {"eps": 0.25},
    "mish": {"threshold": 0.5},
    "selu": {"scale": 2.0, "alpha": 0.25},
    "soft_relu": {"threshold": 1.0},
    "thresholded_relu": {"threshold": -0.5},
}.items():
    add(op, "attributes", {"X": normal(4, 7)}, FUNCTIONS[op][0], attrs)

for op in ("ceil", "floor", "round", "sign", "trunc"):
    add(
        op,
        "",
        {"X": whole(-9, 9, 11)},
        np.sign if op == "sign" else np.copy,
        dtypes=["int8", "int64"],
    )
add("sign", "", {"X": whole(0, 3, 11)}, np.sign, dtypes=["uint8"])
for op, reference in (("digamma", digamma), ("lgamma", lgamma)):
    add(op, "negative", {"X": np.array([-0.3, -1.5, -2.8, -7.25])}, reference)
add("logit", "unclamped", {"X": EDGES}, logit, {"eps": 0.0}, grad=())
add(
    "logit",
    "tiny_eps",
    {"X": np.float32([0, 1])},
    lambda x: np.float32([-1, 1]) * np.float32(np.log(1e10)),
    {"eps": 1e-10},
    dtypes=AS_GIVEN,
)
add(
    "round",
    "below_a_half",
    {"X": np.nextafter(np.float32([0.5, -0.5]), 0)},
    lambda x: round_away(x).astype("f4"),
    dtypes=AS_GIVEN,
)

for name, after in (
    ("relu6", lambda y: np.minimum(y, 0.75)),
    ("clip", lambda y: y.clip(0.75, 1.5)),
):
    fusion = {"type": name, "alpha": 0.75, "beta": 1.5, "scale": 3.0}
    attrs = {f"fuse_activation_{key}": value for key, value in fusion.items()}
    add("softplus", name, {"X": normal(4, 7)}, lambda x, f=after: 3 * f(softplus(x)), attrs)

add("atan2", "", {"X1": normal(4, 5), "X2": normal(5)}, np.arctan2, dtypes=FLOATS)
add("atan2", "special", {"X1": SPECIAL[:, None], "X2": SPECIAL}, np.arctan2, grad=())
add(
    "atan2",
    "integers",
    {"X1": np.arange(-4, 5), "X2": np.arange(9) % 3 - 1},
    np.arctan2,
    dtypes=AS_GIVEN,
)


def prelu(x, alpha):
    return np.where(x > 0, x, alpha * x)


for name, shape, attrs in (
    ("all", (1,), {}),
    ("channel", (1, 3, 1), {"mode": "channel"}),
    ("last", (4,), {"mode": "channel", "data_format": "NHWC"}),
    ("element", (1, 3, 4), {"mode": "element"}),
):
    add("prelu", name, {"X": normal(2, 3, 4), "Alpha": normal(*shape)}, prelu, attrs)
add("prelu", "special", {"X": SPECIAL, "Alpha": np.array([0.5])}, prelu, grad=())

add(
    "maxout",
    "",
    {"X": normal(2, 6, 2, 2)},
    lambda x: np.maximum(x[:, ::2], x[:, 1::2]),
    {"groups": 2},
)
add(
    "maxout",
    "last",
    {"X": normal(2, 2, 3)},
    lambda x: x.max(-1, keepdims=True),
    {"groups": 3, "axis": -1},
)
add("maxout", "empty", {"X": normal(0, 4)}, lambda x: x[:, :2], {"groups": 2})
add(
    "rrelu",
    "",
    {"X": normal(4, 5)},
    lambda x: prelu(x, 0.375),
    {"is_test": True, "lower": 0.25, "upper": 0.5},
)

add(
    "lerp",
    "",
    {"X": normal(3, 1), "Y": normal(4), "Weight": normal(2, 3, 4)},
    lambda x, y, w: x + w * (y - x),
    dtypes=FLOATS,
)
add(
    "lerp",
    "ends",
    {"X": np.array([1e20, 1]), "Y": np.array([1, 1e20]), "Weight": np.array([1.0, 0])},
    lambda x, y, w: np.ones(2),
    grad=(),
)
add("minus", "", {"X": normal(3, 4), "Y": normal(3, 4)}, np.subtract)
add(
    "transfer_dtype",
    "",
    {"X": normal(5)},
    lambda x: x,
    {"in_dtype": 6, "out_dtype": 6},
    dtypes=["float64"],
)
add(
    "transfer_dtype",
    "to_half",
    {"X": normal(5)},
    lambda x: x.astype("f2"),
    {"out_dtype": 4},
    grad=(),
)


def test_rrelu_draws_slopes_that_its_gradient_follows():
    x = np.tile([-2.0, 3.0], 2000)
    scope, place = core.Scope(), core.CPUPlace()
    scope.var("x").get_tensor().set(x, place)
    Operator("rrelu", X="x", Out="out", Noise="noise", lower=0.25, upper=0.5).run(scope, place)
    out, noise = (np.array(scope.var(name).get_tensor()) for name in ("out", "noise"))
    np.testing.assert_array_equal(out, x * noise)
    assert (noise[1::2] == 1).all()
    np.testing.assert_allclose(np.quantile(noise[::2], [0, 0.5, 1]), [0.25, 0.375, 0.5], atol=0.02)
    gradient = ops.rrelu_grad(X=x, Noise=noise, **{"Out@GRAD": np.full_like(x, 2)})
    np.testing.assert_array_equal(gradient, 2 * noise)


@pytest.mark.parametrize(("size", "slope"), [(0, 0), (1e-30, 5e29), (1e30, 5e-31)])
def test_gradient_of_atan2_at_any_distance(size, slope):
    x = np.float32([size])
    gradients = ops.atan2_grad(X1=x, X2=x, **{"Out@GRAD": np.float32([1])})
    np.testing.assert_allclose(np.ravel(gradients), [slope, -slope], rtol=1e-6)


def test_logarithms_of_powers_are_whole():
    np.testing.assert_array_equal(ops.log2(X=np.float32(2.0 ** np.arange(99))), np.arange(99))
    np.testing.assert_array_equal(ops.log10(X=np.float32(10.0 ** np.arange(11))), np.arange(11))


@pytest.mark.parametrize(
    ("op", "arguments", "message"),
    [
        ("brelu", {"t_min": 2.0, "t_max": 1.0}, "t_min must not exceed t_max"),
        ("celu", {"alpha": 0.0}, "alpha must not be 0"),
        ("logit", {"eps": 0.75}, "eps must be in"),
        ("maxout", {"groups": 2}, "groups must divide the 3 channels"),
        ("prelu", {"Alpha": np.ones(2), "mode": "channel"}, "Alpha must have 3 elements"),
        ("softplus", {"fuse_activation_type": "exp"}, "must be one of"),
    ],
)
def test_refusals(op, arguments, message):
    with pytest.raises(ValueError, match=f"{op}.*{message}"):
        getattr(ops, op)(X=np.ones((2, 3)), **arguments)
