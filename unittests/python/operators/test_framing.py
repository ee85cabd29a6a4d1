import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from op_support.arguments import refusals
from op_support.suite import WIDE, Suite

suite = Suite(globals())
add, normal, whole = suite.add, suite.normal, suite.whole


def framed(x, frame_length, hop_length, axis):
    if axis == 0:
        return framed(x.T, frame_length, hop_length, -1).T
    return sliding_window_view(x, frame_length, -1)[..., ::hop_length, :].swapaxes(-1, -2)


def overlapped(x, hop_length, axis):
    if axis == 0:
        return overlapped(x.T, hop_length, -1).T
    last = x.shape[-1] - 1
    outer = [(0, 0)] * (x.ndim - 2)
    margins = [(i * hop_length, (last - i) * hop_length) for i in range(last + 1)]
    return sum(np.pad(x[..., i], [*outer, margin]) for i, margin in enumerate(margins))


for axis in (0, -1):
    for hop in (2, 5):
        name, attrs = f"{axis}_{hop}", {"hop_length": hop, "axis": axis}
        add("frame", name, {"X": normal(9, 11)}, framed, attrs | {"frame_length": 4})
        x = {"X": whole(0, 9, 2, 4, 3)}
        add("overlap_add", name, x, overlapped, attrs, dtypes=(*WIDE, "int32", "complex64"))

test_bad_input = refusals(
    ("frame", "at most 3", {"X": normal(3), "frame_length": 4, "hop_length": 1}),
    ("frame", "hop_length must be 1", {"X": normal(3), "frame_length": 2, "hop_length": 0}),
    ("overlap_add", "axis must be 0 or -1", {"X": normal(3, 2), "hop_length": 1, "axis": 1}),
)
