"""Reads the many ways in which layers take window sizes, paddings and layouts."""

import numbers
from collections.abc import Sequence
from typing import Any, TypeAlias

from oarlock.errors import InvalidValueError
from oarlock.fluid.layers._helper import Layer, listed

PerAxis: TypeAlias = int | Sequence[int]
Padding: TypeAlias = PerAxis | Sequence[Sequence[int]] | str


def per_axis(layer: Layer, what: str, value: PerAxis, rank: int) -> list[int]:
    values = listed(value, rank)
    if len(values) != rank or not all(isinstance(v, numbers.Integral) for v in values):
        raise InvalidValueError(
            f"{layer.key}: {what} must be one integer or {rank}, but got {value!r}"
        )
    return values


def channel_axis(layer: Layer, data_format: str, rank: int) -> int:
    spatial = "DHW"[-rank:]
    formats = {f"NC{spatial}": 1, f"N{spatial}C": rank + 1}
    if data_format not in formats:
        raise InvalidValueError(
            f"{layer.key}: data_format must be one of {list(formats)}, but got {data_format!r}"
        )
    return formats[data_format]


def padding_attrs(layer: Layer, padding: Padding, rank: int, channels: int) -> dict[str, Any]:
    """Takes "SAME", "VALID", a number, one or two per spatial axis, or a pair for every axis."""
    if isinstance(padding, str):
        return {"padding_algorithm": padding.upper()}
    values = listed(padding, rank)
    if any(isinstance(value, list | tuple) for value in values):
        pairs = [listed(value) for value in values]
        is_whole = len(pairs) == rank + 2 and all(len(pair) == 2 for pair in pairs)
        if not is_whole or pairs[0] != [0, 0] or pairs[channels] != [0, 0]:
            raise InvalidValueError(
                f"{layer.key}: padding must have a pair for each of the {rank + 2} axes, "
                f"with zeros for the batch and the channels, but got {padding!r}"
            )
        values = [v for axis, pair in enumerate(pairs) if axis not in (0, channels) for v in pair]
    return {"paddings": values}
