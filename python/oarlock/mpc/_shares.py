"""Arrays into shares and back, outside any program."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from oarlock import _core
from oarlock.errors import InvalidTypeError, InvalidValueError
from oarlock.mpc._link import ROLES, SEED_BYTES

Shares = NDArray[np.int64]

# As in framework/party.h.
ONE = 2**16
_MAGNITUDE_BITS = 46


def as_words(given: Any, what: str) -> Shares:
    """Floats are refused, since they have lost a word's low bits."""
    try:
        words = np.asarray(given)
    except ValueError:
        raise InvalidValueError(f"{what} must all have one shape") from None
    if words.dtype.kind not in "iu" or words.dtype.itemsize != 8:
        raise InvalidTypeError(f"{what} must be int64, but got {words.dtype}")
    return words.astype(np.int64, copy=False)


def split(total: Shares) -> Shares:
    """Three random words for each, which add up to it."""
    words: Shares = _core.keystream(os.urandom(SEED_BYTES), [3, *total.shape]).view(np.int64)
    words[2:] = total - words[:1] - words[1:2]
    return words


def make_shares(num_array: ArrayLike) -> Shares:
    """All three words of each number, as int64 `[3, ...]`."""
    given = np.asarray(num_array)
    if not np.can_cast(given.dtype, np.float64, "same_kind"):
        raise InvalidTypeError(f"only real numbers can be shared, but got {given.dtype}")
    values = given.astype(np.float64)
    if (is_outside := ~(np.abs(values) < 2.0**_MAGNITUDE_BITS)).any():
        raise InvalidValueError(
            f"a fixed-point value must lie strictly between -2^{_MAGNITUDE_BITS} and "
            f"2^{_MAGNITUDE_BITS}, but got {values[is_outside][0]}"
        )
    return split(np.asarray(values * ONE).astype(np.int64))


def get_shares(shares: ArrayLike, index: int) -> Shares:
    """The two of `make_shares`' three words that party `index` holds."""
    words = as_words(shares, "shares")
    if index not in ROLES:
        raise InvalidValueError(f"a party's index must be 0, 1 or 2, but got {index!r}")
    if words.shape[:1] != (3,):
        raise InvalidValueError(f"shares must have shape [3, ...], but got {list(words.shape)}")
    return words[[int(index), (int(index) + 1) % 3]]


def three_words(shares: ArrayLike | Sequence[ArrayLike]) -> Shares:
    """`[3, ...]` from the parties' `[3, 2, ...]`, after comparing the two copies of each word."""
    words = as_words(shares, "the three parties' shares")
    if words.shape[:2] != (3, 2):
        raise InvalidValueError(
            f"the three parties' shares must have shape [3, 2, ...], but got {list(words.shape)}"
        )
    for role in ROLES:
        differs = np.asarray(words[role, 1] != words[(role + 1) % 3, 0])
        if differs.any():
            raise InvalidValueError(
                f"the parties {role} and {(role + 1) % 3} must hold the same word of each secret, "
                f"but their shares disagree in {differs.sum()} of {differs.size} elements, first "
                f"at {np.argwhere(differs)[0].tolist()}"
            )
    return words[:, 0]


def reconstruct(
    aby3_shares: ArrayLike | Sequence[ArrayLike], type: DTypeLike = float
) -> NDArray[Any]:
    """The secret, from the three parties' `[2, ...]` in the order of their roles."""
    return np.asarray(three_words(aby3_shares).sum(axis=0) / ONE).astype(type)
