"""Appends the ops that compute shares of gradients."""

from oarlock.errors import UnimplementedError
from oarlock.fluid._variable import Variable
from oarlock.fluid.backward import _append_for_parameters, _block_of, _Variables
from oarlock.mpc._secrecy import require_linear
from oarlock.mpc._variables import as_shared

__all__ = ["append_backward"]


def append_backward(
    loss: Variable,
    parameter_list: _Variables | None = None,
    no_grad_set: _Variables | None = None,
    callbacks: None = None,
    checkpoints: None = None,
) -> list[tuple[Variable, Variable]]:
    """As fluid's. A loss of several elements is summed."""
    if callbacks or checkpoints:
        raise UnimplementedError("append_backward has no callbacks or checkpoints")
    require_linear(_block_of(loss))
    pairs = _append_for_parameters(loss, parameter_list, no_grad_set)
    return [(parameter, as_shared(gradient)) for parameter, gradient in pairs]
