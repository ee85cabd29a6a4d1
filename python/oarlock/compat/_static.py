"""Paddle 2's switches and helpers, for a process that is always in static mode."""

import os
from collections.abc import Sequence
from typing import Any, TypeVar

from oarlock import _dtypes, fluid
from oarlock._dtypes import DType
from oarlock.errors import InvalidTypeError

_Function = TypeVar("_Function")
_default_dtype = "float32"


def enable_static() -> None:
    """Has nothing to do: there is no other mode."""


disable_dygraph = enable_static


def _enable_legacy_dygraph() -> None:
    """Picks the engine for a later dygraph mode, and does not enter it. Entering still raises."""


def in_dynamic_mode() -> bool:
    return False


def switch_to_static_graph(function: _Function) -> _Function:
    return function


def convert_dtype(dtype: DType) -> str:
    return _dtypes.NAMES[_dtypes.to_var_type(dtype)]


def get_default_dtype() -> str:
    return _default_dtype


def set_default_dtype(d: DType) -> None:
    global _default_dtype
    if _dtypes.to_var_type(d) not in _dtypes.FLOATS:
        raise InvalidTypeError(f"the default dtype must be floating, but got {d!r}")
    _default_dtype = convert_dtype(d)


def data(
    name: str, shape: Sequence[int | None], dtype: DType | None = None, lod_level: int = 0
) -> fluid.Variable:
    return fluid.data(name, shape, _default_dtype if dtype is None else dtype, lod_level)


def save_inference_model(
    path_prefix: str,
    feed_vars: Any,
    fetch_vars: Any,
    executor: fluid.Executor,
    program: fluid.Program | None = None,
) -> None:
    folder, name = os.path.split(path_prefix)
    files = f"{name}.pdmodel", f"{name}.pdiparams"
    fluid.io.save_inference_model(
        folder, as_list(feed_vars), as_list(fetch_vars), executor, program, *files
    )


def load_inference_model(
    path_prefix: str,
    executor: fluid.Executor,
    model_filename: str | None = None,
    params_filename: str | None = None,
) -> list[Any]:
    return fluid.io.load_inference_model(path_prefix, executor, model_filename, params_filename)


def as_list(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, list | tuple) else [given]
