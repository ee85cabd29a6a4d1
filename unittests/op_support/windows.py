"""NumPy references of the ops that slide a window, with the ops' attributes and defaults."""

import numpy as np


def channels_first(x, layout):
    return np.moveaxis(x, -1, 1) if layout.endswith("C") else x


def channels_back(x, layout):
    return np.moveaxis(x, 1, -1) if layout.endswith("C") else x


def per_channel(vector, like):
    return vector.reshape(-1, *[1] * (like.ndim - 2))


def _geometry(image, kernel, attrs):
    """Strides, dilations and the pads before and after each axis, as arrays."""
    rank = len(image)
    strides = np.array(attrs.get("strides", [1] * rank))
    dilations = np.array(attrs.get("dilations", [1] * rank))
    pads = np.array(attrs.get("paddings", [0] * rank))
    before, after = (pads, pads) if len(pads) == rank else (pads[0::2], pads[1::2])
    algorithm = attrs.get("padding_algorithm", "EXPLICIT")
    if algorithm == "VALID":
        before = after = np.zeros(rank, int)
    if algorithm == "SAME":
        dilations = np.ones(rank, int)
        steps = -(-np.array(image) // strides) - 1
        total = np.maximum(steps * strides + kernel - image, 0)
        before, after = total // 2, total - total // 2
    return strides, dilations, before, after


def _taps(cell, positions, strides, dilations):
    """The index of all that one kernel cell touches in a padded image."""
    starts = np.array(cell) * dilations
    return (..., *map(slice, starts, starts + np.array(positions) * strides, strides))


def _positions(padded, kernel, strides, dilations):
    return (np.array(padded) - dilations * (np.array(kernel) - 1) - 1) // strides + 1


def conv(x, weights, bias=None, groups=1, data_format="NCHW", **attrs):
    x = channels_first(x, data_format)
    kernel = weights.shape[2:]
    strides, dilations, before, after = _geometry(x.shape[2:], kernel, attrs)
    padded = np.pad(x, [(0, 0), (0, 0), *zip(before, after)])
    positions = _positions(padded.shape[2:], kernel, strides, dilations)
    padded = padded.reshape(len(x), groups, weights.shape[1], *padded.shape[2:])
    grouped = weights.reshape(groups, -1, *weights.shape[1:])
    out = sum(
        np.einsum(
            "ngi...,goi->ngo...",
            padded[_taps(cell, positions, strides, dilations)],
            grouped[(..., *cell)],
        )
        for cell in np.ndindex(kernel)
    ).reshape(len(x), len(weights), *positions)
    return channels_back(out if bias is None else out + per_channel(bias, out), data_format)


def conv_transpose(x, weights, bias=None, groups=1, data_format="NCHW", **attrs):
    x = channels_first(x, data_format)
    image, kernel = np.array(x.shape[2:]), np.array(weights.shape[2:])
    strides, dilations, before, after = _geometry(image, kernel, attrs)
    span = (image - 1) * strides + dilations * (kernel - 1) + 1
    size = attrs.get("output_size") or span - before - after + attrs.get("output_padding", 0)
    grouped = weights.reshape(groups, -1, *weights.shape[1:])
    split = x.reshape(len(x), groups, grouped.shape[1], *image)
    canvas = np.zeros((len(x), groups, weights.shape[1], *np.maximum(span, before + size)))
    for cell in np.ndindex(*kernel):
        spread = np.einsum("ngi...,gio->ngo...", split, grouped[(..., *cell)])
        canvas[_taps(cell, image, strides, dilations)] += spread
    out = canvas[(..., *map(slice, before, before + size))]
    out = out.reshape(len(x), groups * weights.shape[1], *size)
    return channels_back(out if bias is None else out + per_channel(bias, out), data_format)


def _pool_ranges(image, ksize, attrs):
    """For each axis, each window's start and end, in the padded image's reach."""
    if attrs.get("global_pooling"):
        return [[(0, size)] for size in image]
    if attrs.get("adaptive"):
        return [
            [(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]
            for size, count in zip(image, ksize)
        ]
    strides, _, before, after = _geometry(image, np.array(ksize), attrs)
    ranges = []
    for size, length, stride, low, high in zip(image, ksize, strides, before, after):
        slack = size + low + high - length + (stride - 1 if attrs.get("ceil_mode") else 0)
        starts = np.arange(slack // stride + 1) * stride - low
        ranges.append([(start, min(start + length, size + high)) for start in starts])
    return ranges


def pool(x, pooling_type, ksize, exclusive=True, data_format="NCHW", **attrs):
    x = channels_first(x, data_format)
    ranges = _pool_ranges(x.shape[2:], ksize, attrs)
    out = np.empty((*x.shape[:2], *map(len, ranges)))
    axes = tuple(range(2, x.ndim))
    for position in np.ndindex(out.shape[2:]):
        bounds = [axis[i] for axis, i in zip(ranges, position)]
        window = x[(..., *(slice(max(start, 0), end) for start, end in bounds))]
        cells = np.prod(window.shape[2:] if exclusive else [end - start for start, end in bounds])
        pooled = window.max(axes) if pooling_type == "max" else window.sum(axes) / cells
        out[(..., *position)] = pooled
    return channels_back(out, data_format)


def unfold(x, kernel_sizes, strides, paddings, dilations):
    top, left, bottom, right = paddings
    padded = np.pad(x, [(0, 0), (0, 0), (top, bottom), (left, right)])
    strides, dilations = np.array(strides), np.array(dilations)
    positions = _positions(padded.shape[2:], kernel_sizes, strides, dilations)
    taps = [padded[_taps(c, positions, strides, dilations)] for c in np.ndindex(*kernel_sizes)]
    return np.stack(taps, 2).reshape(len(x), x.shape[1] * len(taps), np.prod(positions))


def fold(x, output_sizes, **window):
    """Adds each element at the place from which unfold would have read it."""
    shape = (len(x), x.shape[1] // np.prod(window["kernel_sizes"]), *output_sizes)
    count = np.prod(shape)
    # Padding reads as 0, so the places count from 1.
    sources = unfold(np.arange(1, count + 1).reshape(shape), **window)
    return np.bincount(sources.ravel(), x.ravel(), count + 1)[1:].reshape(shape)


def deformable_conv(x, offset, mask, weights, groups=1, deformable_groups=1, **attrs):
    batch, channels, height, width = x.shape
    kernel, positions = weights.shape[2:], offset.shape[2:]
    strides, dilations, before, _ = _geometry((height, width), kernel, attrs)
    offset = offset.reshape(batch, deformable_groups, *kernel, 2, *positions)
    mask = mask.reshape(batch, deformable_groups, *kernel, *positions)

    def tent(axis, size):
        """The bilinear weight of each pixel along one axis, for each sample."""
        grid = np.indices((*kernel, *positions))
        plain = grid[axis] * dilations[axis] + grid[2 + axis] * strides[axis] - before[axis]
        where = plain + offset[:, :, :, :, axis]
        return np.maximum(1 - np.abs(where[..., None] - np.arange(size)), 0)

    split = x.reshape(batch, deformable_groups, -1, height, width)
    samples = np.einsum(
        "ndchw,ndijpqh,ndijpqw,ndijpq->ndcijpq",
        *(split, tent(0, height), tent(1, width), mask),
        optimize=True,
    ).reshape(batch, groups, channels // groups, *kernel, *positions)
    grouped = weights.reshape(groups, -1, *weights.shape[1:])
    return np.einsum("ngcijpq,gocij->ngopq", samples, grouped).reshape(batch, -1, *positions)
