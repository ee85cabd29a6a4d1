"""Saving and loading, and the readers and loaders that feed a program."""

from oarlock.fluid.io._checkpoints import load_checkpoint, save_checkpoint
from oarlock.fluid.io._models import load_inference_model, save_inference_model
from oarlock.fluid.io._states import (
    load,
    load_program_state,
    load_safetensors,
    save,
    save_safetensors,
    set_program_state,
)
from oarlock.fluid.io._variables import (
    is_parameter,
    is_persistable,
    load_params,
    load_persistables,
    load_vars,
    save_params,
    save_persistables,
    save_vars,
)
from oarlock.fluid.reader import DataLoader, PyReader
from oarlock.reader import (
    batch,
    buffered,
    cache,
    chain,
    compose,
    firstn,
    map_readers,
    shuffle,
    xmap_readers,
)

__all__ = [
    "DataLoader",
    "PyReader",
    "batch",
    "buffered",
    "cache",
    "chain",
    "compose",
    "firstn",
    "is_parameter",
    "is_persistable",
    "load",
    "load_checkpoint",
    "load_inference_model",
    "load_params",
    "load_persistables",
    "load_program_state",
    "load_safetensors",
    "load_vars",
    "map_readers",
    "save",
    "save_checkpoint",
    "save_inference_model",
    "save_params",
    "save_persistables",
    "save_safetensors",
    "save_vars",
    "set_program_state",
    "shuffle",
    "xmap_readers",
]
