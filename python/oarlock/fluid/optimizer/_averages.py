"""Averages of parameters over the steps of training, which can stand in for them."""

import abc
import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oarlock._dtypes import widened
from oarlock.errors import StateError
from oarlock.fluid import layers, unique_name
from oarlock.fluid._variable import Parameter, Variable
from oarlock.fluid.executor import Executor, global_scope
from oarlock.fluid.framework import default_main_program
from oarlock.fluid.layers.branches import _only_if


def _zeros_beside(parameter: Variable, role: str) -> Variable:
    name = unique_name.generate(f"{parameter.name}_{role}")
    return layers.create_global_var(parameter.shape, 0, widened(parameter.dtype), True, name=name)


def _counter(role: str, dtype: str) -> Variable:
    return layers.create_global_var([1], 0, dtype, True, name=unique_name.generate(role))


def _value(variable: Variable) -> NDArray[Any]:
    held = global_scope().find_var(variable.name)
    if held is None or not held.is_initialized():
        raise StateError(f"'{variable.name}' is not initialized. Run the startup program first")
    return np.array(held.get_tensor())


def _set(variable: Variable, value: NDArray[Any], executor: Executor) -> None:
    scope = global_scope()
    (scope.find_var(variable.name) or scope.var(variable.name)).get_tensor().set(
        value, executor.place
    )


class _Average(abc.ABC):
    def __init__(self) -> None:
        everything = default_main_program().all_parameters()
        self._parameters = [p for p in everything if p.do_model_average and p.trainable]
        self._backups: list[NDArray[Any]] = []

    @abc.abstractmethod
    def _sum_and_weight(self, parameter: Parameter) -> tuple[NDArray[Any], float]: ...

    @contextlib.contextmanager
    def apply(self, executor: Executor, need_restore: bool = True) -> Iterator[None]:
        """Puts the averages in place of the parameters. Before any step, they stay as they are."""
        self._backups = [_value(parameter) for parameter in self._parameters]
        for parameter, backup in zip(self._parameters, self._backups):
            total, weight = self._sum_and_weight(parameter)
            if weight > 0:
                _set(parameter, (total / weight).astype(backup.dtype), executor)
        try:
            yield
        finally:
            if need_restore:
                self.restore(executor)

    def restore(self, executor: Executor) -> None:
        """Puts back what apply() replaced."""
        for parameter, backup in zip(self._parameters, self._backups):
            _set(parameter, backup, executor)


class ExponentialMovingAverage(_Average):
    """A moving average, corrected for its start at zero.

    With thres_steps, the decay is at most (1 + thres_steps) / (10 + thres_steps).
    """

    def __init__(
        self, decay: float = 0.999, thres_steps: Variable | None = None, name: str | None = None
    ) -> None:
        super().__init__()
        self._decay, self._steps = decay, thres_steps
        self._sums = {p.name: _zeros_beside(p, f"{name or ''}ema") for p in self._parameters}
        self._weight = _counter("ema_weight", "float64")

    def update(self) -> None:
        """Appends the ops that take in the parameters. Call it after minimize."""
        with default_main_program()._optimizing():
            decay = layers.fill_constant([1], "float64", self._decay)
            if self._steps is not None:
                steps = self._steps.astype("float64")
                decay = layers.elementwise_min(decay, (steps + 1) / (steps + 10))
            share = 1 - decay
            layers.assign(self._weight * decay + share, self._weight)
            for parameter in self._parameters:
                total = self._sums[parameter.name]
                layers.assign(total - (total - parameter) * share, total)

    def _sum_and_weight(self, parameter: Parameter) -> tuple[NDArray[Any], float]:
        return _value(self._sums[parameter.name]), _value(self._weight).item()


class ModelAverage(_Average):
    """The mean over the current window of steps and the one before. Make it after minimize.

    A window closes when it holds average_window_rate of all steps so far, within the two bounds.
    """

    def __init__(
        self,
        average_window_rate: float,
        min_average_window: int = 10000,
        max_average_window: int = 10000,
        regularization: None = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._sums = {p.name: [_zeros_beside(p, "sum") for _ in range(2)] for p in self._parameters}
        self._counts = [_counter("average_window", "float64") for _ in range(2)]
        with default_main_program()._optimizing():
            steps = layers.increment(_counter("average_steps", "float64"))
            for parameter in self._parameters:
                current = self._sums[parameter.name][0]
                layers.assign(current + parameter, current)
            wanted = layers.clamp(steps * average_window_rate, max=max_average_window)
            is_full = layers.increment(self._counts[0]) >= layers.clamp(wanted, min_average_window)
            with _only_if("ModelAverage", is_full):
                for current, previous in (self._counts, *self._sums.values()):
                    layers.assign(current, previous)
                    layers.zeros_like(current, current)

    def _sum_and_weight(self, parameter: Parameter) -> tuple[NDArray[Any], float]:
        current, previous = map(_value, self._sums[parameter.name])
        return current + previous, sum(_value(count).item() for count in self._counts)
