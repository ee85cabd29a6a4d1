"""An optimizer whose steps are those of one process on all ranks' batches together."""

from __future__ import annotations

import copy
import math
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

from oarlock.distributed import _rewrites
from oarlock.distributed._agreement import check_ranks_agree, settings_of
from oarlock.distributed._world import world
from oarlock.errors import InvalidTypeError, InvalidValueError
from oarlock.fluid._variable import Variable
from oarlock.fluid.contrib.mixed_precision import OptimizerWithMixedPrecision
from oarlock.fluid.framework import (
    _BACKWARD,
    Operator,
    Program,
    default_startup_program,
    program_guard,
)
from oarlock.fluid.optimizer import GradientMergeOptimizer, LookaheadOptimizer
from oarlock.fluid.optimizer._base import Optimizer, _Pairs, _Variables

BUCKET_BYTES = 4 << 20
_WRAPPERS = {
    GradientMergeOptimizer: "inner_optimizer",
    LookaheadOptimizer: "inner_optimizer",
    OptimizerWithMixedPrecision: "_optimizer",
}


def _owners(parameters: Iterable[Variable]) -> dict[str, int]:
    """The largest first, each to the rank that has the least."""
    loads, owners = [0] * world().size, {}
    for parameter in sorted(parameters, key=lambda each: (-math.prod(each.shape), each.name)):
        owner = owners[parameter.name] = loads.index(min(loads))
        loads[owner] += math.prod(parameter.shape)
    return owners


class DistributedOptimizer(Optimizer):
    """From `distributed_optimizer`. It has the halves of `minimize`, as any optimizer has."""

    def __init__(self, inner: Optimizer, sums_late: bool, **settings: Any) -> None:
        super().__init__(inner._learning_rate)
        self._inner, self._sums_late, self._settings = inner, sums_late, settings
        self._partial_sums: list[str] = []

    def backward(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameter_list: _Variables | None = None,
        no_grad_set: _Variables | None = None,
        callbacks: None = None,
    ) -> _Pairs:
        """The gradients are those of the joined batch."""
        if not isinstance(loss, Variable):
            raise InvalidTypeError(f"the loss must be a Variable, but got {loss!r}")
        arguments = startup_program, parameter_list, no_grad_set, callbacks
        if world().size == 1:
            return self._inner.backward(loss, *arguments)
        program, settings = loss.block.program, self._settings
        check_ranks_agree(program, optimizer=settings_of(self._inner), **settings_of(settings))
        if settings["sync_batch_norm"]:
            _rewrites.synchronize_batch_norms(program)
        with program_guard(program, startup_program), program._in_role(_BACKWARD):
            _rewrites.broadcast_parameters(default_startup_program())
            own = _rewrites.weighted(loss, settings["weight"]) if settings["average"] else loss
            pairs = self._inner.backward(own, *arguments)
            check_ranks_agree(Program(), parameters=[parameter.name for parameter, _ in pairs])
            if not self._sums_late:
                _rewrites.sum_gradients(loss.block, pairs, settings["bucket_bytes"])
        return pairs

    def apply_gradients(
        self, params_grads: Iterable[tuple[Variable, Variable | None]]
    ) -> list[Operator]:
        pairs = [(parameter, grad) for parameter, grad in params_grads if grad is not None]
        if world().size == 1 or not pairs:
            return self._inner.apply_gradients(pairs)
        program = pairs[0][0].block.program
        with program._optimizing():
            block = program.current_block()
            if self._sums_late:
                size = self._settings["bucket_bytes"]
                _rewrites.sum_gradients(block, pairs, size, self._partial_sums)
            if not self._settings["shard_state"]:
                return self._inner.apply_gradients(pairs)
            owners = _owners(parameter for parameter, _ in pairs)
            updates = self._inner._apply(pairs, lambda p: owners[p.name] == world().rank)
            for name, owner in owners.items():
                _rewrites.broadcast_in_place(block, name, owner)
            return updates

    def _global_learning_rate(self, program: Program | None = None) -> Variable | None:
        return self._inner._global_learning_rate(program)

    def _state(
        self, parameter: Variable, role: str, value: float = 0.0, shape: Sequence[int] | None = None
    ) -> Variable:
        state = self._inner._state(parameter, role, value, shape)
        if self._sums_late:
            self._partial_sums.append(state.name)
        return state

    def _update(self, parameter: Variable, grad: Variable, rate: Variable) -> Operator:
        return self._inner._update(parameter, grad, rate)


def _distributed(optimizer: Any, sums_late: bool, settings: dict[str, Any]) -> Any:
    """With the innermost optimizer replaced, in copies of the wrappers around it."""
    if isinstance(optimizer, Optimizer) and not isinstance(optimizer, DistributedOptimizer):
        return DistributedOptimizer(optimizer, sums_late, **settings)
    if (field := _WRAPPERS.get(type(optimizer))) is None:
        raise InvalidTypeError(f"expected one of fluid's optimizers, but got {optimizer!r}")
    if isinstance(optimizer, GradientMergeOptimizer):
        sums_late, settings = True, settings | {"k_steps": optimizer.k_steps, "avg": optimizer.avg}
    wrapper = copy.copy(optimizer)
    setattr(wrapper, field, _distributed(getattr(optimizer, field), sums_late, settings))
    return wrapper


def distributed_optimizer(
    optimizer: Any,
    *,
    sync_batch_norm: bool = False,
    accumulate_steps: int = 1,
    shard_state: bool = False,
    bucket_bytes: int = BUCKET_BYTES,
    average: bool = True,
    weight: Variable | None = None,
) -> Any:
    """Its `minimize` must be called on every rank. docs/distributed.md has the options."""
    if not isinstance(bucket_bytes, numbers.Integral) or bucket_bytes < 1:
        raise InvalidValueError(
            f"bucket_bytes must be a positive integer, but got {bucket_bytes!r}"
        )
    if not isinstance(weight, Variable | None):
        raise InvalidTypeError(f"weight must be a Variable of one element, but got {weight!r}")
    if accumulate_steps != 1:
        if not isinstance(optimizer, Optimizer):
            raise InvalidTypeError(
                f"accumulate_steps needs a plain optimizer, but got {type(optimizer).__name__}"
            )
        optimizer = GradientMergeOptimizer(optimizer, accumulate_steps, avg=average)
    settings = {
        "sync_batch_norm": sync_batch_norm,
        "shard_state": shard_state,
        "bucket_bytes": int(bucket_bytes),
        "average": average,
        "weight": weight,
    }
    return _distributed(optimizer, False, settings)
