import numpy as np
import pytest

from oarlock import ops, registry
from oarlock.fluid import core
from oarlock.fluid.op import Operator
from op_support.optimizers import adam, momentum
from op_support.suite import AS_GIVEN, FLOATS, Suite

suite = Suite(globals())
add, normal, positive = suite.add, suite.normal, suite.positive
norm = np.linalg.norm
RATE = 0.25


def adagrad(param, grad, moment, rate, epsilon=1e-6):
    moment = moment + grad**2
    return {"ParamOut": param - RATE * grad / (np.sqrt(moment) + epsilon), "MomentOut": moment}


def decayed_adagrad(param, grad, moment, rate, decay=0.95, epsilon=1e-6):
    return adagrad(param, grad, decay * (moment - grad**2), rate, epsilon)


def adadelta(param, grad, grads, steps, rho=0.95, epsilon=1e-6):
    grads = rho * grads + (1 - rho) * grad**2
    step = grad * np.sqrt(steps + epsilon) / np.sqrt(grads + epsilon)
    return {
        "ParamOut": param - step,
        "AvgSquaredGradOut": grads,
        "AvgSquaredUpdateOut": rho * steps + (1 - rho) * step**2,
    }


def adamax(param, grad, moment, peak, rate, power, beta1=0.9, beta2=0.999, epsilon=1e-8):
    moment = beta1 * moment + (1 - beta1) * grad
    peak = np.maximum(beta2 * peak + epsilon, np.abs(grad))
    return {
        "ParamOut": param - RATE / (1 - power.item()) * moment / peak,
        "MomentOut": moment,
        "InfNormOut": peak,
    }


def rmsprop(param, grad, moment, square, mean, rate, decay=0.9, momentum=0, centered=False):
    square = decay * square + (1 - decay) * grad**2
    mean = decay * mean + (1 - decay) * grad if centered else mean
    moment = momentum * moment + RATE * grad / np.sqrt(square - centered * mean**2 + 1e-10)
    return {
        "ParamOut": param - moment,
        "MomentOut": moment,
        "MeanSquareOut": square,
        "MeanGradOut": mean,
    }


def ftrl(param, grad, squares, linear, rate, l1=0, l2=0, lr_power=-0.5):
    grown = squares + grad**2
    linear = linear + grad - (grown**-lr_power - squares**-lr_power) / RATE * param
    best = (l1 * np.sign(linear) - linear) / (grown**-lr_power / RATE + 2 * l2)
    return {
        "ParamOut": np.where(np.abs(linear) > l1, best, 0),
        "SquaredAccumOut": grown,
        "LinearAccumOut": linear,
    }


def proximal_gd(param, grad, rate, l1=0, l2=0):
    moved = param - RATE * grad
    return np.sign(moved) * np.maximum(np.abs(moved) - RATE * l1, 0) / (1 + RATE * l2)


def proximal_adagrad(param, grad, moment, rate, l1=0, l2=0):
    return proximal_gd(param, grad / np.sqrt(moment + grad**2), rate, l1, l2)


def adamw(param, grad, first, second, rate, *powers, with_decay=False, coeff=0.01, lr_ratio=1):
    param = param * (1 - with_decay * RATE * lr_ratio * coeff)
    return adam(param, grad, rate * lr_ratio, first, second, *powers)


def lamb(param, grad, first, second, rate, *powers, weight_decay, epsilon=1e-6):
    state = adam(0, grad, np.ones(1), first, second, *powers, epsilon=epsilon)
    step = weight_decay * param - state["ParamOut"]
    trust = norm(param) / norm(step) if param.any() else 1
    return state | {"ParamOut": param - RATE * trust * step}


def inputs_of(slots, shape):
    scalars = {"LearningRate": RATE, "Beta1Pow": 0.5, "Beta2Pow": 0.75}
    states = {
        s: np.array([scalars[s]]) if s in scalars else positive(*shape) for s in slots.split()
    }
    if "MeanGrad" in states:
        states["MeanGrad"] = states["MeanGrad"] / 8
    return {"Param": normal(*shape), "Grad": normal(*shape)} | states


ADAM = "Moment1 Moment2 LearningRate Beta1Pow Beta2Pow"
PENALTIES = {"l1": 1.5, "l2": 0.5}
OPTIMIZERS = {
    adagrad: ("Moment LearningRate", {"epsilon": 0.5}),
    decayed_adagrad: ("Moment LearningRate", {"decay": 0.5, "epsilon": 0.25}),
    adadelta: ("AvgSquaredGrad AvgSquaredUpdate", {"rho": 0.5, "epsilon": 0.25}),
    adamax: ("Moment InfNorm LearningRate Beta1Pow", {"beta1": 0.5, "beta2": 0.7, "epsilon": 0.1}),
    rmsprop: (
        "Moment MeanSquare MeanGrad LearningRate",
        {"decay": 0.6, "momentum": 0.5, "centered": True},
    ),
    ftrl: ("SquaredAccumulator LinearAccumulator LearningRate", PENALTIES | {"lr_power": -0.7}),
    proximal_gd: ("LearningRate", PENALTIES),
    proximal_adagrad: ("Moment LearningRate", PENALTIES),
    adamw: (ADAM, {"with_decay": True, "coeff": 0.5, "lr_ratio": 0.5}),
    lamb: (ADAM, {"weight_decay": 0.25, "epsilon": 0.1}),
}
for reference, (slots, attrs) in OPTIMIZERS.items():
    op = reference.__name__
    add(op, "", inputs_of(slots, (5, 7)), reference, attrs, dtypes=FLOATS)
    add(
        op,
        "defaults",
        inputs_of(slots, (9,)),
        reference,
        {"weight_decay": 0} if op == "lamb" else {},
    )
    add(op, "rank_0", inputs_of(slots, ()), reference, attrs)
    add(op, "empty", inputs_of(slots, (0, 2)), reference, attrs)
add(
    "lamb", "from_zero", inputs_of(ADAM, (4,)) | {"Param": np.zeros(4)}, lamb, {"weight_decay": 0.5}
)
add(
    "lamb",
    "skipped",
    inputs_of(ADAM, (4,)) | {"SkipUpdate": np.array([True])},
    lambda param, *rest: param,
    {"weight_decay": 0.5},
)
add(
    "proximal_adagrad",
    "at_rest",
    inputs_of("LearningRate", (3,)) | {"Grad": np.zeros(3), "Moment": np.zeros(3)},
    lambda param, *rest: param,
)


def sparse_momentum(param, grad, velocity, rate, index, *axis, mu):
    dense = np.zeros_like(param)
    np.add.at(dense, (slice(None), index) if axis else index, grad)
    return momentum(param, dense, rate, velocity, mu)


for name, shape, axis in (("rows", (3, 5), {}), ("columns", (4, 3), {"Axis": np.int32([1])})):
    given = inputs_of("Velocity LearningRate", (4, 5)) | {
        "Grad": normal(*shape),
        "Index": np.array([3, 0, 3]),
    }
    add("sparse_momentum", name, given | axis, sparse_momentum, {"mu": 0.5})


def lars(params, grads, velocities, rates, mu, lars_coeff, lars_weight_decay, rescale_grad):
    steps = []
    for param, grad, velocity, rate, decay in zip(
        params, grads, velocities, rates, lars_weight_decay
    ):
        grad = grad * rescale_grad
        if decay and param.any():
            rate = rate * lars_coeff * norm(param) / (norm(grad) + decay * norm(param))
        steps.append(mu * velocity + rate * (grad + decay * param))
    return {
        "ParamOut": named("q", *map(np.subtract, params, steps)),
        "VelocityOut": named("w", *steps),
    }


def named(prefix, *arrays):
    return [(f"{prefix}{i}", array) for i, array in enumerate(arrays)]


add(
    "lars_momentum",
    "",
    {
        "Param": named("p", normal(2, 3), normal(4), np.zeros(2)),
        "Grad": named("g", normal(2, 3), normal(4), normal(2)),
        "Velocity": named("v", normal(2, 3), normal(4), normal(2)),
        "LearningRate": named("r", *positive(3, 1)),
    },
    lars,
    {"mu": 0.5, "lars_coeff": 0.3, "lars_weight_decay": [0.1, 0, 0.2], "rescale_grad": 2.0},
    dtypes=FLOATS,
)


def unscale(xs, scale):
    quotients = [x / scale for x in xs]
    return {
        "Out": named("y", *quotients),
        "FoundInfinite": np.array([not np.isfinite(np.hstack(quotients)).all()]),
    }


for name, last in (("finite", 1), ("nan", np.nan), ("inf", -np.inf)):
    given = {"X": named("x", normal(5), np.array([2.0, last])), "Scale": np.float32([8])}
    add("check_finite_and_unscale", name, given, unscale, dtypes=FLOATS)

SCALING = {
    "incr_every_n_steps": 3,
    "decr_every_n_nan_or_inf": 2,
    "incr_ratio": 2.0,
    "decr_ratio": 0.25,
}
# FoundInfinite and StopUpdate, then the scale and both counts, before and after.
for name, found, stop, before, after in (
    ("good", False, False, (8, 0, 1), (8, 1, 0)),
    ("grows", False, False, (8, 2, 0), (16, 0, 0)),
    ("stays_finite", False, False, (3e38, 2, 0), (3e38, 0, 0)),
    ("bad", True, False, (8, 2, 0), (8, 0, 1)),
    ("shrinks", True, False, (8, 0, 1), (2, 0, 0)),
    ("stays_above_1", True, False, (2, 0, 1), (1, 0, 0)),
    ("stopped", True, True, (8, 1, 1), (8, 1, 1)),
):
    x = np.float32([1, np.inf if found else 2])
    before, after = (
        [np.float32([s]), np.int32([good]), np.int32([bad])] for s, good, bad in (before, after)
    )
    given = {"X": named("x", x), "FoundInfinite": np.array([found]), "StopUpdate": np.array([stop])}
    given |= dict(zip(["PrevLossScaling", "InGoodSteps", "InBadSteps"], before))
    wanted = dict(zip(["LossScaling", "OutGoodSteps", "OutBadSteps"], after))
    wanted["Out"] = named("y", np.zeros_like(x) if found else x)
    add("update_loss_scaling", name, given, lambda *_, w=wanted: w, SCALING, dtypes=AS_GIVEN)


def clip_by_norm(x, max_norm):
    return x * min(1, max_norm / norm(x))


add("clip_by_norm", "long", {"X": normal(4, 5)}, clip_by_norm, {"max_norm": 1.5}, dtypes=FLOATS)
add("clip_by_norm", "short", {"X": normal(4, 5)}, clip_by_norm, {"max_norm": 1e60})
add("clip_by_norm", "zeros", {"X": np.zeros(3)}, clip_by_norm, {"max_norm": 1.0})
add("clip_by_norm", "exploding", {"X": normal(5) * 1e30}, clip_by_norm, {"max_norm": 1.0}, grad=())


def run_with_rows(op, inputs, slot, rows, output, attrs):
    """The input in `slot` is given as SelectedRows."""
    scope, place = core.Scope(), core.CPUPlace()
    for name, array in inputs.items():
        if name == slot:
            selected = scope.var(name).get_selected_rows()
            selected.set_height(len(array))
            selected.set_rows(rows)
            selected.get_tensor().set(array[rows], place)
        else:
            scope.var(name).get_tensor().set(array, place)
    outputs = [slot.name for slot in registry.schema(op).outputs if not slot.optional]
    Operator(op, **{name: name for name in [*inputs, *outputs]}, **attrs).run(scope, place)
    return np.array(scope.var(output).get_tensor())


@pytest.mark.parametrize("reference", [adagrad, rmsprop, ftrl, lamb])
def test_a_sparse_gradient(reference):
    slots, attrs = OPTIMIZERS[reference]
    inputs = inputs_of(slots, (4, 3))
    inputs["Grad"][[1, 2]] = 0
    expected = reference(*inputs.values(), **attrs)["ParamOut"]
    if reference is ftrl:
        expected[[1, 2]] = inputs["Param"][[1, 2]]
    actual = run_with_rows(reference.__name__, inputs, "Grad", [3, 0], "ParamOut", attrs)
    np.testing.assert_allclose(actual, expected)


def test_clipping_selected_rows():
    clipped = run_with_rows(
        "clip_by_norm", {"X": np.array([[3.0], [9], [2]])}, "X", [2, 0, 2], "Out", {"max_norm": 1}
    )
    np.testing.assert_allclose(clipped, [[0.6], [0], [0.8]])


def test_refusals():
    with pytest.raises(ValueError, match=r"rmsprop.*needs input MeanGrad"):
        ops.rmsprop(**inputs_of("Moment MeanSquare LearningRate", (2,)), centered=True)
    with pytest.raises(IndexError, match="sparse_momentum"):
        ops.sparse_momentum(
            **inputs_of("Velocity LearningRate", (2,)), Index=np.array([0, 2]), mu=1
        )
