"""The module-level helpers that Paddle's operator tests import."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt

from oarlock.fluid import core
from oarlock.fluid.op import Operator
from oarlock.testing._precision import BFLOAT16, Array, is_float

_Class = TypeVar("_Class", bound=type)


def skip_check_grad_ci(reason: str | None = None) -> Callable[[_Class], _Class]:
    """Marks a class as having no gradient check. No rule here demands one."""
    if not isinstance(reason, str):
        raise AssertionError(f"skip_check_grad_ci needs a reason, but got {reason!r}")

    def mark(test_class: _Class) -> _Class:
        test_class.no_need_check_grad = True  # type: ignore[attr-defined]
        return test_class

    return mark


def randomize_probability(
    batch_size: int, class_num: int, dtype: npt.DTypeLike = "float32"
) -> Array:
    """Rows that sum to 1, with no element near 0."""
    weights = np.random.uniform(0.1, 1.0, (batch_size, class_num))
    probabilities: Array = weights / weights.sum(axis=1, keepdims=True)
    return probabilities.astype(dtype)


def convert_float_to_uint16(float_list: npt.ArrayLike, data_format: str = "NCHW") -> Array:
    """The bits of each value as a bfloat16, truncated as Paddle does. The layout plays no part."""
    return np.asarray(np.asarray(float_list, np.float32).view(np.uint32) >> 16, np.uint16)


def convert_uint16_to_float(in_list: npt.ArrayLike) -> Array:
    """bfloat16 values, or their bits, as float32."""
    array = np.asarray(in_list)
    halves = array if array.dtype == BFLOAT16 else array.astype(np.uint16).view(BFLOAT16)
    return halves.astype(np.float32)


def get_numeric_gradient(
    place: core.Place,
    scope: core.Scope,
    op: Operator,
    inputs: Mapping[str, Any],
    input_to_check: str,
    output_names: Sequence[str],
    delta: float = 0.005,
    in_place: bool = False,
) -> Array:
    """Central differences of the average of the outputs' means, in the input's own dtype.

    `op` is an Operator whose variables are named after the keys of `inputs`. This is Paddle's
    rule, for tests that call it themselves; OpTest does not use it.
    """

    def load() -> None:
        for slot, entry in inputs.items():
            for name, value in entry if isinstance(entry, list) else [(slot, entry)]:
                array, lod = value if isinstance(value, tuple) else (value, [])
                scope.var(name).get_tensor().set(np.asarray(array), place)
                scope.var(name).get_tensor().set_recursive_sequence_lengths(lod)

    def loss(point: Array) -> float:
        if in_place:
            load()
        tensor.set(point, place)
        op.run(scope, place)
        outputs = (np.array(scope.var(name).get_tensor()) for name in output_names)
        return float(np.mean([output.astype(np.float64).mean() for output in outputs]))

    load()
    tensor = scope.var(input_to_check).get_tensor()
    origin = np.array(tensor)
    if not is_float(origin.dtype):
        raise ValueError(f"{input_to_check} must be floating, but got {origin.dtype}")
    gradient = np.zeros(origin.shape)
    for index in np.ndindex(origin.shape):
        ahead, behind = origin.copy(), origin.copy()
        ahead[index] += delta
        behind[index] -= delta
        gradient[index] = (loss(ahead) - loss(behind)) / (2 * delta)
    load()
    return gradient.astype(origin.dtype)
