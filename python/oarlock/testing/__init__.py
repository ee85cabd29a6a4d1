"""The operator test harness. docs/testing.md is its manual."""

from oarlock.testing._draw import Draw
from oarlock.testing._op_test import OpTest
from oarlock.testing._recipes import recipe
from oarlock.testing._utilities import (
    convert_float_to_uint16,
    convert_uint16_to_float,
    get_numeric_gradient,
    randomize_probability,
    skip_check_grad_ci,
)

__all__ = [
    "Draw",
    "OpTest",
    "convert_float_to_uint16",
    "convert_uint16_to_float",
    "get_numeric_gradient",
    "randomize_probability",
    "recipe",
    "skip_check_grad_ci",
]
