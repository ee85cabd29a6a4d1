"""Learning rates that follow the number of steps. Each is a Variable to give to an optimizer."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import ParamSpec

import numpy as np

from oarlock.errors import InvalidValueError
from oarlock.fluid._variable import Variable
from oarlock.fluid.framework import default_main_program
from oarlock.fluid.layers._helper import apply
from oarlock.fluid.layers.activation import ceil, cos, exp, floor
from oarlock.fluid.layers.arithmetic import (
    clip,
    elementwise_min,
    elementwise_pow,
    increment,
    reduce_sum,
)
from oarlock.fluid.layers.indexing import gather
from oarlock.fluid.layers.tensor import assign, create_global_var

_Arguments = ParamSpec("_Arguments")


def autoincreased_step_counter(
    counter_name: str | None = None, begin: int = 1, step: int = 1
) -> Variable:
    """An int64 that is `begin` in the program's first run, and grows by `step` in each."""
    name, block = counter_name or "@STEP_COUNTER@", default_main_program().global_block()
    if not block.has_var(name):
        with block.program._building_in(block):
            increment(create_global_var([1], begin - step, "int64", True, name=name), step)
    return block.var(name)


def _step(begin: int = 0) -> Variable:
    return autoincreased_step_counter("@LR_DECAY_COUNTER@", begin).astype("float64")


def _schedule(rate: Callable[_Arguments, Variable]) -> Callable[_Arguments, Variable]:
    @functools.wraps(rate)
    def schedule(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> Variable:
        with default_main_program()._scheduling():
            return rate(*arguments, **keywords).astype("float32")

    return schedule


def _periods(decay_steps: float, staircase: bool) -> Variable:
    if not decay_steps > 0:
        raise InvalidValueError(f"a schedule's period must be positive, but got {decay_steps}")
    periods = _step() / decay_steps
    return floor(periods) if staircase else periods


@_schedule
def noam_decay(d_model: float, warmup_steps: float, learning_rate: float = 1.0) -> Variable:
    """Rises over warmup_steps, and then falls as the inverse root of the step."""
    step = _step(1)
    shape = elementwise_min(step**-0.5, step * math.pow(warmup_steps, -1.5))
    return shape * (learning_rate / math.sqrt(d_model))


@_schedule
def exponential_decay(
    learning_rate: float, decay_steps: float, decay_rate: float, staircase: bool = False
) -> Variable:
    """learning_rate * decay_rate ** (step / decay_steps)."""
    return (
        elementwise_pow(assign(np.array([decay_rate], float)), _periods(decay_steps, staircase))
        * learning_rate
    )


@_schedule
def natural_exp_decay(
    learning_rate: float, decay_steps: float, decay_rate: float, staircase: bool = False
) -> Variable:
    """learning_rate * exp(-decay_rate * step / decay_steps)."""
    return exp(_periods(decay_steps, staircase) * -decay_rate) * learning_rate


@_schedule
def inverse_time_decay(
    learning_rate: float, decay_steps: float, decay_rate: float, staircase: bool = False
) -> Variable:
    """learning_rate / (1 + decay_rate * step / decay_steps)."""
    return learning_rate / (_periods(decay_steps, staircase) * decay_rate + 1)


@_schedule
def polynomial_decay(
    learning_rate: float,
    decay_steps: float,
    end_learning_rate: float = 0.0001,
    power: float = 1.0,
    cycle: bool = False,
) -> Variable:
    """Reaches end_learning_rate at decay_steps, and with `cycle` at each multiple of that."""
    periods = _periods(decay_steps, staircase=False)
    progress = periods / clip(ceil(periods), 1, math.inf) if cycle else clip(periods, 0, 1)
    return (1 - progress) ** power * (learning_rate - end_learning_rate) + end_learning_rate


@_schedule
def piecewise_decay(boundaries: Sequence[int], values: Sequence[float]) -> Variable:
    """values[i] before step boundaries[i], and the last value after them all."""
    if len(values) != len(boundaries) + 1 or list(boundaries) != sorted(boundaries):
        raise InvalidValueError(
            "piecewise_decay: expected rising boundaries and one more value, but got "
            f"{list(boundaries)} and {list(values)}"
        )
    passed = reduce_sum((_step() >= np.array(boundaries, float)).astype("int64"))
    return gather(assign(np.array(values, float)), passed)


@_schedule
def cosine_decay(learning_rate: float, step_each_epoch: float, epochs: float) -> Variable:
    """Falls along half a cosine over the epochs."""
    epoch = _periods(step_each_epoch, staircase=True)
    return (cos(epoch * (math.pi / epochs)) + 1) * (learning_rate / 2)


@_schedule
def linear_lr_warmup(
    learning_rate: float | Variable, warmup_steps: int, start_lr: float, end_lr: float
) -> Variable:
    """Goes from start_lr towards end_lr over warmup_steps, and is learning_rate after that."""
    step = _step()
    rising = step * ((end_lr - start_lr) / max(warmup_steps, 1)) + start_lr
    return apply(
        "where", {"Condition": step < warmup_steps, "X": rising, "Y": step * 0 + learning_rate}
    )
