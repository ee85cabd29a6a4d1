import itertools

import numpy as np
import pytest

from network_references import bilinear, convolution, deconvolution, padded, pool, random, signed
from ngraph_support import check
from oarlock import ngraph as ng
from oarlock.ngraph.exceptions import UserInputError

X, FILTERS = signed(2, 4, 7, 6), signed(6, 4, 3, 2)
STRIDES, BEFORE, AFTER, DILATIONS = [2, 1], [1, 0], [2, 1], [1, 2]
NONE, ONES = [0, 0], [1, 1]


def test_convolution_in_both_orders():
    want = convolution(X, FILTERS, STRIDES, BEFORE, AFTER, DILATIONS)
    check(ng.convolution, [X, FILTERS], STRIDES, BEFORE, AFTER, DILATIONS, want=want)
    check(ng.convolution, [X, FILTERS], STRIDES, DILATIONS, BEFORE, AFTER, ONES, want=want)
    want = convolution(X, FILTERS, STRIDES, ONES, ONES, DILATIONS)
    check(ng.convolution, [X, FILTERS], STRIDES, DILATIONS, ONES, ONES, want=want)
    check(ng.convolution, [X, FILTERS], STRIDES, ONES, ONES, DILATIONS, want=want)
    check(ng.convolution, [X, FILTERS], want=convolution(X, FILTERS, ONES, NONE, NONE))


@pytest.mark.parametrize(
    ("auto_pad", "before", "after"),
    [("same_upper", [1, 0], ONES), ("SAME_LOWER", ONES, [1, 0]), ("valid", NONE, NONE)],
)
def test_auto_pad(auto_pad, before, after):
    want = convolution(X, FILTERS, STRIDES, before, after)
    check(ng.convolution, [X, FILTERS], STRIDES, AFTER, AFTER, ONES, auto_pad, want=want)
    want = pool(np.nanmax, X - 1, [3, 2], STRIDES, before, after)
    check(ng.max_pool, [X - 1], STRIDES, NONE, NONE, [3, 2], auto_pad=auto_pad, want=want)


def spread_out(x):
    spread = np.zeros((*x.shape[:2], 2 * x.shape[2] - 1, x.shape[3]))
    spread[:, :, ::2] = x
    return spread


def test_convolution_of_a_spread_and_cropped_image():
    want = convolution(spread_out(X), FILTERS, STRIDES, [-1, 1], [2, -1])
    check(ng.convolution, [X, FILTERS], STRIDES, ONES, [-1, 1], [2, -1], [2, 1], want=want)


@pytest.mark.parametrize("rank", [1, 3, 4])
def test_any_number_of_spatial_axes(rank):
    x, filters = signed(2, 2, *[4] * rank), signed(3, 2, *[2] * rank)
    twos, ones, zeros = [2] * rank, [1] * rank, [0] * rank
    want = convolution(x, filters, twos, ones, zeros)
    check(ng.convolution, [x, filters], twos, ones, zeros, ones, "explicit", want=want)
    back = deconvolution(want, filters, twos, ones, zeros)
    check(ng.convolution_backprop_data, [np.float32(want), filters], twos, None, ones, want=back)
    check(ng.max_pool, [x], twos, want=pool(np.max, x, twos, ones, zeros, zeros))
    check(
        ng.avg_pool, [x], twos, twos, ones, ones, want=pool(np.nanmean, x, twos, twos, ones, ones)
    )


def test_group_convolution():
    filters = FILTERS[:, :2]
    want = convolution(X, filters, STRIDES, BEFORE, AFTER, DILATIONS, groups=2)
    grouped = filters.reshape(2, 3, 2, 3, 2)
    check(ng.group_convolution, [X, grouped], STRIDES, BEFORE, AFTER, DILATIONS, want=want)
    check(ng.group_convolution, [X, filters], STRIDES, DILATIONS, BEFORE, AFTER, ONES, 2, want=want)


def test_transposed_convolution():
    filters, backprop = signed(4, 3, 3, 2), ng.convolution_backprop_data
    want = deconvolution(X, filters, STRIDES, BEFORE, [1, 1], DILATIONS)
    lists = STRIDES, None, BEFORE, AFTER, DILATIONS
    check(backprop, [X, filters], *lists, output_padding=[1, 0], want=want)
    for auto_pad, before, after in (("same_upper", ONES, NONE), ("same_lower", NONE, ONES)):
        want = deconvolution(X, filters, STRIDES, before, after)
        check(backprop, [X, filters], STRIDES, [14, 6], auto_pad=auto_pad, want=want)
    want = deconvolution(X, filters, STRIDES, BEFORE, AFTER, DILATIONS, groups=2)
    grouped = filters.reshape(2, 2, 3, 3, 2)
    check(ng.group_convolution_backprop_data, [X, grouped], *lists, want=want)


def test_the_first_generation_s_backprop_is_the_gradient():
    delta = signed(*convolution(spread_out(X), FILTERS, [3, 1], BEFORE, AFTER, DILATIONS).shape)
    want = np.zeros(X.shape)
    for at in np.ndindex(X.shape[1:]):
        unit = np.zeros((1, *X.shape[1:]))
        unit[0][at] = 1
        response = convolution(spread_out(unit), FILTERS, [3, 1], BEFORE, AFTER, DILATIONS)
        want[(slice(None), *at)] = np.sum(response * delta, (1, 2, 3))
    lists = [3, 1], DILATIONS, BEFORE, AFTER, [2, 1]
    check(lambda *x: ng.convolution_backprop_data(X.shape, *x, *lists), [FILTERS, delta], want=want)


def test_binary_convolution():
    x, filters = np.float32(X > 0), np.float32(FILTERS > 0)
    want = convolution(padded(x, BEFORE, AFTER) * 2 - 1, filters * 2 - 1, STRIDES, NONE, NONE)
    check(
        ng.binary_convolution,
        [x, filters],
        STRIDES,
        BEFORE,
        AFTER,
        ONES,
        "xnor-popcount",
        0,
        want=want,
    )


def test_quantized_convolution():
    x = random.integers(0, 256, X.shape, np.uint8)
    filters = random.integers(-128, 128, FILTERS.shape, np.int8)
    sums = convolution(x - 120.0, filters - 3.0, STRIDES, BEFORE, AFTER)
    want = np.clip(np.trunc(sums / 8 / 33 + np.sign(sums) / 2) + 128, 0, 255).astype(np.uint8)
    settings = (
        np.float32(0.5),
        np.uint8(120),
        np.float32(0.25),
        np.int8(3),
        np.float32(33),
        np.uint8(128),
    )
    lists = STRIDES, ONES, BEFORE, AFTER, ONES
    check(
        ng.quantized_convolution, [x, filters], *lists, *settings, np.uint8, [], [], [], want=want
    )


def test_deformable_convolution():
    offsets, want = signed(2, 12, 3, 5), np.zeros((2, 6, 3, 5))
    for n, row, column, u, v in itertools.product(*map(range, (2, 3, 5, 3, 2))):
        down, right = offsets[n, :, row, column].reshape(3, 2, 2)[u, v]
        pixel = bilinear(X[n], 2 * row + u + down, column + v + right)
        want[n, :, row, column] += FILTERS[:, :, u, v] @ pixel
    check(ng.deformable_convolution, [X, offsets, FILTERS], STRIDES, NONE, NONE, ONES, want=want)


def test_pooling_in_both_orders():
    lists = [3, 2], STRIDES, BEFORE, AFTER
    newer = STRIDES, BEFORE, AFTER, [3, 2]
    check(ng.max_pool, [X - 1], *lists, want=pool(np.nanmax, X - 1, *lists))
    check(ng.max_pool, [X - 1], *newer, want=pool(np.nanmax, X - 1, *lists))
    for counts_pads, pad in ((False, np.nan), (True, 0)):
        want = pool(np.nanmean, X, *lists, pad)
        check(ng.avg_pool, [X], *lists, counts_pads, want=want)
        check(ng.avg_pool, [X], *newer, not counts_pads, want=want)


def test_pooling_that_rounds_up():
    want = pool(np.nanmean, X, [2, 3], [2, 2], NONE, ONES)
    check(ng.avg_pool, [X], [2, 2], NONE, NONE, [2, 3], True, "ceil", want=want)


def test_pooling_that_fits_neither_order_is_refused():
    with pytest.raises(UserInputError, match="Name the arguments"):
        ng.max_pool(X, ONES, [2, 2], [2, 2], [2, 2])
