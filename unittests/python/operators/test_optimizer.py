import numpy as np

from op_support.optimizers import adam, momentum
from op_support.suite import AS_GIVEN, FLOATS, LARGE, Suite

suite = Suite(globals())
add, normal, positive = suite.add, suite.normal, suite.positive


def sgd(param, grad, rate):
    return param - rate.item() * grad


def sgd_inputs(*shape):
    return {"Param": normal(*shape), "Grad": normal(*shape), "LearningRate": np.array([0.25])}


def momentum_inputs(*shape):
    return sgd_inputs(*shape) | {"Velocity": normal(*shape)}


def adam_inputs(*shape):
    powers = {"Beta1Pow": np.array([0.6]), "Beta2Pow": np.array([0.8])}
    return sgd_inputs(*shape) | {"Moment1": normal(*shape), "Moment2": positive(*shape)} | powers


for op, inputs, reference, attrs in (
    ("sgd", sgd_inputs, sgd, {}),
    ("momentum", momentum_inputs, momentum, {"mu": 0.8}),
    ("adam", adam_inputs, adam, {}),
):
    add(op, "", inputs(5, 7), reference, attrs, dtypes=FLOATS)
    add(op, "large", inputs(*LARGE), reference, attrs)
    add(op, "rank_0", inputs(), reference, attrs)
    add(op, "empty", inputs(0, 3), reference, attrs)
    add(op, "special", inputs(3) | {"Grad": np.array([np.nan, np.inf, 0])}, reference, attrs)

master = normal(9).astype(np.float32)
add(
    "sgd",
    "master",
    {
        "Param": master.astype(np.float16),
        "Grad": normal(9).astype(np.float16),
        "LearningRate": np.float32([1e-4]),
        "MasterParam": master,
    },
    lambda param, grad, rate, master: {
        "ParamOut": sgd(master, grad, rate).astype(np.float16),
        "MasterParamOut": sgd(master, grad, rate).astype(np.float32),
    },
    {"multi_precision": True},
    dtypes=AS_GIVEN,
)

add("momentum", "nesterov", momentum_inputs(5, 7), momentum, {"mu": 0.8, "use_nesterov": True})
add(
    "momentum",
    "decay",
    momentum_inputs(5, 7),
    momentum,
    {
        "mu": 0.8,
        "regularization_method": "l2_decay",
        "regularization_coeff": 0.1,
        "rescale_grad": 0.5,
    },
)

add("adam", "attributes", adam_inputs(5, 7), adam, {"beta1": 0.7, "beta2": 0.8, "epsilon": 0.1})
add(
    "adam",
    "tensors",
    adam_inputs(5, 7)
    | {
        "Beta1Tensor": np.array([0.7]),
        "Beta2Tensor": np.array([0.8]),
        "EpsilonTensor": positive(1),
    },
    adam,
)
add(
    "adam",
    "skipped",
    adam_inputs(5, 7) | {"SkipUpdate": np.array([True])},
    lambda param, grad, rate, *state: dict(
        zip(["ParamOut", "Moment1Out", "Moment2Out", "Beta1PowOut", "Beta2PowOut"], [param, *state])
    ),
)
