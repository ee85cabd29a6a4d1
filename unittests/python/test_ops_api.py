import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oarlock
from fluid_support import random
from oarlock import fluid, ops

DTYPES = [
    *["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"],
    *["float16", "float32", "float64", "complex64", "complex128", "longlong", ml_dtypes.bfloat16],
]
VIEWS = {
    "plain": lambda a: a,
    "transposed": lambda a: a.T,
    "stepped": lambda a: a[::-1, ::2],
    "broadcast": lambda a: np.broadcast_to(a[0], (5, 4)),
    "swapped": lambda a: a.astype(a.dtype.newbyteorder()) if a.dtype.kind != "V" else a,
    "misaligned": lambda a: np.frombuffer(b"." + a.tobytes(), a.dtype, offset=1),
    "rank 0": lambda a: a[1, 2, ...],
    "empty": lambda a: a[:0],
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_any_array_passes_unchanged(dtype, view):
    x = VIEWS[view](np.arange(12).reshape(3, 4).astype(dtype))
    out = ops.assign(X=x)
    assert (out.shape, out.dtype) == (x.shape, np.dtype(dtype))
    assert out.tolist() == x.tolist()
    assert out.flags.writeable and not np.shares_memory(out, x)


@pytest.mark.parametrize("value", [["a"], [None], np.zeros(2, "M8[s]"), np.zeros(2, np.longdouble)])
def test_other_dtypes_are_refused(value):
    with pytest.raises(TypeError, match=r"op 'relu': input X: expected a dtype among"):
        ops.relu(X=value)


def test_several_outputs_make_a_named_tuple():
    result = ops.top_k(X=np.array([[1.0, 5.0, 3.0]]), k=2)
    assert result._fields == ("Out", "Indices")
    assert_array_equal(result.Out, [[5, 3]])
    assert_array_equal(result.Indices, [[1, 2]])


def test_intermediate_outputs_are_left_out():
    assert ops.reshape2(X=np.zeros(6), shape=[2, 3]).shape == (2, 3)


def test_list_slots():
    parts = ops.split(X=np.arange(6), sections=[1, -1, 2])
    assert [part.tolist() for part in parts] == [[0], [1, 2, 3], [4, 5]]
    assert_array_equal(ops.concat(X=parts), np.arange(6))


def test_gradient_ops():
    x, y, grad = random(2, 3), random(3), random(2, 3, seed=1)
    result = ops.elementwise_mul_grad(X=x, Y=y, **{"Out@GRAD": grad})
    assert_allclose(result.X_GRAD, grad * y, 1e-6)
    assert_allclose(result.Y_GRAD, (grad * x).sum(0), 1e-5)
    assert_array_equal(ops.relu_grad(Out=np.maximum(x, 0), **{"Out@GRAD": grad}), grad * (x > 0))


def test_lod_goes_in_and_out():
    x = fluid.create_lod_tensor(np.arange(5.0).reshape(5, 1), [[2, 3]], oarlock.CPUPlace())
    assert_array_equal(ops.sequence_pool(X=x, pooltype="SUM"), [[1], [9]])
    assert ops.relu(X=x).recursive_sequence_lengths() == [[2, 3]]


def test_inputs_are_never_written():
    weights = np.ones(3)
    for given in (weights, oarlock.from_dlpack(weights)):
        assert_array_equal(ops.sgd(Param=given, Grad=np.ones(3), LearningRate=[0.5]), [0.5] * 3)
        assert_array_equal(weights, 1)


@pytest.mark.parametrize(
    "scale", [2, 2.0, np.float32(2), np.int64(2), np.array(2.0), ml_dtypes.bfloat16(2)]
)
def test_forms_of_a_number(scale):
    assert ops.scale(X=[1.5], scale=scale) == 3


@pytest.mark.parametrize("shape", [(1, 2), range(1, 3), np.array([1, 2]), [np.int32(1), 2]])
@pytest.mark.parametrize("dtype", [3, fluid.core.VarDesc.VarType.INT64, np.dtype("int64")])
def test_forms_of_a_list_and_a_dtype(shape, dtype):
    assert_array_equal(
        ops.fill_constant(shape=shape, dtype=dtype), np.zeros((1, 2), "int64"), strict=True
    )


def test_calls_that_look_alike_are_told_apart():
    assert not np.signbit(ops.fill_constant(shape=[1], value=0.0))
    assert np.signbit(ops.fill_constant(shape=[1], value=-0.0))
    values = np.zeros(5000)
    for values[2500] in (1, 2):
        assert ops.assign_value(shape=[5000], dtype=6, fp32_values=values).sum() == values[2500]


def test_place_is_used():
    x = random(3, 4)
    assert_allclose(ops.softmax(X=x, place=oarlock.MKLDNNPlace()), ops.softmax(X=x), 1e-5)
    with pytest.raises(RuntimeError, match="npu:0 is not available"):
        ops.softmax(X=x, place=oarlock.NPUPlace(0))


def test_module_describes_itself():
    assert "conv2d" in dir(ops)
    assert "alpha=0.02" in ops.leaky_relu.__doc__
    with pytest.raises(AttributeError, match="Did you mean 'relu'"):
        _ = ops.rellu
    with pytest.raises(TypeError, match=r"keywords only: relu\(\*, X\)"):
        ops.relu([1.0])
