"""Probability distributions, whose parameters may be Variables and so have gradients."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from oarlock.fluid._variable import Variable
from oarlock.fluid.layers import manipulation
from oarlock.fluid.layers.activation import exp, log, log_softmax, square
from oarlock.fluid.layers.algebra import eye
from oarlock.fluid.layers.arithmetic import (
    elementwise_add,
    elementwise_mul,
    logical_and,
    reduce_sum,
)
from oarlock.fluid.layers.tensor import assign, cast, gaussian_random, uniform_random, zeros_like

_LOG_TAU = math.log(math.tau)


def _broadcast(a: Variable | ArrayLike, b: Variable | ArrayLike) -> tuple[Variable, Variable]:
    dtype = next((v.dtype for v in (a, b) if isinstance(v, Variable)), "float32")
    x, y = (
        v if isinstance(v, Variable) else cast(assign(np.array(v, float, ndmin=1)), dtype)
        for v in (a, b)
    )
    return x + zeros_like(y), y + zeros_like(x)


def _draws_shape(shape: Sequence[int], like: Variable) -> list[int | Variable]:
    sizes = manipulation.shape(like)
    return [*shape, *(sizes[i : i + 1] if n < 0 else n for i, n in enumerate(like.shape))]


class Uniform:
    """Even between low and high."""

    def __init__(self, low: Variable | ArrayLike, high: Variable | ArrayLike) -> None:
        self.low, self.high = _broadcast(low, high)

    def sample(self, shape: Sequence[int], seed: int = 0) -> Variable:
        """The result has `shape`, and then the shape of the parameters."""
        draws = uniform_random(_draws_shape(shape, self.low), self.low.dtype, 0.0, 1.0, seed)
        return elementwise_add(elementwise_mul(draws, self.high - self.low), self.low)

    def log_prob(self, value: Variable) -> Variable:
        inside = logical_and(value > self.low, value < self.high)
        return log(cast(inside, value.dtype)) - self.entropy()

    def entropy(self) -> Variable:
        return log(self.high - self.low)


class Normal:
    """With the mean `loc` and the standard deviation `scale`."""

    def __init__(self, loc: Variable | ArrayLike, scale: Variable | ArrayLike) -> None:
        self.loc, self.scale = _broadcast(loc, scale)

    def sample(self, shape: Sequence[int], seed: int = 0) -> Variable:
        """The result has `shape`, and then the shape of the parameters."""
        draws = gaussian_random(_draws_shape(shape, self.loc), 0.0, 1.0, seed, self.loc.dtype)
        return elementwise_add(elementwise_mul(draws, self.scale), self.loc)

    def log_prob(self, value: Variable) -> Variable:
        return (square((value - self.loc) / self.scale) + _LOG_TAU) * -0.5 - log(self.scale)

    def entropy(self) -> Variable:
        return log(self.scale) + (1 + _LOG_TAU) / 2

    def kl_divergence(self, other: "Normal") -> Variable:
        ratio = self.scale / other.scale
        return (square(ratio) + square((self.loc - other.loc) / other.scale) - 1) / 2 - log(ratio)


class Categorical:
    """Over the last axis of `logits`, which results keep with a size of 1."""

    def __init__(self, logits: Variable) -> None:
        self.logits = logits

    def entropy(self) -> Variable:
        own = log_softmax(self.logits)
        return -reduce_sum(exp(own) * own, -1, keep_dim=True)

    def kl_divergence(self, other: "Categorical") -> Variable:
        own = log_softmax(self.logits)
        return reduce_sum(exp(own) * (own - log_softmax(other.logits)), -1, keep_dim=True)


class MultivariateNormalDiag:
    """With the mean `loc`, and the variances on the diagonal of the matrix `scale`."""

    def __init__(self, loc: Variable, scale: Variable) -> None:
        self.loc, self.scale = loc, scale

    def _marginals(self) -> Normal:
        diagonal = eye(self.scale.shape[0], dtype=self.scale.dtype)
        return Normal(self.loc, reduce_sum(self.scale * diagonal, -1) ** 0.5)

    def entropy(self) -> Variable:
        return reduce_sum(self._marginals().entropy())

    def kl_divergence(self, other: "MultivariateNormalDiag") -> Variable:
        return reduce_sum(self._marginals().kl_divergence(other._marginals()))
