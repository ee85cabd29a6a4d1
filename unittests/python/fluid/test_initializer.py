import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fluid_support import op_types, start, value_of
from oarlock import fluid
from oarlock.fluid import initializer as init
from oarlock.fluid import layers

MATRIX, FILTER = (200, 100), (50, 40, 3, 3)


def drawn(exe, initializer, shape, dtype="float32"):
    weight = layers.create_parameter(shape, dtype, default_initializer=initializer)
    start(exe)
    return value_of(weight)


@pytest.mark.parametrize(
    ("initializer", "shape", "mean", "deviation", "limit"),
    [
        (None, MATRIX, 0, (2 / 300) ** 0.5, (6 / 300) ** 0.5),
        (init.Xavier(), FILTER, 0, (2 / 810) ** 0.5, (6 / 810) ** 0.5),
        (init.Xavier(False, fan_out=0), MATRIX, 0, 0.1, None),
        (init.MSRA(), FILTER, 0, (2 / 360) ** 0.5, (6 / 360) ** 0.5),
        (init.MSRA(False, fan_in=8), MATRIX, 0, 0.5, None),
        (init.Uniform(1, 3), MATRIX, 2, 3**-0.5, 1),
        (init.Normal(1, 3), MATRIX, 1, 3, None),
        (init.TruncatedNormal(1, 3), MATRIX, 1, 3 * 0.8796, 6),
    ],
)
def test_distributions(exe, initializer, shape, mean, deviation, limit):
    values = drawn(exe, initializer, shape)
    assert values.mean() == pytest.approx(mean, abs=0.04 * deviation)
    assert values.std() == pytest.approx(deviation, rel=0.03)
    widest = abs(values - mean).max()
    assert widest > 3 * deviation if limit is None else widest == pytest.approx(limit, rel=0.01)


def test_defaults_of_layers(exe):
    layers.batch_norm(layers.conv2d(fluid.data("x", [None, 40, 5, 5]), 50, 3))
    start(exe)
    assert value_of("conv2d_0.w_0").std() == pytest.approx((2 / 360) ** 0.5, rel=0.03)
    assert_array_equal(value_of("conv2d_0.b_0"), 0)
    assert [value_of(f"batch_norm_0.{name}")[0] for name in ("w_0", "b_0", "w_1", "w_2")] == [
        1,
        0,
        0,
        1,
    ]


@pytest.mark.parametrize(
    "value",
    [
        np.array([0.1, np.inf, np.nan]),
        np.array([2**62 + 1, -1]),
        np.array([2**64 - 1], "uint64"),
        np.array([[True], [False]]),
        np.array([1.5], ml_dtypes.bfloat16),
        np.array(0.25, "float16"),
        np.zeros((0, 2), "float32"),
    ],
)
def test_arrays_are_kept_exactly(exe, value):
    result = drawn(exe, init.NumpyArrayInitializer(value), value.shape, value.dtype)
    assert (result.dtype, result.shape, result.tobytes()) == (
        value.dtype,
        value.shape,
        value.tobytes(),
    )


def test_an_array_of_another_shape_is_refused(exe):
    with pytest.raises(ValueError, match=r"shape \[3, 2\], but got \[2, 3\]"):
        drawn(exe, init.NumpyArrayInitializer(np.zeros((2, 3))), [3, 2])


def test_a_program_s_seed_gives_each_parameter_its_own(exe):
    def weights(seed):
        startup = fluid.Program()
        startup.random_seed = seed
        with fluid.program_guard(fluid.Program(), startup):
            return [drawn(exe, None, [4, 4]).tobytes() for _ in range(2)]

    first = weights(1)
    assert first == weights(1)
    assert len({*first, *weights(2), *weights(0), *weights(0)}) == 8


def test_a_shared_parameter_is_initialized_once(exe):
    for value in (1, 2):
        with fluid.program_guard(fluid.Program()):
            attr = fluid.ParamAttr("w", init.Constant(value))
            for _ in range(2):
                layers.fc(fluid.data("x", [1, 2]), 2, param_attr=attr, bias_attr=False)
    assert op_types(fluid.default_startup_program()) == ["fill_constant"]
    start(exe)
    assert_array_equal(value_of("w"), 1)
    with pytest.raises(ValueError, match=r"'w'.*\[2, 2\].*\[2, 3\]"):
        layers.fc(fluid.data("x", [1, 2]), 3, param_attr="w")
