"""How a layer's parameter is named, initialized and trained."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from oarlock.errors import InvalidTypeError
from oarlock.fluid.initializer import Initializer
from oarlock.fluid.regularizer import WeightDecayRegularizer

if TYPE_CHECKING:
    from oarlock.fluid.clip import GradientClipBase

__all__ = ["ParamAttr"]


@dataclass
class ParamAttr:
    """Layers that give one name share the parameter. `learning_rate` scales the optimizer's."""

    name: str | None = None
    initializer: Initializer | None = None
    learning_rate: float = 1.0
    regularizer: WeightDecayRegularizer | None = None
    trainable: bool = True
    do_model_average: bool = True
    gradient_clip: "GradientClipBase | None" = None

    def __post_init__(self) -> None:
        kinds = {"name": str, "initializer": Initializer, "regularizer": WeightDecayRegularizer}
        for field, kind in kinds.items():
            value = getattr(self, field)
            if value is not None and not isinstance(value, kind):
                raise InvalidTypeError(
                    f"ParamAttr's {field} must be {kind.__name__}, but got {value!r}"
                )


ParamLike: TypeAlias = ParamAttr | str | Initializer | WeightDecayRegularizer | bool | None


def _to_attr(given: ParamLike) -> ParamAttr:
    if given is None or given is True:
        return ParamAttr()
    if isinstance(given, ParamAttr):
        return given
    if isinstance(given, str):
        return ParamAttr(name=given)
    if isinstance(given, Initializer):
        return ParamAttr(initializer=given)
    if isinstance(given, WeightDecayRegularizer):
        return ParamAttr(regularizer=given)
    raise InvalidTypeError(
        f"expected a ParamAttr, a name, an initializer or a regularizer, but got {given!r}"
    )
