"""Inputs that are shares."""

from collections.abc import Sequence

from oarlock import _dtypes, fluid
from oarlock._dtypes import DType, VarType
from oarlock.errors import InvalidTypeError, InvalidValueError
from oarlock.fluid._variable import Variable
from oarlock.fluid.layers._helper import listed
from oarlock.fluid.param_attr import ParamLike
from oarlock.mpc._variables import SecureLayer, as_shared

__all__ = ["data", "embedding"]


def _require_int64(dtype: DType, what: str) -> None:
    if _dtypes.to_var_type(dtype) != VarType.INT64:
        raise InvalidTypeError(f"{what}: shares are int64, but got {dtype!r}")


def data(
    name: str, shape: Sequence[int | None], dtype: DType = "int64", lod_level: int = 0
) -> Variable:
    """An input for a secret of `shape`. Feeds are `[2, ...]`, or with a LoD `[rows, 2, ...]`."""
    _require_int64(dtype, "data")
    sizes = listed(shape)
    sizes.insert(1 if lod_level else 0, 2)
    return as_shared(fluid.data(name, sizes, dtype, lod_level))


def embedding(
    input: Variable,
    size: Sequence[int],
    is_sparse: bool = False,
    is_distributed: bool = False,
    padding_idx: int | None = None,
    param_attr: ParamLike = None,
    dtype: DType = "int64",
) -> Variable:
    """Rows of a secret table, picked by secret one-hot rows. Its gradient is always dense."""
    _require_int64(dtype, "embedding")
    if len(listed(size)) != 2:
        raise InvalidValueError(f"embedding: size must be [rows, width], but got {size!r}")
    layer = SecureLayer("embedding")
    table = layer.parameter(param_attr, size)
    padding = -1 if padding_idx is None else padding_idx + size[0] * (padding_idx < 0)
    return layer.call("lookup_table_v2", {"W": table, "Ids": input}, {"padding_idx": padding})
