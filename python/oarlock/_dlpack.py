from typing import Any

from oarlock import _core


def from_dlpack(source: Any, *, copy: bool | None = None) -> _core.LoDTensor:
    """A tensor on the memory of `source`, which has `__dlpack__` or is a DLPack capsule.

    Memory that is read-only, misaligned or not row-major is copied, or with `copy=False` refused.
    """
    if hasattr(source, "__dlpack__"):
        try:
            source = source.__dlpack__(max_version=(1, 0))
        except TypeError:  # A producer from before DLPack 1.0.
            source = source.__dlpack__()
    return _core.from_capsule(source, copy)
