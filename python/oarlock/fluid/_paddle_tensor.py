"""The argument types of Paddle's native predictor."""

import dataclasses
import enum
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oarlock import _core


class PaddleDType(enum.Enum):
    FLOAT32 = "float32"
    INT64 = "int64"
    INT32 = "int32"


@dataclasses.dataclass
class NativeConfig:
    """Only model_dir counts: the place is the Executor's."""

    model_dir: str = ""
    use_gpu: bool = False
    device: int = 0
    fraction_of_gpu_memory: float = -1.0


class PaddleBuf:
    def __init__(self, data: ArrayLike = ()) -> None:
        self._array = np.array(data).ravel()

    def float_data(self) -> Any:
        return self._array.astype(np.float32).tolist()

    def int64_data(self) -> Any:
        return self._array.astype(np.int64).tolist()

    int32_data = int64_data

    def length(self) -> int:
        return self._array.nbytes


class PaddleTensor:
    def __init__(
        self, data: ArrayLike = (), name: str = "", lod: Sequence[Sequence[int]] = ()
    ) -> None:
        array = np.asarray(data)
        self.data, self.name, self.lod, self.shape = PaddleBuf(array), name, lod, list(array.shape)
        self.dtype = PaddleDType.__members__.get(array.dtype.name.upper(), PaddleDType.FLOAT32)

    def as_ndarray(self) -> NDArray[Any]:
        return self.data._array.astype(self.dtype.value).reshape(self.shape)

    def _to_tensor(self) -> _core.LoDTensor:
        tensor = _core.LoDTensor()
        tensor.set(self.as_ndarray())
        tensor.set_lod(self.lod)
        return tensor
