import numpy as np
import pytest

import oarlock
from op_support.arguments import refusals
from op_support.suite import Suite

suite = Suite(globals())
add, normal = suite.add, suite.normal
CHECKED = {"dtypes": ("float64",), "grad": ["X"], "atol": 1e-12}
PLAIN = {"axes": [-1], "normalization": "backward", "forward": True}


def complexes(*shape):
    return normal(*shape) + 1j * normal(*shape)


def transformed(x, axes, normalization, forward):
    return (np.fft.fftn if forward else np.fft.ifftn)(x, axes=axes, norm=normalization)


def from_real(x, axes, normalization, forward, onesided):
    spectrum, size = transformed(x, axes, normalization, forward), x.shape[axes[-1]]
    return spectrum.take(range(size // 2 + 1 if onesided else size), axes[-1])


def to_real(x, axes, normalization, forward, last_dim_size):
    x = transformed(x, axes[:-1], normalization, forward) if axes[:-1] else x
    last = np.fft.hfft if forward else np.fft.irfft
    return last(x, last_dim_size or None, axes[-1], normalization)


def short_time(x, window, n_fft, hop_length, normalized, onesided):
    starts = range(0, x.shape[1] - n_fft + 1, hop_length)
    frames = np.stack([x[:, start : start + n_fft] * window for start in starts], -1)
    return from_real(frames, [1], "ortho" if normalized else "backward", True, onesided)


for axes, normalization, forward, size in [
    ([-1], "backward", True, 0),
    ([2, 0], "backward", False, 5),
    ([1], "forward", True, 2),
    ([0, 1], "ortho", False, 9),
]:
    name = f"{normalization}_{forward}"
    attrs = {"axes": axes, "normalization": normalization, "forward": forward}
    z, x = {"X": complexes(3, 4, 2)}, {"X": normal(3, 4, 2)}
    add("fft_c2c", name, z, transformed, attrs, **CHECKED)
    add("fft_c2r", name, z, to_real, attrs | {"last_dim_size": size}, **CHECKED)
    add("fft_r2c", name, x, from_real, attrs | {"onesided": size != 2}, **CHECKED)

for flag in (False, True):
    attrs = {"n_fft": 4, "hop_length": 3, "normalized": flag, "onesided": not flag}
    signal = {"X": normal(2, 11), "Window": normal(4)}
    add("stft", str(flag), signal, short_time, attrs, dtypes=("float64",), atol=1e-12)


@pytest.mark.parametrize(("dtype", "atol"), [("complex64", 1e-5), ("complex128", 1e-12)])
@pytest.mark.parametrize("shape", [(2, 1), (2, 31), (300, 37), (2, 1024), (1, 100_003)])
def test_any_length(shape, dtype, atol):
    x, attrs = complexes(*shape), PLAIN | {"normalization": "ortho"}
    actual = oarlock.ops.fft_c2c(X=x.astype(dtype), **attrs)
    np.testing.assert_allclose(actual, transformed(x, **attrs), 0, atol)


stft = {"hop_length": 1, "normalized": False, "onesided": True}
test_bad_input = refusals(
    ("fft_c2c", "must not be empty", {"X": complexes(2, 0), **PLAIN}),
    ("fft_c2c", "normalization", {"X": complexes(2), **PLAIN, "normalization": "none"}),
    ("fft_c2c", "axes", {"X": complexes(2), **PLAIN, "axes": [1]}),
    ("fft_c2r", "2 or more", {"X": complexes(1), **PLAIN}),
    ("stft", "at most 3", {"X": normal(1, 3), "Window": normal(4), "n_fft": 4, **stft}),
)
