"""Layers without parameters."""

from collections.abc import Sequence

from oarlock.errors import InvalidValueError, UnimplementedError
from oarlock.fluid._variable import Variable
from oarlock.fluid.layers._helper import listed, scalar
from oarlock.mpc._variables import SecureLayer


def _elementwise(
    op_type: str, x: Variable, y: Variable, axis: int, act: str | None, name: str | None
) -> Variable:
    layer = SecureLayer(op_type, name)
    return layer.activate(layer.call(op_type, {"X": x, "Y": y}, {"axis": axis}), act)


def elementwise_add(
    x: Variable, y: Variable, axis: int = -1, act: str | None = None, name: str | None = None
) -> Variable:
    return _elementwise("elementwise_add", x, y, axis, act, name)


def elementwise_sub(
    x: Variable, y: Variable, axis: int = -1, act: str | None = None, name: str | None = None
) -> Variable:
    return _elementwise("elementwise_sub", x, y, axis, act, name)


def elementwise_mul(
    x: Variable, y: Variable, axis: int = -1, act: str | None = None, name: str | None = None
) -> Variable:
    return _elementwise("elementwise_mul", x, y, axis, act, name)


def relu(input: Variable, name: str | None = None) -> Variable:
    return SecureLayer("relu", name).activate(input, "relu")


def sigmoid(x: Variable, name: str | None = None) -> Variable:
    return SecureLayer("sigmoid", name).activate(x, "sigmoid")


def tanh(x: Variable, name: str | None = None) -> Variable:
    return SecureLayer("tanh", name).activate(x, "tanh")


def square(x: Variable, name: str | None = None) -> Variable:
    return SecureLayer("square", name).activate(x, "square")


def softmax(
    input: Variable, use_cudnn: bool = False, name: str | None = None, axis: int = -1
) -> Variable:
    return SecureLayer("softmax", name).softmax(input, axis)


def mul(
    x: Variable,
    y: Variable,
    x_num_col_dims: int = 1,
    y_num_col_dims: int = 1,
    name: str | None = None,
) -> Variable:
    attrs = {"x_num_col_dims": x_num_col_dims, "y_num_col_dims": y_num_col_dims}
    return SecureLayer("mul", name).call("mul", {"X": x, "Y": y}, attrs)


def mean(x: Variable, name: str | None = None) -> Variable:
    return SecureLayer("mean", name).call("mean", {"X": x})


def sum(x: Variable | Sequence[Variable]) -> Variable:
    return SecureLayer("sum").call("sum", {"X": listed(x)})


def scale(
    x: Variable,
    scale: float | Variable = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
    act: str | None = None,
    name: str | None = None,
) -> Variable:
    layer = SecureLayer("scale", name)
    tensors, attrs = scalar(scale, "scale", "ScaleTensor")
    attrs.update(bias=bias, bias_after_scale=bias_after_scale)
    return layer.activate(layer.call("scale", {"X": x, **tensors}, attrs), act)


def reduce_sum(
    input: Variable,
    dim: int | Sequence[int] | None = None,
    keep_dim: bool = False,
    name: str | None = None,
) -> Variable:
    """As in PaddleFL, `dim` counts the axis of the shares, so the secret's begin at 1."""
    layer = SecureLayer("reduce_sum", name)
    rank = len(layer.shape_of(input)) + 1
    axes = ([] if dim is None else listed(dim)) or list(range(1, rank))
    if not axes or {0, -rank}.intersection(axes):
        raise InvalidValueError(
            f"reduce_sum: dim must be axes of {input} after the first, but got {dim!r}"
        )
    total = layer.move("reduce_sum", input, dim=axes, keep_dim=keep_dim)
    return layer.move("reshape2", total, shape=[2, 1]) if total.shape == (2,) else total


def reshape(
    x: Variable,
    shape: Sequence[int],
    actual_shape: None = None,
    act: str | None = None,
    inplace: bool = False,
    name: str | None = None,
) -> Variable:
    """As in PaddleFL, `shape` begins with the 2 of the shares."""
    if actual_shape is not None or any(isinstance(size, Variable) for size in listed(shape)):
        raise UnimplementedError("reshape: the shape of a secret must be a list of numbers")
    layer = SecureLayer("reshape", name)
    if listed(shape)[:1] not in ([2], [0]):
        raise InvalidValueError(f"reshape: the shape must begin with 2, but got {shape!r}")
    return layer.activate(layer.move("reshape2", x, shape=shape), act)
