"""Layers that draw random numbers. With a seed, every run draws the same."""

from collections.abc import Sequence
from typing import Any

from oarlock._dtypes import DType, to_var_type
from oarlock.fluid._variable import Variable
from oarlock.fluid.layers._helper import Layer, Sizes, simple, without_gradient
from oarlock.fluid.layers.tensor import _from_shape, create_global_var, gaussian_random


def _batch_like(
    op_type: str,
    x: Variable,
    shape: Sequence[int],
    dtype: DType,
    axes: tuple[int, int],
    **attrs: Any,
) -> Variable:
    attrs.update(
        shape=shape, dtype=to_var_type(dtype), input_dim_idx=axes[0], output_dim_idx=axes[1]
    )
    return without_gradient(simple(f"{op_type}_batch_size_like", x, **attrs))


def uniform_random_batch_size_like(
    input: Variable,
    shape: Sequence[int],
    dtype: DType = "float32",
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    min: float = -1.0,
    max: float = 1.0,
    seed: int = 0,
) -> Variable:
    """uniform_random, with one size taken from the input."""
    axes = (input_dim_idx, output_dim_idx)
    return _batch_like("uniform_random", input, shape, dtype, axes, min=min, max=max, seed=seed)


def gaussian_random_batch_size_like(
    input: Variable,
    shape: Sequence[int],
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    mean: float = 0.0,
    std: float = 1.0,
    seed: int = 0,
    dtype: DType = "float32",
) -> Variable:
    """gaussian_random, with one size taken from the input."""
    axes = (input_dim_idx, output_dim_idx)
    return _batch_like("gaussian_random", input, shape, dtype, axes, mean=mean, std=std, seed=seed)


def randn(
    shape: Sizes,
    out: Variable | None = None,
    dtype: DType | None = None,
    device: str | None = None,
    stop_gradient: bool = True,
    name: str | None = None,
) -> Variable:
    """Standard normal numbers."""
    drawn = gaussian_random(shape, dtype="float32" if dtype is None else dtype, name=name)
    drawn.stop_gradient = stop_gradient
    return drawn if out is None else simple("assign", drawn, out=out)


def randint(
    low: int,
    high: int | None = None,
    shape: Sizes | None = None,
    out: Variable | None = None,
    dtype: DType | None = None,
    device: str | None = None,
    stop_gradient: bool = False,
    seed: int = 0,
    name: str | None = None,
) -> Variable:
    """Integers in [low, high), or without `high` in [0, low)."""
    bounds = {"low": 0, "high": low} if high is None else {"low": low, "high": high}
    sizes, kind = [1] if shape is None else shape, "int64" if dtype is None else dtype
    return _from_shape("randint", sizes, kind, bounds | {"seed": seed}, name, out)


def randperm(
    n: int,
    out: Variable | None = None,
    dtype: DType = "int64",
    device: str | None = None,
    stop_gradient: bool = True,
    seed: int = 0,
) -> Variable:
    """0 to n - 1 in a random order."""
    attrs = {"n": n, "dtype": to_var_type(dtype), "seed": seed}
    return without_gradient(Layer("randperm").call("randperm", {}, attrs, out))


def sampling_id(
    x: Variable, min: float = 0.0, max: float = 1.0, seed: int = 0, dtype: DType = "float32"
) -> Variable:
    """For each row of chances, a column that is drawn by them."""
    return without_gradient(simple("sampling_id", x, min=min, max=max, seed=seed).astype(dtype))


def random_crop(x: Variable, shape: Sequence[int], seed: int | Variable | None = None) -> Variable:
    """A box of `shape` from the last axes, which differs for each sample and each run."""
    layer = Layer("random_crop")
    if seed is None:
        seed = randint(2**62)
    elif not isinstance(seed, Variable):
        seed = create_global_var([1], seed, "int64", persistable=True)
    return layer.append("random_crop", {"X": x, "Seed": seed}, {"shape": shape}, SeedOut=seed)[
        "Out"
    ]
