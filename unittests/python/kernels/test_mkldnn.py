"""Each oneDNN kernel in float32, with an assertion that it is the one that ran."""

from pathlib import Path

import numpy as np

from oarlock import registry
from op_support import norms
from op_support.activations import (
    ACTIVATIONS,
    NEED_POSITIVE,
    OTHER_ATTRIBUTES,
    log_softmax,
    softmax,
)
from op_support.suite import Suite, classes_in, primitive_of
from op_support.windows import channels_back, conv, conv_transpose, pool

suite = Suite(globals())
normal, positive = suite.normal, suite.positive


def add(op, name, inputs, reference, attrs, forward, backward=None, atol=0):
    suite.add(
        op,
        name,
        inputs,
        reference,
        attrs,
        dtypes=["float32"],
        atol=atol,
        mkldnn_forward=[forward],
        mkldnn_backward=[f"{forward}_grad"] if backward is None else backward,
    )


def has_own_mkldnn_kernel(op):
    return any(k.place == "mkldnn" and primitive_of(k) == op for k in registry.kernels(op))


for name, image, attrs in (
    ("", (9, 8), {}),
    ("strided", (9, 8), {"strides": [2, 3], "paddings": [1, 0, 2, 1]}),
    ("dilated", (9, 8), {"dilations": [2, 1], "paddings": [1, 1]}),
    ("grouped", (9, 8), {"groups": 2}),
    ("depthwise", (9, 8), {"groups": 20, "paddings": [1, 1]}),
    ("channels_last", (9, 8), {"data_format": "NHWC"}),
    ("", (4, 5, 4), {"paddings": [1, 0, 1]}),
):
    op = f"conv{len(image)}d"
    x = channels_back(normal(3, 20, *image), attrs.get("data_format", "NCHW"))
    weights = normal(20, 20 // attrs.get("groups", 1), *[3] * len(image))
    inputs = {"Input": x, "Filter": weights, "Bias": normal(20)}
    add(op, name, inputs, conv, attrs, "prim.conv", ["prim.conv_transpose", "prim.conv_filter"])
    gradients = ["prim.conv", "prim.conv_filter"]
    add(f"{op}_transpose", name, inputs, conv_transpose, attrs, "prim.conv_transpose", gradients)

for name, x, y in (
    ("", (37, 41), (41, 19)),
    ("batched", (3, 17, 19), (3, 19, 5)),
    ("broadcast", (2, 1, 17, 19), (3, 19, 5)),
):
    inputs = {"X": normal(*x), "Y": normal(*y)}
    add("matmul_v2", name, inputs, lambda x, y: x @ y, {}, "prim.matmul", ["prim.matmul"])
inputs, attrs = {"X": normal(41, 37), "Y": normal(19, 41)}, {"trans_x": True, "trans_y": True}
add(
    "matmul_v2", "transposed", inputs, lambda x, y: x.T @ y.T, attrs, "prim.matmul", ["prim.matmul"]
)

for kind in ("max", "avg"):
    for name, shape, attrs in (
        ("", (3, 20, 8, 8), {"ksize": [2, 2], "strides": [2, 2]}),
        ("padded", (3, 20, 9, 8), {"ksize": [3, 3], "strides": [2, 1], "paddings": [1, 1]}),
        ("counted", (3, 20, 9, 8), {"ksize": [3, 3], "paddings": [1, 1], "exclusive": False}),
        ("ceil", (3, 20, 9, 8), {"ksize": [2, 3], "strides": [2, 2], "ceil_mode": True}),
        ("global", (3, 20, 5, 4), {"ksize": [1, 1], "global_pooling": True}),
        ("channels_last", (3, 9, 8, 20), {"ksize": [3, 2], "data_format": "NHWC"}),
        ("", (2, 20, 4, 5, 4), {"ksize": [2, 3, 2]}),
    ):
        op, attrs = f"pool{len(shape) - 2}d", attrs | {"pooling_type": kind}
        add(op, f"{kind}_{name}", {"X": normal(*shape)}, pool, attrs, "prim.pool")

AFFINE = {"Scale": normal(20), "Bias": normal(20)}
RUNNING = AFFINE | {"Mean": normal(20), "Variance": positive(20)}
for name, shape, attrs in (
    ("", (3, 20, 5, 4), {}),
    ("matrix", (33, 20), {}),
    ("channels_last", (3, 5, 4, 20), {"data_layout": "NHWC"}),
):
    x = {"X": normal(*shape) + 1}
    add("batch_norm", name, x | RUNNING, norms.batch_norm, attrs, "prim.batch_norm")
    frozen = attrs | {"use_global_stats": True}
    add("batch_norm", f"{name}_frozen", x | RUNNING, norms.batch_norm, frozen, "prim.batch_norm")
    if len(shape) > 2:
        grouped = attrs | {"groups": 4}
        add("group_norm", name, x | AFFINE, norms.group_norm, grouped, "prim.group_norm")
add("layer_norm", "", {"X": normal(33, 20)} | AFFINE, norms.layer_norm, {}, "prim.layer_norm")

# oneDNN's logarithm is only absolutely accurate near 1.
for op, reference, atol in (("softmax", softmax, 0), ("log_softmax", log_softmax, 5e-6)):
    for axis in range(3):
        add(op, f"axis_{axis}", {"X": normal(3, 20, 19)}, reference, {"axis": axis}, op, atol=atol)

for op in filter(has_own_mkldnn_kernel, ACTIVATIONS):
    x = {"X": positive(3, 20, 19) if op in NEED_POSITIVE else 3 * normal(3, 20, 19)}
    add(op, "", x, ACTIVATIONS[op], {}, op)
    if op in OTHER_ATTRIBUTES:
        # oneDNN's hard_swish has one number for both.
        same = {"threshold": 5.0, "scale": 5.0} if op == "hard_swish" else {}
        add(op, "attributes", x, ACTIVATIONS[op], OTHER_ATTRIBUTES[op] | same, op)

for name in ("add", "sub", "mul", "div", "max", "min"):
    long = {
        "sub": "subtract",
        "mul": "multiply",
        "div": "divide",
        "max": "maximum",
        "min": "minimum",
    }
    inputs = {"X": normal(3, 20, 19), "Y": positive(20, 1)}
    add(
        f"elementwise_{name}", "", inputs, getattr(np, long.get(name, name)), {}, f"prim.{name}", []
    )
for name in ("sum", "max", "min"):
    x, reference = {"X": normal(3, 20, 19)}, lambda x, name=name: getattr(x, name)(1)
    add(f"reduce_{name}", "", x, reference, {"dim": [1]}, f"prim.reduce_{name}", [])

for name, alpha, attrs in (
    ("all", (1,), {}),
    ("channel", (6, 1, 1), {"mode": "channel"}),
    ("channels_last", (5,), {"mode": "channel", "data_format": "NHWC"}),
    ("element", (1, 6, 4, 5), {"mode": "element"}),
):
    inputs = {"X": normal(2, 6, 4, 5), "Alpha": normal(*alpha)}
    add("prelu", name, inputs, lambda x, a: np.where(x > 0, x, a * x), attrs, "prelu", [])

parts = {"X": [("a", normal(3, 4, 5)), ("b", normal(3, 2, 5))]}
add("concat", "", parts, np.hstack, {"axis": 1}, "prim.concat", [])
for op, attr in (("shuffle_channel", "group"), ("channel_shuffle", "groups")):
    add(op, "", {"X": normal(2, 6, 2, 3)}, lambda x: x[:, [0, 3, 1, 4, 2, 5]], {attr: 2}, op, [])


def doubled(x, interp_method):
    for axis in range(2, x.ndim):
        pixels = np.arange(x.shape[axis])
        at = pixels.repeat(2) + np.tile([-0.25, 0.25], len(pixels)) * (interp_method != "nearest")
        x = np.apply_along_axis(lambda line, at=at, xs=pixels: np.interp(at, xs, line), axis, x)
    return x


for method, rank in (("nearest", 2), ("linear", 1), ("bilinear", 2), ("trilinear", 3)):
    for op, scale in ((f"{method}_interp", 2.0), (f"{method}_interp_v2", [2.0])):
        attrs = {"interp_method": method, "scale": scale, "align_corners": False, "align_mode": 0}
        add(op, "", {"X": normal(2, 3, *[3] * rank)}, doubled, attrs, op, [], atol=1e-6)


def test_each_mkldnn_kernel_is_asserted_to_run():
    types = registry.op_types()
    types += [f"{op}_grad" for op in types if registry.schema(op).differentiable]
    registered = set(filter(has_own_mkldnn_kernel, types))
    asserted = {
        primitive
        for case in classes_in(Path(__file__).parent)
        for primitive in (*case.mkldnn_forward, *case.mkldnn_backward)
    }
    assert registered == asserted
