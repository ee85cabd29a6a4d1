"""A running mean of fetched values."""

from numpy.typing import ArrayLike

from oarlock.fluid.metrics import Accuracy

__all__ = ["WeightedAverage"]


class WeightedAverage(Accuracy):
    def add(self, value: ArrayLike, weight: ArrayLike) -> None:
        self.update(value, weight)
