import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx.helper import make_node

from oarlock import ngraph
from oarlock.ngraph.exceptions import UserInputError
from onnx_support import in_onnxruntime, one_node

random = np.random.default_rng(0)


def whole(*shape):
    return random.integers(-9, 10, shape).astype(np.float32)


@pytest.mark.parametrize("op_type", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize(("rank", "channels"), list(itertools.product((1, 2, 3), (1, 3))))
@pytest.mark.parametrize("option", ["pads", "strides", "dilations"])
def test_convolutions_of_whole_numbers_are_exact(op_type, rank, channels, option):
    fed = [whole(1, channels, *[9] * rank), whole(channels, channels, *[3] * rank)]
    model = one_node(
        op_type, 18, fed, **{option: [1] * 2 * rank if option == "pads" else [2] * rank}
    )
    computation = ngraph.get_runtime().computation(ngraph.import_onnx_model(model))
    assert_array_equal(computation(*fed), in_onnxruntime(model, fed), strict=True)


def test_pools_of_a_broadcast_view_are_exact():
    x = np.broadcast_to(whole(4, 4), (1, 1, 4, 4, 4))
    blocks = x.reshape(1, 1, *[2] * 6)
    for op_type, reduce in (("AveragePool", np.mean), ("MaxPool", np.max)):
        node = make_node(op_type, ["x"], ["y"], kernel_shape=[2] * 3, strides=[2] * 3)
        assert_array_equal(ngraph.run_node(node, [x]), [reduce(blocks, (3, 5, 7))])
        node = make_node(f"Global{op_type}", ["x"], ["y"])
        assert_array_equal(ngraph.run_node(node, [x]), [reduce(x, keepdims=True)])


def test_a_node_model_has_opset_1_unless_told():
    x = whole(2, 3)
    assert_array_equal(
        ngraph.run_model(ngraph.get_node_model("Pad", x, paddings=[1] * 4), [x]), [np.pad(x, 1)]
    )
    cutting = ngraph.get_node_model("Pad", x, opset=2, pads=[0, -1, -1, 0])
    assert_array_equal(ngraph.run_model(cutting, [x]), [x[:1, 1:]])


@pytest.mark.parametrize(
    ("op_type", "attrs"), [("Pad", {}), ("Pad", {"paddings": [1] * 6}), ("Fly", {})]
)
def test_import_errors_are_runtime_errors(op_type, attrs):
    with pytest.raises(RuntimeError, match=op_type):
        ngraph.import_onnx_model(ngraph.get_node_model(op_type, whole(2, 2), **attrs))


def test_a_computation_converts_types_and_checks_shapes():
    function = ngraph.import_onnx_model(ngraph.get_node_model("Neg", whole(2)))
    computation = ngraph.runtime("INTERPRETER").computation(function)
    assert_array_equal(computation([1, 2])[0], np.float32([-1, -2]), strict=True)
    with pytest.raises(UserInputError, match=r"'A'.*\[3\]"):
        computation(whole(3))
