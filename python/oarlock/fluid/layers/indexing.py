"""Layers that pick, place and order elements by index."""

from collections.abc import Sequence
from typing import Any

from oarlock._dtypes import DType, to_var_type
from oarlock.fluid._variable import Variable
from oarlock.fluid.layers._helper import Sizes, apply, apply_all, scalar, simple
from oarlock.fluid.layers.manipulation import split
from oarlock.fluid.layers.tensor import zeros


def gather(input: Variable, index: Variable, overwrite: bool = True) -> Variable:
    """The rows that `index` names. Gradients of repeated rows add up, whatever `overwrite` says."""
    return apply("gather", {"X": input, "Index": index}, overwrite=overwrite)


def gather_nd(input: Variable, index: Variable, name: str | None = None) -> Variable:
    """The slices at the positions along the last axis of `index`."""
    return apply("gather_nd", {"X": input, "Index": index}, name)


def scatter(
    input: Variable,
    index: Variable,
    updates: Variable,
    name: str | None = None,
    overwrite: bool = True,
) -> Variable:
    """The input with these rows replaced: by the last update, or else by the sum of all."""
    return apply(
        "scatter", {"X": input, "Ids": index, "Updates": updates}, name, overwrite=overwrite
    )


def scatter_nd_add(
    ref: Variable, index: Variable, updates: Variable, name: str | None = None
) -> Variable:
    """`ref` with the updates added at the positions along the last axis of `index`."""
    return apply("scatter_nd_add", {"X": ref, "Index": index, "Updates": updates}, name)


def scatter_nd(
    index: Variable, updates: Variable, shape: Sizes, name: str | None = None
) -> Variable:
    """scatter_nd_add on zeros."""
    return scatter_nd_add(zeros(shape, updates.dtype), index, updates, name)


def index_select(input: Variable, index: Variable, dim: int = 0) -> Variable:
    """The slices along `dim` that `index` names."""
    return apply("index_select", {"X": input, "Index": index}, dim=dim)


def index_sample(x: Variable, index: Variable) -> Variable:
    """From each row of x, the elements that the same row of `index` names."""
    return apply("index_sample", {"X": x, "Index": index})


def multiplex(inputs: Sequence[Variable], index: Variable) -> Variable:
    """Row i is row i of inputs[index[i]]."""
    return apply("multiplex", {"X": inputs, "Ids": index})


def gather_tree(ids: Variable, parents: Variable) -> Variable:
    """The whole paths of a beam search over [time, batch, beam]."""
    return apply("gather_tree", {"Ids": ids, "Parents": parents})


def _one_hot(
    op_type: str, ids: Variable, depth: int | Variable, allow_out_of_range: bool
) -> Variable:
    inputs, attrs = scalar(depth, "depth", "depth_tensor")
    return apply(op_type, {"X": ids, **inputs}, allow_out_of_range=allow_out_of_range, **attrs)


def one_hot(input: Variable, depth: int | Variable, allow_out_of_range: bool = False) -> Variable:
    """Rows of `depth` in place of the last axis: ids [N, 1] give [N, depth]."""
    return _one_hot("one_hot", input, depth, allow_out_of_range)


def shard_index(
    input: Variable, index_num: int, nshards: int, shard_id: int, ignore_value: int = -1
) -> Variable:
    """Each index within its shard if that is shard_id, and else ignore_value."""
    return simple(
        "shard_index",
        input,
        index_num=index_num,
        nshards=nshards,
        shard_id=shard_id,
        ignore_value=ignore_value,
    )


def where(condition: Variable) -> Variable:
    """The position of each element that is not zero, as a row."""
    return simple("where_index", condition)


def nonzero(input: Variable, as_tuple: bool = False) -> Any:
    """`where`, or with as_tuple each of its columns."""
    positions = where(input)
    return tuple(split(positions, len(input.shape), 1)) if as_tuple else positions


def argmax(x: Variable, axis: int = 0) -> Variable:
    """Where the first largest lies along `axis`."""
    return simple("arg_max", x, axis=axis)


def argmin(x: Variable, axis: int = 0) -> Variable:
    """Where the first smallest lies along `axis`."""
    return simple("arg_min", x, axis=axis)


def argsort(
    input: Variable, axis: int = -1, descending: bool = False, name: str | None = None
) -> tuple[Variable, ...]:
    """The input sorted along `axis`, and where each element came from."""
    return apply_all(
        "argsort", {"X": input}, ["Out", "Indices"], name, axis=axis, descending=descending
    )


def unique(x: Variable, dtype: DType = "int32") -> tuple[Variable, ...]:
    """The distinct elements as they first appear, and the index that rebuilds x from them."""
    return apply_all("unique", {"X": x}, ["Out", "Index"], dtype=to_var_type(dtype))


def unique_with_counts(x: Variable, dtype: DType = "int32") -> tuple[Variable, ...]:
    """`unique`, and how often each element appears."""
    return apply_all(
        "unique_with_counts", {"X": x}, ["Out", "Index", "Count"], dtype=to_var_type(dtype)
    )


def merge_selected_rows(x: Variable, name: str | None = None) -> Variable:
    """SelectedRows with each row once."""
    return simple("merge_selected_rows", x, name)


def get_tensor_from_selected_rows(x: Variable, name: str | None = None) -> Variable:
    """The values of SelectedRows, without the rows."""
    return simple("get_tensor_from_selected_rows", x, name)
