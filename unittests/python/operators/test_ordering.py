import numpy as np

from op_support.arguments import ints, refusals
from op_support.suite import AS_GIVEN, FLOATS, LARGE, SIGNED, SPECIAL, Suite

suite = Suite(globals())
add, normal, whole, distinct = suite.add, suite.normal, suite.whole, suite.distinct
REALS = (*FLOATS, *SIGNED, "uint8")

for op_type, find in (("arg_max", np.argmax), ("arg_min", np.argmin)):
    for name, x, attrs, options in (
        ("ties", whole(0, 3, 3, 7, 2), {"axis": 1}, {"dtypes": REALS}),
        ("kept", normal(*LARGE), {"axis": 0, "keepdims": True}, {}),
        ("nan", np.stack([SPECIAL[::-1], np.roll(SPECIAL, 2)]), {"axis": -1}, {}),
    ):
        add(op_type, name, {"X": x}, lambda x, f=find, **attrs: f(x, **attrs), attrs, **options)
    flat = {"axis": 0, "flatten": True, "dtype": 2}
    add(op_type, "flat", {"X": normal(3, 4)}, lambda x, f=find: np.int32([f(x)]), flat)


def in_order(x, axis=-1, descending=False):
    order = np.argsort(-x if descending else x, axis, kind="stable")
    return {"Out": np.take_along_axis(x, order, axis), "Indices": order}


add("argsort", "", {"X": distinct(3, 5, 2)}, in_order, {"axis": 1})
add("argsort", "ties", {"X": whole(0, 4, 2, 40)}, in_order, {"descending": True}, grad=[])
add("argsort", "special", {"X": SPECIAL}, in_order, grad=[])
add("argsort", "large", {"X": normal(*LARGE)}, in_order, {"axis": 0}, grad=[])
add("argsort", "empty", {"X": normal(2, 0)}, in_order)


def kth(x, k, axis, keepdim):
    return {
        slot: y.take([k - 1] if keepdim else k - 1, axis) for slot, y in in_order(x, axis).items()
    }


add("kthvalue", "", {"X": distinct(3, 9)}, kth, {"k": 2, "axis": -1, "keepdim": False})
add("kthvalue", "kept", {"X": distinct(4, 3)}, kth, {"k": 4, "axis": 0, "keepdim": True})


def modes(x):
    places = []
    for line in x.T:
        values, counts = np.unique(line, return_counts=True)
        places.append(np.flatnonzero(line == values[counts.argmax()])[-1])
    return {"Out": x[places, range(len(places))], "Indices": ints(*places)}


add("mode", "", {"X": distinct(5, 3)}, modes, {"axis": 0})
add("mode", "ties", {"X": whole(0, 4, 9, 20)}, modes, {"axis": 0}, dtypes=REALS, grad=[])

for side in ("left", "right"):
    attrs = {"right": side == "right"}
    add(
        "searchsorted",
        side,
        {"SortedSequence": np.sort(SPECIAL), "Values": np.stack([SPECIAL, SPECIAL + 1])},
        lambda line, values, side=side: line.searchsorted(values, side),
        attrs,
    )
    add(
        "searchsorted",
        f"{side}_lines",
        {"SortedSequence": np.sort(suite.indices(6, 3, 8)), "Values": whole(-2, 14, 3, 5) / 2},
        lambda *both, side=side: np.int32([a.searchsorted(b, side) for a, b in zip(*both)]),
        attrs | {"out_int32": True},
    )


def counted(x, bins, **bounds):
    return np.histogram(x[np.isfinite(x)], bins, tuple(bounds.values()) or None)[0]


def add_histogram(name, x, attrs, **options):
    add("histogram", name, {"X": x}, lambda x, **attrs: counted(x, **attrs), attrs, **options)


add_histogram("", whole(0, 12, 5, 20), {"bins": 4, "min": 1, "max": 9}, dtypes=REALS)
add_histogram("own_range", normal(*LARGE), {"bins": 7})
add_histogram("special", SPECIAL, {"bins": 4})
add_histogram("constant", np.ones(3), {"bins": 3})
add_histogram("empty", normal(0), {"bins": 2})

BINS = {"X": ints(4, 0, 4, 2)}
add("bincount", "", BINS, np.bincount, dtypes=AS_GIVEN)
add("bincount", "empty", {"X": ints()}, lambda _: ints(0, 0), {"minlength": 2}, dtypes=AS_GIVEN)
add("bincount", "weights", BINS | {"Weights": normal(4)}, np.bincount)

test_bad_input = refusals(
    ("arg_max", "must have an element", {"X": normal(2, 0), "axis": 1}),
    ("argsort", "axis must be in", {"X": normal(2), "axis": 1}),
    ("kthvalue", "at most 2", {"X": normal(2), "k": 3}),
    ("searchsorted", "must have shape", {"SortedSequence": normal(2, 3), "Values": normal(3, 3)}),
    ("histogram", "max must be 2 or more", {"X": normal(2), "min": 2, "max": 1}),
    ("bincount", "must not be negative", {"X": ints(-1)}),
)
