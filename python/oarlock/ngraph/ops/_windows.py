"""Where a window goes over an image."""

from __future__ import annotations

from typing import Any, NamedTuple

from oarlock._graph.tensor import Tensor
from oarlock.errors import InvalidValueError
from oarlock.ngraph.ops._arguments import choice, wholes

_PAD_TYPES = ("explicit", "same_lower", "same_upper", "valid")


def pad_type(given: Any) -> str:
    """Of a name or its number."""
    if isinstance(given, int) and 0 <= given < len(_PAD_TYPES):
        return _PAD_TYPES[given]
    name = choice(given or "explicit", "auto_pad", *_PAD_TYPES, "notset", "auto")
    return {"notset": "explicit", "auto": "same_upper"}.get(name, name)


class Window(NamedTuple):
    """As the caller gave it: None or [] stands for ones, or for no pads."""

    strides: Any = None
    before: Any = None
    after: Any = None
    dilations: Any = None
    auto_pad: Any = None

    def checked(self, x: Tensor) -> Window:
        if (rank := x.rank - 2) < 1:
            raise InvalidValueError(f"expected [batch, channels, image...], but got {x}")
        kind = pad_type(self.auto_pad)
        pads = (self.before, self.after) if kind == "explicit" else (None, None)
        before, after = (wholes(each or None, "the pads", rank) for each in pads)
        strides, dilations = (
            wholes(each or None, "strides and dilations", rank, 1)
            for each in (self.strides, self.dilations)
        )
        return Window(strides, before, after, dilations, kind)

    def over(self, x: Tensor, kernel: list[int]) -> Window:
        """With the pads that `auto_pad` asks for."""
        window = self.checked(x)
        if window.auto_pad.startswith("same"):
            for i, (size, stride, dilation) in enumerate(
                zip(kernel, window.strides, window.dilations)
            ):
                both = max((size - 1) * dilation - (x.fixed(2 + i) - 1) % stride, 0)
                window.before[i] = (both + (window.auto_pad == "same_lower")) // 2
                window.after[i] = both - window.before[i]
        return window
