"""Appends the ops that compute gradients."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from oarlock.errors import InvalidTypeError, InvalidValueError, UnimplementedError
from oarlock.fluid._variable import Variable, name_of
from oarlock.fluid.framework import Block

__all__ = ["append_backward", "calc_gradient", "gradients"]

_Variables: TypeAlias = Iterable[Variable | str]


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, Variable | str) else list(given)


def _declared(block: Block, given: _Variables | Variable, what: str) -> list[Variable]:
    return [block._var_recursive(name_of(variable, what)) for variable in _listed(given)]


def _blocked(no_grad_set: _Variables | None) -> list[str]:
    return [name_of(variable, "no_grad_set") for variable in _listed(no_grad_set or ())]


def _block_of(target: Variable) -> Block:
    if not isinstance(target, Variable):
        raise InvalidTypeError(f"expected a Variable to differentiate, but got {target!r}")
    if target.block.idx != 0 or target.block.program.current_block().idx != 0:
        raise UnimplementedError(
            f"cannot differentiate '{target.name}' within a loop's block; do so after the loop"
        )
    return target.block


def append_backward(
    loss: Variable,
    parameter_list: _Variables | None = None,
    no_grad_set: _Variables | None = None,
    callbacks: None = None,
    checkpoints: None = None,
) -> list[tuple[Variable, Variable]]:
    """Returns (parameter, gradient) for each trainable parameter that the loss depends on.

    Every other variable on the way that does not stop gradients gets its `<name>@GRAD` too.
    """
    if callbacks or checkpoints:
        raise UnimplementedError("append_backward has no callbacks or checkpoints")
    _block_of(loss)
    if loss.desc.has_shape() and any(size != 1 for size in loss.shape):
        raise InvalidValueError(f"the loss must have one element, but got {loss}; take its mean")
    return _append_for_parameters(loss, parameter_list, no_grad_set)


def _append_for_parameters(
    loss: Variable, parameter_list: _Variables | None, no_grad_set: _Variables | None
) -> list[tuple[Variable, Variable]]:
    block = loss.block
    parameters: Sequence[Variable] = (
        block.all_parameters()
        if parameter_list is None
        else _declared(block, parameter_list, "parameter_list")
    )
    found = block.desc._append_backward([loss.name], [""], [], _blocked(no_grad_set))
    return [(p, block.var(found[p.name])) for p in dict.fromkeys(parameters) if p.name in found]


def gradients(
    targets: Variable | Sequence[Variable],
    inputs: Variable | Sequence[Variable],
    target_gradients: Variable | Sequence[Variable | None] | None = None,
    no_grad_set: _Variables | None = None,
) -> list[Variable | None]:
    """The gradient of the targets for each input, or None where they do not depend on it.

    A target without a gradient of its own is summed. An input counts even if it stops gradients.
    """
    outputs, names = _listed(targets), [name_of(x, "gradients") for x in _listed(inputs)]
    if not outputs or not names:
        raise InvalidValueError("gradients needs at least one target and one input")
    block = _block_of(outputs[0])
    sources = _declared(block, names, "gradients")
    seeds = [None] * len(outputs) if target_gradients is None else _listed(target_gradients)
    seed_names = ["" if s is None else _declared(block, s, "gradients")[0].name for s in seeds]
    found = block.desc._append_backward(
        [name_of(target, "gradients") for target in outputs],
        seed_names,
        names,
        _blocked(no_grad_set),
    )
    return [block.var(found[x.name]) if x.name in found else None for x in sources]


calc_gradient = gradients
