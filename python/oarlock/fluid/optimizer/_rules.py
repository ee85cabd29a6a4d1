"""The optimizers: each names the op and the states that update one parameter."""

import numbers
from collections.abc import Callable
from typing import Any

from oarlock.errors import InvalidValueError
from oarlock.fluid import layers
from oarlock.fluid._variable import Variable
from oarlock.fluid.clip import GradientClipBase
from oarlock.fluid.framework import Operator
from oarlock.fluid.optimizer._base import Optimizer, _Variables
from oarlock.fluid.regularizer import WeightDecayRegularizer


def _append_update(
    op_type: str, updated: dict[str, Variable], read: dict[str, Variable], attrs: dict[str, Any]
) -> Operator:
    outputs = {
        f"{slot.replace('Accumulator', 'Accum')}Out": variable for slot, variable in updated.items()
    }
    block = updated["Param"].block.program.current_block()
    return block.append_op(op_type, {**updated, **read}, outputs, attrs)


class SGDOptimizer(Optimizer):
    """parameter -= learning_rate * gradient."""

    def _update(self, parameter: Variable, grad: Variable, rate: Variable) -> Operator:
        return _append_update("sgd", {"Param": parameter}, {"Grad": grad, "LearningRate": rate}, {})


class MomentumOptimizer(Optimizer):
    """velocity = momentum * velocity + gradient; parameter -= learning_rate * velocity."""

    def __init__(
        self,
        learning_rate: float | Variable,
        momentum: float,
        parameter_list: _Variables | None = None,
        use_nesterov: bool = False,
        regularization: WeightDecayRegularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._attrs = {"mu": momentum, "use_nesterov": use_nesterov}

    def _update(self, parameter: Variable, grad: Variable, rate: Variable) -> Operator:
        updated = {"Param": parameter, "Velocity": self._state(parameter, "velocity")}
        return _append_update(
            "momentum", updated, {"Grad": grad, "LearningRate": rate}, self._attrs
        )


class AdamOptimizer(Optimizer):
    """Adam. With lazy_mode, only the rows that a sparse gradient holds change."""

    def __init__(
        self,
        learning_rate: float | Variable = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-08,
        parameter_list: _Variables | None = None,
        regularization: WeightDecayRegularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        name: str | None = None,
        lazy_mode: bool = False,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        if not all(
            isinstance(beta, numbers.Real) and 0 <= float(beta) < 1 for beta in (beta1, beta2)
        ):
            raise InvalidValueError(
                f"Adam's beta1 and beta2 must be numbers in [0, 1), but got {beta1!r} and {beta2!r}"
            )
        self._attrs = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon, "lazy_mode": lazy_mode}

    def _update(self, parameter: Variable, grad: Variable, rate: Variable) -> Operator:
        return self._append("adam", parameter, grad, rate, self._attrs)

    def _append(
        self,
        op_type: str,
        parameter: Variable,
        grad: Variable,
        rate: Variable,
        attrs: dict[str, Any],
    ) -> Operator:
        updated = {
            "Param": parameter,
            "Moment1": self._state(parameter, "moment1"),
            "Moment2": self._state(parameter, "moment2"),
            "Beta1Pow": self._state(parameter, "beta1_pow_acc", self._attrs["beta1"], [1]),
            "Beta2Pow": self._state(parameter, "beta2_pow_acc", self._attrs["beta2"], [1]),
        }
        return _append_update(op_type, updated, {"Grad": grad, "LearningRate": rate}, attrs)


class AdagradOptimizer(Optimizer):
    """Divides each step by the root of the sum of all squared gradients."""

    def __init__(
        self,
        learning_rate: float | Variable,
        epsilon: float = 1e-06,
        parameter_list: _Variables | None = None,
        regularization: WeightDecayRegularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        name: str | None = None,
        initial_accumulator_value: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._attrs = {"epsilon": epsilon}
        self._initial = initial_accumulator_value

    def _update(self, parameter: Variable, grad: Variable, rate: Variable) -> Operator:
        updated = {"Param": parameter, "Moment": self._state(parameter, "moment", self._initial)}
        return _append_update("adagrad", updated, {"Grad": grad, "LearningRate": rate}, self._attrs)


class DecayedAdagradOptimizer(Optimizer):
    """Adagrad, over a moving mean of the squared gradients."""

    def __init__(
        self,
        learning_rate: float | Variable,
        decay: float = 0.95,
        epsilon: float = 1e-06,
        parameter_list: _Variables | None = None,
        regularization: WeightDecayRegularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._attrs = {"decay": decay, "epsilon": epsilon}

    def _update(self, parameter: Variable, grad: Variable, rate: Variable) -> Operator:
        updated = {"Param": parameter, "Moment": self._state(parameter, "moment")}
        return _append_update(
            "decayed_adagrad", updated, {"Grad": grad, "LearningRate": rate}, self._attrs
        )


class AdadeltaOptimizer(Optimizer):
    """Adadelta. As in Paddle, it does not read the learning rate."""

    def __init__(
        self,
        learning_rate: float | Variable,
        epsilon: float = 1e-06,
        rho: float = 0.95,
        parameter_list: _Variables | None = None,
        regularization: WeightDecayRegularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._attrs = {"epsilon": epsilon, "rho": rho}

    def _update(self, parameter: Variable, grad: Variable, rate: Variable) -> Operator:
        updated = {
            "Param": parameter,
            "AvgSquaredGrad": self._state(parameter, "_avg_squared_grad"),
            "AvgSquaredUpdate": self._state(parameter, "_avg_squared_update"),
        }
        return _append_update("adadelta", updated, {"Grad": grad}, self._attrs)


class RMSPropOptimizer(Optimizer):
    """Divides each step by the root of a moving mean of squares, or if centered of the variance."""

    def __init__(
        self,
        learning_rate: float | Variable,
        rho: float = 0.95,
        epsilon: float = 1e-06,
        momentum: float = 0.0,
        centered: bool = False,
        parameter_list: _Variables | None = None,
        regularization: WeightDecayRegularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._attrs = {"decay": rho, "epsilon": epsilon, "momentum": momentum, "centered": centered}

    def _update(self, parameter: Variable, grad: Variable, rate: Variable) -> Operator:
        updated = {
            "Param": parameter,
            "Moment": self._state(parameter, "momentum"),
            "MeanSquare": self._state(parameter, "mean_square"),
            "MeanGrad": self._state(parameter, "mean_grad"),
        }
        return _append_update("rmsprop", updated, {"Grad": grad, "LearningRate": rate}, self._attrs)


class FtrlOptimizer(Optimizer):
    """Follow the regularized leader."""

    def __init__(
        self,
        learning_rate: float | Variable,
        l1: float = 0.0,
        l2: float = 0.0,
        lr_power: float = -0.5,
        parameter_list: _Variables | None = None,
        regularization: WeightDecayRegularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._attrs = {"l1": l1, "l2": l2, "lr_power": lr_power}

    def _update(self, parameter: Variable, grad: Variable, rate: Variable) -> Operator:
        updated = {
            "Param": parameter,
            "SquaredAccumulator": self._state(parameter, "squared"),
            "LinearAccumulator": self._state(parameter, "linear"),
        }
        return _append_update("ftrl", updated, {"Grad": grad, "LearningRate": rate}, self._attrs)


class LarsMomentumOptimizer(Optimizer):
    """Momentum, with each parameter's rate scaled by its norm over that of its gradient."""

    def __init__(
        self,
        learning_rate: float | Variable,
        momentum: float,
        lars_coeff: float = 0.001,
        lars_weight_decay: float = 0.0005,
        parameter_list: _Variables | None = None,
        regularization: WeightDecayRegularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._attrs = {
            "mu": momentum,
            "lars_coeff": lars_coeff,
            "lars_weight_decay": [lars_weight_decay],
        }

    def _update(self, parameter: Variable, grad: Variable, rate: Variable) -> Operator:
        updated = {"Param": parameter, "Velocity": self._state(parameter, "velocity")}
        return _append_update(
            "lars_momentum", updated, {"Grad": grad, "LearningRate": rate}, self._attrs
        )


class AdamaxOptimizer(Optimizer):
    """Adam, with the largest recent gradient in place of the root mean square."""

    def __init__(
        self,
        learning_rate: float | Variable = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-08,
        parameter_list: _Variables | None = None,
        regularization: WeightDecayRegularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._attrs = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon}

    def _update(self, parameter: Variable, grad: Variable, rate: Variable) -> Operator:
        updated = {
            "Param": parameter,
            "Moment": self._state(parameter, "moment"),
            "InfNorm": self._state(parameter, "inf_norm"),
        }
        power = self._state(parameter, "beta1_pow_acc", self._attrs["beta1"], [1])
        read = {"Grad": grad, "LearningRate": rate, "Beta1Pow": power}
        update = _append_update("adamax", updated, read, self._attrs)
        layers.assign(power * self._attrs["beta1"], power)
        return update


class LambOptimizer(AdamOptimizer):
    """Adam with weight decay, and with each step scaled to the norm of its parameter."""

    def __init__(
        self,
        learning_rate: float | Variable = 0.001,
        lamb_weight_decay: float = 0.01,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-06,
        parameter_list: _Variables | None = None,
        regularization: WeightDecayRegularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        exclude_from_weight_decay_fn: Callable[[Variable], bool] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            learning_rate, beta1, beta2, epsilon, parameter_list, regularization, grad_clip, name
        )
        del self._attrs["lazy_mode"]
        self._decay, self._is_exempt = lamb_weight_decay, exclude_from_weight_decay_fn

    def _update(self, parameter: Variable, grad: Variable, rate: Variable) -> Operator:
        decay = 0.0 if self._is_exempt and self._is_exempt(parameter) else self._decay
        return self._append("lamb", parameter, grad, rate, self._attrs | {"weight_decay": decay})


class DpsgdOptimizer(SGDOptimizer):
    """SGD on gradients that are cut to the norm `clip`, with noise of sigma / batch_size added."""

    def __init__(
        self,
        learning_rate: float | Variable = 0.001,
        clip: float = 0.9,
        batch_size: float = 0.999,
        sigma: float = 1e-08,
        parameter_list: _Variables | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list)
        self._clip, self._deviation = clip, sigma / batch_size

    def _update(self, parameter: Variable, grad: Variable, rate: Variable) -> Operator:
        noise = layers.gaussian_random(parameter.shape, 0, self._deviation, dtype=parameter.dtype)
        return super()._update(parameter, layers.clip_by_norm(grad, self._clip) + noise, rate)
