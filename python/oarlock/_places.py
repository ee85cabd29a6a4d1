"""Where ops run. Any place can be made; using one whose plug-in is not loaded raises."""

import numbers

from oarlock.errors import InvalidTypeError, InvalidValueError


class Place:
    """The base of all places. By itself it is the CPU, until `set_place` says otherwise."""

    name = "cpu"
    device = 0

    def set_place(self, place: "Place") -> None:
        if type(self) is not Place or not isinstance(place, Place):
            raise InvalidTypeError(f"only Place() can be set to a place, not {self!r} to {place!r}")
        self.name, self.device = place.name, place.device

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Place) and (self.name, self.device) == (other.name, other.device)

    def __hash__(self) -> int:
        return hash((self.name, self.device))

    def __repr__(self) -> str:
        return f"Place({self.name}:{self.device})"


class CPUPlace(Place):
    """The CPU kernels. An Executor on it also takes oneDNN's, where they are faster."""

    def __repr__(self) -> str:
        return "CPUPlace()"


class MKLDNNPlace(Place):
    """oneDNN's kernels, and the CPU's for the ops that have none."""

    name = "mkldnn"

    def __repr__(self) -> str:
        return "MKLDNNPlace()"


class _DevicePlace(Place):
    def __init__(self, device: int) -> None:
        if not isinstance(device, numbers.Integral) or not 0 <= device < 2**31:
            raise InvalidValueError(f"expected a device number of 0 or more, but got {device!r}")
        self.device = int(device)

    def get_device_id(self) -> int:
        return self.device

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.device})"


class CUDAPlace(_DevicePlace):
    name = "gpu"


class NPUPlace(_DevicePlace):
    name = "npu"


class MLUPlace(_DevicePlace):
    name = "mlu"


class XPUPlace(_DevicePlace):
    name = "xpu"


class CustomPlace(_DevicePlace):
    """A device of the plug-in called `name`."""

    def __init__(self, name: str, device: int) -> None:
        if not isinstance(name, str):
            raise InvalidTypeError(f"expected the name of a place, but got {name!r}")
        super().__init__(device)
        self.name = name

    def __repr__(self) -> str:
        return f"CustomPlace({self.name!r}, {self.device})"
