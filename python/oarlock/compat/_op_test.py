"""`op_test`: oarlock's harness, and the helpers that only Paddle's tests ask for."""

import unittest
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from oarlock import fluid
from oarlock.compat import _devices, _static
from oarlock.mpc import OpTest
from oarlock.testing import (
    convert_float_to_uint16,
    convert_uint16_to_float,
    get_numeric_gradient,
    randomize_probability,
    skip_check_grad_ci,
)

__all__ = [
    "OpTest",
    "OpTestTool",
    "check_out_dtype",
    "convert_float_to_uint16",
    "convert_uint16_to_float",
    "get_numeric_gradient",
    "randomize_probability",
    "skip_check_grad_ci",
    "skip_check_inplace_ci",
]

_Class = TypeVar("_Class", bound=type)
_Decorator = Callable[[Any], Any]

_in_eager_without_dygraph_check = _static.in_dynamic_mode


class OpTestTool:
    @staticmethod
    def skip_if(condition: object, reason: str) -> _Decorator:
        return unittest.skipIf(condition, reason)

    @staticmethod
    def skip_if_not_cpu() -> _Decorator:
        return unittest.skipUnless(_devices.get_device() == "cpu", "needs the CPU")

    @staticmethod
    def skip_if_not_cpu_bf16() -> _Decorator:
        return unittest.skipUnless(_devices.supports_bfloat16(), "needs bfloat16 on the CPU")


def skip_check_inplace_ci(reason: str | None = None) -> Callable[[_Class], _Class]:
    """Leaves the class as it is: an op that may not run in place does not declare that it may."""
    if not isinstance(reason, str):
        raise AssertionError(f"skip_check_inplace_ci needs a reason, but got {reason!r}")
    return lambda test_class: test_class


def _set_use_system_allocator(value: bool | None = None) -> bool:
    """Changes nothing, and says that the system's allocator was not in use."""
    return False


def check_out_dtype(
    api_fn: Callable[..., fluid.Variable],
    in_specs: Sequence[Sequence[Any]],
    expect_dtypes: Sequence[str],
    target_index: int = 0,
    **configs: Any,
) -> None:
    """Checks that the result has the dtype of one input. A spec is (shape,) or (shape, dtype)."""
    for expected in expect_dtypes:
        with fluid.program_guard(fluid.Program(), fluid.Program()):
            inputs = []
            for index, (shape, *given) in enumerate(in_specs):
                dtype = expected if index == target_index else given[0] if given else "float32"
                inputs.append(fluid.data(f"data_{index}", shape, dtype))
            actual = _static.convert_dtype(api_fn(*inputs, **configs).dtype)
        if actual != _static.convert_dtype(expected):
            raise ValueError(f"expected {api_fn!r} to give {expected}, but got {actual}")
