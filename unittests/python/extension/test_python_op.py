"""Ops whose kernels are Python functions."""

import itertools
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oarlock
from oarlock import fluid, ops, registry
from oarlock.fluid import layers
from oarlock.fluid.op import Operator
from oarlock.testing import OpTest

X = np.arange(6, dtype="float32").reshape(2, 3)
_numbers = itertools.count()


def register(forward=lambda inputs, attrs: {"Out": inputs["X"]}, **arguments):
    op_type = f"test.python_{next(_numbers)}"
    oarlock.register_op(
        op_type, **{"inputs": ["X"], "outputs": ["Out"], **arguments}, forward=forward
    )
    return op_type


def run(op_type, **arguments):
    return getattr(ops, op_type)(**arguments)


def append(op_type, inputs, slots=("Out",)):
    block = fluid.default_main_program().global_block()
    outputs = {slot: block.create_var() for slot in slots}
    block.append_op(op_type, inputs, outputs)
    return list(outputs.values())


def project(inputs, attrs):
    """X times W, scaled; and the sum of each row of that."""
    out = attrs["gain"] * inputs["X"] @ inputs["W"]
    return {"Out": out, "Total": out.sum(axis=1)}


def project_gradient(inputs, outputs, grads, attrs):
    grad = attrs["gain"] * (grads["Out"] + grads["Total"][:, None])
    return {"X": grad @ inputs["W"].T, "W": inputs["X"].T @ grad}


oarlock.register_op(
    "test.project",
    inputs=["X", "W"],
    outputs=["Out", "Total"],
    forward=project,
    backward=project_gradient,
    attrs={"gain": 1.0},
    infer_shape=lambda inputs, attrs: {
        "Out": (inputs["X"][0], inputs["W"].shape[1]),
        "Total": inputs["X"].shape[:1],
    },
)


class TestProject(OpTest):
    dtype = "float32"

    def setUp(self):
        self.op_type, self.attrs = "test.project", {"gain": 2}
        self.inputs = {
            name: np.random.randn(*shape).astype(self.dtype)
            for name, shape in [("X", (5, 3)), ("W", (3, 4))]
        }
        out = 2 * np.einsum("ik,kj", *(x.astype("float64") for x in self.inputs.values()))
        self.outputs = {"Out": out, "Total": out.sum(axis=1)}

    def test_output(self):
        self.check_output()
        assert "test.project/python" in [kernel.name for kernel in self.forward_kernels()]

    def test_gradient(self):
        for outputs in (["Out"], ["Total"], ["Out", "Total"]):
            self.check_grad(["X", "W"], outputs)


class TestProjectInFloat16(TestProject):
    dtype = "float16"


def test_is_in_the_registry():
    schema = registry.schema("test.project")
    assert schema.doc == project.__doc__ and schema.differentiable
    assert schema.attrs == (registry.Attr("gain", "float", 1.0),)


def test_trains_in_a_program(exe):
    x = fluid.data("x", [None, 3])
    weight = layers.create_parameter([3, 1], "float32")
    out, _ = append("test.project", {"X": layers.tanh(x), "W": weight}, ["Out", "Total"])
    assert out.shape == (-1, 1)
    loss = layers.mean(layers.square(out - layers.reduce_sum(layers.tanh(x), 1, keep_dim=True)))
    fluid.optimizer.SGD(0.5).minimize(loss)
    exe.run(fluid.default_startup_program())
    random = np.random.default_rng(0)
    for step in range(200):
        exe.run(feed={"x": random.standard_normal((8 + step % 3, 3), "float32")})
    assert_allclose(np.array(fluid.global_scope().find_var(weight.name).get_tensor()), 1, atol=1e-3)


def test_gets_attributes_of_every_type():
    seen = {}
    defaults = {"flag": True, "count": 2, "mode": "a", "sizes": [1, 2], "weights": [0.5]}
    op_type = register(
        lambda inputs, attrs: seen.update(attrs) or {"Out": inputs["X"]}, attrs=defaults
    )
    run(op_type, X=X, sizes=(3,))
    assert seen == {**defaults, "sizes": [3]}


def test_keeps_the_lod_and_takes_another_dtype():
    op_type = register(
        lambda inputs, attrs: {"Out": inputs["X"].argmax(axis=1)},
        infer_shape=lambda inputs, attrs: {"Out": oarlock.TensorSpec(inputs["X"][:1], "int32")},
    )
    out = run(op_type, X=fluid.create_lod_tensor(X, [[0, 2]], fluid.CPUPlace()))
    assert out.recursive_sequence_lengths() == [[0, 2]]
    assert_array_equal(np.array(out), np.array([2, 2], "int32"), strict=True)


def test_may_call_other_ops_from_many_threads():
    op_type = register(lambda inputs, attrs: {"Out": ops.square(X=inputs["X"])})
    operator, results = Operator(op_type, X="x", Out="y"), {}

    def work(size):
        scope = fluid.Scope()
        for count in range(size, size + 50):
            scope.var("x").get_tensor().set(np.full(count, 2.0))
            operator.run(scope, fluid.CPUPlace())
        results[size] = np.array(scope.var("y").get_tensor()).sum()

    threads = [threading.Thread(target=work, args=[size]) for size in (1, 20, 40)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {size: 4 * (size + 49) for size in (1, 20, 40)}


def test_a_kernel_that_raises_is_named_with_its_line(exe):
    op_type = register(lambda inputs, attrs: {"Out": inputs["X"] * (1 // int(inputs["X"].flat[0]))})
    (out,) = append(op_type, {"X": fluid.data("x", [2, 3])})
    with pytest.raises(
        RuntimeError, match=rf"(?s){op_type}.*forward raised ZeroDivisionError.*append_op"
    ) as caught:
        exe.run(feed={"x": X}, fetch_list=[out])
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert_array_equal(exe.run(feed={"x": X + 1}, fetch_list=[out])[0], X + 1)


def test_an_interrupt_passes_through():
    def interrupted(inputs, attrs):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(register(interrupted), X=X)


@pytest.mark.parametrize(
    ("result", "error", "words"),
    [
        (lambda x: {"Out": x[:1]}, ValueError, r"Out as float32\[2, 3\], but got float32\[1, 3\]"),
        (lambda x: {"Out": x.astype("float16")}, TypeError, "but got float16"),
        (lambda x: {"Out": x * 1j}, TypeError, "but got complex"),
        (lambda x: {"Out": None}, ValueError, "but got object"),
        (lambda x: {"Y": x}, ValueError, r"\['Out'\], but got \['Y'\]"),
        (lambda x: x, TypeError, "a dict by slot, but got ndarray"),
        (lambda x: {"Out": np.negative(x, out=x)}, ValueError, "read-only"),
    ],
)
def test_a_wrong_result_is_refused(result, error, words):
    op_type = register(lambda inputs, attrs: result(inputs["X"]))
    with pytest.raises(error, match=f"{op_type}.*{words}"):
        run(op_type, X=X)


def test_an_integer_result_must_fit():
    with pytest.raises(ValueError, match="do not fit"):
        run(register(lambda inputs, attrs: {"Out": np.array([300])}), X=np.zeros(1, "int8"))


@pytest.mark.parametrize(
    ("shape", "words"),
    [("wide", "a shape or a TensorSpec"), ((-1,), "negative"), ((-4,), "impossible")],
)
def test_a_wrong_shape_rule_is_refused(shape, words):
    op_type = register(infer_shape=lambda inputs, attrs: {"Out": shape})
    with pytest.raises(oarlock.Error, match=f"{op_type}.*{words}"):
        run(op_type, X=X)


def test_an_op_without_backward_stops_differentiation_aloud(exe):
    (out,) = append(register(), {"X": layers.fc(fluid.data("x", [2, 3]), 1)})
    with pytest.raises(NotImplementedError, match="has none"):
        fluid.append_backward(layers.mean(out))


@pytest.mark.parametrize(
    ("op_type", "arguments", "words"),
    [
        ("relu", {}, "'relu' is already registered"),
        ("square_grad", {}, "'square_grad' is already registered"),
        ("two words", {}, "two words"),
        ("test.refused", {"inputs": "X"}, "list of names"),
        ("test.refused", {"outputs": []}, "must declare an output"),
        ("test.refused", {"outputs": ["X"]}, "distinct"),
        ("test.refused", {"attrs": {"a": 1, "b": object()}}, "default of attribute b"),
        ("test.refused", {"backward": 3}, "backward must be callable"),
    ],
)
def test_a_refused_op_leaves_the_registry_as_it_was(op_type, arguments, words):
    before = registry.op_types(), registry.kernels("relu")
    with pytest.raises(oarlock.Error, match=words):
        oarlock.register_op(
            op_type, **{"inputs": ["X"], "outputs": ["Out"], "forward": project, **arguments}
        )
    assert (registry.op_types(), registry.kernels("relu")) == before
    assert_array_equal(ops.relu(X=X - 1), np.maximum(X - 1, 0))
