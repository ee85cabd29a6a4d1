"""Small ONNX models, and ONNX Runtime as their reference."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import oarlock.onnx

_random = np.random.default_rng(0)


def normal(*shape, scale=1.0):
    return np.asarray(_random.standard_normal(shape) * scale, np.float32)


def ints(*values):
    return np.array(values, np.int64)


def parse(graph, opset=18, functions="", **weights):
    """A graph in ONNX's text form, with `weights` as its initializers."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'
    model = onnx.parser.parse_model(f"{header} model {graph} {functions}")
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(a), n) for n, a in weights.items()
    )
    return model


def one_node(op_type, opset, fed, stored=(), outputs=1, free=False, **attrs):
    """The node reads `fed`, then `stored`, where None leaves an input out."""
    names = ["" if each is None else f"x{i}" for i, each in enumerate((*fed, *stored))]
    results = [f"y{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op_type, names, results, "only", **attrs)],
        op_type,
        [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(a.dtype), [None] * a.ndim if free else a.shape
            )
            for name, a in zip(names, fed)
        ],
        [onnx.ValueInfoProto(name=name) for name in results],
        [numpy_helper.from_array(np.asarray(a), n) for n, a in zip(names[len(fed) :], stored) if n],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def in_onnxruntime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, {each.name: a for each, a in zip(session.get_inputs(), feeds)})


def assert_close(got, expected, tolerance=1e-5):
    """Floats may differ by that share of the largest expected value."""
    if isinstance(expected, list):
        assert len(got) == len(expected)
        for pair in zip(got, expected):
            assert_close(*pair, tolerance)
    elif expected.dtype.kind == "f":
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(got, expected, 0, tolerance * scale, strict=True)
    else:
        np.testing.assert_array_equal(got, expected, strict=True)


def agreeing(model, *each_feeds, tolerance=1e-5):
    """Loads the model, and holds it to ONNX Runtime on each list of feeds."""
    loaded = oarlock.onnx.load(model)
    for feeds in each_feeds:
        assert_close(loaded.run(feeds), in_onnxruntime(model, feeds), tolerance)
    return loaded


def residual_network(opset=18):
    """With batch norm, a shortcut and a classifier, for images of 3 channels."""
    graph = """(float[N,3,H,W] image) => (float[N,10] logits) {
        c0 = Conv <pads = [1,1,1,1]> (image, w0)
        n0 = BatchNormalization (c0, scale, shift, mean, variance)
        r0 = Relu (n0)
        c1 = Conv <pads = [1,1,1,1]> (r0, w1, b1)
        r1 = Relu (c1)
        c2 = Conv (r1, w2)
        sum = Add (c2, r0)
        r2 = Relu (sum)
        small = MaxPool <kernel_shape = [2,2], strides = [2,2]> (r2)
        c3 = Conv <strides = [2,2], group = 2> (small, w3)
        pooled = GlobalAveragePool (c3)
        flat = Flatten (pooled)
        logits = Gemm <transB = 1> (flat, w4, b4)
    }"""
    shapes = {"w0": (16, 3, 3, 3), "w1": (24, 16, 3, 3), "w2": (16, 24, 1, 1), "w3": (32, 8, 1, 1)}
    shapes |= {"w4": (10, 32), "b1": (24,), "b4": (10,), "shift": (16,), "mean": (16,)}
    weights = {name: normal(*shape, scale=0.15) for name, shape in shapes.items()}
    return parse(
        graph, opset, scale=1 + normal(16, scale=0.1), variance=1 + normal(16) ** 2, **weights
    )
