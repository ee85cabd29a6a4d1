"""Optimizers that do something every k steps, around another."""

import numbers

from oarlock.errors import InvalidValueError
from oarlock.fluid import layers, unique_name
from oarlock.fluid._variable import Variable
from oarlock.fluid.framework import Operator, Program, program_guard
from oarlock.fluid.layers.branches import _only_if
from oarlock.fluid.optimizer._base import Optimizer, _Pairs, _Variables


def _checked(k: int) -> int:
    if not isinstance(k, numbers.Integral) or k < 1:
        raise InvalidValueError(f"the number of steps must be a positive integer, but got {k!r}")
    return int(k)


def _count_steps(role: str) -> Variable:
    return layers.autoincreased_step_counter(unique_name.generate(role))


class LookaheadOptimizer:
    """Every k steps, slow weights move by alpha towards the parameters, which then start there."""

    def __init__(self, inner_optimizer: Optimizer, alpha: float = 0.5, k: int = 5) -> None:
        self.inner_optimizer, self.alpha, self.k = inner_optimizer, alpha, _checked(k)

    def minimize(
        self, loss: Variable, startup_program: Program | None = None
    ) -> tuple[list[Operator], _Pairs]:
        inner, program = self.inner_optimizer, loss.block.program
        pairs = inner.backward(loss)
        with program_guard(program, startup_program), program._optimizing():
            step = _count_steps("lookahead_step")
            weights = [(parameter, inner._state(parameter, "slow")) for parameter, _ in pairs]
            with _only_if("Lookahead", step == 1):
                for fast, slow in weights:
                    layers.assign(fast.astype(slow.dtype), slow)
            updates = inner.apply_gradients(pairs)
            with _only_if("Lookahead", step % self.k == 0):
                for fast, slow in weights:
                    layers.assign(slow - (slow - fast) * self.alpha, slow)
                    layers.assign(slow.astype(fast.dtype), fast)
        return updates, pairs


class GradientMergeOptimizer:
    """Updates once in k_steps, by the mean of their gradients, or without `avg` by the sum."""

    def __init__(self, inner_optimizer: Optimizer, k_steps: int = 1, avg: bool = True) -> None:
        self.inner_optimizer, self.k_steps, self.avg = inner_optimizer, _checked(k_steps), avg

    def minimize(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameter_list: _Variables | None = None,
        no_grad_set: _Variables | None = None,
    ) -> tuple[list[Operator], _Pairs]:
        inner, program = self.inner_optimizer, loss.block.program
        pairs = inner.backward(loss, startup_program, parameter_list, no_grad_set)
        with program_guard(program, startup_program), program._optimizing():
            totals = [inner._state(parameter, "merged") for parameter, _ in pairs]
            for total, (_, grad) in zip(totals, pairs):
                layers.sums(
                    [total, grad if grad.dtype == total.dtype else grad.astype(total.dtype)], total
                )
            with _only_if("GradientMerge", _count_steps("merge_step") % self.k_steps == 0):
                share = 1 / self.k_steps if self.avg else 1
                updates = inner.apply_gradients(
                    (parameter, total * share) for total, (parameter, _) in zip(totals, pairs)
                )
                for total in totals:
                    layers.zeros_like(total, total)
        return updates, pairs
