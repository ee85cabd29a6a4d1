"""A fixture of nGraph's tests. A test file's own of the name wins."""

import numpy as np
import pytest
from numpy.typing import NDArray


@pytest.fixture
def _ndarray_1x1x4x4() -> NDArray[np.float32]:
    return np.arange(11, 27, dtype=np.float32).reshape(1, 1, 4, 4)
