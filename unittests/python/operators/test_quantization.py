import numpy as np
import pytest

from oarlock import ops
from oarlock.testing import OpTest
from op_support.functions import round_away
from op_support.suite import AS_GIVEN, Suite

suite = Suite(globals())
add, normal, positive, whole = suite.add, suite.normal, suite.positive, suite.whole


def levels(x, scale, bit_length=8, round_type=1):
    top = 2 ** (bit_length - 1) - 1
    if round_type:
        return round_away(np.clip(x / scale, -1, 1) * top)
    return np.clip(np.rint(x / scale * top), -top - 1, top)


def by_peak(x, quant_axis=None, **attrs):
    peak = np.abs(x).max(tuple(set(range(x.ndim)) - {quant_axis}), keepdims=True)
    return {"Out": levels(x, peak, **attrs), "OutScale": peak.ravel()}


def by_average(x, scale, accum, state, is_test=False, moving_rate=0.9):
    if not is_test:
        accum, state = moving_rate * accum + np.abs(x).max(), moving_rate * state + 1
        scale = accum / state
    return {"Out": levels(x, scale), "OutScale": scale, "OutAccum": accum, "OutState": state}


def restored(quantizer):
    def reference(*inputs, **attrs):
        outputs = quantizer(*inputs, **attrs)
        return outputs | {"Out": outputs["Out"] * outputs["OutScale"] / 127}

    return reference


# With a scale of 6 and 3 bits, the odd ones lie halfway between levels.
HALVES = {"X": np.arange(-6.0, 7)}
for rounding in (0, 1):
    add(
        "fake_quantize_abs_max",
        f"halves_{rounding}",
        HALVES,
        by_peak,
        {"bit_length": 3, "round_type": rounding},
    )
add("fake_quantize_abs_max", "", {"X": normal(4, 5)}, by_peak, dtypes=["float16"])
add("fake_quantize_abs_max", "zeros", {"X": np.zeros(3)}, np.copy)
add("fake_quantize_abs_max", "nan", {"X": np.array([1, np.nan])}, by_peak)
add(
    "fake_quantize_abs_max",
    "empty",
    {"X": np.zeros(0)},
    lambda x: {"Out": x, "OutScale": np.zeros(1)},
)
for axis in (0, 1):
    add(
        "fake_channel_wise_quantize_abs_max",
        str(axis),
        {"X": normal(3, 4, 2)},
        by_peak,
        {"quant_axis": axis},
    )

AVERAGE = {
    "X": normal(4, 5),
    "InScale": np.array([0.75]),
    "InAccum": np.array([1.5]),
    "InState": np.array([2.0]),
}
for name, attrs in (("train", {"moving_rate": 0.5}), ("test", {"is_test": True})):
    add("fake_quantize_moving_average_abs_max", name, AVERAGE, by_average, attrs)
add(
    "moving_average_abs_max_scale",
    "",
    {slot: AVERAGE[slot] for slot in ("X", "InAccum", "InState")},
    lambda x, *state: by_average(x, None, *state) | {"Out": x},
)


class TestStraightThrough(OpTest):
    op_type = "fake_quantize_dequantize_abs_max"

    def setUp(self):
        self.inputs = {"X": AVERAGE["X"]}
        self.outputs = restored(by_peak)(*self.inputs.values())

    def test_output(self):
        self.check_output()

    def test_gradient(self):
        grad = np.arange(20.0).reshape(4, 5)
        self.check_grad(["X"], "Out", user_defined_grads=[grad], user_defined_grad_outputs=[grad])


class TestChannelsStraightThrough(TestStraightThrough):
    op_type = "fake_channel_wise_quantize_dequantize_abs_max"

    def setUp(self):
        self.inputs, self.attrs = {"X": AVERAGE["X"]}, {"quant_axis": 1}
        self.outputs = restored(by_peak)(*self.inputs.values(), **self.attrs)


class TestAverageStraightThrough(TestStraightThrough):
    op_type = "fake_quantize_dequantize_moving_average_abs_max"

    def setUp(self):
        self.inputs = AVERAGE
        self.outputs = restored(by_average)(*self.inputs.values())


# X's largest magnitude, the step, and then the scale and the window that must follow [1, 4, 2].
for name, peak, step, scale, window in (
    ("rises", 5, 3, 5, [5, 4, 2]),
    ("holds", 3, 2, 4, [1, 4, 3]),
    ("falls", 1, 4, 2, [1, 1, 2]),
):
    add(
        "fake_quantize_range_abs_max",
        name,
        {
            "X": np.array([0.3, -peak]),
            "InScale": np.array([4.0]),
            "Iter": np.array([step]),
            "InScales": np.array([1.0, 4, 2]),
        },
        lambda x, *_, s=scale, w=window: {
            "Out": levels(x, s),
            "OutScale": np.array([s], float),
            "OutScales": np.array(w, float),
        },
        {"window_size": 3},
    )
add(
    "fake_quantize_range_abs_max",
    "test",
    HALVES | {"InScale": np.array([2.5])},
    levels,
    {"is_test": True, "round_type": 0},
)

LINEAR = {"Scale": positive(3), "ZeroPoint": np.array([0, 5, -2])}
add(
    "quantize_linear",
    "",
    {"X": normal(4, 3) / 9} | LINEAR,
    lambda x, s, z: levels(x, s, round_type=0) + z,
    {"quant_axis": 1},
)
add(
    "quantize_linear",
    "train",
    {"X": normal(3, 4), "Scale": positive(3), "ZeroPoint": np.zeros(3)},
    lambda x, s, z: by_peak(x, 0)["Out"],
    {"is_test": False},
)
add(
    "dequantize_linear",
    "",
    {"X": whole(-7, 8, 4, 3)} | LINEAR,
    lambda x, s, z: (x - z) * s / 7,
    {"quant_axis": 1, "bit_length": 4},
)
add(
    "dequantize_linear",
    "int32",
    {"X": np.int32([2**30 + 1]), "Scale": np.float32([127]), "ZeroPoint": np.int32([2**30])},
    lambda *_: np.float32([1]),
    dtypes=AS_GIVEN,
)
for op in ("dequantize_abs_max", "fake_dequantize_max_abs"):
    add(
        op,
        "",
        {"X": whole(-7, 8, 9), "Scale": positive(1)},
        lambda x, s: x * s / 7,
        {"max_range": 7},
    )
add(
    "dequantize_abs_max",
    "int8",
    {"X": np.int8([-128, 64]), "Scale": np.float32([3])},
    lambda x, s: np.float32([-3, 1.5]),
    {"max_range": 128},
    dtypes=AS_GIVEN,
)
add(
    "fake_channel_wise_dequantize_max_abs",
    "",
    {"X": whole(-9, 9, 3, 2), "Scales": [("s", positive(3))]},
    lambda x, s: x * s[0][:, None] / 127,
)
add(
    "fake_channel_wise_dequantize_max_abs",
    "two",
    {"X": whole(-9, 9, 2, 2, 3), "Scales": [("s", positive(3)), ("t", positive(1))]},
    lambda x, s: x * s[0] * s[1] / (127 * 7),
    {"quant_bits": [8, 4], "x_num_col_dims": 2},
)


@pytest.mark.parametrize(
    ("op", "arguments", "message"),
    [
        ("fake_quantize_abs_max", {"bit_length": 64}, "bits must be in"),
        ("fake_quantize_abs_max", {"round_type": 2}, "round_type must be"),
        ("fake_channel_wise_quantize_abs_max", {"quant_axis": 2}, "axis"),
        ("fake_quantize_range_abs_max", {"InScale": np.ones(1)}, "needs input Iter"),
        ("moving_average_abs_max_scale", {}, "training needs them"),
        ("quantize_linear", LINEAR, "Scale must have 2 elements"),
    ],
)
def test_refusals(op, arguments, message):
    with pytest.raises((ValueError, IndexError), match=f"{op}.*{message}"):
        getattr(ops, op)(X=np.ones((2, 3)), **arguments)
