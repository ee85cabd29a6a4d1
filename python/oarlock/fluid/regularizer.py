"""Regularizers: each gives a term that an optimizer adds to a parameter's gradient."""

import abc

from oarlock.fluid._variable import Variable

__all__ = [
    "L1Decay",
    "L1DecayRegularizer",
    "L2Decay",
    "L2DecayRegularizer",
    "WeightDecayRegularizer",
]


class WeightDecayRegularizer(abc.ABC):
    def __init__(self, regularization_coeff: float = 0.0) -> None:
        self._coefficient = float(regularization_coeff)

    @abc.abstractmethod
    def _decay(self, parameter: Variable) -> Variable:
        """The gradient of the penalty."""


class L2DecayRegularizer(WeightDecayRegularizer):
    """Adds coeff * parameter."""

    def _decay(self, parameter: Variable) -> Variable:
        return parameter * self._coefficient


class L1DecayRegularizer(WeightDecayRegularizer):
    """Adds coeff * sign(parameter)."""

    def _decay(self, parameter: Variable) -> Variable:
        positive, negative = (
            test.astype(parameter.dtype) for test in (parameter > 0, parameter < 0)
        )
        return (positive - negative) * self._coefficient


L1Decay = L1DecayRegularizer
L2Decay = L2DecayRegularizer
