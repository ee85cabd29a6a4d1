"""The ONNX nodes for each primitive."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from oarlock._graph.tensor import BOOL
from oarlock.errors import UnimplementedError
from oarlock.onnx._export.graph import StepWriter, is_fixed
from oarlock.onnx._export.probes import ADVICE, Varying
from oarlock.onnx._namesakes import NAMESAKES

Writer = Callable[[StepWriter], str]

WRITERS: dict[str, Writer] = {}


def _writes(*op_types: str) -> Callable[[Writer], Writer]:
    def add(writer: Writer) -> Writer:
        WRITERS.update(dict.fromkeys(op_types, writer))
        return writer

    return add


def _same(ours: str, theirs: str, **attrs: str) -> None:
    """`attrs` has our name for each of ONNX's."""
    WRITERS[ours] = lambda s: s.node(theirs, *s.inputs, **{a: s[b] for a, b in attrs.items()})


for _name in NAMESAKES:
    _same(_name.lower(), _name)
for _name in ("Add", "Div", "Equal", "Less", "Max", "Min", "Mul", "Pow", "Sub", "MatMul"):
    _same(f"prim.{_name.lower()}", _name)
_same("prim.less_equal", "LessOrEqual")
_same("prim.rint", "Round")
_same("prim.concat", "Concat", axis="axis")
_same("prim.gather", "Gather", axis="axis")
_same("prim.take_along_axis", "GatherElements", axis="axis")
_same("prim.transpose", "Transpose", perm="axes")
_same("prim.layer_norm", "LayerNormalization", epsilon="epsilon")
_same("prim.dequantize", "DequantizeLinear", axis="axis")
_same("softmax", "Softmax", axis="axis")
_same("log_softmax", "LogSoftmax", axis="axis")
_same("leaky_relu", "LeakyRelu", alpha="alpha")
_same("elu", "Elu", alpha="alpha")
_same("celu", "Celu", alpha="alpha")
_same("hard_sigmoid", "HardSigmoid", alpha="slope", beta="offset")
_same("hard_shrink", "Shrink", lambd="threshold")
_same("softshrink", "Shrink", lambd="lambda", bias="lambda")


def _with(s: StepWriter, op_type: str, x: str, number: float) -> str:
    return s.node(op_type, x, s.number(number))


def _whole_part(s: StepWriter, x: str) -> str:
    return s.node("Mul", s.node("Sign", x), s.node("Floor", s.node("Abs", x)))


def _gelu(s: StepWriter, x: str) -> str:
    if s["approximate"]:
        cubic = s.node("Add", x, _with(s, "Mul", _with(s, "Pow", x, 3), 0.044715))
        curve = s.node("Tanh", _with(s, "Mul", cubic, math.sqrt(2 / math.pi)))
    else:
        curve = s.node("Erf", _with(s, "Div", x, math.sqrt(2)))
    return _with(s, "Mul", s.node("Mul", x, _with(s, "Add", curve, 1)), 0.5)


def _hard_swish(s: StepWriter, x: str) -> str:
    gate = s.node("Clip", _with(s, "Add", x, s["offset"]), s.number(0), s.number(s["threshold"]))
    return _with(s, "Div", s.node("Mul", x, gate), s["scale"])


def _softplus(s: StepWriter, x: str) -> str:
    scaled = _with(s, "Mul", x, s["beta"])
    smooth = _with(s, "Div", s.node("Softplus", scaled), s["beta"])
    return s.node("Where", _with(s, "Greater", scaled, s["threshold"]), x, smooth)


def _round(s: StepWriter, x: str) -> str:
    whole = _whole_part(s, x)
    return s.node("Add", whole, _whole_part(s, _with(s, "Mul", s.node("Sub", x, whole), 2)))


_FORMULAS: dict[str, Callable[[StepWriter, str], str]] = {
    "expm1": lambda s, x: _with(s, "Sub", s.node("Exp", x), 1),
    "gelu": _gelu,
    "hard_swish": _hard_swish,
    "log10": lambda s, x: _with(s, "Div", s.node("Log", x), math.log(10)),
    "log1p": lambda s, x: s.node("Log", _with(s, "Add", x, 1)),
    "log2": lambda s, x: _with(s, "Div", s.node("Log", x), math.log(2)),
    "prim.cast": lambda s, x: s.graph.cast(x, s.dtype),
    "prim.softplus": _softplus,
    "relu6": lambda s, x: s.node("Clip", x, s.number(0), s.number(s["threshold"])),
    "round": _round,
    "rsqrt": lambda s, x: s.node("Reciprocal", s.node("Sqrt", x)),
    "stanh": lambda s, x: _with(
        s, "Mul", s.node("Tanh", _with(s, "Mul", x, s["scale_a"])), s["scale_b"]
    ),
    "swish": lambda s, x: s.node("Mul", x, s.node("Sigmoid", _with(s, "Mul", x, s["beta"]))),
    "trunc": _whole_part,
}


@_writes(*_FORMULAS)
def _formula(s: StepWriter) -> str:
    return _FORMULAS[s.step.type](s, s.inputs[0])


@_writes("prim.bitwise_and", "prim.bitwise_or", "prim.bitwise_xor")
def _bitwise(s: StepWriter) -> str:
    name = s.step.type.rpartition("_")[2].title()
    return s.node(name if s.dtype == BOOL else f"Bitwise{name}", *s.inputs)


@_writes("prim.floordiv", "prim.mod")
def _floor_division(s: StepWriter) -> str:
    x, y = s.inputs
    if s.dtype.kind in "iu":
        rest = s.node("Mod", x, y)
        return rest if s.step.type == "prim.mod" else s.node("Div", s.node("Sub", x, rest), y)
    whole = s.node("Floor", s.node("Div", x, y))
    return s.node("Sub", x, s.node("Mul", whole, y)) if s.step.type == "prim.mod" else whole


@_writes("prim.where")
def _where(s: StepWriter) -> str:
    chosen, other, condition = s.inputs
    if s.dtype != BOOL:
        return s.node("Where", condition, chosen, other)
    return s.node(
        "Or", s.node("And", condition, chosen), s.node("And", s.node("Not", condition), other)
    )


@_writes(*(f"prim.reduce_{kind}" for kind in ("sum", "prod", "max", "min")))
def _reduce(s: StepWriter) -> str:
    op_type = f"Reduce{s.step.type.rpartition('_')[2].title()}"
    return s.node(op_type, s.inputs[0], s.integers(s["axes"]), noop_with_empty_axes=1)


@_writes("prim.scan")
def _scan(s: StepWriter) -> str:
    if s["mode"] != "sum":
        raise UnimplementedError("only a running sum has a counterpart")
    return s.node("CumSum", s.inputs[0], s.integers(s["axis"]), reverse=int(s["reverse"]))


@_writes("prim.arg_top_k")
def _top(s: StepWriter) -> str:
    k = s.graph.numbers([s.varying("k")])
    return s.node("TopK", s.inputs[0], k, axis=s["axis"], largest=int(s["largest"]), output=1)


def _reshaped(s: StepWriter, x: str) -> str:
    shape = list(s.shape)
    free = [axis for axis, size in enumerate(shape) if not is_fixed(size)]
    if x in s.graph.arrays and not free:
        return s.graph.constant(s.graph.arrays[x].reshape([size[0] for size in shape]))
    if len(free) == 1 and all(size[0] for size in shape):
        shape[free[0]] = (-1,)
    return s.node(
        "Reshape", x, s.graph.numbers(shape), allowzero=int(any(size[0] == 0 for size in shape))
    )


WRITERS["prim.reshape"] = lambda s: _reshaped(s, s.inputs[0])
WRITERS["prim.broadcast"] = lambda s: s.node("Expand", s.inputs[0], s.graph.numbers(s.shape))


@_writes("prim.constant")
def _constant(s: StepWriter) -> str:
    return _reshaped(s, s.graph.numbers(s.listed("ints") or s.listed("floats"), s.dtype))


@_writes("prim.iota")
def _iota(s: StepWriter) -> str:
    return s.node(
        "Range", s.integers(0), s.node("Squeeze", s.graph.numbers(s.shape)), s.integers(1)
    )


def _combined(combine: Callable[..., int], *lists: list[Varying]) -> list[Varying]:
    return [tuple(map(combine, *numbers)) for numbers in zip(*lists)]


@_writes("prim.slice")
def _slice(s: StepWriter) -> str:
    starts = s.listed("starts")
    steps = s.listed("steps") or [(1,) * len(each) for each in starts]
    # -1 would count from the end.
    ends = _combined(
        lambda a, n, d: a + n * d if a + n * d >= 0 else -(2**62), starts, s.shape, steps
    )
    axes = s.integers(range(len(starts)))
    return s.node(
        "Slice",
        s.inputs[0],
        s.graph.numbers(starts),
        s.graph.numbers(ends),
        axes,
        s.graph.numbers(steps),
    )


@_writes("prim.pad")
def _pad(s: StepWriter) -> str:
    if set(s["steps"]) - {1}:
        raise UnimplementedError("padding between elements has no counterpart")
    after = _combined(
        lambda size, start, own: size - start - own, s.shape, s.listed("starts"), s.input_shape()
    )
    return s.node("Pad", s.inputs[0], s.graph.numbers(s.listed("starts") + after))


@_writes("prim.add_along_axis")
def _add_along(s: StepWriter) -> str:
    zeros = s.node("Expand", s.number(0), s.graph.numbers(s.shape))
    return s.node(
        "ScatterElements", zeros, s.inputs[1], s.inputs[0], axis=s["axis"], reduction="add"
    )


@_writes("prim.conv")
def _convolution(s: StepWriter) -> str:
    return s.node(
        "Conv",
        *s.inputs,
        strides=s["strides"],
        dilations=s["dilations"],
        pads=s["pads"],
        group=s["groups"],
    )


@_writes("prim.conv_transpose")
def _transposed_convolution(s: StepWriter) -> str:
    pads, spare = s["pads"], []
    for axis, (kernel, stride, dilation) in enumerate(
        zip(s["kernel"], s["strides"], s["dilations"])
    ):
        rest = (kernel - 1) * dilation + 1 - stride - sum(pads[axis :: len(pads) // 2])
        spare.append(
            tuple(
                out - size * stride - rest
                for out, size in zip(s.shape[2 + axis], s.input_shape()[2 + axis])
            )
        )
    if not all(map(is_fixed, spare)):
        raise UnimplementedError(f"its output size does not follow its input's. {ADVICE}")
    extra = [each[0] for each in spare]
    return s.node(
        "ConvTranspose",
        *s.inputs,
        strides=s["strides"],
        dilations=s["dilations"],
        pads=pads,
        group=s["groups"],
        output_padding=extra,
    )


@_writes("prim.pool")
def _pool(s: StepWriter) -> str:
    kind = "Max" if s["mode"] == "max" else "Average"
    is_whole = s["adaptive"] or (s.listed("kernel") == s.listed("image") and not any(s["pads"]))
    if is_whole and all(set(size) == {1} for size in s.shape[2:]):
        return s.node(f"Global{kind}Pool", s.inputs[0])
    if s["adaptive"]:
        kernel, rests = zip(*map(divmod, s["image"], s["output"]))
        if any(rests):
            raise UnimplementedError("adaptive pooling into uneven windows has no counterpart")
        return s.node(f"{kind}Pool", s.inputs[0], kernel_shape=kernel, strides=kernel)
    pads = np.reshape(s["pads"], (2, -1))
    image, output = np.array(s.varying("image")), np.array(s.varying("output"))
    exact = (image + pads.sum(0) - s["kernel"]) / s["strides"] + 1
    rounds_up = (output != np.floor(exact)).any()
    if rounds_up and ((output - 1) * s["strides"] >= image + pads[0]).any():
        raise UnimplementedError("a window that lies wholly behind the image has no counterpart")
    counts = {"count_include_pad": 1} if s["mode"] == "mean_with_pads" else {}
    return s.node(
        f"{kind}Pool",
        s.inputs[0],
        kernel_shape=s["kernel"],
        strides=s["strides"],
        pads=s["pads"],
        ceil_mode=int(rounds_up),
        **counts,
    )


@_writes("prim.batch_norm")
def _batch_norm(s: StepWriter) -> str:
    if not s.step.inputs["GivenMean"]:
        raise UnimplementedError("it normalizes by each batch's own statistics")
    return s.node("BatchNormalization", *s.inputs, epsilon=s["epsilon"])


@_writes("prim.quantize")
def _quantize(s: StepWriter) -> str:
    zero = s.inputs[2:] or [s.node("Expand", s.number(0), s.graph.numbers(s.input_shape("Scale")))]
    return s.node("QuantizeLinear", *s.inputs[:2], *zero, axis=s["axis"])
