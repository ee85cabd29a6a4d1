"""`fluid.data`, `embedding` and `one_hot`, the stricter twins of the layers of those names."""

from collections.abc import Sequence

from oarlock._dtypes import DType
from oarlock.fluid._variable import Variable
from oarlock.fluid.framework import default_main_program
from oarlock.fluid.layers.dense import _lookup
from oarlock.fluid.layers.indexing import _one_hot
from oarlock.fluid.param_attr import ParamLike

__all__ = ["data", "embedding", "one_hot"]


def data(
    name: str, shape: Sequence[int | None], dtype: DType = "float32", lod_level: int = 0
) -> Variable:
    """An input whose feeds must have this dtype and shape. None or -1 stands for any size."""
    block = default_main_program().global_block()
    return block.create_var(name, shape, dtype, lod_level, stop_gradient=True, need_check_feed=True)


def embedding(
    input: Variable,
    size: Sequence[int],
    is_sparse: bool = False,
    is_distributed: bool = False,
    padding_idx: int | None = None,
    param_attr: ParamLike = None,
    dtype: DType = "float32",
) -> Variable:
    """Rows of a table of `size`, on a new last axis: ids [N, 1] give [N, 1, D]."""
    return _lookup(
        "lookup_table_v2", input, size, is_sparse, is_distributed, padding_idx, param_attr, dtype
    )


def one_hot(input: Variable, depth: int | Variable, allow_out_of_range: bool = False) -> Variable:
    """Rows of `depth` on a new last axis: ids [N, 1] give [N, 1, depth]."""
    return _one_hot("one_hot_v2", input, depth, allow_out_of_range)
