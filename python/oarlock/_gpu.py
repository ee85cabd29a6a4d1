"""Loads the GPU's plug-in when it is first asked for, which keeps CUDA out of `import oarlock`."""

import threading
from pathlib import Path

from oarlock import _core

LIBRARY = Path(_core.__file__).parent / "lib" / "liboarlock_gpu.so"

_lock = threading.Lock()
_tried = False


def load() -> None:
    """Never raises: whatever is wrong is told to whoever then uses the place."""
    global _tried
    with _lock:
        if _tried:
            return
        if LIBRARY.exists():
            _core.offer_plugin(str(LIBRARY), "gpu")
            _core.register_collectives_on("gpu")
        else:
            _core.register_absent_place(
                "gpu",
                "this oarlock was built without CUDA. Install it from source where nvcc and cuDNN "
                "are found; -Ccmake.define.OARLOCK_CUDA=ON tells which is missing",
            )
        _tried = True
