"""The nodes that are made as objects, and the ways to round."""

import enum

from oarlock.ngraph.impl._node import Constant, Parameter

__all__ = ["Constant", "Parameter", "Quantize"]


class _RoundMode(enum.IntEnum):
    ROUND_NEAREST_TOWARD_INFINITY = 0
    ROUND_NEAREST_TOWARD_ZERO = 1
    ROUND_NEAREST_UPWARD = 2
    ROUND_NEAREST_DOWNWARD = 3
    ROUND_NEAREST_TOWARD_EVEN = 4
    ROUND_TOWARD_INFINITY = 5
    ROUND_TOWARD_ZERO = 6
    ROUND_UP = 7
    ROUND_DOWN = 8


class Quantize:
    """Has `RoundMode`, and each of its members."""

    RoundMode = _RoundMode


for _mode in _RoundMode:
    setattr(Quantize, _mode.name, _mode)
