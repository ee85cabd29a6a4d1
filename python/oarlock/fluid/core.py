"""Scopes, tensors, places and descriptions, under the names that Paddle's `core` gives them."""

from collections.abc import Iterable, Sequence

from oarlock import _core, registry
from oarlock._core import (
    BlockDesc,
    LoDTensor,
    LoDTensorArray,
    OpDesc,
    ProgramDesc,
    Scope,
    SelectedRows,
    VarDesc,
    Variable,
)
from oarlock._dtypes import VarType
from oarlock._places import (
    CPUPlace,
    CUDAPlace,
    CustomPlace,
    MKLDNNPlace,
    MLUPlace,
    NPUPlace,
    Place,
    XPUPlace,
)
from oarlock.errors import Error as EnforceNotMet
from oarlock.errors import UnimplementedError
from oarlock.fluid._paddle_tensor import NativeConfig, PaddleBuf, PaddleDType, PaddleTensor

__all__ = [
    "BlockDesc",
    "CPUPlace",
    "CUDAPlace",
    "CustomPlace",
    "EOFException",
    "EnforceNotMet",
    "LoDTensor",
    "LoDTensorArray",
    "MKLDNNPlace",
    "MLUPlace",
    "NPUPlace",
    "NativeConfig",
    "OpDesc",
    "PaddleBuf",
    "PaddleDType",
    "PaddleTensor",
    "Place",
    "ProgramDesc",
    "Scope",
    "SelectedRows",
    "VarDesc",
    "Variable",
    "XPUPlace",
    "empty_var_name",
    "get_grad_op_desc",
    "grad_var_suffix",
    "is_compiled_with_cuda",
    "is_compiled_with_mkldnn",
    "is_float16_supported",
    "op_support_gpu",
]

VarDesc.VarType = VarType


class EOFException(Exception):
    """The reader that feeds the program has no more batches."""


def grad_var_suffix() -> str:
    return "@GRAD"


def empty_var_name() -> str:
    return "@EMPTY@"


def is_compiled_with_cuda() -> bool:
    return _core.is_available(CUDAPlace(0))


def is_compiled_with_mkldnn() -> bool:
    return _core.is_available(MKLDNNPlace())


def is_float16_supported(place: Place) -> bool:
    """Every available place takes float16, by widening it where it has no such kernel."""
    return _core.is_available(place)


def op_support_gpu(op_type: str) -> bool:
    return any(kernel.place == CUDAPlace.name for kernel in registry.kernels(op_type))


def get_grad_op_desc(
    op_desc: OpDesc, no_grad_set: Iterable[str], grad_sub_block: Sequence[BlockDesc] = ()
) -> tuple[list[OpDesc], dict[str, str]]:
    """The op's gradient ops, and the forward variable of each gradient that they write.

    `no_grad_set` holds the names of unwanted gradients, such as "scale@GRAD".
    """
    if grad_sub_block or "sub_block" in op_desc.attrs():
        raise UnimplementedError(
            f"op '{op_desc.type()}': only append_backward and gradients differentiate a block"
        )
    gradient = _core.gradient_op(op_desc, list(no_grad_set))
    names = gradient.output_arg_names()
    forward_names = {name: name.removesuffix(grad_var_suffix()) for name in names}
    return [gradient] if names else [], forward_names
