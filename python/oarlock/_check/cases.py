"""Draws valid cases of an op: a guess until InferShape takes one, then one extra after another."""

import re
import time
import zlib
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from oarlock import _dtypes, registry
from oarlock._check import guesses
from oarlock._check.recipes import recipe_for
from oarlock._check.validity import Refused, accepted, inputs_of
from oarlock.errors import InvalidValueError
from oarlock.testing._case import Case
from oarlock.testing._draw import SMOOTH_STYLES, Draw, Shape

# Of coprime lengths, so that a long run pairs each form with each style.
_FORMS = ("small", "small", "empty", "long", "rank 0", "small", "small", "single", "long")
_STYLES = ("normal", "special", "above one", "positive", "special", "ties", "wide", "unit")
# The first case has no earlier one to go by.
_FIRST_GUESSES = 2000
_GUESSES = 200
# How many of them insist on the form, and on an extra that no case has had yet.
_INSISTENT = 80
# How many ignore what has fitted before.
_EXPLORING = 12
_TRIES_FOR_AN_EXTRA = 6
_MOST_ELEMENTS = 2000
_SECONDS_FOR_A_TIMED_CASE = 20
_CHOICES = re.compile(r"attribute (\w+) must be one of \[(.*)\], but got")

Arguments = dict[str, Any]


def dtypes_of(schema: registry.Schema) -> tuple[str, ...]:
    """Those of the first input that is required, or those that the attribute `dtype` may name."""
    for slot in schema.inputs:
        if not slot.optional:
            return slot.dtypes
    if any(attr.name == "dtype" for attr in schema.attrs):
        return ("float32", *(name for name in _dtypes.NAMES.values() if name != "float32"))
    return schema.inputs[0].dtypes if schema.inputs else ("float32",)


def _elements(schema: registry.Schema, arguments: Arguments) -> int:
    return sum(value.data.size for value in inputs_of(schema, arguments))


class Drawer:
    """One op's cases. They depend on the seed and on the requests so far, and on nothing else."""

    def __init__(self, op_type: str, seed: int, given: Mapping[str, Any] | None = None) -> None:
        self.schema = registry.schema(op_type)
        self.refusals: Counter[str] = Counter()
        self._random = np.random.default_rng([seed, zlib.crc32(op_type.encode())])
        self._given = dict(given or {})
        self._recipe = recipe_for(op_type)
        self._choices: dict[str, list[str]] = {}
        self._unread: Counter[str] = Counter()
        self._slots = {slot.name: slot for slot in self.schema.inputs}
        self._attrs = {attr.name: attr for attr in self.schema.attrs}
        self._first = next((slot for slot in self.schema.inputs if not slot.optional), None)
        self._extras = [slot.name for slot in self.schema.inputs if slot.optional]
        self._extras += [attr.name for attr in self.schema.attrs if attr.default is not None]
        self._exercised: set[str] = set()
        # The rank of the first input, and the others' relation to it, in each case so far.
        self._fits: list[tuple[int, str]] = []
        self._insisted: Counter[str] = Counter()

    def unexercised(self) -> list[str]:
        """The optional inputs that no case had, and the attributes that kept their default."""
        return [name for name in self._extras if name not in self._exercised]

    def draw(self, dtype: str, index: int) -> Case | None:
        """The `index`th case of `dtype`. Those with few cases do not all get the same kinds."""
        turn = index
        if dtype not in ("float32", "float64"):
            turn = int(self._random.integers(len(_FORMS) * len(_STYLES)))
        form = _FORMS[turn % len(_FORMS)] if index else "small"
        return self._search(dtype, form, _STYLES[turn % len(_STYLES)])

    def draw_smooth(self, dtype: str, index: int) -> Case | None:
        """A case that is likely to have a gradient, in whichever domain the op has."""
        return self._search(dtype, "small", SMOOTH_STYLES[index % len(SMOOTH_STYLES)])

    def draw_timed(self, dtype: str) -> Case | None:
        """A large case with no extra that was not asked for."""
        deadline = time.monotonic() + _SECONDS_FOR_A_TIMED_CASE
        for attempt in range(_GUESSES):
            if time.monotonic() > deadline:
                break
            draw = Draw(self.schema.type, dtype, self._random, "timed", "unit", self._given)
            relation = list(guesses.RELATIONS)[attempt % len(guesses.RELATIONS)]
            rank = (2, 4, 3, 5, 1)[attempt // len(guesses.RELATIONS) % 5]
            first = draw.shape(None if self._first_is_given() else rank)
            arguments, first = self._guess(draw, first, relation)
            if attempt >= _GUESSES // 2 and self._extras:
                self._add(draw, arguments, draw.choice(self._extras), first, relation)
            if self._first and "LoD" in "".join(self.refusals):
                self._add_lod(draw, arguments)
            if case := self._try(arguments):
                return case
        return None

    def _first_is_given(self) -> bool:
        return bool(self.schema.inputs) and self.schema.inputs[0].name in self._given

    def _search(self, dtype: str, form: str, style: str) -> Case | None:
        wanted = min(self.unexercised(), key=self._insisted.__getitem__, default=None)
        if wanted:
            self._insisted[wanted] += 1
        for attempt in range(_GUESSES if self._fits else _FIRST_GUESSES):
            insists = attempt < _INSISTENT
            draw = Draw(self.schema.type, dtype, self._random, form if insists else "small", style)
            rank: int | None = None
            relation = "same" if draw.chance(0.2) else draw.choice(list(guesses.RELATIONS))
            if self._fits and attempt >= _EXPLORING and draw.chance(0.7):
                rank, relation = draw.choice(self._fits)
                rank = None if insists and form == "rank 0" else rank
            arguments, first = self._guess(draw, draw.shape(rank), relation)
            # Some extras are valid only with shapes that the defaults would refuse.
            for name in self._extras:
                is_wanted = name == wanted and attempt < _INSISTENT * 3 // 4
                if is_wanted or draw.chance(min(0.3, 1 / len(self._extras))):
                    self._add(draw, arguments, name, first, relation)
            if draw.chance(0.15):
                self._add_lod(draw, arguments)
            if _elements(self.schema, arguments) <= _MOST_ELEMENTS and (
                case := self._try(arguments)
            ):
                self._fits.append((len(first), relation))
                case = self._enriched(draw, arguments, first, relation) or case
                self._exercised |= {value.slot for value in case.inputs}
                self._exercised |= {n for n, v in case.attrs.items() if not self._is_default(n, v)}
                return case
        return None

    def _guess(self, draw: Draw, first: Shape, relation: str) -> tuple[Arguments, Shape]:
        """What a call must have, and the shape of its first input."""
        arguments = self._from_recipe(draw)
        for name, given in self._given.items():
            if name in self._attrs:
                arguments[name] = given
            else:
                slot = self._slots[name]
                dtype = guesses.slot_dtype(draw, slot)
                array = guesses.slot_array(draw, slot, given, dtype, first)
                arguments[name] = [array, array] if slot.list else array
        if self._first and self._first.name in arguments:
            first = inputs_of(self.schema, {self._first.name: arguments[self._first.name]})[
                0
            ].data.shape
        if not self._first and "dtype" in self._attrs:
            arguments.setdefault("dtype", int(_dtypes.to_var_type(draw.dtype)))
        if self.schema.random:
            # No two runs of an op without a seed can be compared.
            for attr in self.schema.attrs:
                if "seed" in attr.name:
                    arguments.setdefault(attr.name, attr.type == "bool" or draw.integer(1, 99))
        for name in [*self._slots, *self._attrs]:
            if name not in self._extras:
                self._add(draw, arguments, name, first, relation)
        return arguments, first

    def _from_recipe(self, draw: Draw) -> Arguments:
        arguments = dict(self._recipe(draw)) if self._recipe else {}
        if unknown := arguments.keys() - self._slots.keys() - self._attrs.keys():
            raise InvalidValueError(
                f"the recipe for '{self.schema.type}' must give names among "
                f"{[*self._slots, *self._attrs]}, but gave {sorted(unknown)}"
            )
        return arguments

    def _enriched(self, draw: Draw, base: Arguments, first: Shape, relation: str) -> Case | None:
        case, share = None, draw.choice((0, 0.3, 0.6))
        for position in self._random.permutation(len(self._extras)):
            name = self._extras[position]
            if name in base or not draw.chance(share if name in self._exercised else 0.7):
                continue
            for _ in range(_TRIES_FOR_AN_EXTRA):
                richer = dict(base)
                self._add(draw, richer, name, first, relation)
                if found := self._try(richer):
                    base, case = richer, found
                    break
                relation = draw.choice(("same", "channels", draw.choice(list(guesses.RELATIONS))))
        return case

    def _add(
        self, draw: Draw, arguments: Arguments, name: str, first: Shape, relation: str
    ) -> None:
        if name in arguments:
            return
        if name in self._attrs:
            arguments[name] = self._attr(draw, self._attrs[name], first, arguments)
            return
        slot = self._slots[name]
        dtype = draw.dtype.name if slot is self._first else guesses.slot_dtype(draw, slot)
        if attr := guesses.overridden_attr(self.schema, slot):
            numbers = arguments.get(attr.name)
            if numbers is None or attr.type == "int":
                numbers = guesses.attr_value(draw, attr, first, arguments)
            if attr.type == "int[]":
                # While a Program is built, a list that is given is taken for the tensor's.
                is_given = attr.default is None or draw.chance(0.5)
                arguments.setdefault(attr.name, numbers if is_given else None)
            vector = np.array(numbers, np.int64).reshape(-1)
            vector = vector.astype(dtype if vector.min(initial=0) >= 0 else "int32")
            arguments[name] = (list(vector[:, None]) or None) if slot.list else vector
            return
        # A list of one is nearly always valid, so it would crowd out the others.
        several = 2 if draw._form == "timed" else 1 if draw.chance(0.04) else draw.integer(2, 3)
        count = several if slot.list else 1
        shapes = [guesses.related_shape(draw, slot, first, relation) for _ in range(count)]
        if slot is self._first:
            shapes[0] = first
        arrays = [guesses.slot_array(draw, slot, shape, dtype, first) for shape in shapes]
        arguments[name] = arrays if slot.list else arrays[0]

    def _attr(self, draw: Draw, attr: registry.Attr, first: Shape, others: Arguments) -> Any:
        if attr.type != "string":
            return guesses.attr_value(draw, attr, first, others)
        if choices := self._choices.get(attr.name):
            return draw.choice(choices)
        # The refusal of a word that no op knows lists the choices, if this call reads the word.
        if draw.chance(1 / (1 + self._unread[attr.name])):
            return "?"
        return guesses.attr_value(draw, attr, first, others)

    def _add_lod(self, draw: Draw, arguments: Arguments) -> None:
        lods: dict[int, list[list[int]]] = {}

        def with_lod(entry: Any) -> Any:
            if not isinstance(entry, np.ndarray) or entry.ndim == 0:
                return entry
            inner = draw.lengths(len(entry))
            levels = [draw.lengths(len(inner)), inner] if draw.chance(0.2) else [inner]
            return entry, lods.setdefault(len(entry), levels)

        for slot in self.schema.inputs:
            given = arguments.get(slot.name)
            if given is not None and (slot is self._first or draw.chance(0.3)):
                arguments[slot.name] = [*map(with_lod, given)] if slot.list else with_lod(given)

    def _try(self, arguments: Arguments) -> Case | None:
        attrs = {name: arguments[name] for name in self._attrs if arguments.get(name) is not None}
        try:
            case = accepted(Case(self.schema.type, inputs_of(self.schema, arguments), (), attrs))
        except Refused as refusal:
            if listed := _CHOICES.search(str(refusal)):
                self._choices[listed[1]] = [word.strip(" '\"") for word in listed[2].split(",")]
            else:
                self.refusals[str(refusal)] += 1
            return None
        unlisted = [
            name for name, value in attrs.items() if isinstance(value, str) and value == "?"
        ]
        self._unread.update(unlisted)
        return None if unlisted else case

    def _is_default(self, name: str, value: Any) -> bool:
        return bool(
            (tuple(value) if isinstance(value, list) else value) == self._attrs[name].default
        )
