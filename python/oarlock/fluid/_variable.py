"""The variables of a Program: views of their descriptions, with operators that append ops."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from oarlock import _core, _dtypes
from oarlock._dtypes import DType, VarType
from oarlock.errors import InvalidTypeError, StateError

if TYPE_CHECKING:
    from oarlock.fluid.clip import GradientClipBase
    from oarlock.fluid.framework import Block
    from oarlock.fluid.regularizer import WeightDecayRegularizer


def _binary(op_type: str, reverse: bool = False) -> Callable[[Variable, Any], Variable]:
    def method(self: Variable, other: Any) -> Variable:
        from oarlock.fluid.layers import _operators

        return _operators.binary(op_type, self, other, reverse)

    return method


class Variable:
    """A named value in a Block. Blocks and layers make them."""

    # Makes NumPy leave `array * variable` to this class.
    __array_ufunc__ = None

    def __init__(self, block: Block, desc: _core.VarDesc) -> None:
        self.block = block
        self.desc = desc

    @property
    def name(self) -> str:
        return self.desc.name()

    @property
    def shape(self) -> tuple[int, ...]:
        """-1 stands for a size that only a run will tell."""
        if not self.desc.has_shape():
            raise StateError(f"the shape of '{self.name}' is not known before the program runs")
        return tuple(self.desc.shape())

    @property
    def dtype(self) -> VarType:
        return self.desc.dtype()

    @property
    def type(self) -> VarType:
        return self.desc.type()

    @property
    def lod_level(self) -> int:
        return self.desc.lod_level()

    @property
    def persistable(self) -> bool:
        """Whether the value lives in the Scope, from one run to the next."""
        return self.desc.persistable()

    @persistable.setter
    def persistable(self, value: bool) -> None:
        self.desc.set_persistable(value)

    @property
    def stop_gradient(self) -> bool:
        return self.desc.stop_gradient()

    @stop_gradient.setter
    def stop_gradient(self, value: bool) -> None:
        self.desc.set_stop_gradient(value)

    def astype(self, dtype: DType) -> Variable:
        from oarlock.fluid.layers import _operators

        return _operators.astype(self, dtype)

    def __getitem__(self, index: Any) -> Variable:
        from oarlock.fluid.layers import _operators

        return _operators.subscript(self, index)

    def __iter__(self) -> NoReturn:
        raise InvalidTypeError(f"cannot iterate over '{self.name}'; use layers.split")

    def __bool__(self) -> bool:
        if self.dtype == VarType.BOOL:
            raise InvalidTypeError(
                f"'{self.name}' has no truth value before the program runs. "
                "To tell variables apart, use `is` or their names"
            )
        return True

    def __neg__(self) -> Variable:
        return self * -1

    def __repr__(self) -> str:
        dims = list(self.shape) if self.desc.has_shape() else "[?]"
        notes = [f"{_dtypes.NAMES[self.dtype]}{dims}"]
        notes += [self.type.name] * (self.type != VarType.LOD_TENSOR)
        notes += [f"lod_level={self.lod_level}"] * (self.lod_level > 0)
        notes += [flag for flag in ("persistable", "stop_gradient") if getattr(self, flag)]
        return f"{type(self).__name__}({self.name!r}, {', '.join(notes)})"

    __add__, __radd__ = _binary("elementwise_add"), _binary("elementwise_add", True)
    __sub__, __rsub__ = _binary("elementwise_sub"), _binary("elementwise_sub", True)
    __mul__, __rmul__ = _binary("elementwise_mul"), _binary("elementwise_mul", True)
    __truediv__, __rtruediv__ = _binary("elementwise_div"), _binary("elementwise_div", True)
    __floordiv__ = _binary("elementwise_floordiv")
    __rfloordiv__ = _binary("elementwise_floordiv", True)
    __mod__, __rmod__ = _binary("elementwise_mod"), _binary("elementwise_mod", True)
    __pow__, __rpow__ = _binary("elementwise_pow"), _binary("elementwise_pow", True)
    __matmul__, __rmatmul__ = _binary("matmul_v2"), _binary("matmul_v2", True)
    __lt__, __le__ = _binary("less_than"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater_than"), _binary("greater_equal")
    __eq__ = _binary("equal")  # type: ignore[assignment]
    __ne__ = _binary("not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__


class Parameter(Variable):
    """A persistable variable that optimizers train."""

    def __init__(self, block: Block, desc: _core.VarDesc) -> None:
        super().__init__(block, desc)
        self.regularizer: WeightDecayRegularizer | None = None
        self.optimize_attr = {"learning_rate": 1.0}
        self.gradient_clip_attr: GradientClipBase | None = None
        self.do_model_average = True

    @property
    def trainable(self) -> bool:
        return not self.stop_gradient

    @trainable.setter
    def trainable(self, value: bool) -> None:
        self.stop_gradient = not value


def name_of(variable: Variable | str, what: str) -> str:
    if isinstance(variable, Variable):
        return variable.name
    if isinstance(variable, str):
        return variable
    raise InvalidTypeError(f"{what} takes Variables or their names, but got {variable!r}")
