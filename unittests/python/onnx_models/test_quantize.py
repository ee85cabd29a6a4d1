import numpy as np
import onnx
import pytest

from oarlock.errors import InvalidTypeError, InvalidValueError
from oarlock.onnx import load, quantize
from onnx_support import assert_close, in_onnxruntime, normal, one_node, parse, residual_network
from optimization_support import flags, kernel_names, without

BATCHES = [[normal(4, 3, 12, 12)] for _ in range(4)]


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize("bits", [None, 7, 8])
def test_a_quantized_model_is_standard_small_and_close(opset, bits):
    original = residual_network(opset)
    quantized = quantize(original, iter(BATCHES), bits)
    onnx.checker.check_model(quantized, full_check=True)
    assert quantized.ByteSize() < original.ByteSize() / 2
    got = load(quantized).run(BATCHES[0])
    assert_close(got, in_onnxruntime(original, BATCHES[0]), 0.05)
    # A sum that rounds the other way moves a code by one.
    assert_close(got, in_onnxruntime(quantized, BATCHES[0]), 0.01)


def test_every_product_runs_in_integers():
    quantized, feeds = quantize(residual_network(), BATCHES), BATCHES[0]
    model = load(quantized)
    got = model.run(feeds)
    assert sum("integer_product" in name for name in kernel_names(model)) == 5
    with without("integer_products"):
        model = load(quantized)
        assert_close(got, model.run(feeds), 0.01)
    assert not any("integer_product" in name for name in kernel_names(model))


@pytest.mark.parametrize("codes", [np.uint8, np.int8])
@pytest.mark.parametrize("peak", [63, 127])
@pytest.mark.parametrize(
    ("product", "shape", "weights", "axis"),
    [
        (
            "Conv <pads = [1,0,2,1], strides = [2,1], dilations = [1,2]>",
            (2, 40, 7, 6),
            (9, 40, 3, 2),
            0,
        ),
        ("Conv <group = 8, pads = [1,1,1,1]>", (1, 8, 5, 5), (8, 1, 3, 3), 0),
        ("Conv", (2, 5, 9), (4, 5, 3), 0),
        ("MatMul", (2, 3, 70), (70, 9), 1),
        ("Gemm <transB = 1>", (3, 70), (9, 70), 0),
    ],
)
def test_extreme_codes_multiply_exactly(codes, peak, product, shape, weights, axis):
    random, limits = np.random.default_rng(0), np.iinfo(codes)
    graph = f"""({codes.__name__}{list(shape)} x) => (float[] y) {{
        real = DequantizeLinear (x, scale, zero)
        filters = DequantizeLinear <axis = {axis}> (w, scales)
        y = {product} (real, filters)
    }}"""
    model = parse(
        graph,
        scale=np.float32(0.5),
        zero=codes(9),
        w=random.choice([-peak, peak], weights).astype(np.int8),
        scales=np.float32(2.0 ** random.integers(-3, 3, weights[axis])),
    )
    x = random.choice([limits.min, limits.max], shape).astype(codes)
    with flags(check_kernels=True):
        assert_close(load(model).run([x]), in_onnxruntime(model, [x]), 0)


def test_what_cannot_be_quantized():
    network = residual_network()
    with pytest.raises(InvalidValueError, match="none"):
        quantize(network, [])
    with pytest.raises(InvalidTypeError, match="list of feeds"):
        quantize(network, {"image": BATCHES[0][0]})
    with pytest.raises(InvalidValueError, match="finite"):
        quantize(network, [[BATCHES[0][0] * np.nan]])
    with pytest.raises(InvalidValueError, match="weight_bits"):
        quantize(network, BATCHES, 4)
    with pytest.raises(InvalidValueError, match="Conv, Gemm or MatMul"):
        quantize(one_node("Relu", 18, BATCHES[0]), BATCHES)
