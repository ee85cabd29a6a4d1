"""Paddle's questions about its build and its devices, answered for this process."""

from collections.abc import Callable
from pathlib import Path

from oarlock import _core, registry
from oarlock.compat._missing import MissingNameError
from oarlock.fluid import core


def _has_place(name: str) -> Callable[[], bool]:
    return lambda: name in registry.places()


BUILT_WITH = {
    f"is_compiled_with_{name}": _has_place(name)
    for name in ("ascend", "cinn", "ipu", "mlu", "npu", "rocm", "xpu")
}


def _current_expected_place() -> core.CPUPlace:
    return core.CPUPlace()


def get_device() -> str:
    return "cpu"


def set_device(device: str) -> core.CPUPlace:
    if device != "cpu":
        raise MissingNameError(
            f"paddle.set_device takes only 'cpu', but got {device!r}: oarlock has no current "
            "device, so give the place to the Executor or the check"
        )
    return core.CPUPlace()


def cudnn_version() -> int:
    """0: no kernel uses cuDNN."""
    return 0


def is_bfloat16_supported(place: core.Place) -> bool:
    """Every available place takes bfloat16, by widening it where it has no such kernel."""
    return _core.is_available(place)


def supports_bfloat16() -> bool:
    return is_bfloat16_supported(core.CPUPlace())


def supports_int8() -> bool:
    """Paddle's tests ask this before they run oneDNN's quantized kernels."""
    return any((k.place, k.dtype) == ("mkldnn", "int8") for k in registry.kernels("conv2d"))


def supports_vnni() -> bool:
    return "avx512_vnni" in Path("/proc/cpuinfo").read_text()
