"""The limits of `framework/shape.h`, for readers that hand a file's shapes to NumPy."""

import math
from collections.abc import Sequence


def is_within_limits(shape: Sequence[int]) -> bool:
    return len(shape) <= 32 and math.prod(filter(None, shape)) <= 2**56
