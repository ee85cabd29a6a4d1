"""Python's values and metrics, over the ranks. Every rank must make each call."""

from __future__ import annotations

import copy
import numbers
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from oarlock.distributed._world import world
from oarlock.errors import InvalidTypeError, InvalidValueError
from oarlock.fluid.metrics import CompositeMetric, MetricBase

T = TypeVar("T")
_Metric = TypeVar("_Metric", bound=MetricBase)


def barrier() -> None:
    world().all_gather("barrier()", None)


def all_gather(value: T) -> list[T]:
    """Each rank's value, which pickle must take."""
    return world().all_gather("all_gather()", value)


def broadcast(value: T, root: int = 0) -> T:
    if not isinstance(root, numbers.Integral) or not 0 <= root < world().size:
        raise InvalidValueError(f"the root must be one of {world().size} ranks, but got {root!r}")
    return world().broadcast("broadcast()", value, int(root))


def on_first_rank(function: Callable[[], T]) -> T:
    """Only rank 0 calls it. All get its result, or its exception."""
    outcome: Any = None
    if world().rank == 0:
        try:
            outcome = function(), None
        except Exception as error:
            outcome = None, error
    received = world().broadcast("on_first_rank()", outcome, 0)
    result, failure = outcome or received
    if failure is not None:
        raise failure
    given: T = result
    return given


def all_reduce(value: ArrayLike, op: str = "sum") -> Any:
    """The "sum", "max" or "min" of each element, as int64 or float64."""
    array = np.asarray(value)
    if op not in ("sum", "max", "min"):
        raise InvalidValueError(f"all_reduce: op must be 'sum', 'max' or 'min', but got {op!r}")
    if not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise InvalidTypeError(f"all_reduce: expected real numbers, but got {array.dtype}")
    # A total that began as 0 is still an int on a rank that had nothing to add.
    is_whole = all(world().all_gather("all_reduce()", np.can_cast(array.dtype, np.int64)))
    own = np.array(array, np.int64 if is_whole else np.float64, order="C")
    result = np.empty_like(own)
    world().exchange("all_reduce()", op, 0, own, result)
    return result[()]


def mean(value: ArrayLike, weight: float = 1) -> Any:
    """A value of weight 0, such as the NaN of an empty batch, does not count."""
    own = np.asarray(value, np.float64)
    terms = np.append(own * weight if weight else np.zeros_like(own), weight)
    totals = np.empty_like(terms)
    world().exchange("mean()", "sum", 0, terms, totals)
    if not totals[-1]:
        raise InvalidValueError("mean: the ranks' weights must not add up to 0")
    return (totals[:-1] / totals[-1]).reshape(own.shape)[()]


def reduced(metric: _Metric) -> _Metric:
    """A copy of one of `fluid.metrics`, as if it had been given all ranks' updates."""
    if not isinstance(metric, MetricBase):
        raise InvalidTypeError(f"reduced: expected one of fluid.metrics, but got {metric!r}")
    joint = copy.copy(metric)
    if isinstance(joint, CompositeMetric):
        joint._metrics = list(map(reduced, joint._metrics))
    for name, state in metric._states().items():
        setattr(joint, name, all_reduce(state))
    return joint
