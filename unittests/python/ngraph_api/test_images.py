import math

import numpy as np
import pytest

from network_references import bilinear, sigmoid, signed, softmax
from ngraph_support import check
from oarlock import ngraph as ng

X = signed(2, 8, 7, 9)
# The image, and then left, top, right and bottom: in pixels at twice X's size, and in shares.
BOXES = np.float32([[0, 1.2, 2.3, 9.1, 7.7], [1, 0, 0, 15, 11], [1, 6, 4, 11.4, 9.2]])
SHARES = np.float32([[0, 0.1, 0.2, 0.8, 0.7], [1, 0.5, 0, 0.9, 0.95]])


def for_each_bin(boxes, shape, value):
    """`value(image, start, end, row, column)`, where the corners are (y, x)."""
    bins = [
        [value(X[int(box[0])], box[2:0:-1], box[:2:-1], *at) for at in np.ndindex(*shape)]
        for box in boxes.astype(float)
    ]
    return np.moveaxis(np.array(bins, float).reshape(len(boxes), *shape, -1), -1, 1)


def cells(image, start, size, at):
    low, high = np.floor(start + size * at), np.ceil(start + size * np.add(at, 1))
    return image[:, int(low[0]) : int(high[0]), int(low[1]) : int(high[1])]


def own_channels(image, row, column):
    return image[row * 2 + column :: 4]


@pytest.mark.parametrize(("mode", "reduce"), [("avg", np.mean), ("max", np.max)])
def test_roi_align(mode, reduce):
    def value(image, start, end, *at):
        size = (end - start) / 2 / [2, 3]
        points = [start / 2 + size * (at + (np.array(i) + 0.5) / 2) for i in np.ndindex(2, 2)]
        return reduce([bilinear(image, *point) for point in points], 0)

    fed = [X, BOXES[:, 1:], np.int32(BOXES[:, 0])]
    check(ng.roi_align, fed, 2, 3, 2, 0.5, mode, want=for_each_bin(BOXES, (2, 3), value))


def test_roi_pooling():
    def largest(image, *given):
        start, end = (np.floor(corner / 2 + 0.5) for corner in given[:2])
        return cells(image, start, (end - start + 1) / [2, 3], given[2:]).max((1, 2))

    def sample(image, start, end, *at):
        return bilinear(image, *(start + (end - start) * at / [1, 2]) * [6, 8])

    check(ng.roi_pooling, [X, BOXES], [2, 3], 0.5, "max", want=for_each_bin(BOXES, (2, 3), largest))
    check(
        ng.roi_pooling,
        [X, SHARES],
        [2, 3],
        1,
        "bilinear",
        want=for_each_bin(SHARES, (2, 3), sample),
    )


def test_psroi_pooling():
    def mean(image, start, end, *at):
        start, end = np.rint(start) / 2, (np.rint(end) + 1) / 2
        return cells(own_channels(image, *at), start, (end - start) / 2, at).mean((1, 2))

    def sample(image, start, end, *at):
        points = [
            start + (end - start) / 2 * (part + np.divide(at, 2)) for part in np.ndindex(2, 2)
        ]
        return np.mean([bilinear(g, *p * [6, 8]) for g, p in zip(np.split(image, 4), points)], 0)

    want = for_each_bin(BOXES, (2, 2), mean)
    check(ng.psroi_pooling, [X, BOXES], 2, 2, 0.5, 0, 0, "average", want=want)
    want = for_each_bin(SHARES, (3, 3), sample)
    check(ng.psroi_pooling, [X, SHARES], 2, 3, 1, 2, 2, "bilinear", want=want)


@pytest.mark.parametrize("has_offsets", [False, True])
def test_deformable_psroi_pooling(has_offsets):
    offsets = signed(1, 2, 2, 2)

    def mean(image, start, end, *at):
        start, size = np.rint(start) / 2 - 0.5, (np.rint(end) + 1 - np.rint(start)) / 2
        start += offsets[0, ::-1, at[0], at[1]] * 0.1 * size * has_offsets
        points = [start + size / 2 * (at + np.divide(i, [3, 2])) for i in np.ndindex(3, 2)]
        return np.mean([bilinear(own_channels(image, *at), *point) for point in points], 0)

    settings = 2, 0.5, 2, "bilinear_deformable", 2, 3, 0.1, 2, offsets if has_offsets else None
    want = for_each_bin(BOXES[2:], (2, 2), mean)
    check(ng.deformable_psroi_pooling, [X, BOXES[2:]], *settings, want=want)


def keys_cubic(distance, a=-0.75):
    near, far = [a + 2, -a - 3, 0, 1], [a, -5 * a, 8 * a, -4 * a]
    return np.polyval(near if distance <= 1 else far, distance) * (distance < 2)


@pytest.mark.parametrize("aligns", [False, True])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_interpolate(mode, aligns):
    row = X[0, 0, 0]
    places = np.linspace(0, 8, 14) if aligns else np.arange(14) * 9 / 14
    want = {
        "nearest": row[places.astype(int)],
        "linear": np.interp(places, range(9), row),
        "cubic": np.array(
            [
                sum(keys_cubic(abs(at - i)) * row[min(max(i, 0), 8)] for i in range(-2, 11))
                for at in places
            ]
        ),
    }[mode]
    attrs = {"attrs.axes": [1], "attrs.mode": mode, "attrs.align_corners": aligns}
    check(ng.interpolate, [row[None]], [14], attrs, want=want[None])


def test_interpolate_by_area_and_with_pads():
    want = np.pad(X, [(0, 0), (0, 0), (1, 0), (0, 0)]).reshape(2, 8, 4, 2, 3, 3).mean((3, 5))
    attrs = {"axes": [2, 3], "mode": "area", "pads_begin": [1, 0]}
    check(ng.interpolate, [X], [4, 3], attrs, want=want)


def test_reorg_yolo():
    x, want = signed(2, 8, 4, 6), np.zeros((2, 8, 4, 6))
    for channel, row, column in np.ndindex(8, 4, 6):
        block, source = divmod(channel, 2)
        at = (source * 8 + row * 2 + block // 2) * 12 + column * 2 + block % 2
        want[:, channel, row, column] = x.reshape(2, -1)[:, at]
    check(ng.reorg_yolo, [x], [2], want=want.reshape(2, 32, 2, 3))


def test_region_yolo():
    x = signed(2, 2, 8, 3, 4)
    want = sigmoid(x)
    want[:, :, 2:4] = x[:, :, 2:4]
    fed = [x.reshape(2, 16, 3, 4)]
    check(ng.region_yolo, fed, 4, 3, 9, False, [0, 1], 1, 3, want=want.reshape(2, 16, 3, 4))
    want[:, :, 5:] = softmax(x[:, :, 5:], 2)
    check(ng.region_yolo, fed, 4, 3, 2, True, [], 1, 3, want=want.reshape(2, -1))


def priors(sides, steps, offset, variances):
    """For 2 by 3 cells in an image of 20 by 36."""
    centers = [(np.array(at[::-1]) + offset) * steps for at in np.ndindex(2, 3)]
    boxes = [
        (c + np.multiply(s, half)) / [36, 20]
        for c in centers
        for s in sides
        for half in (-0.5, 0.5)
    ]
    return np.stack([np.ravel(boxes), np.resize(variances, 2 * len(boxes))])


def test_prior_boxes():
    sizes, root = np.int64([[2, 3], [20, 36]]), math.sqrt(2)
    variances = [0.1, 0.1, 0.2, 0.2]
    attrs = {"offset": 0.5, "min_size": [4.0], "max_size": [9.0], "aspect_ratio": [2.0]}
    attrs |= {"flip": True, "scale_all_sizes": True, "variance": variances}
    sides = [(4, 4), (6, 6), (4 * root, 4 / root), (4 / root, 4 * root)]
    check(ng.prior_box, sizes, attrs, want=priors(sides, [12, 10], 0.5, variances))
    attrs = {"offset": 0.3, "widths": [4.0, 30.0], "heights": [6.0, 3.0], "clip": True}
    want = np.clip(priors([(4, 6), (30, 3)], [5, 7], 0.3, [0.1]), 0, 1)
    check(ng.prior_box_clustered, sizes, attrs | {"step_widths": 5, "step_heights": 7}, want=want)
