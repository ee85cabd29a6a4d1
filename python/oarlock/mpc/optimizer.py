"""Optimizers of secret parameters. The learning rate is public."""

from collections.abc import Callable, Sequence

from oarlock.errors import UnimplementedError
from oarlock.fluid import layers, optimizer, unique_name
from oarlock.fluid._variable import Parameter, Variable
from oarlock.fluid.framework import Operator, Program
from oarlock.fluid.optimizer._base import _Pairs, _Variables
from oarlock.fluid.optimizer._rules import _append_update
from oarlock.fluid.regularizer import L2Decay, WeightDecayRegularizer
from oarlock.mpc._secrecy import require_linear
from oarlock.mpc._variables import SecureLayer
from oarlock.mpc.backward import append_backward

__all__ = ["SGD", "Adam", "MPCAdamOptimizer", "MPCSGDOptimizer"]

# With it, the second moment has 16 more bits, and holds gradients below 128.
_GRADIENT_SCALE = 256


class _OnShares(optimizer.Optimizer):
    def backward(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameter_list: _Variables | None = None,
        no_grad_set: _Variables | None = None,
        callbacks: None = None,
    ) -> _Pairs:
        return append_backward(loss, parameter_list, no_grad_set, callbacks)

    def _apply(self, pairs: _Pairs, updates: Callable[[Variable], bool]) -> list[Operator]:
        ops = super()._apply(pairs, updates)
        # A gradient clip appends plain ops.
        require_linear(pairs[0][0].block)
        return ops

    def _regularized(self, parameter: Variable, grad: Variable) -> Variable:
        own = parameter.regularizer if isinstance(parameter, Parameter) else None
        regularizer = own or self.regularization
        if regularizer is None:
            return grad
        if not isinstance(regularizer, L2Decay):
            raise UnimplementedError(f"secrets take L2Decay alone, but got {regularizer!r}")
        layer = SecureLayer("decay")
        decay = layer.call("scale", {"X": parameter}, {"scale": regularizer._coefficient})
        return layer.call("sum", {"X": [grad, decay]})


class MPCSGDOptimizer(_OnShares):
    """parameter -= learning_rate * gradient."""

    def __init__(
        self,
        learning_rate: float | Variable,
        regularization: WeightDecayRegularizer | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, regularization=regularization, name=name)

    def _update(self, parameter: Variable, grad: Variable, rate: Variable) -> Operator:
        read = {"Grad": grad, "LearningRate": rate}
        return _append_update("mpc_sgd", {"Param": parameter}, read, {})


class MPCAdamOptimizer(_OnShares, optimizer.AdamOptimizer):
    """Adam. Its moments are secret, and the powers of its betas public."""

    def __init__(
        self,
        learning_rate: float | Variable = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-4,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, name=name)
        del self._attrs["lazy_mode"]

    def _state(
        self, parameter: Variable, role: str, value: float = 0.0, shape: Sequence[int] | None = None
    ) -> Variable:
        if shape is None:
            return super()._state(parameter, role)
        name = unique_name.generate(f"{self._prefix}{parameter.name}_{role}")
        return layers.create_global_var(shape, value, "float64", persistable=True, name=name)

    def _update(self, parameter: Variable, grad: Variable, rate: Variable) -> Operator:
        attrs = {**self._attrs, "gradient_scale": _GRADIENT_SCALE}
        return self._append("mpc_adam", parameter, grad, rate, attrs)


SGD = MPCSGDOptimizer
Adam = MPCAdamOptimizer
