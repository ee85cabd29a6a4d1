import gc
import weakref

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oarlock
from fluid_support import random, start, tensor_of
from oarlock import fluid
from oarlock.fluid import layers
from optimization_support import flags

pytestmark = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.2.5", reason="NumPy's DLPack arrays are read-only"
)


def tensor_with(value):
    tensor = fluid.LoDTensor()
    tensor.set(value)
    return tensor


class Unversioned:
    """A producer from before DLPack 1.0."""

    def __init__(self, source):
        self.source = source

    def __dlpack__(self, stream=None):
        return self.source.__dlpack__()

    def __dlpack_device__(self):
        return self.source.__dlpack_device__()


@pytest.mark.parametrize("wrap", [lambda source: source, Unversioned])
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "int64", "float16", "float32", "complex128"]
)
def test_values_cross_both_ways(dtype, shape, wrap):
    value = np.arange(1, np.prod(shape) + 1).astype(dtype).reshape(shape)
    assert_array_equal(np.from_dlpack(wrap(tensor_with(value))), value, strict=True)
    assert_array_equal(np.array(oarlock.from_dlpack(wrap(value))), value, strict=True)


def test_bfloat16_crosses():
    value = np.array([1.5, -2], ml_dtypes.bfloat16)
    result = np.array(oarlock.from_dlpack(tensor_with(value)))
    assert (result.dtype, result.tolist()) == (value.dtype, [1.5, -2])


def test_memory_is_shared_and_outlives_its_owner():
    tensor = tensor_with(np.zeros(3))
    view, copy, private = (
        np.from_dlpack(tensor),
        np.array(tensor),
        np.from_dlpack(tensor, copy=True),
    )
    view[0] = 1
    assert_array_equal(tensor, [1, 0, 0])
    tensor.set(np.full(3, 2.0))
    del tensor
    tensor_with(np.full(3, 9.0))
    assert_array_equal(view, 2)
    assert_array_equal([copy, private], 0)


@pytest.mark.parametrize("wrap", [lambda source: source, Unversioned])
def test_the_producer_is_held_and_then_released(wrap):
    source = np.zeros(3)
    alive = weakref.ref(source)
    tensor = oarlock.from_dlpack(wrap(source))
    source[1] = 5
    unused_capsules = [tensor.__dlpack__(), tensor.__dlpack__(max_version=(1, 0))]
    del source
    assert_array_equal(tensor, [0, 5, 0])
    del tensor
    assert alive() is not None
    del unused_capsules
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(
    "make",
    [
        lambda a: a.T,
        lambda a: a[::-1, ::2],
        lambda a: np.broadcast_to(a, (3, 4)),
        lambda a: np.frombuffer(bytearray(b"." + a.tobytes()), a.dtype, offset=1),
    ],
    ids=["transposed", "stepped", "read-only", "misaligned"],
)
def test_memory_that_cannot_be_shared_is_copied(make):
    source = make(random(3, 4))
    alive = weakref.ref(source)
    result = np.from_dlpack(oarlock.from_dlpack(source))
    assert_array_equal(result, source)
    assert not np.shares_memory(result, source)
    with pytest.raises(BufferError, match="copy=False"):
        oarlock.from_dlpack(source, copy=False)
    del source
    assert alive() is None


def test_bad_exchanges_are_refused():
    capsule = np.zeros(2).__dlpack__()
    oarlock.from_dlpack(capsule)
    for source in (capsule, [1.0]):
        with pytest.raises(TypeError, match="unused DLPack capsule"):
            oarlock.from_dlpack(source)
    with pytest.raises(BufferError, match=r"\(2, 0\)"):
        tensor_with([1.0]).__dlpack__(dl_device=(2, 0))
    with pytest.raises(RuntimeError, match="not initialized"):
        np.from_dlpack(fluid.LoDTensor())


def convolution(size=6, channels=16, filters=32):
    x = fluid.data("x", [2, channels, size, size])

    def expected(x, weight):
        windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))
        return np.einsum("nchwij,ocij->nohw", windows, weight)

    return x, layers.conv2d(x, filters, 3, param_attr="w", bias_attr=False), expected


def product():
    x = fluid.data("x", [16, 64])
    return x, layers.matmul(x, layers.create_parameter([64, 96], "float32", "w")), np.matmul


@pytest.fixture
def packing_as_named(kernel):
    with flags(pack_weights=kernel.startswith("packed")):
        yield


@pytest.mark.parametrize("way", ["kept export", "brief export", "import", "set"])
@pytest.mark.parametrize(
    ("kernel", "build"),
    [
        ("onednn", convolution),
        ("winograd", lambda: convolution(size=66)),
        ("patches", lambda: convolution(channels=3, filters=5)),
        ("blocked", product),
        ("packed", convolution),
        ("packed:F", lambda: convolution(size=66)),
        ("packed", product),
    ],
)
@pytest.mark.usefixtures("packing_as_named")
def test_a_written_weight_changes_the_next_result(exe, kernel, build, way):
    x, out, expected = build()
    start(exe)
    feed, weight = {"x": random(*x.shape)}, tensor_of("w")
    # These runs may pack the weight, and keep the packed copy.
    for _ in range(2):
        exe.run(feed=feed, fetch_list=[out])
    assert any(kernel in used.name for used in exe.last_kernels())
    if way == "kept export":
        shared = np.from_dlpack(weight)
    elif way == "import":
        shared = np.array(weight)
        weight._share_data_with(oarlock.from_dlpack(shared))
    for seed in range(4):
        value = random(*weight.shape(), seed=seed)
        if way == "brief export":
            np.from_dlpack(weight)[...] = value
        elif way == "set":
            weight.set(value)
        else:
            shared[...] = value
        for _ in range(2):
            (result,) = exe.run(feed=feed, fetch_list=[out])
            assert_allclose(result, expected(feed["x"], value), atol=1e-4)


def test_a_shared_weight_follows_training(exe):
    weight = layers.create_parameter([3], "float32", "w")
    fluid.optimizer.SGD(0.25).minimize(layers.reduce_sum(weight * weight))
    start(exe)
    view = np.from_dlpack(tensor_of("w"))
    view[:] = 8
    for expected in (4, 2, 1):
        (fetched,) = exe.run(fetch_list=[weight])
        assert_array_equal([view, fetched], expected)
        assert not np.shares_memory(view, fetched)
