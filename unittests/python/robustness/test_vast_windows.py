"""Windows whose offsets do not fit into the code that oneDNN generates."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import oarlock
from oarlock import ops

PLACE = oarlock.MKLDNNPlace()
X = np.arange(4096, dtype="float32").reshape(1, 64, 8, 8)


def depthwise(x, step):
    channels, steps = x.shape[1], [step, step]
    ones = np.ones((channels, 1, 1, 1), "float32")
    return ops.depthwise_conv2d(
        Input=x, Filter=ones, groups=channels, strides=steps, paddings=steps, place=PLACE
    )


def test_such_a_pooling_goes_to_the_cpu():
    pooled = ops.pool2d(X=X, ksize=[2, 2], strides=[2**26] * 2, pooling_type="max", place=PLACE)
    np.testing.assert_array_equal(pooled, X[:, :, 1:2, 1:2])


def test_such_a_convolution_goes_to_the_cpu():
    expected = np.pad(X[:, :, :1, :1], [(0, 0), (0, 0), (1, 1), (1, 1)])
    np.testing.assert_array_equal(depthwise(X, 2**26), expected)


def test_a_failure_to_generate_code_does_not_spoil_the_thread():
    def fail_and_go_on():
        # It is the channels that make these offsets too long.
        with contextlib.suppress(oarlock.Error):
            depthwise(np.ones((1, 2**14, 8, 8), "float32"), 2**16)
        # No other test has this shape, whose code would else be cached.
        x, filters = np.ones((3, 48, 23, 29), "float32"), np.ones((80, 48, 3, 3), "float32")
        return ops.conv2d(Input=x, Filter=filters, place=PLACE)

    with ThreadPoolExecutor(1) as thread:
        result = thread.submit(fail_and_go_on).result()
    np.testing.assert_array_equal(result, np.full((3, 80, 21, 27), 48 * 9))
