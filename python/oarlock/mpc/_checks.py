"""Runs one secure op as three parties, and compares it with plain values."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oarlock import registry
from oarlock.errors import InvalidValueError
from oarlock.fluid import core
from oarlock.mpc._link import ROLES
from oarlock.mpc._secrecy import BITS, PREFIX, is_revealed
from oarlock.mpc._shares import ONE, get_shares, make_shares, reconstruct, split, three_words
from oarlock.mpc._simulation import Simulation
from oarlock.testing._case import Case, Value
from oarlock.testing._outputs import index_of
from oarlock.testing._precision import Array
from oarlock.testing._run import Run

LAZY_ONE = ONE // 3
# Roundings that a gradient may gather, whatever its size.
_GRADIENT_NOISE = 16 / ONE


def _axis(value: Value) -> int:
    return 1 if value.slot in ("Input", "Hidden") and value.lod else 0


def _lazy_word(case: Case, value: Value) -> Array:
    axis = _axis(value)
    if value.data.shape[axis : axis + 1] != (2,) or np.diff(value.data, axis=axis).any():
        raise InvalidValueError(
            f"{case.op_type}: {value.name} must be plain floats, or what lazy_share makes of "
            f"them, but got int64 of shape {list(value.data.shape)}"
        )
    word: Array = value.data.take(0, axis)
    return word


class SecureRun:
    """Every secret gets fresh random shares, as three equal ones would hide a mix-up of words."""

    def __init__(self, case: Case, place: core.Place) -> None:
        self.case = case
        self._parties = Simulation()
        self._secrets: dict[str, Array] = {}
        inputs = [self._dealt(value) for value in case.inputs]
        cases = [replace(case, inputs=tuple(v[role] for v in inputs)) for role in ROLES]
        self._runs = self._parties.each(lambda role: Run(cases[role], place, audit=False))

    def output(self, name: str) -> Array:
        slot = self.case.output(name).slot
        parts = [run.output(name) for run in self._runs]
        if self._is_public(slot, parts[0]):
            if not all(np.array_equal(part, parts[0]) for part in parts):
                raise AssertionError(f"{self.case.op_type}: the parties learn different {name}")
            return parts[0]
        parts = [np.moveaxis(part, self._output_axis(name), 0) for part in parts]
        bits: Array = np.bitwise_xor.reduce(three_words(parts))
        return bits if slot in BITS else reconstruct(parts)

    def check_outputs(self, atol: float, rtol: float, skipped: Collection[str]) -> None:
        given = [v for v in self.case.outputs if v.array is not None]
        values = [v for v in given if v.slot not in skipped and v.name not in skipped]
        # A workspace is empty.
        values = [
            v for v in values if self._runs[0].tensor(v.name).shape() != [0] or not v.data.size
        ]
        if not values:
            raise AssertionError(f"{self.case.op_type}: no output is left to compare")
        for value in values:
            actual, expected = self.output(value.name), value.data
            is_lazy = expected.dtype == np.int64 and expected.ndim > actual.ndim
            if is_lazy and not self._is_public(value.slot, expected):
                expected = _lazy_word(self.case, value) / LAZY_ONE
            self._compare(f"output {value.name}", actual, expected, atol + rtol * np.abs(expected))
            lod = self._runs[0].tensor(value.name).recursive_sequence_lengths()
            if value.lod is not None and lod != value.lod:
                raise AssertionError(
                    f"{self.case.op_type}: {value.name} has the lengths {lod}, expected {value.lod}"
                )

    def check_gradients(
        self,
        inputs: Sequence[str],
        outputs: Sequence[str],
        limit: float,
        given: Sequence[Any] | None,
        given_seeds: Sequence[Any] | None,
        random_seed: int,
    ) -> None:
        """`limit` is relative to the largest element of the plain op's gradient."""
        random = np.random.default_rng(random_seed)
        shapes = [self.output(name).shape for name in outputs]
        if given_seeds is None:
            # As elsewhere, a gradient that is given is that of the outputs' mean.
            given_seeds = [
                np.full(shape, 1 / np.prod(shape) / len(shapes))
                if given
                else random.uniform(-1, 1, shape)
                for shape in shapes
            ]
        words = dict(zip(outputs, map(make_shares, given_seeds)))

        def play(role: int) -> dict[str, Array]:
            seeds = {
                n: np.moveaxis(get_shares(w, role), 0, self._output_axis(n))
                for n, w in words.items()
            }
            return self._runs[role].backward(seeds, unwanted=())

        found = self._parties.each(play)
        seeds = {name: three.sum(axis=0) / ONE for name, three in words.items()}
        expected = dict(zip(inputs, given)) if given else self._plain_gradients(seeds)
        for name in inputs:
            axis = _axis(self.case.input(name))
            if name not in found[0]:
                raise AssertionError(f"{self.case.op_type}: the input {name} has no gradient")
            actual = reconstruct([np.moveaxis(gradients[name], axis, 0) for gradients in found])
            wanted = np.asarray(expected[name])
            allowed = limit * np.abs(wanted).max(initial=0) + _GRADIENT_NOISE
            self._compare(f"the gradient of {name}", actual, wanted, np.asarray(allowed))

    def _is_public(self, slot: str, array: Array) -> bool:
        return array.dtype != np.int64 or is_revealed(self.case.op_type, slot)

    def _output_axis(self, name: str) -> int:
        return 1 if self._runs[0].tensor(name).lod() else 0

    def _dealt(self, value: Value) -> list[Value]:
        if self.case.slot_of(value).dtypes != ("int64",):
            return [value] * 3
        is_lazy = value.data.dtype == np.int64
        words = (
            split(np.asarray(3 * _lazy_word(self.case, value)))
            if is_lazy
            else make_shares(value.data)
        )
        self._secrets[value.name] = np.asarray(words.sum(axis=0) / ONE)
        shares = (np.moveaxis(get_shares(words, role), 0, _axis(value)) for role in ROLES)
        return [replace(value, array=own) for own in shares]

    def _plain_gradients(self, seeds: Mapping[str, Array]) -> dict[str, Array]:
        op_type, attrs = self.case.op_type.removeprefix(PREFIX), dict(self.case.attrs)
        inputs = [replace(v, array=self._secrets.get(v.name, v.data)) for v in self.case.inputs]
        if op_type == "lookup_table_v2":
            table, ids = inputs
            picks = ids.data * (np.arange(len(table.data)) != attrs.get("padding_idx", -1))
            op_type, inputs = (
                "matmul_v2",
                [replace(ids, slot="X", array=picks), replace(table, slot="Y")],
            )
        elif op_type == "gru":
            attrs = {"activation": "relu", **attrs}
            attrs |= {n: "sigmoid" for n, a in attrs.items() if str(a).startswith("sigmoid")}
        elif op_type == "softmax_with_cross_entropy":
            attrs["soft_label"] = inputs[0].data.shape == inputs[1].data.shape
            if not attrs["soft_label"]:
                inputs[1] = replace(inputs[1], array=np.rint(inputs[1].data).astype(np.int64))
        schema = registry.schema(op_type)
        slots = [slot.name for slot in schema.outputs]
        outputs = tuple(Value(v.slot, v.name) for v in self.case.outputs if v.slot in slots)
        kept = {attr.name: attrs[attr.name] for attr in schema.attrs if attr.name in attrs}
        plain = Case(op_type, tuple(inputs), outputs, kept)
        return Run(plain, core.CPUPlace(), audit=False).backward(seeds, unwanted=())

    def _compare(self, what: str, actual: Array, expected: Array, allowed: Array) -> None:
        where = f"{self.case.op_type}: {what}"
        if actual.shape != expected.shape and (actual.shape, expected.shape) != ((1,), ()):
            raise AssertionError(
                f"{where} has shape {list(actual.shape)}, expected {list(expected.shape)}"
            )
        excess = np.abs(actual - expected) - allowed
        if not (excess <= 0).all():
            worst = int(np.argmax(excess))
            raise AssertionError(
                f"{where} differs in {np.sum(~(excess <= 0))} of {excess.size} elements. At "
                f"{index_of(worst, excess.shape)} it is {actual.flat[worst]:.7g}, expected "
                f"{expected.flat[worst]:.7g}"
            )
