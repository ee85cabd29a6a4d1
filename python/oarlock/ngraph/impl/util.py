"""What a Tensor's `read` and `write` take."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from oarlock.ngraph.exceptions import UserInputError

__all__ = ["numpy_to_c"]


def numpy_to_c(array: NDArray[Any]) -> memoryview:
    """The array's bytes. Unlike a pointer, they know their end."""
    if not isinstance(array, np.ndarray) or not array.flags.c_contiguous:
        raise UserInputError(f"expected a contiguous array, but got {array!r:.80}")
    return array.reshape(-1).view(np.uint8).data
