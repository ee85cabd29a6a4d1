"""Entropy calibration: the range whose 8-bit codes keep the most of a distribution."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

_BINS, _MOST_TRIALS = 2048, 512


def _divergence(counts: NDArray[Any], kept: int, levels: int) -> float:
    """Kullback and Leibler's, times the count, when bins up to a used one become so many levels."""
    inside = counts[:kept]
    clipped = inside.copy()
    clipped[-1] += counts[kept:].sum()
    level, is_used = np.arange(kept) * levels // kept, clipped > 0
    spread = np.bincount(level, inside) / np.maximum(np.bincount(level, is_used), 1)
    # The levels' counts are not scaled up for what was cut off, or cutting off could be free.
    coded = spread[level][is_used]
    return float(np.sum(clipped[is_used] * np.log(clipped[is_used] / coded)))


class Histogram:
    """Of magnitudes. It widens as they grow, so that the samples are read only once."""

    def __init__(self) -> None:
        self._counts = np.zeros(_BINS)
        self._width = self._largest = 0.0
        self.is_signed = False

    def add(self, values: NDArray[Any]) -> None:
        """They must be finite."""
        self.is_signed |= bool(values.min() < 0)
        # Zero has an exact code, and its spike after a ReLU would drown the rest.
        sizes = np.abs(values[values != 0]).astype(np.float64)
        if not sizes.size:
            return
        self._largest = max(self._largest, float(sizes.max()))
        self._width = self._width or self._largest / _BINS
        while self._largest > self._width * _BINS:
            self._counts = np.pad(self._counts.reshape(-1, 2).sum(1), (0, _BINS // 2))
            self._width *= 2
        bins = np.minimum((sizes / self._width).astype(np.intp), _BINS - 1)
        self._counts += np.bincount(bins, minlength=_BINS)

    def threshold(self, levels: int) -> float:
        """The magnitude at which to clip, or 0 if all were zero."""
        if not self._largest:
            return 0
        ends = (np.flatnonzero(self._counts)[::-1] + 1).tolist()
        candidates: list[int] = ends[:: len(ends) // _MOST_TRIALS + 1]
        best = min(candidates, key=lambda kept: _divergence(self._counts, kept, levels))
        return min(best * self._width, self._largest)
