"""How Python's numbers and NumPy's arrays become the attributes of constant ops."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oarlock.errors import UnimplementedError


def fill_attrs(value: Any) -> dict[str, Any]:
    """For fill_constant. An integer that a double would round goes as text."""
    if isinstance(value, numbers.Integral) and abs(int(value)) > 2**53:
        return {"value": value, "str_value": str(value)}
    return {"value": value}


def array_attrs(array: NDArray[Any]) -> dict[str, Any]:
    """The elements, for assign_value."""
    flat = array.ravel()
    if flat.dtype.kind == "c":
        raise UnimplementedError("op 'assign_value' holds no complex numbers; feed them instead")
    if flat.dtype.kind == "b":
        return {"bool_values": flat}
    if flat.dtype.kind in "iu":
        narrow = np.can_cast(flat.dtype, np.int32)
        return {"int32_values" if narrow else "int64_values": flat.astype(np.int64)}
    return {"fp32_values": flat.astype(np.float64)}
