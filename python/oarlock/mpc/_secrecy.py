"""Which variables of a program hold shares."""

from collections.abc import Iterable

from oarlock._dtypes import VarType
from oarlock.errors import InvalidValueError
from oarlock.fluid._variable import Variable
from oarlock.fluid.framework import Block

PREFIX = "mpc_"
COMPARISONS = ("less_than", "less_equal", "greater_than", "greater_equal", "equal", "not_equal")
# Output slots whose int64 are not words of a sum.
BITS = ("Derivative", "One_hot_tensor")
_METRICS = ("BatchMetrics", "AccumMetrics")

# Plain ops that only move or add words, and so do the same to the secrets.
_LINEAR = """assign concat elementwise_add elementwise_sub expand expand_v2 fill_any_like
fill_zeros_like flatten flatten2 flatten_contiguous_range gather lod_reset prim.snapshot print
reduce_sum reshape reshape2 shape slice split squeeze squeeze2 stack sum tile transpose transpose2
unsqueeze unsqueeze2 unstack"""


def is_revealed(op_type: str, slot: str) -> bool:
    return op_type.removeprefix(PREFIX) in COMPARISONS or slot in _METRICS


def share_axis(variable: Variable) -> int:
    """A LoD needs the first axis for its rows."""
    return 1 if variable.lod_level else 0


def fits_shares(variable: Variable) -> bool:
    axis = share_axis(variable)
    return variable.dtype == VarType.INT64 and variable.desc.shape()[axis : axis + 1] == [2]


def shared_names(block: Block, known: Iterable[str] = ()) -> set[str]:
    """Those known, all that secure ops read or write as shares, and what plain ops make of them."""
    names = set(known)
    for op in block.ops:
        if op.type.startswith(PREFIX):
            names.update(op.input_arg_names)
        elif op.type == "shape" or names.isdisjoint(op.input_arg_names):
            continue
        for slot in op.output_names:
            if not is_revealed(op.type, slot) or not op.type.startswith(PREFIX):
                names.update(op.output(slot))
        names -= {
            name
            for name in op.input_arg_names + op.output_arg_names
            if not block.has_var(name) or block.var(name).dtype != VarType.INT64
        }
    return names


def require_linear(block: Block) -> None:
    shared = shared_names(block)
    for op in block.ops:
        is_sound = op.type.startswith(PREFIX) or op.type.removesuffix("_grad") in _LINEAR.split()
        if not is_sound and (read := sorted(shared.intersection(op.input_arg_names))):
            raise InvalidValueError(
                f"the plain op '{op.type}' reads '{read[0]}', which holds shares. Only ops that "
                "move or add elements may do that; take the rest from oarlock.mpc.layers"
            )
