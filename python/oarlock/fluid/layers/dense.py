"""Fully connected layers, embeddings and dropout."""

import math
from collections.abc import Sequence

from oarlock._dtypes import DType
from oarlock.errors import InvalidValueError, UnimplementedError
from oarlock.fluid._variable import Variable
from oarlock.fluid.layers._helper import Layer, apply, listed, simple, without_gradient
from oarlock.fluid.param_attr import ParamLike


def fc(
    input: Variable | Sequence[Variable],
    size: int,
    num_flatten_dims: int = 1,
    param_attr: ParamLike | Sequence[ParamLike] = None,
    bias_attr: ParamLike = None,
    act: str | None = None,
    name: str | None = None,
) -> Variable:
    """act(sum of input @ weight + bias). An input's axes from num_flatten_dims on count as one."""
    layer = Layer("fc", name)
    return _fully_connected(layer, input, size, num_flatten_dims, param_attr, bias_attr, act)


def _fully_connected(
    layer: Layer,
    input: Variable | Sequence[Variable],
    size: int,
    num_flatten_dims: int,
    param_attr: ParamLike | Sequence[ParamLike],
    bias_attr: ParamLike,
    act: str | None,
) -> Variable:
    inputs = listed(input)
    attrs = listed(param_attr)
    attrs *= len(inputs) if len(attrs) == 1 else 1
    if not inputs or len(attrs) != len(inputs):
        raise InvalidValueError(
            f"fc: expected inputs and a param_attr for each, but got {len(inputs)} and {len(attrs)}"
        )
    products = []
    for x, attr in zip(inputs, attrs):
        rank = len(layer.shape_of(x))
        kept = num_flatten_dims + rank if num_flatten_dims < 0 else num_flatten_dims
        if not 0 < kept < rank:
            raise InvalidValueError(
                f"fc: num_flatten_dims must leave axes on both sides of {x}, "
                f"but got {num_flatten_dims}"
            )
        width = math.prod(layer.size_of(x, axis) for axis in range(kept, rank))
        weight = layer.parameter(attr, [width, size], x.dtype)
        products.append(layer.call("mul", {"X": x, "Y": weight}, {"x_num_col_dims": kept}))
    total = products[0] if len(products) == 1 else layer.call("sum", {"X": products})
    return layer.activate(layer.add_bias(total, bias_attr, len(layer.shape_of(total)) - 1), act)


def _lookup(
    op_type: str,
    ids: Variable,
    size: Sequence[int],
    is_sparse: bool,
    is_distributed: bool,
    padding_idx: int | None,
    param_attr: ParamLike,
    dtype: DType,
) -> Variable:
    if is_distributed:
        raise UnimplementedError("embedding: is_distributed=True needs a parameter server")
    if len(listed(size)) != 2:
        raise InvalidValueError(f"embedding: size must be [rows, width], but got {size!r}")
    if padding_idx is not None and not -size[0] <= padding_idx < size[0]:
        raise InvalidValueError(
            f"embedding: padding_idx must be one of the {size[0]} rows, but got {padding_idx}"
        )
    layer = Layer("embedding")
    table = layer.parameter(param_attr, size, dtype)
    padding = -1 if padding_idx is None else padding_idx % size[0]
    return layer.call(
        op_type, {"W": table, "Ids": ids}, {"is_sparse": is_sparse, "padding_idx": padding}
    )


def embedding(
    input: Variable,
    size: Sequence[int],
    is_sparse: bool = False,
    is_distributed: bool = False,
    padding_idx: int | None = None,
    param_attr: ParamLike = None,
    dtype: DType = "float32",
) -> Variable:
    """Rows of a table of `size`, in place of the last axis: ids [N, 1] give [N, D]."""
    return _lookup(
        "lookup_table", input, size, is_sparse, is_distributed, padding_idx, param_attr, dtype
    )


def dropout(
    x: Variable,
    dropout_prob: float,
    is_test: bool | None = False,
    seed: int | None = None,
    name: str | None = None,
    dropout_implementation: str = "downgrade_in_infer",
) -> Variable:
    """Zeroes elements at random in training. With a `seed`, every run zeroes the same ones."""
    return simple(
        "dropout",
        x,
        name,
        dropout_prob=dropout_prob,
        is_test=is_test,
        fix_seed=seed is not None,
        seed=seed,
        dropout_implementation=dropout_implementation,
    )


def add_position_encoding(
    input: Variable, alpha: float, beta: float, name: str | None = None
) -> Variable:
    """alpha * input + beta * the sinusoidal encoding of each step's position."""
    return simple("add_position_encoding", input, name, alpha=alpha, beta=beta)


def continuous_value_model(input: Variable, cvm: Variable, use_cvm: bool = True) -> Variable:
    """Turns the first columns, shows and clicks, into logs of shows and rate; or drops them."""
    if not use_cvm:
        return input[:, 2:]
    shows, clicks = (without_gradient(simple("log1p", input[:, i : i + 1])) for i in range(2))
    return apply("concat", {"X": [shows, clicks - shows, input[:, 2:]]}, axis=1)
