"""Recipes for linear algebra, Fourier transforms and print."""

import numpy as np

from oarlock._check.recipes import Arguments, recipe
from oarlock.testing._draw import Draw, Shape
from oarlock.testing._precision import Array


def _batch_and_size(draw: Draw) -> tuple[Shape, int]:
    *batch, size = draw.shape(draw.attr("rank", 2, 1, 2, 3))
    return tuple(batch), size if size > 200 else min(size, 7)


def _dominant(draw: Draw, batch: Shape, rows: int, columns: int) -> Array:
    """Far from singular, and with eigenvalues that lie apart, so that differences resolve it."""
    values = draw.array((*batch, rows, columns), -0.3, 0.3)
    if values.dtype.kind == "c":
        values = values + 1j * draw.array(values.shape, -0.3, 0.3)
    steps = np.eye(rows, columns) * (2 + np.arange(columns))
    return np.asarray(values + steps).astype(draw.dtype)


@recipe("inverse", "determinant", "slogdeterminant")
def _invertible(draw: Draw) -> Arguments:
    batch, size = _batch_and_size(draw)
    return {"Input": _dominant(draw, batch, size, size)[..., draw.random.permutation(size), :]}


@recipe("cholesky", "eig", "eigh", "eigvalsh", "matrix_power")
def _square(draw: Draw) -> Arguments:
    batch, size = _batch_and_size(draw)
    x = _dominant(draw, batch, size, size)
    if draw.op_type == "matrix_power":
        return {"X": x, "n": draw.attr("n", 3, -2, -1, 0, 1, 2)}
    triangle = {"UPLO": draw.attr("UPLO", "L", "U")} if draw.op_type in ("eigh", "eigvalsh") else {}
    return {"X": x, **triangle}


@recipe("solve", "triangular_solve", "cholesky_solve")
def _system(draw: Draw) -> Arguments:
    batch, size = _batch_and_size(draw)
    matrix = _dominant(draw, draw.choice((batch, batch[1:], (1,) * len(batch))), size, size)
    vectors = draw.op_type == "solve" and draw.chance(0.3)
    side = draw.array(matrix.shape[:-1] if vectors else (*batch, size, draw.size()))
    return dict(zip("YX" if draw.op_type == "cholesky_solve" else "XY", (matrix, side)))


@recipe("lu", "qr", "svd", "matrix_rank")
def _rectangular(draw: Draw) -> Arguments:
    batch, rows = _batch_and_size(draw)
    # Two or more extra columns of a full factor may turn among themselves.
    x = _dominant(draw, batch, rows, max(rows + draw.integer(-1, 1), 0))
    if draw.op_type == "qr":
        return {"X": x, "mode": draw.attr("mode", "reduced", "complete", "r")}
    if draw.op_type == "matrix_rank":
        return {"X": x, "TolTensor": draw.attr("TolTensor", None, draw.array(batch, 0, 5))}
    return {"X": x[..., draw.random.permutation(rows), :] if draw.op_type == "svd" else x}


@recipe("as_complex")
def _pairs(draw: Draw) -> Arguments:
    return {"X": draw.array((*draw.shape(), 2))}


@recipe("fft_*")
def _signal(draw: Draw) -> Arguments:
    shape = draw.shape()
    axes = draw.random.permutation(len(shape))[: draw.integer(1, 2)].tolist()
    return {
        "X": draw.array(shape),
        "axes": draw.attr("axes", [-1], axes),
        "normalization": draw.attr("normalization", "backward", "forward", "ortho"),
    }


@recipe("stft")
def _windowed(draw: Draw) -> Arguments:
    shape = draw.shape(2)
    length = draw.attr("n_fft", shape[1] // 2 + 1, draw.integer(1, shape[1]))
    return {
        "X": draw.array(shape),
        "Window": draw.array((length,)),
        "n_fft": length,
        "hop_length": draw.attr("hop_length", length, 1, 2, 3),
    }


@recipe("print")
def _silent(draw: Draw) -> Arguments:
    attrs = {"message": "", "print_phase": "FORWARD", "is_forward": False}
    return {"In": draw.array(draw.shape()), **attrs}
