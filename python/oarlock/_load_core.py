"""Loads the extension, whose OpenMP runtime reads its settings from the environment just once."""

import importlib
import os

# Idle threads spin for about 0.1 ms. With the default of a hundred times that, a training step was
# measured ten times slower whenever another process held one of the cores.
_SPINS = "3000"


def _load() -> None:
    is_ours_to_set = not {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & os.environ.keys()
    if is_ours_to_set:
        os.environ["GOMP_SPINCOUNT"] = _SPINS
    try:
        importlib.import_module("oarlock._core")
    finally:
        if is_ours_to_set:
            del os.environ["GOMP_SPINCOUNT"]


_load()
