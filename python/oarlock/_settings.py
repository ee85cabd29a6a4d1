"""Settings of the whole process: flags and the random seed."""

import numbers
from collections.abc import Iterable, Mapping

from oarlock import _core
from oarlock.errors import Error, InvalidTypeError


def get_flags(flags: str | Iterable[str]) -> dict[str, bool | int]:
    """The values of one flag or several, by names such as "FLAGS_num_threads"."""
    values: dict[str, bool | int] = {}
    for name in [flags] if isinstance(flags, str) else flags:
        kind, text = _core.get_flag(name)
        values[name] = text == "true" if kind == "bool" else int(text)
    return values


def set_flags(flags: Mapping[str, bool | int | str]) -> None:
    """Sets all of the flags or, if one is refused, none."""
    if not isinstance(flags, Mapping):
        raise InvalidTypeError(f"set_flags expected a dict of flags, but got {flags!r}")
    before = get_flags(flags)
    try:
        for name, value in flags.items():
            _core.set_flag(name, str(value))
    except Error:
        set_flags(before)
        raise


def seed(seed: int) -> None:
    """Makes the random ops that have no seed of their own, nor their program's, repeatable."""
    if not isinstance(seed, numbers.Integral):
        raise InvalidTypeError(f"the seed must be an integer, but got {seed!r}")
    _core.seed(int(seed) % 2**64)
