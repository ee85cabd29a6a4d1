"""Copies, and memory that DLPack shares."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import oarlock
from gpu_support import NAME, PLACE, needs_a_real_gpu, on_device
from oarlock import fluid, ops
from oarlock.fluid.op import Operator

X = np.arange(12, dtype="float32").reshape(3, 4)


@pytest.mark.parametrize("size", [0, 1, 2**20, 2**20 + 1, 40 * 2**20 + 3])
def test_bytes_come_back_as_they_were_when_set(size):
    array = np.random.default_rng(0).integers(0, 256, size, "uint8")
    expected = array.copy()
    tensor = on_device(array)
    array[:] = 0
    assert np.array_equal(np.array(tensor), expected)


def test_many_small_uploads_stay_apart():
    tensors = [on_device(X + i) for i in range(100)]
    assert_array_equal([np.array(tensor) for tensor in tensors], [X + i for i in range(100)])


def test_a_tensor_moves_between_devices():
    other = oarlock.CustomPlace(NAME, 1)
    if not oarlock._core.is_available(other):
        pytest.skip("there is one device")
    scope = fluid.Scope()
    scope.var("x").get_tensor().set(X, PLACE)
    Operator("matmul_v2", X="x", Y="x", Out="y", trans_y=True).run(scope, other)
    assert scope.var("y").get_tensor().__dlpack_device__()[1] == 1
    assert_array_equal(np.array(scope.var("y").get_tensor()), X @ X.T)


def test_dlpack_shares_the_devices_memory():
    tensor = on_device(X)
    shared, copied = oarlock.from_dlpack(tensor), oarlock.from_dlpack(tensor, copy=True)
    assert shared.__dlpack_device__() == copied.__dlpack_device__() == tensor.__dlpack_device__()
    assert shared.__dlpack_device__()[0] != 1
    tensor.set(-X, PLACE)
    del tensor
    gc.collect()
    on_device(X * 0)
    assert_array_equal(np.array(shared), -X)
    assert_array_equal(np.array(copied), X)


def test_dlpack_reaches_the_host_only_by_a_copy():
    tensor = on_device(X)
    assert_array_equal(oarlock.from_dlpack(tensor.__dlpack__(dl_device=(1, 0))), X)
    assert_array_equal(np.array(oarlock.from_dlpack(tensor, copy=True)), X)
    with pytest.raises(BufferError, match="copy=True"):
        tensor.__dlpack__(dl_device=(1, 0), copy=False)
    with pytest.raises(BufferError, match=r"but got \(2, 77\)"):
        tensor.__dlpack__(dl_device=(2, 77))


def test_a_parameter_that_is_shared_follows_its_updates():
    scope = fluid.Scope()
    for name, value in {"w": X, "g": X * 0 + 1, "rate": np.float32([2])}.items():
        scope.var(name).get_tensor().set(value, PLACE)
    shared = oarlock.from_dlpack(scope.var("w").get_tensor())
    Operator("sgd", Param="w", Grad="g", LearningRate="rate", ParamOut="w").run(scope, PLACE)
    Operator("assign", X="w", Out="w").run(scope, PLACE)
    assert_array_equal(np.array(shared), X - 2)


@needs_a_real_gpu
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_other_libraries_share_it(library):
    other = pytest.importorskip(library)
    tensor = on_device(X)
    theirs = other.from_dlpack(tensor)
    theirs += 1
    assert_array_equal(np.array(tensor), X + 1)

    doubled = theirs * 2
    ours = oarlock.from_dlpack(doubled, copy=False)
    doubled += 1
    assert_array_equal(ops.relu(X=ours, place=PLACE), 2 * X + 3)
    assert_array_equal(np.array(oarlock.from_dlpack(theirs.T)), X.T + 1)
    assert_array_equal(np.array(oarlock.from_dlpack(theirs[1:])), X[1:] + 1)
