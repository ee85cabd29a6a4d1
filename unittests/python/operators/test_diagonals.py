import numpy as np

from op_support.arguments import refusals
from op_support.suite import EVERY, SPECIAL, Suite

suite = Suite(globals())
add, normal, whole = suite.add, suite.normal, suite.whole


def filled(x, y, offset, dim1, dim2):
    x = x.copy()
    view = x.diagonal(offset, dim1, dim2)
    view.flags.writeable = True
    view[...] = y
    return x


def embedded(x, offset):
    side = x.shape[1] + abs(offset)
    return filled(np.zeros((side, len(x), side)), x, offset, 2, 0)


def on_padding(x, offset):
    return np.where(np.diag(np.ones(len(x)), offset), np.diag(x, offset), 7)


add("diag", "", {"Diagonal": whole(1, 9, 3)}, np.diag, dtypes=EVERY)
add("diag", "special", {"Diagonal": SPECIAL}, np.diag, grad=[])
for offset in (0, 1, -2, 5):
    name, x, attrs = f"at_{offset}", normal(3, 2, 4), {"offset": offset}
    axes, dims = attrs | {"axis1": -1, "axis2": 0}, attrs | {"dim1": -1, "dim2": 0}
    add("diagonal", name, {"Input": x}, lambda x, **axes: x.diagonal(**axes), axes)
    add("trace", name, {"Input": x}, lambda x, **axes: x.trace(**axes), axes)
    add("diag_embed", name, {"Input": normal(2, 3)}, embedded, dims)
    add("diag_v2", name, {"X": normal(3, 4)}, lambda x, offset: np.diag(x, offset), attrs)
    add("diag_v2", f"{name}_vector", {"X": normal(3)}, on_padding, attrs | {"padding_value": 7})
    y = normal(*x.diagonal(offset, -1, 0).shape)
    add("fill_diagonal_tensor", name, {"X": x, "Y": y}, filled, dims)
    for lower, part in ((True, np.tril), (False, np.triu)):
        add(
            "tril_triu",
            f"{name}_{lower}",
            {"X": normal(2, 3, 4)},
            lambda x, diagonal, part=part: part(x, diagonal),
            {"diagonal": offset, "lower": lower},
        )
add("trace", "matrix", {"Input": normal(3, 3)}, lambda x: x.trace().reshape(1))
add("tril_triu", "special", {"X": np.tile(SPECIAL, (3, 1))}, np.tril, {"lower": True}, grad=[])

test_bad_input = refusals(
    ("diagonal", "must differ", {"Input": normal(2, 2), "axis2": -2}),
    ("trace", "rank 2 or more", {"Input": normal(2)}),
    ("diag_embed", "64 bits", {"Input": normal(2), "offset": -(2**63)}),
    ("fill_diagonal_tensor", "2 elements", {"X": normal(2, 2), "Y": normal(3)}),
)
