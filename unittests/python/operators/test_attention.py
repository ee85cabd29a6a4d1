import numpy as np

from op_support.suite import FLOATS, Suite

suite = Suite(globals())


def attention(q, k, v, scale):
    weights = np.exp(scale * np.einsum("bhqd,bhkd->bhqk", q, k))
    return np.einsum("bhqk,bhkd->bhqd", weights / weights.sum(-1, keepdims=True), v)


for name, width in {"narrow": 3, "of_eight": 8}.items():
    shapes = {"Q": (4, width), "K": (5, width), "V": (5, 2 * width)}
    inputs = {slot: suite.normal(2, 2, *shape) for slot, shape in shapes.items()}
    suite.add("prim.attention", name, inputs, attention, {"scale": 0.5}, dtypes=FLOATS, atol=4e-3)
