import dataclasses

import pytest

import oarlock
from oarlock import registry


def test_op_types_are_sorted_and_leave_out_derived_gradients():
    registry.schema("relu_grad")
    types = registry.op_types()
    assert types == sorted(types)
    assert {"conv2d", "while", "prim.add"} <= set(types)
    assert "relu_grad" not in types


def test_schema_describes_slots_and_attributes():
    schema = registry.schema("reshape2")
    inputs = {slot.name: slot for slot in schema.inputs}
    assert schema.type == "reshape2"
    assert not inputs["X"].optional
    assert inputs["ShapeTensor"].optional and inputs["ShapeTensor"].list
    assert inputs["Shape"].no_grad and "float32" not in inputs["Shape"].dtypes
    assert [(s.name, s.intermediate) for s in schema.outputs] == [("Out", False), ("XShape", True)]
    assert registry.schema("leaky_relu").attrs == (registry.Attr("alpha", "float", 0.02),)
    attrs = {attr.name: attr for attr in registry.schema("pool2d").attrs}
    assert attrs["ksize"].default is None
    assert attrs["strides"] == registry.Attr("strides", "int[]", (1, 1))


def test_schemas_are_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        registry.schema("relu").doc = ""


@pytest.mark.parametrize(
    ("op_type", "expected"),
    [("relu", True), ("while", True), ("equal", False), ("sgd", False), ("shape", False)],
)
def test_differentiable(op_type, expected):
    assert registry.schema(op_type).differentiable is expected


def test_kernels_tell_place_and_dtype():
    found = {(kernel.place, kernel.dtype) for kernel in registry.kernels("conv2d")}
    assert {("cpu", "float32"), ("cpu", "float64"), ("mkldnn", "float32")} <= found
    assert ("mkldnn", "float64") not in found


@pytest.mark.parametrize("query", [registry.schema, registry.kernels])
def test_unknown_type_names_the_nearest(query):
    with pytest.raises(ValueError, match=r"conv2D.*'conv2d'"):
        query("conv2D")
    with pytest.raises(oarlock.Error, match="got 3"):
        query(3)
