"""Large tensors. Those of over 2^31 elements take no memory, as their zeros were never written."""

import mmap

import numpy as np
import pytest

import oarlock
from oarlock import fluid, ops

ROWS, COLUMNS = 2**15 + 1, 2**16
SIZE = ROWS * COLUMNS


def large(dtype, shape):
    """Zeros, but for a 3 at the end."""
    try:
        pages = mmap.mmap(-1, SIZE * np.dtype(dtype).itemsize, mmap.MAP_PRIVATE)
    except OSError:
        pytest.skip("this machine lends no such range of addresses")
    pages.madvise(mmap.MADV_HUGEPAGE)
    array = np.frombuffer(pages, dtype)
    array[-1] = 3
    return oarlock.from_dlpack(array.reshape(shape), copy=False)


def test_reductions_and_lookups_reach_the_end():
    x = large("float32", [SIZE])
    assert x.shape() == [SIZE] and SIZE > 2**31
    assert ops.reduce_sum(X=x, reduce_all=True) == [3]
    assert ops.arg_max(X=x, axis=0) == SIZE - 1
    assert ops.gather(X=x, Index=np.array([SIZE - 1, 0])).tolist() == [3, 0]
    assert ops.slice(Input=x, axes=[0], starts=[SIZE - 2], ends=[SIZE]).tolist() == [0, 3]


@pytest.mark.parametrize("use_mkldnn", [False, True])
def test_a_product_and_a_pooling_reach_the_end(exe, use_mkldnn):
    x = fluid.data("x", [ROWS, COLUMNS])
    product = fluid.layers.matmul(x, fluid.layers.ones([COLUMNS, 1], "float32"))
    pooled = fluid.layers.pool2d(fluid.layers.reshape(x, [ROWS, 1, 256, 256]), 1, pool_stride=255)
    oarlock.set_flags({"FLAGS_use_mkldnn": use_mkldnn})
    try:
        results = exe.run(
            feed={"x": large("float32", [ROWS, COLUMNS])}, fetch_list=[product, pooled]
        )
    finally:
        oarlock.set_flags({"FLAGS_use_mkldnn": True})
    for result in results:
        assert result.flat[-1] == result.sum() == 3


def test_a_result_may_be_as_large():
    copy = ops.cast(X=large("uint8", [ROWS, COLUMNS]), in_dtype=20, out_dtype=0)
    assert copy.shape == (ROWS, COLUMNS) and copy[-1, -1] and np.count_nonzero(copy) == 1


def test_an_empty_tensor_of_vast_sizes_takes_no_time():
    ids = np.empty((2**40, 0, 7), "int64")
    assert ops.gather_tree(Ids=ids, Parents=ids).shape == ids.shape
    rows = np.empty((2**40, 6, 0), "float32")
    assert ops.unique_consecutive(X=rows, axis=[1], dtype=3).shape == (2**40, 1, 0)


def test_an_empty_result_has_the_limit_of_an_input():
    with pytest.raises(ValueError, match=r"svd.*impossible shape"):
        ops.svd(X=np.empty((0, 6, 2**40), "float32"), full_matrices=True)


@pytest.mark.parametrize("rows", [8, 4000])
def test_onednns_reference_loop_gets_no_large_tensor(exe, rows):
    x, y = np.ones((5, 2, 6, rows, 5, 2), "float32"), np.float32(range(12)).reshape(2, 6, 1, 1, 1)
    product = fluid.layers.elementwise_mul(fluid.data("x", x.shape), fluid.data("y", y.shape))
    executor = fluid.Executor(fluid.core.MKLDNNPlace())
    (result,) = executor.run(
        feed={"x": x, "y": y}, fetch_list=[fluid.layers.reduce_sum(product, 1)]
    )
    np.testing.assert_array_equal(result, (x * y).sum(1))
    assert any("ref" in str(kernel) for kernel in executor.last_kernels()) == (rows == 8)
