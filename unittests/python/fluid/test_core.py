import gc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fluid_support import random
from oarlock import fluid
from oarlock.fluid import core
from oarlock.fluid.op import Operator

CPU = core.CPUPlace()


def put(scope, **values):
    for name, value in values.items():
        scope.var(name).get_tensor().set(value, CPU)


def put_rows(scope, name, rows, height, value):
    sparse = scope.var(name).get_selected_rows()
    sparse.set_rows(rows)
    sparse.set_height(height)
    sparse.sync_index()
    sparse.get_tensor().set(value, CPU)
    return sparse


def test_a_child_scope_sees_its_parent():
    parent = core.Scope()
    child = parent.new_scope()
    parent.var("a").set_int(2**40)
    child.var("b").set_float(0.5)
    assert child.find_var("a").get_int() == 2**40
    assert child.find_var("b").get_float() == 0.5
    assert parent.find_var("b") is None
    parent.drop_kids()
    parent.erase(["a"])
    assert child.find_var("b") is None and parent.local_var_names() == []


def test_handles_are_live_and_outlive_their_scope():
    scope = core.Scope()
    out = scope.var("y").get_tensor()
    operator = Operator("scale", X="x", Out="y", scale=2.0)
    for value in (random(2), random(3, 4)):
        put(scope, x=value)
        operator.run(scope, CPU)
        assert_array_equal(out, value * 2)
    del scope, operator
    gc.collect()
    assert_array_equal(out, value * 2)


def test_a_tensor_handle_whose_variable_changed_kind_raises():
    scope = core.Scope()
    out = scope.var("array").get_tensor()
    put(scope, x=[1.0], i=[0])
    Operator("write_to_array", X="x", I="i", Out="array").run(scope, CPU)
    with pytest.raises(TypeError, match="holds LoDTensorArray"):
        out.shape()


def test_the_first_getter_fixes_the_kind():
    variable = core.Scope().var("x")
    variable.get_tensor()
    for getter in (variable.get_selected_rows, variable.get_lod_tensor_array):
        with pytest.raises(TypeError, match="holds LoDTensor"):
            getter()


def test_set_and_np_array_copy():
    source, tensor = np.zeros((2, 3), "float32"), core.LoDTensor()
    tensor.set(source, CPU)
    source[0] = np.array(tensor)[1] = np.asarray(tensor)[1] = 7
    assert_array_equal(tensor, 0)
    assert (tensor.shape(), tensor._dtype()) == ([2, 3], core.VarDesc.VarType.FP32)
    assert np.array(tensor, "int8").dtype == "int8"
    assert "float32[2, 3]" in repr(tensor)


def test_elements_and_dims():
    tensor = core.LoDTensor()
    tensor._set_dims([4])
    assert tensor.shape() == [4] and not tensor._is_initialized()
    tensor.set(np.zeros(4), CPU)
    copy = tensor._copy(CPU)
    tensor._set_double_element(3, 1.5)
    tensor._set_dims([2, 2])
    assert_array_equal(tensor, [[0, 0], [0, 1.5]])
    assert (tensor._get_double_element(3), copy._get_double_element(3)) == (1.5, 0)
    for kind, call in [
        (IndexError, lambda: tensor._get_double_element(4)),
        (TypeError, lambda: tensor._set_float_element(0, 1)),
        (ValueError, lambda: tensor._set_dims([5])),
    ]:
        with pytest.raises(kind):
            call()


def test_lod_as_lengths_and_offsets():
    tensor = core.LoDTensor()
    tensor.set_recursive_sequence_lengths([[2, 1], [1, 0, 3]])
    tensor.set(np.zeros((4, 1)), CPU)
    assert tensor.lod() == [[0, 2, 3], [0, 1, 1, 4]]
    assert tensor.has_valid_recursive_sequence_lengths()
    tensor.set_lod([[0, 5]])
    assert tensor.recursive_sequence_lengths() == [[5]]
    assert not tensor.has_valid_recursive_sequence_lengths()
    with pytest.raises(ValueError, match="never fall"):
        tensor.set_lod([[0, 3, 2]])


def test_create_lod_tensor():
    tensor = fluid.create_lod_tensor([[1, 2], [], [3]], [[2, 0, 1]], CPU)
    assert_array_equal(np.array(tensor), np.array([[1], [2], [3]]), strict=True)
    assert fluid.create_lod_tensor(tensor, [[3]], CPU).lod() == [[0, 3]]
    drawn = fluid.create_random_int_lodtensor([[100, 100]], [1], CPU, 1, 2)
    assert drawn.shape() == [200, 1] and set(np.array(drawn).flat) == {1, 2}
    for data in ([[1], [2, 3]], np.zeros((4, 1))):
        with pytest.raises(ValueError, match=r"\[\[2, 1\]\]"):
            fluid.create_lod_tensor(data, [[2, 1]], CPU)


def test_tensor_arrays():
    scope, tensor = core.Scope(), core.LoDTensor()
    array = scope.var("array").get_lod_tensor_array()
    for value in (1.0, 2.0):
        tensor.set([value], CPU)
        array.append(tensor)
    array[0].set([5.0], CPU)
    assert [np.array(element).item() for element in array] == [5, 2]
    array[-2] = tensor
    put(scope, i=[0])
    Operator("read_from_array", X="array", I="i", Out="out").run(scope, CPU)
    assert_array_equal(scope.var("out").get_tensor(), [2])


def test_sgd_in_place_with_repeated_rows():
    scope = core.Scope()
    put(scope, w=np.zeros((4, 2)), rate=[0.5])
    put_rows(scope, "grad", [1, 3, 1], 4, np.ones((3, 2)))
    Operator("sgd", Param="w", Grad="grad", LearningRate="rate", ParamOut="w").run(scope, CPU)
    assert_array_equal(np.array(scope.var("w").get_tensor())[:, 0], [0, -1, 0, -0.5])


def test_sum_merges_selected_rows():
    scope = core.Scope()
    first = put_rows(scope, "a", [4, 1], 5, np.ones((2, 2)))
    put_rows(scope, "b", [1], 5, np.ones((1, 2)))
    put_rows(scope, "none", [], 5, np.ones((3, 2)))
    Operator("sum", X=["a", "b", "none"], Out="a").run(scope, CPU)
    assert dict(zip(first.rows(), np.array(first.get_tensor())[:, 0])) == {1: 2, 4: 1}
    assert first.height() == 5


def test_operator_tells_about_itself():
    operator = Operator(type="concat", X=["a", "b"], Out="c", AxisTensor=None, axis=None)
    assert (operator.type(), operator.input_vars(), operator.output_vars()) == (
        "concat",
        ["a", "b"],
        ["c"],
    )
    assert operator.inputs() == {"X": ["a", "b"], "AxisTensor": []}
    assert operator.outputs() == {"Out": ["c"]}
    assert operator.last_kernels() == []
    assert "concat" in Operator.types()
    assert Operator.get_op_inputs("concat") == [("X", True), ("AxisTensor", False)]
    assert Operator.get_op_outputs("split") == [("Out", True)]
    assert Operator.get_op_input_names("mul") == ["X", "Y"]
    assert Operator.get_op_output_names("top_k") == ["Out", "Indices"]
    assert Operator.get_op_attr_names("concat") == ["axis"]
    with pytest.raises(TypeError, match="slot X takes names"):
        Operator("relu", X=np.zeros(2), Out="y")


@pytest.mark.parametrize(
    ("place", "use_mkldnn", "expected"),
    [(CPU, False, "cpu"), (CPU, True, "mkldnn"), (core.MKLDNNPlace(), False, "mkldnn")],
)
def test_operator_runs_the_kernel_of_its_place(place, use_mkldnn, expected):
    scope = core.Scope()
    put(scope, x=random(4, 5), y=random(5, 6))
    operator = Operator("matmul", X="x", Y="y", Out="z", use_mkldnn=use_mkldnn)
    operator.run(scope, place)
    assert [(k.op_type, k.place, k.dtype) for k in operator.last_kernels()] == [
        ("matmul", expected, "float32")
    ]
    assert_allclose(scope.var("z").get_tensor(), random(4, 5) @ random(5, 6), atol=1e-5)
