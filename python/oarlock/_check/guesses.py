"""Likely values for a slot or an attribute, from its type, its name and the first input's shape.

A guess need not be valid: the op's own InferShape decides.
"""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from oarlock import _dtypes, registry
from oarlock.testing._draw import Draw, Shape

_ONE_ELEMENT = re.compile(r"Tensor$|Pow$|LearningRate|^Beta\d|^(Epsilon|Seed|Min|Max|Skip\w*)$")
_FRACTION = re.compile(r"Variance|Moment2|Squared|MeanSquare|LearningRate|Beta\d|Epsilon|^Momentum")
_INDEX = re.compile(r"Label|Ind(ex|ices)|Ids?$|Length", re.IGNORECASE)
_FRACTION_ATTR = re.compile(r"prob|momentum|^beta\d|^mu$|rho|decay|rate|ratio")
_AXIS_ATTR = re.compile(r"axis|axes|dim")
_LAYOUT_ATTR = re.compile(r"format|layout")


def _with_one(draw: Draw, first: Shape, size: Callable[[], Shape]) -> Shape:
    axis = draw.choice((len(first) - 1, draw.integer(0, len(first) - 1)))
    return first[:axis] + size() + first[axis + 1 :]


def _span(draw: Draw, first: Shape) -> Shape:
    start = draw.integer(0, len(first))
    return first[start : draw.integer(start, len(first))]


def _partner(draw: Draw, first: Shape) -> Shape:
    inner = draw.choice((first[-1:], first[-1:], first[-2:-1]))
    matrix = (*inner, draw.size()) if draw.chance(0.7) else (draw.size(), *inner)
    batch = tuple(draw.choice((size, size, 1)) for size in first[:-2])
    return draw.choice(((), batch)) + matrix


def _flat_partner(draw: Draw, first: Shape) -> Shape:
    rest = first[draw.integer(1, len(first) - 1) :]
    return (*draw.choice((rest, (math.prod(rest),))), draw.size())


RELATIONS: dict[str, Callable[[Draw, Shape], Shape]] = {
    "labelled": lambda draw, first: first,
    "same": lambda draw, first: first,
    "channels": lambda draw, first: first[1:2],
    "partner": _partner,
    "last": lambda draw, first: first[-1:],
    "flat partner": _flat_partner,
    "one element": lambda draw, first: (1,),
    "rank 0": lambda draw, first: (),
    "broadcast": lambda draw, first: tuple(draw.choice((size, 1)) for size in first),
    "larger": lambda draw, first: (2, *(draw.size() if size == 1 else size for size in first)),
    "trailing": lambda draw, first: first[draw.integer(0, len(first)) :],
    "span": _span,
    "rows": lambda draw, first: first[:1] + draw.choice(((), (1,), (draw.size(),))),
    "flat tail": lambda draw, first: (math.prod(first[draw.integer(0, len(first)) :]),),
    "reduced": lambda draw, first: _with_one(draw, first, lambda: draw.choice(((), (1,)))),
    "resized": lambda draw, first: _with_one(draw, first, lambda: (draw.size(),)),
    "free": lambda draw, first: tuple(draw.size() for _ in range(draw.integer(1, 2))),
}


def related_shape(draw: Draw, slot: registry.Slot, first: Shape, relation: str) -> Shape:
    """Most slots of a case stand in one `relation` to the first, as an optimizer's states do."""
    if _ONE_ELEMENT.search(slot.name) and draw.chance(0.95):
        return (1,)
    if draw._form != "timed" and draw.chance(0.15):
        relation = draw.choice(list(RELATIONS))
    is_label = relation == "labelled" and _INDEX.search(slot.name)
    return first[:1] if is_label else RELATIONS[relation](draw, first)


def slot_dtype(draw: Draw, slot: registry.Slot) -> str:
    if _INDEX.search(slot.name) and "int64" in slot.dtypes and draw.chance(0.6):
        return "int64"
    if draw.dtype.name in slot.dtypes and (draw._form == "timed" or draw.chance(0.93)):
        return draw.dtype.name
    return "int64" if "int64" in slot.dtypes and draw.chance(0.5) else draw.choice(slot.dtypes)


def slot_array(draw: Draw, slot: registry.Slot, shape: Shape, dtype: str, first: Shape) -> Any:
    if "int" in dtype and (_INDEX.search(slot.name) or "float32" not in slot.dtypes):
        return draw.array(shape, 0, draw.choice(first or (3,)) - 1, dtype)
    if "float" in dtype and _FRACTION.search(slot.name):
        return draw.array(shape, 0.1, 0.9, dtype)
    return draw.array(shape, dtype=dtype)


def overridden_attr(schema: registry.Schema, slot: registry.Slot) -> registry.Attr | None:
    """The integers that a slot such as ShapeTensor or StartsTensorList stands in for."""

    def stem(name: str) -> str:
        return re.sub(r"_|tensor|list", "", name.lower())

    if "float32" in slot.dtypes:
        return None
    matches = (attr for attr in schema.attrs if stem(attr.name) == stem(slot.name))
    return next((attr for attr in matches if attr.type in ("int", "int[]")), None)


def attr_value(draw: Draw, attr: registry.Attr, first: Shape, others: Mapping[str, Any]) -> Any:
    """`others` are the attributes so far, since lists tend to be of one length."""
    if attr.type == "bool":
        return draw.chance(0.5) if attr.default is None else not attr.default
    if attr.type == "int":
        return _integer(draw, attr, first)
    if attr.type == "float":
        return _real(draw, attr.name, attr.default)
    if attr.type == "string":
        return draw.choice(("NCHW", "NHWC")) if _LAYOUT_ATTR.search(attr.name) else None
    lengths = [len(value) for value in others.values() if isinstance(value, list)]
    rank = len(first)
    count = draw.choice((rank, rank, max(rank - 2, 1), 2 * rank, draw.integer(1, 4)))
    if attr.default or (lengths and draw.chance(0.7)):
        count = draw.choice((len(attr.default), count)) if attr.default else draw.choice(lengths)
    if attr.type == "int[]":
        return _integers(draw, attr.name, first, count)
    if attr.type == "float[]":
        return [_real(draw, attr.name, None) for _ in range(count)]
    if attr.type == "bool[]":
        return [draw.chance(0.5) for _ in range(count)]
    return None


def _integer(draw: Draw, attr: registry.Attr, first: Shape) -> int:
    if attr.name.endswith("dtype"):
        return int(draw.choice((*_dtypes.NAMES, *_dtypes.FLOATS, *_dtypes.FLOATS)))
    if _AXIS_ATTR.search(attr.name):
        return draw.integer(-len(first), len(first))
    near = (attr.default or 0) + draw.choice((-1, 1))
    return draw.choice((near, draw.integer(0, 3), draw.integer(1, 4), draw.choice(first or (1,))))


def _real(draw: Draw, name: str, default: float | None) -> float:
    if "eps" in name:
        return draw.choice((2.0**-10, 2.0**-4))
    if _FRACTION_ATTR.search(name):
        return draw.choice((0.125, 0.25, 0.75))
    # A parameter that is positive by default is mostly meaningless otherwise.
    signs = (1,) if default and default > 0 else (1, 1, -1)
    return draw.choice(signs) * draw.choice((0.25, 0.5, 0.75, 1.5, 2.0, 3.0))


def _integers(draw: Draw, name: str, first: Shape, count: int) -> list[int]:
    rank = len(first)
    if re.search(r"axis|axes|dim|perm|transpose|layout", name):
        order = [int(axis) for axis in draw.random.permutation(rank)]
        some = order[: draw.choice((rank, 1, draw.integer(0, rank)))]
        if draw.chance(0.3):
            return [axis - rank * draw.integer(0, 1) for axis in some]
        return draw.choice((some, sorted(some)))
    if "shape" in name and draw.chance(0.8):
        return _target_shape(draw, first)
    if "sections" in name:
        parts = draw.lengths(draw.choice(first or (1,)))
        return [-1, *parts[1:]] if draw.chance(0.3) else parts
    return draw.integers(count, *draw.choice(((0, 0), (0, 1), (0, 2), (1, 2), (1, 3), (-3, 5))))


def _target_shape(draw: Draw, first: Shape) -> list[int]:
    cut = draw.integer(0, len(first))
    shapes = (
        first,
        tuple(np.roll(first, 1)),
        (math.prod(first[:cut]), math.prod(first[cut:])),
        (*first[:cut], -1),
        (*[0] * cut, -1, 1),
        RELATIONS["larger"](draw, first),
        tuple(draw.integer(size // 2, size) for size in first),
        tuple(size + draw.integer(0, 2) for size in first),
    )
    return [int(size) for size in draw.choice(shapes)]
