import numpy as np

from op_support.activations import ACTIVATIONS, gelu
from op_support.suite import FLOATS, WIDE, Suite
from op_support.windows import channels_back, conv, conv_transpose, deformable_conv, fold, unfold

suite = Suite(globals())
add, normal, positive = suite.add, suite.normal, suite.positive

WINDOWS_2D = {
    "": {},
    "strided": {"strides": [2, 3], "paddings": [1, 2]},
    "dilated": {"dilations": [2, 3], "paddings": [2, 1]},
    "uneven_pads": {"paddings": [1, 0, 0, 2], "strides": [1, 2]},
    "pads_past_kernel": {"paddings": [4, 3]},
    "grouped": {"groups": 2, "paddings": [1, 1]},
    "same": {"padding_algorithm": "SAME", "strides": [2, 2], "dilations": [2, 2]},
    "valid": {"padding_algorithm": "VALID", "paddings": [1, 1]},
    "channels_last": {"data_format": "NHWC", "groups": 2, "strides": [2, 1]},
}
WINDOWS_3D = {
    "": {},
    "strided": {"strides": [2, 1, 3], "paddings": [1, 0, 2], "dilations": [1, 2, 1]},
    "uneven_pads": {"paddings": [1, 0, 0, 2, 1, 1], "groups": 2},
    "channels_last": {"data_format": "NDHWC", "padding_algorithm": "SAME", "strides": [2, 2, 1]},
}

for op, image, kernel, windows in (
    ("conv2d", (7, 6), (3, 2), WINDOWS_2D),
    ("conv3d", (4, 5, 6), (2, 3, 2), WINDOWS_3D),
):
    for name, attrs in windows.items():
        x = channels_back(normal(2, 4, *image), attrs.get("data_format", "NCHW"))
        groups, dtypes = attrs.get("groups", 1), WIDE if name else FLOATS
        inputs = {"Input": x, "Filter": normal(6, 4 // groups, *kernel)}
        add(op, name, inputs, conv, attrs, dtypes=dtypes)
        if name != "pads_past_kernel":
            inputs = {"Input": x, "Filter": normal(4, 6 // groups, *kernel)}
            add(f"{op}_transpose", name, inputs, conv_transpose, attrs, dtypes=dtypes)

for op, reference in (("conv2d", conv), ("conv2d_transpose", conv_transpose)):
    weights = normal(3, 3, 3, 3)
    add(op, "bias", {"Input": normal(2, 3, 5, 5), "Filter": weights, "Bias": normal(3)}, reference)
    add(op, "empty", {"Input": normal(0, 3, 5, 5), "Filter": weights}, reference)
    add(op, "pointwise", {"Input": normal(2, 3, 5, 4), "Filter": normal(3, 3, 1, 1)}, reference)
    large = {"Input": normal(5, 17, 19, 21), "Filter": normal(17, 17, 3, 3)}
    add(op, "large", large, reference, {"paddings": [1, 1]})
    x = normal(2, 3, 7, 7)
    x[0, 1, 1, 1], x[1, 0, 5, 5] = np.nan, np.inf
    add(op, "special", {"Input": x, "Filter": weights}, reference, grad=())

for multiplier in (1, 2):
    attrs = {"groups": 3, "strides": [2, 1], "paddings": [1, 1]}
    inputs = {"Input": normal(2, 3, 6, 5), "Filter": normal(3 * multiplier, 1, 3, 3)}
    add("depthwise_conv2d", f"times_{multiplier}", inputs, conv, attrs)
    inputs = {"Input": normal(2, 3, 6, 5), "Filter": normal(3, multiplier, 3, 3)}
    add("depthwise_conv2d_transpose", f"times_{multiplier}", inputs, conv_transpose, attrs)
add(
    "depthwise_conv2d",
    "relu_before",
    {"Input": normal(2, 3, 5, 5), "Filter": normal(3, 1, 3, 3)},
    lambda x, weights: conv(np.maximum(x, 0), weights, groups=3),
    {"groups": 3, "fuse_relu_before_depthwise_conv": True},
)

for name, attrs in {
    "output_size": {"strides": [2, 3], "paddings": [1, 0], "output_size": [8, 11]},
    "output_padding": {"strides": [3, 2], "paddings": [1, 1], "output_padding": [2, 1]},
    "output_padding_by_dilation": {"dilations": [3, 2], "output_padding": [2, 1]},
}.items():
    inputs = {"Input": normal(2, 3, 4, 3), "Filter": normal(3, 2, 3, 3)}
    add("conv2d_transpose", name, inputs, conv_transpose, attrs)

for activation, function in {
    "relu": ACTIVATIONS["relu"],
    "relu6": lambda y: np.clip(y, 0, 0.5),
    "leaky_relu": lambda y: ACTIVATIONS["leaky_relu"](y, 0.5),
    "swish": lambda y: ACTIVATIONS["swish"](y, 0.5),
    "hard_sigmoid": lambda y: np.clip(0.5 * y + 0.25, 0, 1),
    "gelu_tanh": lambda y: gelu(y, approximate=True),
}.items():
    add(
        "conv2d",
        f"residual_{activation}",
        {
            "Input": normal(2, 2, 4, 4),
            "Filter": normal(3, 2, 2, 2) / 2,
            "Bias": normal(3),
            "ResidualData": normal(2, 3, 3, 3),
        },
        lambda x, weights, bias, residual, f=function: f(conv(x, weights, bias) + residual),
        {
            "fuse_activation": activation,
            "fuse_alpha": 0.5,
            "fuse_beta": 0.25,
            "fuse_residual_connection": True,
        },
    )

for name, attrs in {
    "": {},
    "window": {"strides": [2, 1], "paddings": [1, 2], "dilations": [1, 2]},
    "grouped": {"groups": 2, "deformable_groups": 4},
}.items():
    x, weights = normal(2, 4, 5, 6), normal(6, 4 // attrs.get("groups", 1), 3, 2)
    positions = conv(x, weights, **attrs).shape[2:]
    samples = 6 * attrs.get("deformable_groups", 1)
    inputs = {
        "Input": x,
        "Offset": 2 * normal(2, 2 * samples, *positions),
        "Mask": positive(2, samples, *positions),
        "Filter": weights,
    }
    add("deformable_conv", name, inputs, deformable_conv, attrs, dtypes=WIDE if name else FLOATS)
    add(
        "deformable_conv_v1",
        name,
        {slot: value for slot, value in inputs.items() if slot != "Mask"},
        lambda x, offset, weights, **attrs: deformable_conv(
            x, offset, np.ones_like(offset[:, ::2]), weights, **attrs
        ),
        attrs,
        twice=False,
    )
inputs = {
    "Input": normal(1, 1, 3000, 1),
    "Offset": normal(1, 2, 3000, 1) / 4,
    "Mask": positive(1, 1, 3000, 1),
    "Filter": positive(1, 1, 1, 1),
}
add("deformable_conv", "far_rows", inputs, deformable_conv, grad=())

for name, (strides, paddings, dilations) in {
    "": ([1, 1], [0, 0, 0, 0], [1, 1]),
    "window": ([2, 3], [1, 2, 0, 1], [2, 1]),
}.items():
    attrs = {
        "kernel_sizes": [3, 2],
        "strides": strides,
        "paddings": paddings,
        "dilations": dilations,
    }
    x = normal(2, 3, 6, 7)
    add("unfold", name, {"X": x}, unfold, attrs, dtypes=FLOATS)
    columns = {"X": normal(*unfold(x, **attrs).shape)}
    add("fold", name, columns, fold, attrs | {"output_sizes": [6, 7]}, dtypes=FLOATS)
