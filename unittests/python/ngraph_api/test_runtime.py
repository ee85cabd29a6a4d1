import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from network_references import along_channels, convolution, deconvolution, positive, signed
from ngraph_support import check, parameters_for
from oarlock import fluid
from oarlock import ngraph as ng
from oarlock.ngraph.exceptions import NgraphTypeError, UserInputError
from oarlock.ngraph.impl import Dimension, Function, NodeVector, PartialShape, Shape, Type, op, util
from oarlock.ngraph.impl.runtime import Backend
from oarlock.ngraph.testing import run_op_node, run_op_numeric_data
from onnx_support import in_onnxruntime

X, FILTERS = signed(2, 3, 5, 5), signed(4, 3, 3, 3)
NONE, ONES = [0, 0], [1, 1]


@pytest.fixture
def difference():
    a, b = ng.parameter([2, 2], name="A"), ng.parameter([2, 2], name="B")
    return ng.runtime().computation(ng.subtract(a, b, name="less"), a, b)


@pytest.fixture
def network():
    x, filters = parameters_for([X, FILTERS])
    return ng.runtime().computation(ng.tanh(ng.convolution(x, filters)), x, filters)


def test_each_function_has_a_test():
    sources = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    assert len(ng.ops.__all__) > 146
    assert set(ng.ops.__all__) - set(re.findall(r"\bng\.(?:ops\.)?(\w+)", sources)) == set()


def test_a_computation_converts_values_and_gives_new_arrays(difference, caplog):
    assert repr(difference) == "<Computation: less(A, B)>"
    assert repr(difference.runtime) == "<Runtime: Backend='CPU'>"
    (first,) = difference(np.arange(4).reshape(2, 2).T, np.float32(1))
    assert "'A' is converted from int64 to float32" in caplog.text
    assert difference([[1, 2], [3, 4]], 0)[0].tolist() == [[1, 2], [3, 4]]
    assert_array_equal(first, np.float32([[-1, 1], [0, 2]]), strict=True)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([np.zeros((2, 2))], r"values for \['A', 'B'\], but got 1"),
        ([np.zeros(4), 0], r"'A' must be float32\{2,2\}, but got float32\[4\]"),
        ([0, "text"], "'B'.*real numbers"),
        ([0, [[1], [2, 3]]], "'B'.*array of numbers"),
    ],
)
def test_wrong_values_are_refused(difference, values, message):
    with pytest.raises(UserInputError, match=message):
        difference(*values)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda x: ng.parameter([2.5]), UserInputError, "list of sizes"),
        (lambda x: ng.parameter([2], np.complex64), NgraphTypeError, "complex64"),
        (lambda x: x + ng.parameter([7]), RuntimeError, "Add"),
        (lambda x: x + ng.parameter([5], int), RuntimeError, "Add.*one element type"),
        (lambda x: ng.relu("x"), NgraphTypeError, "real numbers"),
        (lambda x: ng.relu(ng.split(x, 0, 2)), RuntimeError, "one output"),
        (lambda x: ng.reshape(x, [7], False), RuntimeError, "Reshape"),
        (lambda x: ng.transpose(x, [0, 0, 1, 2]), RuntimeError, "Transpose.*each axis"),
        (lambda x: ng.concat([x, ng.parameter([2])], 0), RuntimeError, "Concat"),
        (lambda x: ng.concat([], 0), RuntimeError, "Concat"),
        (lambda x: ng.split(x, 1, 2), RuntimeError, "Split.*add up"),
        (lambda x: ng.split(x, 1, None), RuntimeError, "Split.*whole number"),
        (lambda x: ng.sum(x, [4]), RuntimeError, r"Sum.*\[-4, 4\), but got 4"),
        (lambda x: ng.slice(x, [0] * 4, [9] * 4), RuntimeError, "Slice.*bounds"),
        (lambda x: ng.convolution(x, FILTERS[:, :2]), RuntimeError, "Convolution"),
        (lambda x: ng.convolution(x, FILTERS, [0, 1]), RuntimeError, "Convolution.*1 or more"),
        (lambda x: ng.max_pool(x, [ONES], ONES, ONES, ONES), RuntimeError, "MaxPool.*window"),
        (lambda x: ng.max_pool(x, [6, 6]), RuntimeError, "MaxPool.*window"),
        (lambda x: ng.pad(x, [0] * 4, [0] * 4, "wrap"), RuntimeError, "Pad.*'wrap'"),
        (lambda x: ng.one_hot(x), NgraphTypeError, "one_hot.*or one_hot"),
        (lambda x: ng.interpolate(x, [2], {"axes": [2]}), UserInputError, "mode is required"),
        (lambda x: ng.prior_box(NONE, NONE, {"offset": -1}), UserInputError, "offset"),
        (lambda x: ng.runtime("TPU"), RuntimeError, "backend among.*'TPU'"),
        (lambda x: ng.runtime().computation("x"), TypeError, "node or a Function"),
        (lambda x: ng.runtime().computation(-x), RuntimeError, "depend on"),
    ],
)
def test_bad_graphs_are_refused_as_they_are_made(make, error, message):
    with pytest.raises(error, match=message):
        make(ng.parameter(X.shape))


def test_an_index_out_of_range_raises_in_the_run():
    index = ng.parameter([1], np.int64)
    with pytest.raises(RuntimeError, match="Gather"):
        ng.runtime().computation(ng.gather(X, index, 0), index)(np.int64([2]))


def test_nodes_tell_what_they_are():
    x = ng.parameter([2, 3], int, name="x")
    node = ng.topk(x, 2, 1, "max", "value", "i64")
    assert (node.get_type_name(), node.get_output_size()) == ("TopK", 2)
    assert [node.get_output_element_type(i) for i in range(2)] == [Type.i32, Type.i64]
    assert node.get_argument(0) is x
    assert (repr(x.shape), list(node.get_output_shape(1))) == ("<Shape{2, 3}>", [2, 2])
    assert {x: 1}[x] == 1
    assert [-x, x].index(x) == 1
    assert (Type.f16.bitwidth, Type.f16.is_real, Type.u8.is_real) == (16, True, False)


def test_a_missing_argument_names_the_function():
    with pytest.raises(TypeError, match=r"^subtract\(\) missing"):
        ng.subtract(X)


def test_a_constant_keeps_its_own_copy():
    values = X.copy()
    node = ng.constant(values)
    values[:] = 0
    node.get_data()[:] = 0
    assert_array_equal(node.get_data(), X)
    assert ng.constant([1, 2], float).get_data().dtype == np.float32


def test_partial_shapes():
    some, fixed = PartialShape([1, Dimension(5, 15), -1]), PartialShape([1, 9, 2])
    assert (repr(some[1]), repr(some[2])) == ("<Dimension: [5, 15]>", "<Dimension: ?>")
    assert repr(PartialShape([1, 2, -1])) == "<PartialShape: {1,2,?}>"
    assert (some.relaxes(fixed), some.refines(fixed), some.same_scheme(fixed)) == (
        True,
        False,
        False,
    )
    assert [some.compatible(PartialShape(s)) for s in (None, [1, 4, 2], [1])] == [
        True,
        False,
        False,
    ]


def test_functions_are_called_and_described():
    a, b = ng.parameter([2], name="a"), ng.parameter([2], name="b")
    function = Function(NodeVector([a - b, a * b]), [a, b], "pair")
    x, y = signed(2, 2)
    check(lambda p, q: ng.function_call(function, NodeVector([q, p])), [x, y], want=[y - x, x * y])
    kinds = ["Parameter", "Parameter", "Subtract", "Result", "Multiply", "Result"]
    assert [node.get_type_name() for node in function.get_ordered_ops()] == kinds
    (described,) = json.loads(ng.runtime().computation(function).serialize(2))
    assert (described["name"], [each["op"] for each in described["ops"]]) == ("pair", kinds)


def test_a_backend_reads_and_writes_tensors():
    a = op.Parameter(Type.f32, Shape([3]))
    function = Function([a + op.Constant(Type.f32, Shape([3]), [1, 2, 3])], [a], "sum")
    backend, array = Backend.create("INTERPRETER"), np.float32([10, 20, 30])
    given, result = (backend.create_tensor(Type.f32, Shape([3])) for _ in range(2))
    given.write(util.numpy_to_c(array), 12)
    backend.compile(function).call([result], [given])
    result.read(util.numpy_to_c(array), 12)
    assert array.tolist() == [11, 22, 33]
    with pytest.raises(UserInputError, match="12 bytes"):
        result.read(util.numpy_to_c(array), 16)


def test_the_helpers_run_constants():
    assert run_op_node([[1, 2], [3, 5]], ng.subtract)[0].tolist() == [-2, -3]
    assert run_op_numeric_data(np.float32([-1, 2]), ng.clamp, 0, 1)[0].tolist() == [0, 1]


def test_a_long_chain_needs_no_recursion_and_threads_share_it():
    node = x = ng.parameter([2], np.int32)
    for _ in range(1500):
        node = node + 1
    computation = ng.runtime().computation(node, x)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: computation(np.int32([n, 0]))[0][0], range(20))
    assert list(results) == list(range(1500, 1520))


def test_a_batch_norm_goes_into_the_convolution_before_it():
    x, vectors = ng.parameter(X.shape), [*signed(3, 4), positive(4)]
    y = ng.batch_norm_inference(ng.convolution(x, FILTERS), *vectors, 0.1)
    computation = ng.runtime("MKLDNN").computation(y, x)
    gamma, beta, mean, variance = (along_channels(each, 4) for each in vectors)
    want = (
        gamma * (convolution(X, FILTERS, ONES, NONE, NONE) - mean) / np.sqrt(variance + 0.1) + beta
    )
    assert_allclose(computation(X)[0], want, atol=1e-5)
    assert not any("norm" in use.op_type for use in computation.last_kernels())
    assert "mkldnn" in {use.place for use in computation.last_kernels()}


def test_a_computation_is_differentiated(network):
    slopes = 1 - np.tanh(convolution(X, FILTERS, ONES, NONE, NONE)) ** 2
    for_x, for_filters = network.differentiate()(X, FILTERS)
    assert_allclose(for_x, deconvolution(slopes, FILTERS, ONES, NONE, NONE), atol=1e-5)
    swapped = convolution(X.swapaxes(0, 1), slopes.swapaxes(0, 1), ONES, NONE, NONE)
    assert_allclose(for_filters, swapped.swapaxes(0, 1), atol=1e-5)


def test_gradients_are_nodes():
    x, unused = ng.parameter([3]), ng.parameter([2])
    first = ng.gradients(ng.sin(x), [x, unused], [1, 2, 3])
    values = signed(3)
    got = ng.runtime().computation(Function([first.output(0) * 2, first.output(1)], [x, unused]))(
        values, 1
    )
    assert_allclose(got[0], 2 * np.cos(values) * [1, 2, 3], rtol=1e-5)
    assert got[1].tolist() == [0, 0]


@pytest.mark.parametrize("of_gradients", [False, True])
def test_a_computation_is_saved_and_exported(network, of_gradients, exe, tmp_path):
    computation = network.differentiate(network.parameters[:1]) if of_gradients else network
    want = computation(X, FILTERS)
    computation.save(tmp_path)
    program, names, results = fluid.io.load_inference_model(tmp_path, exe)
    assert_allclose(exe.run(program, dict(zip(names, [X, FILTERS])), results), want, atol=1e-5)
    if not of_gradients:
        assert_allclose(in_onnxruntime(computation.export_onnx(), [X, FILTERS]), want, atol=1e-5)
