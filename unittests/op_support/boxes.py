"""NumPy references of what the ops on boxes share."""

import numpy as np


def boxes(random, *shape, extent=1.0):
    low = random.uniform(0, 0.6, (*shape, 2))
    return np.concatenate([low, low + random.uniform(0.1, 0.4, (*shape, 2))], -1) * extent


def overlap(a, b, far=0):
    sides = np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])
    both = np.prod(sides + far) if sides.min() >= 0 else 0
    return both / (np.prod(a[2:] - a[:2] + far) + np.prod(b[2:] - b[:2] + far) - both)


def survivors(outlines, order, threshold, eta=1.0, far=0):
    kept = []
    for i in order:
        if all(overlap(outlines[i], outlines[k], far) <= threshold for k in kept):
            kept.append(i)
            threshold *= eta if threshold > 0.5 else 1
    return kept


def best(scores, above=-np.inf, most=-1):
    order = [i for i in np.argsort(-np.asarray(scores), kind="stable") if scores[i] > above]
    return order if most < 0 else order[:most]


def decoded(anchors, deltas, far=1):
    size = anchors[..., 2:] - anchors[..., :2] + far
    center = anchors[..., :2] + size / 2 + deltas[..., :2] * size
    size = size * np.exp(deltas[..., 2:])
    return np.concatenate([center - size / 2, center + size / 2 - far], -1)
