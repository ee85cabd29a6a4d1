"""What ops mean in each opset, on cases that the node tests lack."""

import itertools

import numpy as np
import onnx
import pytest

import oarlock.onnx
from onnx_support import agreeing, assert_close, ints, normal, one_node, parse

X, IMAGE, MATRIX = normal(2, 3, 4), normal(2, 4, 7, 6), normal(3, 4)
f32 = np.float32
CASES = []


def add(op_type, opsets, fed, stored=(), **attrs):
    """In each of the opsets where the op changed, and in the first."""
    versions = {onnx.defs.get_schema(op_type, opset).since_version for opset in opsets}
    for opset in sorted({max(version, opsets[0]) for version in versions}):
        CASES.append(pytest.param(op_type, opset, fed, stored, attrs, id=f"{op_type}-{opset}"))


def since(first, end=24):
    return range(first, end)


for name, attrs in itertools.product(("Softmax", "LogSoftmax", "Hardmax"), ({}, {"axis": 0})):
    add(name, since(7), [X], **attrs)
for name in ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "LogSumExp", "SumSquare"]:
    moved = 13 if name == "Sum" else 18
    add(f"Reduce{name}", since(7, moved), [X], axes=[0, 2], keepdims=0)
    add(f"Reduce{name}", since(moved), [X], [ints(-1, 0)])
    add(f"Reduce{name}", since(7), [X])
for name, attrs in itertools.product(("ArgMax", "ArgMin"), ({}, {"select_last_index": 1})):
    add(name, since(12), [np.rint(X)], axis=-2, **attrs)
for mode in ("constant", "edge", "reflect"):
    add("Pad", since(7, 11), [X], pads=[0, 2, 1, 0, 1, 3], mode=mode, value=1.5)
    add("Pad", since(11), [X], [ints(0, -1, 2, 0, 1, -1), f32(3)], mode=mode)
add("Pad", since(19), [X], [ints(2, 3), None, ints(-1)], mode="wrap")
add("Clip", since(7, 11), [X], min=-0.5)
add("Clip", since(11), [X], [None, f32(0.25)])
add("Clip", since(12), [ints(-5, 0, 5)], [np.int64(2), np.int64(1)])
add("Slice", since(7, 10), [X], starts=[1, -3], ends=[1000, -1], axes=[0, 2])
add("Slice", since(10), [X], [ints(-1, 9), ints(-(2**63), 0), ints(2, 1), ints(-2, -1)])
add("Slice", since(10), [X], [ints(3), ints(1), ints(2)])
add("Split", since(7, 13), [X], outputs=2, axis=2, split=[1, 3])
add("Split", since(13), [X], [ints(0, 4)], outputs=2, axis=-1)
add("Split", since(18), [IMAGE], outputs=3, axis=2, num_outputs=3)
add("Squeeze", since(7, 13), [normal(1, 3, 1)], axes=[2])
add("Squeeze", since(7), [normal(1, 3, 1)])
add("Unsqueeze", since(7, 13), [X], axes=[4, 0])
add("Reshape", since(7), [X], [ints(0, -1, 2)])
add("Flatten", since(7), [X], axis=3)
add("Tile", since(7), [X], [ints(2, 1, 3)])
add("Expand", since(8), [normal(3, 1)], [ints(2, 1, 0)])
add("TopK", since(7, 10), [np.rint(X)], outputs=2, k=2, axis=1)
add("TopK", since(11), [np.rint(X)], [ints(3)], outputs=2, largest=0)
add("Gather", since(11), [X, ints(-1, 0, 1, -3).reshape(2, 2)], axis=1)
add("GatherND", since(12), [X, ints(-1, 0, 1, 2).reshape(2, 2, 1)], batch_dims=1)
add("GatherElements", since(11), [X, ints(-1, 0, 1, 2).reshape(2, 2, 1)], axis=1)
add("Scatter", since(9, 11), [MATRIX, ints(2, 0).reshape(1, 2), normal(1, 2)])
for reduction in ("add", "mul", "max", "min"):
    add(
        "ScatterND", since(18), [MATRIX, ints(1, -2, 0)[:, None], normal(3, 4)], reduction=reduction
    )
add("OneHot", since(11), [ints(-1, 7, 2)], [np.int64(4), f32([2, 5])], axis=0)
add("CumSum", since(11), [X], [np.int64(-2)], exclusive=1, reverse=1)
add("Trilu", since(14), [X], [np.int64(-1)], upper=0)
add("Div", since(7), [ints(-7, 7, -7, 2**62 + 1), ints(2, -2, -2, 1)])
add("Mod", since(10), [ints(-7, 7, -7, 6), ints(2, -2, -2, -3)])
add("Mod", since(10), [X * 9, MATRIX], fmod=1)
add("Pow", since(12), [X], [np.int64(3)])
add("Max", since(8), [X, MATRIX, normal(4)])
add("PRelu", since(7), [X], [normal(3, 1)])
add("Cast", since(7), [X * 9], to=onnx.TensorProto.INT32)
add(
    "Gemm",
    since(7),
    [MATRIX],
    [normal(9, 3), normal(4, 1)],
    transA=1,
    transB=1,
    alpha=0.5,
    beta=2.0,
)
for left, right in (
    ((4,), (2, 4, 9)),
    ((2, 3, 4), (4,)),
    ((2, 1, 3, 4), (5, 4, 9)),
    ((3, 0), (0, 9)),
):
    add("MatMul", since(13), [normal(*left)], [normal(*right)])
for equation in ("bij,ij", "...ij,kj->k...", "bij,ij->"):
    add("Einsum", since(12), [X, MATRIX], equation=equation)
NORM = [normal(4), normal(4), normal(4), normal(4) ** 2]
add("BatchNormalization", since(7), [IMAGE], NORM, epsilon=0.01)
add("InstanceNormalization", since(7), [IMAGE], NORM[:2])
add("GroupNormalization", since(21), [IMAGE], NORM[:2], num_groups=2)
add("LayerNormalization", since(17), [X], [MATRIX], axis=1, outputs=3)
add("LpNormalization", since(7), [X], axis=1, p=1)
add("LRN", since(7), [IMAGE], size=3, alpha=0.5)
add("DepthToSpace", since(11), [IMAGE], blocksize=2, mode="CRD")
add("Dropout", since(7), [X])
for pads in (
    {"pads": [1, 0, 2, 1]},
    *({"auto_pad": m} for m in ("VALID", "SAME_UPPER", "SAME_LOWER")),
):
    window = {"strides": [2, 1], **pads}
    add("Conv", since(7), [IMAGE], [normal(6, 2, 3, 2), normal(6)], group=2, **window)
    add("ConvTranspose", since(11), [IMAGE], [normal(4, 3, 3, 2), normal(6)], group=2, **window)
    add("MaxPool", since(8), [IMAGE], kernel_shape=[3, 2], outputs=2, **window)
    add("LpPool", since(7), [IMAGE], kernel_shape=[3, 2], p=3, **window)
    for counts in (0, 1):
        add(
            "AveragePool",
            since(7),
            [IMAGE],
            kernel_shape=[3, 2],
            count_include_pad=counts,
            **window,
        )
WINDOW = {"kernel_shape": [3, 2], "strides": [3, 2], "pads": [1, 1, 0, 0], "ceil_mode": 1}
add("MaxPool", since(10), [IMAGE], dilations=[1, 2], **WINDOW)
add("AveragePool", since(19), [IMAGE], dilations=[2, 1], **WINDOW)
add("AveragePool", since(19), [IMAGE], count_include_pad=1, **WINDOW)
add(
    "ConvTranspose",
    since(11),
    [X],
    [normal(3, 2, 3)],
    strides=[3],
    dilations=[2],
    output_padding=[1],
)
for mode in ("nearest", "linear"):
    add("Upsample", since(7, 9), [IMAGE], scales=[1.0, 1.0, 2.0, 1.5], mode=mode)
    add("Upsample", since(9, 10), [IMAGE], [f32([1, 1, 2, 1.5])], mode=mode)
    add("Resize", since(10, 11), [IMAGE], [f32([1, 1, 0.6, 2.5])], mode=mode)
for mode, how in itertools.product(
    ("nearest", "linear", "cubic"),
    ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"),
):
    attrs = {"mode": mode, "coordinate_transformation_mode": how}
    add("Resize", since(13, 14), [IMAGE], [None, None, ints(2, 4, 4, 13)], **attrs)
for (name, gates), direction in itertools.product(
    {"RNN": 1, "GRU": 3, "LSTM": 4}.items(), ("forward", "reverse", "bidirectional")
):
    ways = 1 + (direction == "bidirectional")
    stored = [
        normal(ways, gates * 5, 4),
        normal(ways, gates * 5, 5, scale=0.3),
        normal(ways, gates * 10),
    ]
    stored += [np.int32([6, 2, 4]), normal(ways, 3, 5)]
    attrs = {"hidden_size": 5, "direction": direction, "outputs": 2, "clip": 2.0}
    if name == "GRU":
        attrs["linear_before_reset"] = ways - 1
    if name == "LSTM":
        stored, attrs["outputs"] = [*stored, normal(ways, 3, 5), normal(ways, 15)], 3
    add(name, since(7), [normal(6, 3, 4)], stored, **attrs)
CODES = np.arange(24, dtype=np.uint8).reshape(2, 3, 4) * 11
add("QuantizeLinear", since(10), [X * 99], [f32(0.5), np.int8(-3)])
add("DequantizeLinear", since(13), [CODES], [normal(3), np.uint8([0, 9, 200])])
add("MatMulInteger", since(10), [CODES], [CODES[0].T, np.uint8(7), np.uint8(90)])
add("DynamicQuantizeLinear", since(11), [X], outputs=3)


@pytest.mark.parametrize(("op_type", "opset", "fed", "stored", "attrs"), CASES)
def test_agrees_with_onnxruntime(op_type, opset, fed, stored, attrs):
    for free in (False, True):
        agreeing(one_node(op_type, opset, fed, stored, free=free, **attrs), fed)


ROW = normal(3)
# ONNX Runtime has no opset before 7.
EARLY = [
    ("Add", 1, [X, ROW], {"broadcast": 1, "axis": 1}, X + ROW[:, None]),
    ("Mul", 6, [X, MATRIX], {"broadcast": 1}, X * MATRIX),
    ("Less", 1, [X, ROW], {"broadcast": 1, "axis": 1}, np.less(X, ROW[:, None])),
    ("Relu", 1, [X], {"consumed_inputs": [0]}, np.maximum(X, 0)),
    ("PRelu", 6, [X, ROW], {}, np.where(X > 0, X, X * ROW[:, None])),
    ("Pad", 1, [MATRIX], {"paddings": [0, 1, 2, 0]}, np.pad(MATRIX, [(0, 2), (1, 0)])),
    ("Pad", 2, [MATRIX], {"pads": [-1, 1, 0, -2]}, np.pad(MATRIX[1:, :2], [(0, 0), (1, 0)])),
    ("Reshape", 1, [X], {"shape": [0, -1]}, X.reshape(2, 12)),
    ("Concat", 1, [X, X], {}, np.concatenate([X, X], 1)),
    ("Cast", 1, [X], {"to": "DOUBLE"}, X.astype(np.float64)),
    ("Tile", 1, [MATRIX, np.array(2, f32), np.array(1, f32)], {}, np.tile(MATRIX, (1, 2))),
    ("Upsample", 1, [IMAGE], {"height_scale": 2.0, "width_scale": 1.0}, IMAGE.repeat(2, 2)),
    ("Dropout", 6, [X], {"is_test": 1}, X),
    ("Softmax", 1, [X], {}, np.exp(X) / np.exp(X).sum((1, 2), keepdims=True)),
]


@pytest.mark.parametrize(("op_type", "opset", "fed", "attrs", "expected"), EARLY)
def test_the_earliest_opsets(op_type, opset, fed, attrs, expected):
    assert_close(oarlock.onnx.load(one_node(op_type, opset, fed, **attrs)).run(fed), [expected])


@pytest.mark.parametrize(
    ("mode", "pads"), [("SAME_UPPER", [2, 1, 2, 2]), ("SAME_LOWER", [2, 2, 2, 1])]
)
def test_auto_pad_counts_the_dilation(mode, pads):
    filters, window = [normal(5, 4, 3, 2)], {"dilations": [2, 3], "strides": [2, 1]}
    automatic = oarlock.onnx.load(one_node("Conv", 18, [IMAGE], filters, auto_pad=mode, **window))
    given = agreeing(one_node("Conv", 18, [IMAGE], filters, pads=pads, **window), [IMAGE])
    assert_close(automatic.run([IMAGE]), given.run([IMAGE]))


def test_branches_may_differ_in_size():
    graph = """(float[N] x) => (float[?] y) {
        total = ReduceSum <keepdims = 0> (x)
        positive = Greater (total, zero)
        y = If (positive) <
            then_branch = a () => (float[?] twice) { twice = Concat <axis = 0> (x, x) },
            else_branch = b () => (float[?] minus) { minus = Neg (x) }>
    }"""
    agreeing(parse(graph, zero=f32(0)), [f32([1, 2])], [f32([-1, -2, 0])], [f32([3])])


def test_a_loop_ends_by_count_or_condition_and_its_state_may_grow():
    graph = """(int64 most, float[N] x) => (float[?] last, float[?] totals) {
        last, totals = Loop (most, yes, x) <body = step (int64 i, bool on, float[?] v)
            => (bool more, float[?] next, float total) {
            next = Concat <axis = 0> (v, x)
            total = ReduceSum <keepdims = 0> (next)
            more = Less (total, limit)
        }>
    }"""
    model = parse(graph, yes=True, limit=f32(20))
    agreeing(model, *([np.array(most), f32([1, 2, most % 3])] for most in (2, 50, 1, 0)))


def test_a_scan_takes_any_axis_direction_and_length():
    graph = """(float[2] start, float[2,T] rows) => (float[2] end, float[2,T] sums) {
        end, sums = Scan (start, rows) <num_scan_inputs = 1, scan_input_axes = [1],
            scan_input_directions = [1], scan_output_axes = [-1],
            body = step (float[2] sum, float[2] row) => (float[2] next, float[2] seen) {
                next = Add (sum, row)
                seen = Tanh (next)
            }>
    }"""
    agreeing(parse(graph), *([normal(2), normal(2, length)] for length in (1, 5, 3)))


def test_a_loop_fills_a_sequence():
    graph = """(int64 count, float[N] x) => (float[?,?] y) {
        none = SequenceEmpty ()
        all = Loop (count, yes, none) <body = step (int64 i, bool on, seq(float[N]) so_far)
            => (bool more, seq(float[N]) next) {
            factor = Cast <to = 1> (i)
            scaled = Mul (x, factor)
            next = SequenceInsert (so_far, scaled)
            more = Identity (on)
        }>
        y = ConcatFromSequence <axis = 0, new_axis = 1> (all)
    }"""
    agreeing(parse(graph, yes=True), [np.array(3), normal(2)], [np.array(5), normal(2)])


def test_functions_call_functions_with_their_attributes():
    functions = """
        <domain: "local", opset_import: ["" : 18]>
        Inner <slope: float = 0.5> (a) => (b) { b = LeakyRelu <alpha: float = @slope> (a) }
        <domain: "local", opset_import: ["" : 18, "local" : 1]>
        Outer <rate> (a) => (b) {
            c = local.Inner <slope: float = @rate> (a)
            b = local.Inner (c)
        }"""
    model = parse(
        "(float[N] a) => (float[N] b) { b = local.Outer <rate = 0.25> (a) }", 18, functions
    )
    assert_close(oarlock.onnx.load(model).run([f32([-8, 2])]), [f32([-1, 2])])
