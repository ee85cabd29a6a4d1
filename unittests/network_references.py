"""The layers of networks in plain NumPy and float64, for the tests of the graph front ends."""

import itertools

import numpy as np

random = np.random.default_rng(0)


def reseed():
    random.bit_generator.state = np.random.default_rng(0).bit_generator.state


def signed(*shape):
    return random.uniform(-1, 1, shape).astype(np.float32)


def positive(*shape):
    return random.uniform(0.2, 2, shape).astype(np.float32)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axes):
    powers = np.exp(x.astype(float))
    return powers / powers.sum(axes, keepdims=True)


def along_channels(vector, rank):
    return np.reshape(vector, [-1, *[1] * (rank - 2)]).astype(float)


def padded(x, before, after, value=0):
    """Of the image's axes. Negative pads crop."""
    sides = [(0, 0)] * 2 + [(max(a, 0), max(b, 0)) for a, b in zip(before, after)]
    x = np.pad(x.astype(float), sides, constant_values=value)
    return x[(..., *(slice(max(-a, 0), min(b, 0) or None) for a, b in zip(before, after)))]


def _taps(kernel, strides, dilations, counts):
    """For each cell of the window: that cell, and where it falls in the larger image."""
    for cell in itertools.product(*map(range, kernel)):
        spans = zip(cell, dilations, strides, counts)
        yield cell, (..., *(slice(c * d, c * d + (n - 1) * s + 1, s) for c, d, s, n in spans))


def windows(x, kernel, strides, dilations=None):
    """With the window's cells along a new first axis."""
    dilations = dilations or [1] * len(kernel)
    sides = zip(x.shape[2:], kernel, strides, dilations)
    counts = [(size - (k - 1) * d - 1) // s + 1 for size, k, s, d in sides]
    return np.stack([x[at] for _, at in _taps(kernel, strides, dilations, counts)])


def convolution(x, filters, strides, before, after, dilations=None, groups=1):
    cells = windows(padded(x, before, after), filters.shape[2:], strides, dilations)
    weights = filters.reshape(*filters.shape[:2], -1)
    parts = zip(np.split(cells, groups, 2), np.split(weights, groups))
    return np.concatenate([np.einsum("tnc...,kct->nk...", *each) for each in parts], 1)


def deconvolution(x, filters, strides, before, after, dilations=None, groups=1):
    if groups > 1:
        parts = zip(np.split(x, groups, 1), np.split(filters, groups))
        return np.hstack([deconvolution(*p, strides, before, after, dilations) for p in parts])
    kernel, dilations = filters.shape[2:], dilations or [1] * len(strides)
    sides = zip(x.shape[2:], kernel, strides, dilations)
    y = np.zeros(
        [len(x), filters.shape[1], *((n - 1) * s + (k - 1) * d + 1 for n, k, s, d in sides)]
    )
    for cell, at in _taps(kernel, strides, dilations, x.shape[2:]):
        y[at] += np.einsum("nc...,ck->nk...", x.astype(float), filters[(..., *cell)])
    return padded(y, [-pad for pad in before], [-pad for pad in after])


def pool(reduce, x, kernel, strides, before, after, pad=np.nan):
    """`reduce` is such as np.nanmax, which leaves out the padding."""
    return reduce(windows(padded(x, before, after, pad), kernel, strides), 0)


def local_response(x, axes, before, after, factor, bias, beta):
    sums = np.zeros(x.shape)
    for at in np.ndindex(x.shape):
        near = [
            slice(max(i - before, 0), i + after + 1) if a in axes else i for a, i in enumerate(at)
        ]
        sums[at] = np.sum(x[tuple(near)] ** 2)
    return x / (bias + factor * sums) ** beta


def lstm_step(admit, forget, candidate, emit, cell):
    cell = sigmoid(forget) * cell + sigmoid(admit) * np.tanh(candidate)
    return sigmoid(emit) * np.tanh(cell), cell


def unrolled(step, x, states, lengths, is_reversed):
    """Over [steps, sequences, width], a sequence at a time. `step` gives the next states."""
    hidden = np.zeros((len(x), *states[0].shape))
    last = [state.astype(float) for state in states]
    for sequence, length in enumerate(lengths):
        for time in range(length)[:: -1 if is_reversed else 1]:
            after = step(x[time, sequence], *(state[sequence].copy() for state in last))
            for state, value in zip(last, after):
                state[sequence] = value
            hidden[time, sequence] = after[0]
    return [hidden, *last]


def bilinear(image, y, x):
    """Of the last two axes, with zeros around them."""
    rows = np.maximum(0, 1 - np.abs(np.arange(image.shape[-2]) - y))
    columns = np.maximum(0, 1 - np.abs(np.arange(image.shape[-1]) - x))
    return rows @ image @ columns
