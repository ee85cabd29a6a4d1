"""Holds what a user feeds to what the graph declares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray

from oarlock._blame import blaming
from oarlock.errors import InvalidTypeError, InvalidValueError, UnimplementedError
from oarlock.onnx._tensors import dtype_of

Fed: TypeAlias = NDArray[Any] | list[NDArray[Any]] | None


class Input:
    """A graph's input. `dims` has a number or a name for each axis, or is None for any rank."""

    def __init__(self, info: onnx.ValueInfoProto) -> None:
        self.name: str = info.name
        kind = info.type
        self.is_optional = kind.HasField("optional_type")
        kind = kind.optional_type.elem_type if self.is_optional else kind
        self.is_sequence = kind.HasField("sequence_type")
        kind = kind.sequence_type.elem_type if self.is_sequence else kind
        with blaming(f"the input '{self.name}'"):
            if not kind.HasField("tensor_type"):
                raise UnimplementedError(f"expected tensors, but got {kind.WhichOneof('value')}")
            self.dtype = dtype_of(kind.tensor_type.elem_type)
        self.dims = declared_dims(kind)

    @property
    def sizes(self) -> list[int]:
        return [size if isinstance(size, int) else -1 for size in self.dims or ()]

    def __str__(self) -> str:
        dims = "" if self.dims is None else f"[{', '.join(str(size) or '?' for size in self.dims)}]"
        return "a sequence of " * self.is_sequence + f"{self.dtype.name}{dims}"

    def check(self, value: Any) -> Fed:
        if value is None and self.is_optional:
            return None
        if not self.is_sequence:
            return self._array(value)
        if not isinstance(value, list | tuple):
            raise InvalidTypeError(f"the input '{self.name}' must be {self}, but got {type(value)}")
        return [self._array(each) for each in value]

    def check_shape(self, shape: Sequence[int]) -> None:
        if self.dims is not None and (
            len(shape) != len(self.dims)
            or any(wanted not in (-1, size) for wanted, size in zip(self.sizes, shape))
        ):
            raise InvalidValueError(
                f"the input '{self.name}' must be {self}, but got the shape {list(shape)}"
            )

    def _array(self, value: Any) -> NDArray[Any]:
        array = (
            self._converted(value)
            if type(value) in (bool, int, float, list, tuple)
            else np.asarray(value)
        )
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder())
        if array.dtype != self.dtype:
            raise InvalidTypeError(
                f"the input '{self.name}' must be {self}, but got {array.dtype}{list(array.shape)}"
            )
        self.check_shape(array.shape)
        return array

    def _converted(self, value: Any) -> NDArray[Any]:
        """Python's numbers and lists have no dtype."""
        try:
            if np.array(value).dtype.kind not in "biuf":
                raise ValueError("these are not numbers")
            array = np.array(value, self.dtype)
            if self.dtype.kind in "biu" and not np.array_equal(array, value):
                raise ValueError("its values would change")
        except (TypeError, ValueError, OverflowError) as error:
            raise InvalidValueError(
                f"the input '{self.name}' cannot become {self}: {error}"
            ) from None
        return array


def declared_dims(kind: onnx.TypeProto) -> list[int | str] | None:
    if not kind.tensor_type.HasField("shape"):
        return None
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param
        for dim in kind.tensor_type.shape.dim
    ]


def by_name(
    feeds: Any, inputs: Mapping[str, Input], defaults: Mapping[str, Input]
) -> dict[str, Fed]:
    """`defaults` are the inputs that have an initializer."""
    if isinstance(feeds, np.ndarray):
        feeds = [feeds]
    if isinstance(feeds, list | tuple):
        if len(feeds) != len(inputs):
            raise InvalidValueError(
                f"expected the inputs {list(inputs)}, but got {len(feeds)} values"
            )
        feeds = dict(zip(inputs, feeds))
    if not isinstance(feeds, Mapping):
        raise InvalidTypeError(f"expected the inputs as a dict or a list, but got {type(feeds)}")
    missing = [name for name, each in inputs.items() if name not in feeds and not each.is_optional]
    overriding = [name for name in feeds if name not in inputs]
    if missing or any(name not in defaults for name in overriding):
        raise InvalidValueError(f"expected the inputs {list(inputs)}, but got {list(feeds)}")
    checked = {name: each.check(feeds.get(name)) for name, each in inputs.items()}
    return checked | {name: defaults[name].check(feeds[name]) for name in overriding}
