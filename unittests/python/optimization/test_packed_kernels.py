"""The passes and kernels for weights that never change, audited, against ONNX Runtime."""

import numpy as np
import pytest

from oarlock import fluid
from oarlock.onnx import load
from onnx_support import agreeing, assert_close, in_onnxruntime, normal, parse
from optimization_support import flags, kernel_names, without

pytestmark = pytest.mark.usefixtures("audited_on_each_target")


PASS_OF = {
    "fused.attention": "fuse_attention",
    "fused.bottleneck": "fuse_bottlenecks",
    "fused.conv": "pack_weights",
    "fused.layer_norm": "recognize_functions",
    "fused.matmul": "pack_weights",
}


def kernels_of(nodes, *fed, outputs="float[] y", tolerance=2e-5, **weights):
    """The results must also be right with each pass that made a kernel switched off."""
    inputs = ", ".join(f"float{list(a.shape)} {name}" for name, a in zip("xzvm", fed))
    model = parse(f"({inputs}) => ({outputs}) {{ {nodes} }}", **weights)
    kernels = kernel_names(agreeing(model, fed, [-a for a in fed], tolerance=tolerance))
    for kernel in kernels:
        if name := PASS_OF.get(kernel.split("/")[0]):
            with without(name):
                assert kernel not in kernel_names(agreeing(model, fed, tolerance=tolerance))
    return kernels


NUMBERS = {
    name: np.float32(v)
    for name, v in {
        "zero": 0,
        "half": 0.5,
        "one": 1,
        "two": 2,
        "six": 6,
        "root": 2**0.5,
        "tiny": 1e-5,
    }.items()
}
TAILS = {
    "none": "y = Identity (p)",
    "relu": "y = Relu (p)",
    "residual": "s = Add (z, p) y = Clip (s, zero, six)",
    "gelu": "a = Div (p, root) e = Erf (a) f = Add (e, one) g = Mul (p, f) y = Mul (g, half)",
}


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [(1, 21, 8), (7, 33, 17), (23, 1100, 65), (200, 50, 300), (97, 2051, 130)],
)
def test_matrix_products(rows, depth, columns, tail):
    nodes = f"m = MatMul (x, w) p = Add (m, b) {TAILS[tail]}"
    fed = normal(1, rows, depth), normal(1, rows, columns)
    weights = {"w": normal(depth, columns, scale=depth**-0.5), "b": normal(columns)}
    assert kernels_of(nodes, *fed, **weights, **NUMBERS) == ["fused.matmul/packed"]


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize(
    ("image", "filters", "attrs", "detail"),
    [
        ((2, 3, 19, 17), (20, 3, 7, 7), "pads = [3,3,3,2], strides = [2,2]", ""),
        ((1, 130, 6, 5), (70, 130, 3, 3), "pads = [0,4,1,0], dilations = [2,1]", ""),
        ((3, 40, 9, 9), (9, 40, 1, 1), "strides = [2,2]", ""),
        ((2, 5, 50), (16, 5, 4), "pads = [2,5], dilations = [3]", ""),
        ((2, 17, 23, 30), (70, 17, 3, 3), "pads = [1,1,1,1]", ":F(4,3)"),
        ((1, 150, 31, 27), (33, 150, 3, 3), "pads = [0,2,1,0]", ":F(4,3)"),
        ((2, 70, 15, 22), (70, 1, 3, 3), "group = 70, pads = [1,1,1,1]", ":depthwise"),
        (
            (1, 19, 31, 33),
            (19, 1, 3, 3),
            "group = 19, pads = [0,1,1,0], strides = [2,2]",
            ":depthwise",
        ),
        ((1, 16, 9, 20), (16, 1, 5, 5), "group = 16, pads = [2,2,2,2]", ":depthwise"),
        (
            (1, 9, 9, 6),
            (9, 1, 2, 3),
            "group = 9, pads = [4,2,0,2], dilations = [3,2]",
            ":depthwise",
        ),
    ],
)
def test_convolutions(image, filters, attrs, detail, tail):
    x, weights = normal(*image), {"w": normal(*filters, scale=0.1), "b": normal(filters[0])}
    conv = f"p = Conv <{attrs}> (x, w, b)"
    plain = parse(f"(float{list(image)} x) => (float[] p) {{ {conv} }}", **weights)
    residual = normal(*in_onnxruntime(plain, [x])[0].shape)
    assert f"fused.conv/packed{detail}" in kernels_of(
        f"{conv} {TAILS[tail]}", x, residual, **weights, **NUMBERS
    )


def test_a_residual_that_is_read_again_stays_whole():
    nodes = "r = Relu (x) m = MatMul (r, w) y = Add (m, r) again = Neg (r)"
    assert "fused.matmul/packed" in kernels_of(
        nodes, normal(300, 70), outputs="float[] y, float[] again", w=normal(70, 70)
    )


@pytest.mark.parametrize(
    ("batch", "height", "width", "stride"), [(1, 61, 45, 1), (2, 57, 60, 2), (3, 40, 33, 1)]
)
def test_bottlenecks(batch, height, width, stride):
    nodes = f"""a = Conv (x, w0, b0) b = Clip (a, zero, six)
        c = Conv <group = 100, pads = [1,1,1,1], strides = [{stride},{stride}]> (b, w1, b1)
        d = Relu (c) e = Conv (d, w2) y = {"Add (e, x)" if stride == 1 else "Identity (e)"}"""
    shapes = {
        "w0": (100, 20, 1, 1),
        "b0": (100,),
        "w1": (100, 1, 3, 3),
        "b1": (100,),
        "w2": (20, 100, 1, 1),
    }
    weights = {name: normal(*shape) for name, shape in shapes.items()}
    assert "fused.bottleneck/packed" in kernels_of(
        nodes, normal(batch, 20, height, width), **weights, **NUMBERS
    )


@pytest.mark.parametrize("mask", [None, "padding", "causal"])
@pytest.mark.parametrize(("queries", "keys", "depth"), [(1, 5, 8), (37, 70, 20), (130, 130, 64)])
def test_attention(queries, keys, depth, mask):
    nodes = f"""q = Transpose <perm = [0,2,1,3]> (x) k = Transpose <perm = [0,2,3,1]> (z)
        values = Transpose <perm = [0,2,1,3]> (v) s = MatMul (q, k) scaled = Div (s, six)
        masked = {"Add (scaled, hidden)" if mask else "Identity (scaled)"} p = Softmax (masked)
        o = MatMul (p, values) y = Transpose <perm = [0,2,1,3]> (o)"""
    hidden = np.triu(np.full((queries, keys), -np.inf, np.float32), 1)
    if mask == "padding":
        hidden = np.float32(-1e9) * (normal(2, 1, 1, keys) > 0.5)
    fed = [normal(2, count, 3, depth) for count in (queries, keys, keys)]
    assert "fused.attention/blocked" in kernels_of(nodes, *fed, hidden=hidden, **NUMBERS)


LAYER_NORM = """mean = ReduceMean (x, last) d = Sub (x, mean) squares = Pow (d, two)
    variance = ReduceMean (squares, last) safe = Add (variance, tiny) spread = Sqrt (safe)
    unit = Div (d, spread) scaled = Mul (unit, w) y = Add (scaled, b)"""


@pytest.mark.parametrize("size", [3, 37, 768])
def test_layer_norm_is_recognized_unless_a_piece_is_read(size):
    weights = {"w": normal(size), "b": normal(size), "last": np.array([-1]), **NUMBERS}
    x = normal(2, 9, size) + 3
    assert kernels_of(LAYER_NORM, x, **weights) == ["fused.layer_norm/vector"]
    assert len(kernels_of(LAYER_NORM, x, outputs="float[] y, float[] d", **weights)) > 1


def test_a_function_with_other_numbers_is_not_taken_for_gelu():
    for changed in ("root", "one", "half"):
        numbers = NUMBERS | {changed: NUMBERS[changed] * np.float32(1.001)}
        assert kernels_of(f"p = Neg (x) {TAILS['gelu']}", normal(9, 50), tolerance=2e-6, **numbers)


def test_constants_and_shape_arithmetic_are_folded():
    graph = """(float[N,M] x) => (float[] y) {
        sizes = Shape (x) count = ReduceProd <keepdims = 0> (sizes) real = Cast <to = 1> (count)
        steps = Range (zero, real, one) table = Reshape (steps, sizes)
        waves = Sin (table) y = Add (x, waves)
    }"""
    model = parse(graph, **NUMBERS)
    assert len(kernel_names(agreeing(model, [normal(3, 4)], [normal(5, 2)]))) == 1


def test_packed_weights_follow_a_change(exe):
    proto = parse(
        "(float[9,40] x) => (float[] y) { y = MatMul (x, w) }", w=(weights := normal(40, 30))
    )
    model, x = load(proto, trainable=True), normal(9, 40)
    assert_close(model.run([x]), [x @ weights])
    fluid.global_scope().find_var("w").get_tensor().set(-weights, fluid.CPUPlace())
    assert_close(model.run([x]), [x @ -weights])
    assert kernel_names(model) == ["fused.matmul/packed"]


def test_weights_that_were_packed_away_come_back():
    weights, x = normal(300, 270), normal(9, 300)
    model = load(parse("(float[N,300] x) => (float[] y) { y = MatMul (x, w) }", w=weights))
    with flags(check_kernels=False):
        assert_close(model.run([x]), [x @ weights])
        with without("pack_weights"):
            assert_close(model.run([x[:4]]), [x[:4] @ weights])
            assert "fused.matmul/packed" not in kernel_names(model)
