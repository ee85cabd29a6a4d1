"""Fourier transforms and mel filters."""

from __future__ import annotations

import math

from oarlock._graph import moves
from oarlock._graph.arithmetic import maximum, where
from oarlock._graph.tensor import FLOAT64, Size, Tensor
from oarlock.onnx._node import Node, converts
from oarlock.onnx._tensors import dtype_of


def _fitted(x: Tensor, axis: int, size: Size) -> Tensor:
    return moves.pad_axis(x, axis, 0, size - moves.size_of(x, axis))


def _transformed(x: Tensor, axis: int, is_inverse: bool, is_halved: bool) -> Tensor:
    """The last axis holds the real part, and perhaps the imaginary one."""
    signal = _fitted(x, -1, 2).map("as_complex")
    spectrum = signal.map("fft_c2c", axes=[axis], normalization="backward", forward=not is_inverse)
    parts = spectrum.map("as_real")
    return moves.cut(parts, axis, 0, moves.size_of(x, axis) // 2 + 1) if is_halved else parts


@converts("DFT", widens=True)
def _dft(n: Node) -> Tensor:
    x = n[0]
    axis = x.axis(n.attrs.get("axis", int(n[2].number()) if n.optional(2) else -2))
    is_inverse, is_halved = bool(n.attrs["inverse"]), bool(n.attrs["onesided"])
    length = moves.as_size(n[1]) if n.optional(1) else None
    if not (is_inverse and is_halved):
        return _transformed(
            x if length is None else _fitted(x, axis, length), axis, is_inverse, is_halved
        )
    length = 2 * (moves.size_of(x, axis) - 1) if length is None else length
    # A frequency stands for its mirror image too, which adds the same to the real part.
    at = moves.along(moves.count(n.builder, length), axis, x.rank)
    shares = where(at.equals(0) | (2 * at).equals(length), 1, where(2 * at < length, x.like(2), 0))
    return moves.cut(_transformed(_fitted(x, axis, length) * shares, axis, True, False), -1, 0, 1)


@converts("STFT", widens=True)
def _stft(n: Node) -> Tensor:
    x = n[0] if n[0].rank == 3 else moves.unsqueeze(n[0], [2])
    step, window = moves.as_size(n[1]), n.optional(2)
    length = (
        moves.as_size(n[3])
        if n.optional(3)
        else moves.size_of(window, 0)
        if window
        else moves.size_of(x, 1)
    )
    starts = moves.count(n.builder, (moves.size_of(x, 1) - length) // step + 1, trailing=1) * step
    frames = moves.take(x, starts + moves.count(n.builder, length), 1)
    frames = frames * moves.unsqueeze(window, [1]) if window else frames
    return _transformed(frames, 2, False, bool(n.attrs["onesided"]))


@converts("MelWeightMatrix")
def _mel_weights(n: Node) -> Tensor:
    bands, length, rate, lowest, highest = (
        moves.cast(moves.scalar(x), FLOAT64) for x in n.tensors()
    )
    low, high = ((hertz / 700 + 1).map("log") for hertz in (lowest, highest))
    marks = (
        moves.count(n.builder, moves.as_size(bands + 2), FLOAT64) * ((high - low) / (bands + 2))
        + low
    )
    bins = ((length + 1) * (marks.map("expm1") * 700) / rate).map("floor")
    left, center, right = (moves.cut(bins, 0, i, (i - 2) or moves.END) for i in range(3))
    at = moves.count(n.builder, moves.as_size(length) // 2 + 1, FLOAT64, trailing=1)
    slope = where(at < center, (at - left) / (center - left), (right - at) / (right - center))
    weights = where(at.equals(center), 1, where(slope.map("abs") < math.inf, maximum(slope, 0), 0))
    return moves.cast(weights, dtype_of(n.attrs["output_datatype"]))
