"""Nodes, and how an op's function makes one."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from oarlock._graph.deferred import Lower, Step, Value
from oarlock._graph.tensor import DType, NotStatic
from oarlock.errors import OutOfRangeError, StateError
from oarlock.ngraph.exceptions import NgraphTypeError, UserInputError
from oarlock.ngraph.impl._shapes import Dimension, PartialShape, Shape
from oarlock.ngraph.impl._types import Type, dtype_of, type_of

# A Node or one of its Outputs, or else an array, list or number, which becomes a Constant.
Data: TypeAlias = Any
Name: TypeAlias = str | None

_numbers = itertools.count()
_ABSENT = object()


def _operator(function: str, is_reflected: bool = False) -> Callable[[Any, Any], Any]:
    def apply(self: Any, other: Any) -> Any:
        from oarlock.ngraph import ops

        if other is None or isinstance(other, str):
            return NotImplemented
        node = getattr(ops, function)(*((other, self) if is_reflected else (self, other)))
        if function in ("equal", "not_equal"):
            node._truth = (self is other) == (function == "equal")
        return node

    return apply


class _Operand:
    # NumPy then leaves `array + node` to the node.
    __array_ufunc__ = None

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __hash__ = object.__hash__

    def __neg__(self) -> Node:
        from oarlock.ngraph import ops

        return ops.negative(self)


class Node(_Operand):
    """An op with its inputs. `a == b` makes a node, whose truth is whether they are one object."""

    def __init__(self, type_name: str, name: Name, inputs: Sequence[Value | None] = ()) -> None:
        if not isinstance(name, str | None):
            raise NgraphTypeError(f"{type_name}: a name must be a string, but got {name!r}")
        self._type_name, self._unique_name = type_name, f"{type_name}_{next(_numbers)}"
        self._step = Step("", inputs)
        self._step.owner = self
        self._attrs: dict[str, Any] = {}
        self._truth = True
        self.name = name or self._unique_name

    @property
    def name(self) -> str:
        return self._name

    @name.setter
    def name(self, name: str) -> None:
        self._name, self._step.origin = name, f"{self._type_name} '{name}'"

    friendly_name = name

    def get_friendly_name(self) -> str:
        return self.name

    def set_friendly_name(self, name: str) -> None:
        self.name = name

    def get_unique_name(self) -> str:
        return self._unique_name

    def get_type_name(self) -> str:
        return self._type_name

    def get_output_size(self) -> int:
        return len(self._step.outputs)

    def _value(self, index: int) -> Value:
        if not 0 <= index < self.get_output_size():
            raise OutOfRangeError(
                f"{self._step.origin} has {self.get_output_size()} outputs, but got index {index}"
            )
        return self._step.outputs[index]

    def output(self, index: int) -> Output:
        return Output(self._value(index))

    def outputs(self) -> list[Output]:
        return [Output(value) for value in self._step.outputs]

    def get_output_element_type(self, index: int) -> Type:
        return type_of(self._value(index).dtype)

    def get_output_partial_shape(self, index: int) -> PartialShape:
        return PartialShape(self._value(index).dims)

    def get_output_shape(self, index: int) -> Shape:
        if (shape := self.get_output_partial_shape(index)).is_dynamic:
            raise StateError(f"{self._step.origin} has no static shape, but {shape}")
        return shape.to_shape()

    def get_element_type(self) -> Type:
        return self.get_output_element_type(0)

    def get_shape(self) -> Shape:
        return self.get_output_shape(0)

    shape = property(get_shape)

    def get_argument(self, index: int) -> Node:
        argument: Node = [value for value in self._step.inputs if value][index].step.owner
        return argument

    def __bool__(self) -> bool:
        return self._truth

    def _described(self) -> str:
        shapes = map(self.get_output_partial_shape, range(self.get_output_size()))
        return ", ".join(str(shape.to_shape() if shape.is_static else shape) for shape in shapes)

    def __repr__(self) -> str:
        return f"<{self._type_name}: '{self.name}' ({self._described()})>"


class Output(_Operand):
    """One of a node's outputs, which serves as another's input."""

    def __init__(self, value: Value) -> None:
        self._value = value

    def get_node(self) -> Node:
        node: Node = self._value.step.owner
        return node

    def get_index(self) -> int:
        return self._value.step.outputs.index(self._value)


class Parameter(Node):
    """An input of a Function."""

    def __init__(
        self, element_type: Any, shape: PartialShape | Iterable[int | Dimension], name: Name = None
    ) -> None:
        super().__init__("Parameter", name)
        self._shape = shape if isinstance(shape, PartialShape) else PartialShape(shape)
        self._step.add_output(dtype_of(element_type), self._shape._sizes)

    def get_output_partial_shape(self, index: int) -> PartialShape:
        self._value(index)
        return self._shape


class Constant(Node):
    """Of an element for each place of the shape, or of one for all."""

    def __init__(
        self, element_type: Any, shape: Iterable[int], values: Any, name: Name = None
    ) -> None:
        super().__init__("Constant", name)
        array, sizes = as_array(values, dtype_of(element_type)), Shape(shape)
        if array.size == 1:
            array = np.full(sizes, array.ravel()[0])
        if array.size != np.prod(sizes):
            raise StateError(f"Constant: expected the elements of {sizes}, but got {array.size}")
        self._step.add_constant(array.reshape(sizes))

    def get_data(self) -> NDArray[Any]:
        return np.array(self._value(0).constant)

    def get_value_strings(self) -> list[str]:
        return [str(element) for element in self.get_data().ravel()]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.get_data(), dtype)


def as_array(data: Any, dtype: DType | None = None) -> NDArray[Any]:
    try:
        array = np.asarray(list(data) if isinstance(data, set | frozenset) else data)
    except ValueError as error:
        raise UserInputError(f"expected an array of numbers, but {error}") from None
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise NgraphTypeError(f"expected a node or real numbers, but got {data!r:.80}")
    return array.astype(dtype_of(array.dtype) if dtype is None else dtype, copy=False)


def is_node(data: Data) -> bool:
    return isinstance(data, _Operand)


def value_of(data: Data, dtype: DType | None = None) -> Value:
    """The dtype is for what is no node yet."""
    if isinstance(data, Output):
        return data._value
    if not isinstance(data, Node):
        array = as_array(data, dtype)
        data = Constant(array.dtype, array.shape, array)
    if data.get_output_size() != 1:
        raise StateError(f"expected a node of one output, but got {data!r}. Take its output(i)")
    only: Value = data._value(0)
    return only


def of_one_type(*items: Data) -> list[Output]:
    """Those that are no nodes take the type of the first that is, or else NumPy's common one."""
    node = next(filter(is_node, items), None)
    if node is None:
        typed = (each if type(each) in (int, float) else as_array(each) for each in items)
        dtype = np.result_type(*typed)
    else:
        dtype = value_of(node).dtype
    return [Output(value_of(each, dtype)) for each in items]


def optional(data: Data | None) -> Data:
    return _ABSENT if data is None else data


def plain(attribute: Any) -> Any:
    """A copy in Python's own types, so that later changes to it do not reach the node."""
    if isinstance(attribute, Mapping):
        return {key: plain(each) for key, each in attribute.items()}
    if isinstance(attribute, Constant):
        attribute = attribute.get_data()
    if isinstance(attribute, np.ndarray | np.generic):
        return attribute.tolist()
    if isinstance(attribute, set | frozenset):
        attribute = sorted(attribute)
    return (
        [plain(a) for a in attribute] if isinstance(attribute, list | tuple | range) else attribute
    )


def make(
    type_name: str,
    name: Name,
    lower: Lower,
    /,
    *inputs: Data,
    gives: Sequence[DType | int] = (0,),
    outline: Lower | None = None,
    **attrs: Any,
) -> Node:
    """A node that `lower(*tensors, **attrs)` computes.

    Where shapes must wait for the run, each output has the dtype in `gives`, or that input's.
    `outline` infers the shapes in `lower`'s place, where nGraph checked less than a run needs.
    """
    values = [None if each is _ABSENT else value_of(each) for each in inputs]
    node = Node(type_name, name, values)
    node._attrs = plain(attrs)
    node._step.lower = functools.partial(lower, **node._attrs)
    try:
        node._step.infer(outline and functools.partial(outline, **node._attrs))
    except NotStatic:
        for each in gives:
            like = values[each] if isinstance(each, int) else None
            node._step.add_output(like.dtype if like else dtype_of(each), None)
    return node
