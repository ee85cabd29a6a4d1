"""Each secure op on three parties, against NumPy or the plain op, and so its gradient."""

import itertools

import numpy as np
import pytest

import oarlock
from oarlock import mpc, registry

random = np.random.default_rng(7)


def fixed(values):
    return np.trunc(np.asarray(values, float) * 2**16) / 2**16


def normal(*shape):
    return fixed(random.standard_normal(shape))


def positive(*shape):
    return fixed(random.uniform(0.2, 2, shape))


def softmax(x, axis=-1):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def plain(op_type, inputs, attrs, *slots):
    result = getattr(oarlock.ops, op_type)(**inputs, **attrs)
    if isinstance(result, tuple):
        return {slot: getattr(result, slot) for slot in slots}
    return {slots[0]: result}


def add(op_type, name, inputs, outputs, attrs=None, grad=(), of=None, atol=0):
    def test_output(self):
        self.check_output(atol=atol)

    def test_gradient(self):
        self.check_grad(grad, of or next(iter(outputs)), max_relative_error=1e-3)

    title = f"Test_{op_type}_{name}"
    assert title not in globals()
    members = {"op_type": f"mpc_{op_type}", "inputs": inputs, "outputs": outputs, "attrs": attrs}
    members |= {"test_gradient": test_gradient} if grad else {}
    members |= {"__module__": __name__, "test_output": test_output}
    globals()[title] = type(title, (mpc.OpTest,), members)


def twin(op_type, name, inputs, attrs, slots=("Out",), grad=None, atol=0):
    outputs = plain(op_type, inputs, attrs, *slots)
    add(op_type, name, inputs, outputs, attrs, inputs if grad is None else grad, atol=atol)


x = normal(3, 4, 5) * 100
add("share", "float64", {"X": x}, {"Out": x}, {"party": 2})
add("share", "float32", {"X": x.astype("float32")}, {"Out": x.astype("float32")}, {"party": 1})
add("share", "scalar", {"X": np.array(-(2.0**45))}, {"Out": np.array(-(2.0**45))})
add("reveal", "signed", {"X": x}, {"Out": x.astype("float32")})

for op, compute in {"add": np.add, "sub": np.subtract, "mul": np.multiply}.items():
    for name, (left, right, axis, aligned) in {
        "same": ((3, 70), (3, 70), -1, (3, 70)),
        "last": ((2, 3, 4), (3, 4), -1, (3, 4)),
        "axis": ((2, 3, 4, 5), (3,), 1, (3, 1, 1)),
        "front": ((2, 2, 2), (2,), 0, (2, 1, 1)),
        "both": ((4, 1), (1, 5), -1, (1, 5)),
        "longer_y": ((5,), (2, 5), -1, (2, 5)),
        "scalars": ((), (), -1, ()),
        "empty": ((0, 3), (3,), -1, (3,)),
    }.items():
        x, y = normal(*left), normal(*right)
        outputs = {"Out": compute(x, y.reshape(aligned))}
        add(f"elementwise_{op}", name, {"X": x, "Y": y}, outputs, {"axis": axis}, ["X", "Y"])
x = fixed([32767.5, -32767.5, 2**-16, -(2**-16), 0])
add("elementwise_mul", "at_the_limit", {"X": x, "Y": abs(x)}, {"Out": x * abs(x)})

twin("mul", "matrices", {"X": normal(9, 300), "Y": normal(300, 21)}, {})
twin("mul", "no_depth", {"X": normal(2, 0), "Y": normal(0, 3)}, {})
flattening = {"x_num_col_dims": 2, "y_num_col_dims": 2}
twin("mul", "flattened", {"X": normal(2, 3, 4, 5), "Y": normal(10, 2, 3, 2)}, flattening)
twin("square", "signed", {"X": normal(5, 7) * 10}, {})
twin("mean", "small", {"X": normal(5, 7)}, {})
twin("mean", "of_a_large_sum", {"X": positive(300, 301) * 1e5}, {}, atol=0.2)
parts = [(f"x{i}", normal(3, 4)) for i in range(3)]
add("sum", "three", {"X": parts}, {"Out": sum(v for _, v in parts)}, grad=["x0", "x2"])

x = normal(4, 5) * 10
for index, (factor, after) in enumerate(
    itertools.product((-2.3, 7, 0.5, 1e-3, 1e-30, 0), (True, False))
):
    attrs = {"scale": factor, "bias": -1.25, "bias_after_scale": after}
    outputs = {"Out": factor * x - 1.25 if after else factor * (x - 1.25)}
    add("scale", str(index), {"X": x}, outputs, attrs, ["X"])
add("scale", "tensor", {"X": x, "ScaleTensor": np.float32([0.3])}, {"Out": 0.3 * x}, grad=["X"])
add("scale", "large", {"X": x}, {"Out": 12345.678 * x}, {"scale": 12345.678}, atol=0.5)

edges = [0, 2**-16, -(2**-16), 2.0**45, -(2.0**45), 1, -1]
x = np.concatenate([edges, normal(200), np.ldexp(random.choice([-1.0, 1], 62), np.arange(-16, 46))])
add("relu", "every_size", {"X": x}, {"Out": np.maximum(x, 0), "Derivative": x > 0}, grad=["X"])
y = np.where(random.random(x.shape) < 0.4, x, random.permutation(x))
for op, compute in {
    "less_than": np.less,
    "less_equal": np.less_equal,
    "greater_than": np.greater,
    "greater_equal": np.greater_equal,
    "equal": np.equal,
    "not_equal": np.not_equal,
}.items():
    add(op, "with_ties", {"X": x, "Y": y}, {"Out": compute(x, y).astype("int64")})
    add(op, "a_bound", {"X": x, "Y": np.float32([1])}, {"Out": compute(x, 1).astype("int64")})

WINDOWS = {
    "plain": {},
    "strided": {"strides": [2, 3], "paddings": [1, 2]},
    "uneven": {"paddings": [0, 1, 2, 1]},
    "same": {"padding_algorithm": "SAME", "strides": [2, 1]},
    "valid": {"padding_algorithm": "VALID", "paddings": [2, 2]},
}
for (name, attrs), layout in itertools.product(WINDOWS.items(), ("NCHW", "NHWC")):
    x = normal(2, 4, 7, 8) if layout == "NCHW" else normal(2, 7, 8, 4)
    attrs = {**attrs, "data_format": layout}
    for groups, dilations in ((1, [1, 1]), (2, [2, 1]), (4, [1, 3])):
        inputs = {"Input": x, "Filter": normal(8, 4 // groups, 3, 2)}
        more = {"groups": groups, "dilations": dilations}
        twin("conv2d", f"{name}_{layout}_{groups}", inputs, attrs | more, ["Output"])
    for kind, exclusive, ceil in (("max", True, False), ("avg", True, True), ("avg", False, True)):
        more = {"pooling_type": kind, "ksize": [3, 3], "exclusive": exclusive, "ceil_mode": ceil}
        twin("pool2d", f"{name}_{layout}_{kind}_{exclusive}", {"X": x - 2}, attrs | more)
for kind in ("max", "avg"):
    attrs = {"pooling_type": kind, "ksize": [1, 1], "global_pooling": True}
    twin("pool2d", f"global_{kind}", {"X": normal(2, 3, 5, 7)}, attrs)
twin(
    "conv2d",
    "no_images",
    {"Input": normal(0, 2, 4, 4), "Filter": normal(3, 2, 2, 2)},
    {},
    ["Output"],
)
x = np.array([[1.0, 3, 5, 5], [3, 2, 5, 5]]).reshape(1, 1, 2, 4)
winners = np.array([[0, 1], [1, 0], [0, 0], [0, 0]]).reshape(1, 1, 4, 2).astype(bool)
outputs = {"Out": np.array([[[[3.0, 5]]]]), "One_hot_tensor": winners}
attrs = {"pooling_type": "max", "ksize": [2, 2], "strides": [2, 2]}
add("pool2d", "the_first_of_equals_wins", {"X": x}, outputs, attrs, ["X"])

for name, (shape, spread, attrs) in {
    "images": ((4, 3, 5, 2), 1, {}),
    "channels_last": ((4, 5, 2, 3), 1, {"data_layout": "NHWC", "momentum": 0.5}),
    "rows": ((16, 3), 1, {"epsilon": 1e-3}),
    "wide": ((16, 3), 256, {}),
    "test": ((4, 3, 5, 2), 1, {"is_test": True}),
    "global": ((4, 3, 5), 1, {"use_global_stats": True}),
}.items():
    inputs = {"X": normal(*shape) * spread + 1, "Scale": normal(3), "Bias": normal(3)}
    inputs |= {"Mean": normal(3), "Variance": positive(3)}
    slots = ["Y", "MeanOut", "VarianceOut"][: 2 if spread > 1 else 3]
    twin("batch_norm", name, inputs, attrs, slots, ["X", "Scale", "Bias"], atol=3e-4)
variances = np.ldexp(1.3, np.arange(-12, 20))
inputs = {"X": fixed(np.sqrt(variances))[None], "Scale": np.ones(32), "Bias": np.zeros(32)}
inputs |= {"Mean": np.zeros(32), "Variance": fixed(variances)}
twin(
    "batch_norm",
    "every_variance",
    inputs,
    {"is_test": True, "epsilon": 2**-16},
    ["Y"],
    [],
    atol=2e-4,
)

for name, (shape, axis, spread) in {
    "rows": ((6, 10), -1, 3),
    "far_apart": ((6, 7), -1, 100),
    "middle": ((2, 5, 3), 1, 1),
    "many": ((2, 1000), -1, 1),
    "two": ((5, 2), -1, 1),
}.items():
    logits = normal(*shape) * spread
    logs = logits - logits.max(axis, keepdims=True)
    logs -= np.log(np.exp(logs).sum(axis, keepdims=True))
    soft, classes = fixed(softmax(normal(*shape), axis)), normal(*shape).argmax(axis, keepdims=True)
    for label, loss, of in (
        (soft, -(soft * logs).sum(axis, keepdims=True), ["Loss"]),
        (classes.astype(float), -np.take_along_axis(logs, classes, axis), ["Loss", "Softmax"]),
    ):
        inputs, outputs = (
            {"Logits": logits, "Label": label},
            {"Loss": loss, "Softmax": np.exp(logs)},
        )
        attrs = {"axis": axis, "soft_label": label is soft}
        add(
            "softmax_with_cross_entropy",
            f"{name}_{label is soft}",
            inputs,
            outputs,
            attrs,
            ["Logits"],
            of,
        )
logits = np.array([[1, 3, -2, 4], [-1, -2, -3, 0], [1000, 3000, 0, 0], [2**-10, 0, 0, 2**-10]])
inputs = {"Logits": logits, "Label": np.eye(4)[[1, 0, 0, 3]]}
shares = np.maximum(logits, 0) / np.maximum(np.maximum(logits, 0).sum(1, keepdims=True), 1e-9)
outputs = {"Softmax": shares, "Loss": -np.log([[3 / 8], [2**-26], [1 / 4], [1 / 2]])}
add("softmax_with_cross_entropy", "relu", inputs, outputs, {"use_relu": True, "soft_label": True})

x = np.concatenate([fixed(np.linspace(-40, 40, 301)), [0, 1e4, -1e4]])
label = fixed(random.random(x.shape))
outputs = {"Out": np.logaddexp(0, x) - x * label, "Sigmoid": 0.5 + 0.5 * np.tanh(x / 2)}
add("sigmoid_cross_entropy_with_logits", "wide", {"X": x, "Label": label}, outputs, grad=["X"])

table, ids = normal(6, 4), random.integers(0, 6, (3, 5))
add(
    "lookup_table_v2",
    "rows",
    {"W": table, "Ids": np.eye(6)[ids[0]]},
    {"Out": table[ids[0]]},
    grad=["W"],
)
outputs = {"Out": table[ids] * (ids != ids[0, 0])[..., None]}
attrs = {"padding_idx": int(ids[0, 0])}
add("lookup_table_v2", "padding", {"W": table, "Ids": np.eye(6)[ids]}, outputs, attrs, ["W"])


def gru(x, lengths, h0, weight, bias, activation, is_reverse, origin_mode):
    size, hidden = len(weight), np.zeros((len(x), len(weight)))
    of_gates, of_candidate = np.split(weight.ravel(), [2 * size * size])
    activate = {"tanh": np.tanh, "relu": lambda v: np.maximum(v, 0), "identity": lambda v: v}
    for state, rows in zip(h0, np.split(np.arange(len(x)), np.cumsum(lengths)[:-1])):
        for row in rows[::-1] if is_reverse else rows:
            given = x[row] + bias[0]
            gates = 1 / (1 + np.exp(-given[: 2 * size] - state @ of_gates.reshape(size, -1)))
            update, reset = np.split(gates, 2)
            fresh = activate[activation](
                given[2 * size :] + reset * state @ of_candidate.reshape(size, size)
            )
            kept = update if origin_mode else 1 - update
            hidden[row] = state = kept * state + (1 - kept) * fresh
    return hidden


for activation, gate, is_reverse, origin_mode in (
    ("relu", "sigmoid", False, False),
    ("tanh", "sigmoid_enhanced", True, False),
    ("identity", "sigmoid_high_precision", False, True),
):
    lengths = [3, 0, 1, 4]
    x, h0, weight, bias = normal(8, 9), normal(4, 3), normal(3, 9) / 2, normal(1, 9)
    inputs = {"Input": (x, [lengths]), "H0": h0, "Weight": weight, "Bias": bias}
    if origin_mode:
        h0, bias = 0 * inputs.pop("H0"), 0 * inputs.pop("Bias")
    attrs = {"activation": activation, "is_reverse": is_reverse, "origin_mode": origin_mode}
    outputs = {"Hidden": (gru(x, lengths, h0, weight, bias, **attrs), [lengths])}
    add(
        "gru",
        activation,
        inputs,
        outputs,
        {**attrs, "gate_activation": gate},
        list(inputs),
        atol=3e-4,
    )

inputs = {"Param": normal(5, 7), "Grad": normal(5, 7) * 100, "LearningRate": np.array([3e-4])}
twin("sgd", "small_rate", inputs, {}, ["ParamOut"], [])
ADAM = ["ParamOut", "Moment1Out", "Moment2Out", "Beta1PowOut", "Beta2PowOut"]
for name, (step, first, second) in {"first": (1, 0, 0), "later": (20, 1, 1)}.items():
    inputs = {"Param": normal(40), "Grad": normal(40), "LearningRate": np.array([0.01])}
    inputs |= {"Moment1": first * normal(40), "Moment2": second * positive(40)}
    inputs |= {"Beta1Pow": np.array([0.9**step]), "Beta2Pow": np.array([0.99**step])}
    twin("adam", name, inputs, {"beta2": 0.99, "epsilon": 1e-4}, ADAM, [], atol=3e-4)
tensors = {"Beta1Tensor": np.array([0.8]), "Beta2Tensor": np.array([0.9])}
twin("adam", "tensors", inputs | tensors, {"epsilon": 1e-4}, ADAM, [])

low, high, means, counts = (
    -positive(3, 5),
    positive(3, 5) * 1e6,
    normal(3, 5) * 100,
    np.array([7.0, 1e6, 3e5]),
)
inputs = {
    "Min": low,
    "Max": high,
    "Mean": means,
    "SampleNum": counts,
    "TotalNum": counts.sum(keepdims=True),
}
outputs = {"Range": high.max(0) - low.min(0), "MeanOut": counts @ means / counts.sum()}
add("mean_normalize", "owners", inputs, outputs)


def metrics(hits, false_alarms, misses):
    ratios = [hits, hits, 2 * hits] / np.maximum(
        [hits + false_alarms, hits + misses, 2 * hits + false_alarms + misses], 1
    )
    return ratios * 2**16


for name, threshold in {"some": 0.6, "none": 2}.items():
    scores, truth, before = (
        fixed(random.random(100)),
        random.random(100) < 0.5,
        np.array([5e6, 2e6, 0]),
    )
    claimed = scores > threshold
    counts = np.array([claimed & truth, claimed & ~truth, ~claimed & truth]).sum(1)
    outputs = {"BatchMetrics": metrics(*counts), "AccumMetrics": metrics(*(counts + before))}
    inputs = {"Predicts": scores, "Labels": truth.astype(float), "StatesInfo": before}
    attrs = {"threshold": threshold}
    add("precision_recall", name, inputs, outputs, attrs, atol=1.5)
    add("precision_recall", f"{name}_counts", inputs, {"AccumStatesInfo": counts + before}, attrs)


def test_every_secure_op_has_a_class_and_a_gradient_check():
    classes = [value for name, value in globals().items() if name.startswith("Test_")]
    secure = {op for op in registry.op_types() if op.startswith("mpc_")}
    assert len(secure) == 29
    assert secure - {case.op_type for case in classes} == {"mpc_init"}
    checked = {case.op_type for case in classes if hasattr(case, "test_gradient")}
    assert checked == {op for op in secure if registry.schema(op).differentiable}


class TestLazyShares(mpc.OpTest):
    op_type = "mpc_conv2d"

    def setUp(self):
        x, weights = np.random.random((2, 3, 5, 5)), np.random.uniform(-1, 1, (6, 3, 3, 3))
        self.inputs = {"Input": self.lazy_share(x), "Filter": self.lazy_share(weights)}
        self.outputs = {"Output": self.lazy_share(oarlock.ops.conv2d(Input=x, Filter=weights))}

    def test_they_serve_as_inputs_and_outputs(self):
        self.check_output_with_place(oarlock.CPUPlace(), atol=1e-3)
        self.check_grad({"Input", "Filter"}, "Output", max_relative_error=5)

    def test_a_wrong_output_fails(self):
        self.outputs["Output"][:, 1, 2, 0, 1] += 50
        with pytest.raises(
            AssertionError, match=r"differs in 1 of 108 elements. At \[1, 2, 0, 1\]"
        ):
            self.check_output(atol=1e-3)

    def test_a_gradient_that_is_off_by_a_tenth_fails_whatever_the_test_allows(self):
        x = self.lazy_reconstruct(self.inputs["Input"])
        right = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3)).sum((0, 2, 3)) / 108
        right = np.broadcast_to(right, (6, 3, 3, 3))
        self.check_grad(["Filter"], "Output", user_defined_grads=[right])
        with pytest.raises(AssertionError, match="the gradient of Filter differs"):
            self.check_grad(
                ["Filter"], "Output", max_relative_error=5, user_defined_grads=[1.1 * right]
            )


def shares(*shape):
    return np.zeros((2, *shape), "int64")


@pytest.mark.parametrize(
    ("op_type", "arguments", "message"),
    [
        (
            "mpc_relu",
            {"X": np.zeros((3, 4), "int64")},
            r"two shares along axis 0, but got int64\[3, 4\]",
        ),
        ("mpc_relu", {"X": np.zeros((2, 4))}, "int64.*float64"),
        ("mpc_relu", {"X": shares(4)}, "needs three parties"),
        ("mpc_mul", {"X": shares(3, 4), "Y": shares(5, 6)}, "cannot multiply.*secrets'"),
        ("mpc_conv2d", {"Input": shares(1, 3, 4, 4), "Filter": shares(2, 2, 3, 3)}, "2 channels"),
        ("mpc_mean", {"X": shares(0)}, "must have elements"),
        ("mpc_scale", {"X": shares(1), "scale": float("nan")}, "outside the fixed-point range"),
        ("mpc_scale", {"X": shares(1), "bias": 1e30}, "outside the fixed-point range"),
        ("mpc_share", {"X": np.zeros(1), "party": 3}, "0, 1 or 2, but got 3"),
        ("mpc_lookup_table_v2", {"W": shares(5, 2), "Ids": shares(3, 1)}, "one-hot"),
        (
            "mpc_softmax_with_cross_entropy",
            {"Logits": shares(3, 4), "Label": shares(3, 2)},
            "like Logits",
        ),
    ],
)
def test_bad_input_is_named(op_type, arguments, message):
    with pytest.raises(oarlock.Error, match=f"(?s){op_type}.*{message}"):
        getattr(oarlock.ops, op_type)(**arguments)
