"""Normalizations."""

from __future__ import annotations

from typing import Any

import numpy as np

from oarlock._graph.arithmetic import maximum, moments, power, reduce, window_sums
from oarlock._graph.channels import scale_and_shift
from oarlock._graph.tensor import Tensor
from oarlock.errors import InvalidValueError
from oarlock.ngraph.impl._node import Data, Name, Node, is_node, make, optional
from oarlock.ngraph.ops._arguments import (
    Ints,
    check_dims,
    choice,
    generations,
    in_floats,
    ints_of,
    is_flag,
    real,
    restored,
    whole,
    wholes,
)


def _batch_norm(x: Tensor, *given: Tensor | None, epsilon: float) -> list[Tensor]:
    vectors = [each for each in given if each]
    if x.rank < 2 or len(vectors) == 3:
        raise InvalidValueError(
            f"expected [batch, channels, ...], and both statistics or none, but got {x}, {vectors}"
        )
    for each in vectors:
        check_dims("each channel's vector", each, x.dims[1])
    if len(vectors) == 4 and x.rescaled and all(each.is_constant for each in vectors):
        gamma, beta, mean, variance = vectors
        scale = gamma / (variance + epsilon).map("sqrt")
        return [scale_and_shift(x, scale, beta - mean * scale)]
    count = 1 if len(vectors) == 4 else 3
    return x.builder.call_all("prim.batch_norm", x, *vectors, epsilon=float(epsilon), count=count)


def batch_norm(
    eps: float,
    gamma: Data,
    beta: Data,
    data: Data,
    mean: Data = None,
    variance: Data = None,
    name: Name = None,
) -> Node:
    """Without statistics, it gives the result, and the batch's mean and variance."""
    type_name, count = ("BatchNormTraining", 3) if mean is None else ("BatchNormInference", 1)
    statistics = map(optional, (mean, variance))
    return make(
        type_name,
        name,
        in_floats(_batch_norm),
        data,
        gamma,
        beta,
        *statistics,
        gives=[0] * count,
        epsilon=eps,
    )


def batch_norm_inference(
    data: Data,
    gamma: Data,
    beta: Data,
    mean: Data,
    variance: Data,
    epsilon: float,
    name: Name = None,
) -> Node:
    return make(
        "BatchNormInference",
        name,
        in_floats(_batch_norm),
        data,
        gamma,
        beta,
        mean,
        variance,
        epsilon=epsilon,
    )


def _standardized(x: Tensor, axes: Any, scales: bool, eps: float) -> Tensor:
    centered, _, variance = moments(x, sorted({*map(x.axis, wholes(axes, "the axes"))}))
    return centered / (variance.map("sqrt") + eps) if scales else centered


def _mvn(
    data: Data,
    across_channels: bool = False,
    normalize_variance: bool = False,
    eps: float = 1e-9,
    name: Name = None,
) -> Node:
    def lower(x: Tensor, across_channels: bool, **attrs: Any) -> Tensor:
        return _standardized(x, [i for i in range(x.rank) if i != 1 or across_channels], **attrs)

    return make(
        "MVN",
        name,
        in_floats(lower),
        data,
        across_channels=across_channels,
        scales=normalize_variance,
        eps=eps,
    )


def _old_mvn(
    data: Data, axes: Ints, normalize_variance: bool, eps: float, name: Name = None
) -> Node:
    return make(
        "MVN", name, in_floats(_standardized), data, axes=axes, scales=normalize_variance, eps=eps
    )


mvn = generations("mvn", _old_mvn, _mvn, lambda a: is_flag(a["across_channels"]))


def _lrn(
    data: Data,
    axes: Data,
    alpha: float = 1,
    beta: float = 0.5,
    bias: float = 1,
    size: int = 5,
    name: Name = None,
) -> Node:
    def lower(
        given: Tensor, listed: Tensor, alpha: float, beta: float, bias: float, size: int
    ) -> Tensor:
        x, reach = real(given), (whole(size, "the size", 1) - 1) // 2
        sums = x * x
        for axis in sorted({*map(x.axis, ints_of(listed))}):
            sums = window_sums(sums, axis, reach, reach)
        return restored(x / power(sums * (alpha / size) + bias, beta), given.dtype)

    return make("LRN", name, lower, data, axes, alpha=alpha, beta=beta, bias=bias, size=size)


def _old_lrn(
    data: Data,
    alpha: float = 1,
    beta: float = 0.5,
    bias: float = 1,
    size: int = 5,
    name: Name = None,
) -> Node:
    return _lrn(data, [1], alpha, beta, bias, size, name)


lrn = generations("lrn", _old_lrn, _lrn, lambda a: is_node(a["axes"]) or not np.isscalar(a["axes"]))


def grn(data: Data, bias: float, name: Name = None) -> Node:
    def lower(x: Tensor, bias: float) -> Tensor:
        if not 2 <= x.rank <= 4:
            raise InvalidValueError(f"expected a rank from 2 to 4, but got {x}")
        return x / (reduce("sum", x * x, [x.rank - 3] if x.rank > 2 else []) + bias).map("sqrt")

    return make("GRN", name, in_floats(lower), data, bias=bias)


def normalize_l2(data: Data, axes: Data, eps: float, eps_mode: str, name: Name = None) -> Node:
    def lower(given: Tensor, listed: Tensor, eps: float, mode: str) -> Tensor:
        x = real(given)
        sums = reduce("sum", x * x, sorted({*map(x.axis, ints_of(listed))}))
        sums = sums + eps if choice(mode, "eps_mode", "add", "max") == "add" else maximum(sums, eps)
        return restored(x / sums.map("sqrt"), given.dtype)

    return make("NormalizeL2", name, lower, data, axes, eps=eps, mode=eps_mode)
