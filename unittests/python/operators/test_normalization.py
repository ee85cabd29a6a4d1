import numpy as np

from op_support.norms import batch_norm, group_norm, instance_norm, layer_norm, lrn
from op_support.suite import FLOATS, WIDE, Suite

suite = Suite(globals())
add, normal, positive = suite.add, suite.normal, suite.positive


def affine(x, channels):
    return {"X": x, "Scale": normal(channels), "Bias": normal(channels)}


def running(x, channels):
    return affine(x, channels) | {"Mean": normal(channels), "Variance": positive(channels)}


def with_special(x):
    x.flat[[0, -1]] = np.nan, np.inf
    return x


for name, shape, channels, attrs in (
    ("", (4, 3, 2, 5), 3, {}),
    ("matrix", (9, 5), 5, {"momentum": 0.5, "epsilon": 0.1}),
    ("rank_3", (4, 3, 5), 3, {}),
    ("rank_5", (2, 3, 2, 3, 2), 3, {}),
    ("channels_last", (4, 2, 5, 3), 3, {"data_layout": "NHWC"}),
    ("is_test", (4, 3, 2, 5), 3, {"is_test": True}),
    ("global_stats", (4, 2, 5, 3), 3, {"use_global_stats": True, "data_layout": "NHWC"}),
    ("trainable_statistics", (6, 3), 3, {"is_test": True, "trainable_statistics": True}),
    ("relu", (4, 3, 2, 5), 3, {"fuse_with_relu": True}),
    ("large", (7, 19, 15, 17), 19, {}),
    ("large_channels_last", (7, 15, 17, 19), 19, {"data_layout": "NHWC"}),
):
    inputs = running(normal(*shape) + 1, channels)
    add("batch_norm", name, inputs, batch_norm, attrs, dtypes=WIDE if name else FLOATS)
add("batch_norm", "special", running(with_special(normal(4, 3, 5)), 3), batch_norm, grad=())
add(
    "batch_norm",
    "momentum_tensor",
    running(normal(6, 3), 3) | {"MomentumTensor": np.array([0.25])},
    batch_norm,
)
inputs = running(normal(4, 3, 5), 3)
add(
    "batch_norm",
    "float32_parameters",
    {slot: array.astype(np.float32) for slot, array in inputs.items()} | {"X": inputs["X"]},
    lambda *inputs: batch_norm(*inputs)["Y"],
    dtypes=("float16",),
    grad=["X", "Scale", "Bias"],
)
add(
    "batch_norm",
    "empty",
    running(normal(0, 3, 2), 3),
    lambda x, scale, bias, mean, variance: {"Y": x, "MeanOut": mean, "VarianceOut": variance},
)

add("layer_norm", "", affine(normal(4, 3, 5), 15), layer_norm, dtypes=FLOATS)
add("layer_norm", "last", affine(normal(4, 3, 5), 5), layer_norm, {"begin_norm_axis": 2})
add("layer_norm", "plain", {"X": normal(4, 7)}, layer_norm, {"epsilon": 0.1})
add("layer_norm", "scale_only", {"X": normal(4, 7), "Scale": normal(7)}, layer_norm)
add("layer_norm", "large", affine(normal(131, 257), 257), layer_norm)
add("layer_norm", "empty", affine(normal(0, 5), 5), layer_norm)
add("layer_norm", "special", affine(with_special(normal(3, 5)), 5), layer_norm, grad=())

for name, shape, channels, attrs in (
    ("", (2, 6, 3, 4), 6, {"groups": 3}),
    ("one_group", (2, 4, 5), 4, {"groups": 1, "epsilon": 0.1}),
    ("channels_last", (2, 3, 4, 6), 6, {"groups": 2, "data_layout": "NHWC"}),
    ("large", (3, 36, 17, 19), 36, {"groups": 4}),
    ("empty", (0, 4, 3), 4, {"groups": 2}),
):
    inputs = affine(normal(*shape), channels)
    add("group_norm", name, inputs, group_norm, attrs, dtypes=WIDE if name else FLOATS)
add("group_norm", "plain", {"X": normal(2, 4, 3, 3)}, group_norm, {"groups": 2})
inputs = affine(with_special(normal(2, 4, 5)), 4)
add("group_norm", "special", inputs, group_norm, {"groups": 2}, grad=())

add("group_norm", "matrix", affine(normal(3, 6), 6), group_norm, {"groups": 2})

add("instance_norm", "", affine(normal(2, 3, 4, 5), 3), instance_norm, dtypes=FLOATS)
add("instance_norm", "plain", {"X": normal(2, 3, 7)}, instance_norm, {"epsilon": 0.1})

# The mean of squares less the squared mean would lose the whole variance here.
for op, inputs, reference, attrs in (
    ("batch_norm", running(normal(8, 4, 4, 4) + 4096, 4), batch_norm, {}),
    ("layer_norm", affine(normal(8, 64) + 4096, 64), layer_norm, {}),
    ("group_norm", affine(normal(2, 4, 6, 6) + 4096, 4), group_norm, {"groups": 2}),
):
    add(op, "far_from_zero", inputs, reference, attrs, atol=5e-3, grad=())

STRONG = {"alpha": 0.3, "k": 1.5, "beta": 0.6}
add("lrn", "", {"X": normal(2, 7, 3, 2)}, lrn, dtypes=FLOATS)
add("lrn", "even", {"X": normal(2, 7, 3, 2)}, lrn, STRONG | {"n": 4})
add("lrn", "few_channels", {"X": normal(2, 2, 3, 2)}, lrn, STRONG)
add("lrn", "channels_last", {"X": normal(2, 3, 2, 7)}, lrn, STRONG | {"data_format": "NHWC"})
add("lrn", "empty", {"X": normal(0, 7, 3, 2)}, lrn)
