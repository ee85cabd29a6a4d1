from typing import Any

from oarlock import _core

_CUDA = 2
# oarlock's stream waits for CUDA's default one, which DLPack calls 1.
_DEFAULT_STREAM = 1


def from_dlpack(source: Any, *, copy: bool | None = None) -> _core.LoDTensor:
    """A tensor on the memory of `source`, which has `__dlpack__` or is a DLPack capsule.

    Memory that is read-only, misaligned or not row-major is copied, or with `copy=False` refused.
    A GPU's memory stays on that GPU.
    """
    if hasattr(source, "__dlpack__"):
        on_cuda = hasattr(source, "__dlpack_device__") and source.__dlpack_device__()[0] == _CUDA
        stream = {"stream": _DEFAULT_STREAM} if on_cuda else {}
        try:
            source = source.__dlpack__(
                max_version=(1, 0), copy=False if copy is False else None, **stream
            )
        except TypeError:  # A producer from before DLPack 1.0.
            source = source.__dlpack__(**stream)
    return _core.from_capsule(source, copy)
