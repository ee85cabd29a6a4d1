"""Limits on gradients, which an optimizer applies before it regularizes."""

import abc
from collections.abc import Callable, Iterable
from typing import TypeAlias

from oarlock._dtypes import VarType
from oarlock.errors import InvalidTypeError, InvalidValueError
from oarlock.fluid import layers
from oarlock.fluid._sparse import Gradient
from oarlock.fluid._variable import Parameter, Variable, name_of
from oarlock.fluid.framework import Program, default_main_program
from oarlock.fluid.layers._helper import simple

__all__ = [
    "GradientClipBase",
    "GradientClipByGlobalNorm",
    "GradientClipByNorm",
    "GradientClipByValue",
    "set_gradient_clip",
]

_Filter: TypeAlias = Callable[[Variable], bool]
_Pairs: TypeAlias = list[tuple[Variable, Variable]]


class GradientClipBase(abc.ABC):
    """`need_clip` tells which parameters it is for; by default all."""

    def __init__(self, need_clip: _Filter | None = None) -> None:
        self._need_clip = need_clip

    def __call__(self, params_grads: _Pairs) -> _Pairs:
        return _clipped(params_grads, self)

    def _group(self) -> object:
        """Gradients whose clips have equal groups are clipped together."""
        return self

    @abc.abstractmethod
    def _clip(self, gradients: list[Variable]) -> list[Variable]: ...


def _positive(what: str, value: float) -> float:
    if not value > 0:
        raise InvalidValueError(f"{what} must be positive, but got {value!r}")
    return float(value)


class GradientClipByValue(GradientClipBase):
    """Holds each element to [min, max]. By default min is -max."""

    def __init__(
        self, max: float, min: float | None = None, need_clip: _Filter | None = None
    ) -> None:
        super().__init__(need_clip)
        self.max, self.min = max, -_positive("max", max) if min is None else min

    def _clip(self, gradients: list[Variable]) -> list[Variable]:
        return [layers.clip(grad, self.min, self.max) for grad in gradients]


class GradientClipByNorm(GradientClipBase):
    """Scales each gradient down to the length clip_norm, if it is longer."""

    def __init__(self, clip_norm: float, need_clip: _Filter | None = None) -> None:
        super().__init__(need_clip)
        self.clip_norm = _positive("clip_norm", clip_norm)

    def _clip(self, gradients: list[Variable]) -> list[Variable]:
        return [layers.clip_by_norm(grad, self.clip_norm) for grad in gradients]


class GradientClipByGlobalNorm(GradientClipBase):
    """Scales all gradients of the group alike, so that together they are at most clip_norm long."""

    def __init__(
        self, clip_norm: float, group_name: str = "default_group", need_clip: _Filter | None = None
    ) -> None:
        super().__init__(need_clip)
        self.clip_norm, self.group_name = _positive("clip_norm", clip_norm), group_name

    def _group(self) -> object:
        return self.group_name, self.clip_norm

    def _clip(self, gradients: list[Variable]) -> list[Variable]:
        wide = (
            VarType.FP64 if any(grad.dtype == VarType.FP64 for grad in gradients) else VarType.FP32
        )
        squares = [simple("squared_l2_norm", grad.astype(wide)) for grad in gradients]
        norm = layers.sqrt(layers.sums(squares))
        factor = self.clip_norm / layers.clamp(norm, self.clip_norm)
        return [layers.scale(grad, factor) for grad in gradients]


def _clipped(pairs: _Pairs, clip: GradientClipBase | None) -> _Pairs:
    """By `clip`, or without one by each parameter's own."""
    groups: dict[object, tuple[GradientClipBase, dict[str, Gradient]]] = {}
    for parameter, grad in pairs:
        own = clip or (parameter.gradient_clip_attr if isinstance(parameter, Parameter) else None)
        if own is not None and (own._need_clip is None or own._need_clip(parameter)):
            groups.setdefault(own._group(), (own, {}))[1][parameter.name] = Gradient(grad)
    results: dict[str, Variable] = {}
    for own, members in groups.values():
        values = own._clip([grad.values for grad in members.values()])
        results |= {
            name: grad.with_values(new) for (name, grad), new in zip(members.items(), values)
        }
    return [(parameter, results.get(parameter.name, grad)) for parameter, grad in pairs]


def set_gradient_clip(
    clip: GradientClipBase,
    param_list: Iterable[Variable | str] | None = None,
    program: Program | None = None,
) -> None:
    """Gives these parameters, by default all that exist, a clip for optimizers that have none."""
    if not isinstance(clip, GradientClipBase):
        raise InvalidTypeError(f"set_gradient_clip: expected a gradient clip, but got {clip!r}")
    parameters = {p.name: p for p in (program or default_main_program()).all_parameters()}
    names = parameters if param_list is None else [name_of(p, "param_list") for p in param_list]
    if unknown := [name for name in names if name not in parameters]:
        raise InvalidValueError(f"set_gradient_clip: expected parameters, but got {unknown}")
    for name in names:
        parameters[name].gradient_clip_attr = clip
