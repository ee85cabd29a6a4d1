"""A variable's value as the bytes of Paddle's tensor stream, and back."""

import struct

from oarlock import _core, _dtypes
from oarlock._dtypes import VarType
from oarlock._places import Place
from oarlock.errors import InvalidValueError, StateError, UnimplementedError
from oarlock.fluid._variable import Variable

Value = _core.LoDTensor | _core.SelectedRows

# A tensor's stream begins with a version and a count of LoD levels. SelectedRows have their own
# version and a count of rows in that place, then the rows and the height.
_START = struct.Struct("<IQ")


def check_kind(variable: Variable) -> None:
    if variable.type not in (VarType.LOD_TENSOR, VarType.SELECTED_ROWS):
        raise UnimplementedError(
            f"only tensors and SelectedRows have a file format, not {variable}"
        )


def check_fit(variable: Variable, value: Value) -> None:
    if isinstance(value, _core.SelectedRows):
        tensor, rows = value.get_tensor(), value.rows()
        shape = [value.height(), *tensor.shape()[1:]]
        if tensor.shape()[:1] != [len(rows)] or not all(0 <= row < shape[0] for row in rows):
            raise InvalidValueError(
                f"the {len(rows)} rows do not fit a value of {tensor.shape()} and height {shape[0]}"
            )
    else:
        tensor, shape = value, value.shape()
    if not tensor.has_valid_recursive_sequence_lengths():
        raise InvalidValueError(f"the LoD {tensor.lod()} does not fit the shape {shape}")
    if not variable.desc.has_shape():
        return
    fits = len(shape) == len(variable.shape) and all(
        d in (-1, s) for d, s in zip(variable.shape, shape)
    )
    if not fits or tensor._dtype() != variable.dtype:
        raise InvalidValueError(
            f"expected {_dtypes.NAMES[variable.dtype]}{list(variable.shape)}, "
            f"but got {_dtypes.NAMES[tensor._dtype()]}{shape}"
        )


def value_in(scope: _core.Scope, variable: Variable) -> Value:
    """The value to save. One that could not be loaded again is refused."""
    held = scope.find_var(variable.name)
    if held is None or not held.is_initialized():
        raise StateError("it is not initialized. Run the startup program, or load it, first")
    if held._kind() != variable.type:
        raise InvalidValueError(
            f"expected {variable.type.name}, but got {VarType(held._kind()).name}"
        )
    value = (
        held.get_selected_rows() if variable.type == VarType.SELECTED_ROWS else held.get_tensor()
    )
    check_fit(variable, value)
    return value


def serialize(value: Value) -> bytes:
    if isinstance(value, _core.LoDTensor):
        return _core.serialize_tensor(value)
    rows, bare = value.rows(), _core.LoDTensor()
    bare._share_data_with(value.get_tensor())
    bare.set_lod([])
    header = _START.pack(0, len(rows)) + struct.pack(f"<{len(rows) + 1}q", *rows, value.height())
    return header + _core.serialize_tensor(bare)[_START.size :]


def _parse_rows(stream: bytes, offset: int) -> tuple[_core.SelectedRows, int]:
    version, count = _START.unpack(stream[offset : offset + _START.size].ljust(_START.size, b"\0"))
    start = offset + _START.size + 8 * (count + 1)
    if version != 0 or start > len(stream):
        raise InvalidValueError(
            f"expected SelectedRows of format version 0, but got version {version} "
            f"with {count} rows in {len(stream) - offset} bytes"
        )
    *rows, height = struct.unpack_from(f"<{count + 1}q", stream, offset + _START.size)
    tensor, end = _core.parse_tensor(bytes(_START.size) + stream[start:], 0)
    value = _core.SelectedRows(rows, height)
    value.get_tensor()._assign(tensor)
    return value, start + end - _START.size


def parse(variable: Variable, stream: bytes, offset: int) -> tuple[Value, int]:
    """The variable's value at `offset`, and the offset after it."""
    is_sparse = variable.type == VarType.SELECTED_ROWS
    value, end = _parse_rows(stream, offset) if is_sparse else _core.parse_tensor(stream, offset)
    check_fit(variable, value)
    return value, end


def store(held: _core.Variable, value: Value, place: Place) -> None:
    if isinstance(value, _core.LoDTensor):
        held.get_tensor()._assign(value._copy(place))
        return
    target = held.get_selected_rows()
    target.set_rows(value.rows())
    target.set_height(value.height())
    target.get_tensor()._assign(value.get_tensor())
