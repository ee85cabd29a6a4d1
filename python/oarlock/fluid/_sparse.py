"""Lets dense layers work on a gradient that may be SelectedRows."""

from oarlock._dtypes import VarType
from oarlock.fluid import layers
from oarlock.fluid._variable import Variable
from oarlock.fluid.layers._helper import apply


class Gradient:
    """`values` is a tensor: all of the gradient, or of a sparse one each row once."""

    def __init__(self, grad: Variable) -> None:
        self._rows = (
            layers.merge_selected_rows(grad) if grad.type == VarType.SELECTED_ROWS else None
        )
        self.values = (
            grad if self._rows is None else layers.get_tensor_from_selected_rows(self._rows)
        )

    def with_values(self, values: Variable) -> Variable:
        return (
            values
            if self._rows is None
            else apply("selected_rows_like", {"X": values, "Like": self._rows})
        )
