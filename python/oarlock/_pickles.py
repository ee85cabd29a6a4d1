"""Reads pickles of plain data and NumPy arrays, and runs nothing that they name.

Each name that NumPy writes stands for a function of this file, so not even NumPy's own unpickling
meets the file's data.
"""

import io
import pickle
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oarlock.errors import InvalidValueError


class _DType:
    def __init__(self, code: Any, *_flags: Any) -> None:
        self.dtype = np.dtype(code.decode() if isinstance(code, bytes) else "" + code)
        if self.dtype.kind not in "biufc":
            raise ValueError(f"it holds an array of {self.dtype}, which is no number")

    def __setstate__(self, state: Any) -> None:
        self.dtype = self.dtype.newbyteorder(">" if state[1] in (">", b">") else "<")


def _from_buffer(data: Any, dtype: _DType, shape: Any = (), order: Any = "C") -> NDArray[Any]:
    # Python 2 wrote bytes as strings.
    content = data.encode("latin-1") if isinstance(data, str) else data
    return np.frombuffer(content, dtype.dtype).reshape(shape, order=order).astype(dtype.dtype.name)


class _Array:
    """Pickle makes an array first, and gives it its content later."""

    value: NDArray[Any]

    def __setstate__(self, state: Any) -> None:
        _, shape, dtype, is_fortran, data = state
        self.value = _from_buffer(data, dtype, shape, "F" if is_fortran else "C")


def _check_keys(keys: Iterable[Any]) -> None:
    """Python hashes nested tuples without a limit on depth or time."""
    for key in keys:
        if isinstance(key, tuple) and any(isinstance(part, tuple) for part in key):
            raise ValueError("it has nested tuples as a key")


def _ordered_dict(pairs: Any = ()) -> dict[Any, Any]:
    _check_keys(key for key, _ in pairs)
    return dict(pairs)


_STAND_INS: dict[str, Any] = {
    "numpy.dtype": _DType,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": lambda *_: _Array(),
    "numpy.core.multiarray.scalar": lambda dtype, data: _from_buffer(data, dtype).item(),
    "numpy.core.numeric._frombuffer": _from_buffer,
    "_codecs.encode": lambda text, _: text.encode("latin-1"),
    "builtins.bytes": lambda: b"",
    "builtins.tuple": tuple,
    "collections.OrderedDict": _ordered_dict,
}


def _with_checked_keys(opcode: bytes, keys: slice) -> Callable[[Any], None]:
    def load(unpickler: Any) -> None:
        _check_keys(unpickler.stack[keys])
        pickle._Unpickler.dispatch[opcode[0]](unpickler)

    return load


def _load_bytearray(unpickler: Any) -> None:
    unpickler.append(unpickler.read(int.from_bytes(unpickler.read(8), "little")))


class _Unpickler(pickle._Unpickler):
    """The one in C takes as much memory as a length or an index asks, before it reads on."""

    dispatch = pickle._Unpickler.dispatch | {
        pickle.BYTEARRAY8[0]: _load_bytearray,
        pickle.SETITEM[0]: _with_checked_keys(pickle.SETITEM, slice(-2, -1)),
        **{
            code[0]: _with_checked_keys(code, slice(0, None, 2))
            for code in (pickle.SETITEMS, pickle.DICT)
        },
        **{
            code[0]: _with_checked_keys(code, slice(None))
            for code in (pickle.ADDITEMS, pickle.FROZENSET)
        },
    }

    def find_class(self, module: str, name: str) -> Any:
        key = f"{module}.{name}".replace("numpy._core", "numpy.core").replace(
            "__builtin__", "builtins"
        )
        if key not in _STAND_INS:
            raise ValueError(f"it names the code {module}.{name}, which is never run")
        # A fresh function, since a pickle can set attributes on what it is handed.
        return lambda *arguments: _STAND_INS[key](*arguments)


def _with_arrays(value: Any, done: dict[int, Any]) -> Any:
    """`done` keeps what a pickle refers to many times from being visited as often."""
    if id(value) not in done:
        if isinstance(value, dict):
            done[id(value)] = {key: _with_arrays(item, done) for key, item in value.items()}
        elif isinstance(value, list | tuple):
            done[id(value)] = type(value)(_with_arrays(item, done) for item in value)
        else:
            return value.value if isinstance(value, _Array) else value
    return done[id(value)]


def loads(content: bytes) -> Any:
    try:
        return _with_arrays(_Unpickler(io.BytesIO(content), encoding="latin-1").load(), {})
    except Exception as error:
        raise InvalidValueError(f"expected a whole pickle of arrays, but got {error!r}") from None
