"""What all optimizers do around the update of one parameter."""

import abc
import numbers
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from oarlock._dtypes import VarType, widened
from oarlock.errors import InvalidTypeError, InvalidValueError
from oarlock.fluid import layers, unique_name
from oarlock.fluid._variable import Parameter, Variable
from oarlock.fluid.backward import append_backward
from oarlock.fluid.clip import GradientClipBase, _clipped
from oarlock.fluid.framework import Operator, Program, default_main_program, program_guard
from oarlock.fluid.initializer import Constant
from oarlock.fluid.layers._helper import initialize_once
from oarlock.fluid.regularizer import WeightDecayRegularizer

_Variables: TypeAlias = Iterable[Variable | str]
_Pairs: TypeAlias = list[tuple[Variable, Variable]]


class Optimizer(abc.ABC):
    """A number as `learning_rate` lives in the Scope as `learning_rate_N`, where it can be set."""

    def __init__(
        self,
        learning_rate: float | Variable,
        parameter_list: _Variables | None = None,
        regularization: WeightDecayRegularizer | None = None,
        grad_clip: GradientClipBase | None = None,
        name: str | None = None,
    ) -> None:
        if not isinstance(learning_rate, numbers.Real | Variable):
            raise InvalidTypeError(
                f"learning_rate must be a number or a Variable, but got {learning_rate!r}"
            )
        if regularization is not None and not isinstance(regularization, WeightDecayRegularizer):
            raise InvalidTypeError(
                f"regularization must be a regularizer, but got {regularization!r}"
            )
        if grad_clip is not None and not isinstance(grad_clip, GradientClipBase):
            raise InvalidTypeError(f"grad_clip must be a gradient clip, but got {grad_clip!r}")
        self._grad_clip = grad_clip
        self.regularization = regularization
        self._learning_rate = learning_rate
        self._parameter_list = None if parameter_list is None else list(parameter_list)
        self._prefix = "" if name is None else f"{name}_"
        self._rate_names: weakref.WeakKeyDictionary[Program, str] = weakref.WeakKeyDictionary()
        self._state_names: dict[tuple[str, str], str] = {}

    def minimize(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameter_list: _Variables | None = None,
        no_grad_set: _Variables | None = None,
    ) -> tuple[list[Operator], _Pairs]:
        """Appends gradients and updates to the loss's program. Returns the updates and pairs."""
        pairs = self.backward(loss, startup_program, parameter_list, no_grad_set)
        if not pairs:
            raise InvalidValueError(f"the loss '{loss.name}' depends on no trainable parameter")
        return self.apply_optimize(loss, startup_program, pairs), pairs

    def backward(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameter_list: _Variables | None = None,
        no_grad_set: _Variables | None = None,
        callbacks: None = None,
    ) -> _Pairs:
        """The first half of minimize: (parameter, gradient) pairs."""
        chosen = self._parameter_list if parameter_list is None else parameter_list
        return append_backward(loss, chosen, no_grad_set, callbacks)

    def apply_optimize(
        self, loss: Variable, startup_program: Program | None, params_grads: _Pairs
    ) -> list[Operator]:
        with program_guard(loss.block.program, startup_program):
            return self.apply_gradients(params_grads)

    def apply_gradients(
        self, params_grads: Iterable[tuple[Variable, Variable | None]]
    ) -> list[Operator]:
        """The second half of minimize: clipping, regularization, then the updates."""
        pairs = [(parameter, grad) for parameter, grad in params_grads if grad is not None]
        return self._apply(pairs, lambda parameter: True) if pairs else []

    def _apply(self, pairs: _Pairs, updates: Callable[[Variable], bool]) -> list[Operator]:
        """All gradients count in the clipping, but only the chosen parameters are updated."""
        pairs.sort(key=lambda pair: pair[0].name)
        program = pairs[0][0].block.program
        with program_guard(program), program._optimizing():
            rate = self._rate_in(program, [parameter for parameter, _ in pairs])
            pairs = _clipped(pairs, self._grad_clip)
            pairs = [(parameter, self._regularized(parameter, grad)) for parameter, grad in pairs]
            return [
                self._update(parameter, grad, _own_rate(parameter, rate))
                for parameter, grad in pairs
                if updates(parameter)
            ]

    def _global_learning_rate(self, program: Program | None = None) -> Variable | None:
        """The variable to fetch, once minimize has been called on the program."""
        program = program or default_main_program()
        if isinstance(self._learning_rate, Variable):
            return self._learning_rate
        name = self._rate_names.get(program)
        return None if name is None else program.global_block().var(name)

    def _rate_in(self, program: Program, parameters: list[Variable]) -> Variable:
        block = program.global_block()
        if isinstance(rate := self._learning_rate, Variable):
            if rate.persistable and not block.has_var(rate.name):
                block.create_var(
                    rate.name, rate.shape, rate.dtype, persistable=True, stop_gradient=True
                )
            return rate
        if program not in self._rate_names:
            name = self._rate_names[program] = unique_name.generate("learning_rate")
            is_double = any(parameter.dtype == VarType.FP64 for parameter in parameters)
            dtype = VarType.FP64 if is_double else VarType.FP32
            layers.create_global_var([1], rate, dtype, persistable=True, name=name)
        return block.var(self._rate_names[program])

    def _regularized(self, parameter: Variable, grad: Variable) -> Variable:
        own = parameter.regularizer if isinstance(parameter, Parameter) else None
        regularizer = own or self.regularization
        return grad if regularizer is None else layers.sums([grad, regularizer._decay(parameter)])

    def _state(
        self, parameter: Variable, role: str, value: float = 0.0, shape: Sequence[int] | None = None
    ) -> Variable:
        """A persistable companion of the parameter. It has one name in every program."""
        key = (parameter.name, role)
        if key not in self._state_names:
            self._state_names[key] = unique_name.generate(f"{self._prefix}{parameter.name}_{role}")
        state = parameter.block.create_var(
            self._state_names[key],
            parameter.shape if shape is None else shape,
            widened(parameter.dtype),
            persistable=True,
            stop_gradient=True,
        )
        initialize_once(state, Constant(value))
        return state

    @abc.abstractmethod
    def _update(self, parameter: Variable, grad: Variable, rate: Variable) -> Operator:
        """Appends the op that updates one parameter."""


def _own_rate(parameter: Variable, rate: Variable) -> Variable:
    factor = parameter.optimize_attr["learning_rate"] if isinstance(parameter, Parameter) else 1
    return rate if factor == 1 else rate * factor
