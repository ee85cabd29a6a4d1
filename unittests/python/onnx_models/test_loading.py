from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from oarlock import fluid
from oarlock.errors import InvalidValueError, StateError
from oarlock.onnx import backend, load
from onnx_support import agreeing, assert_close, in_onnxruntime, normal, parse, residual_network

NETWORK, IMAGES = residual_network(), normal(2, 3, 12, 10)


def test_a_path_bytes_a_proto_and_external_data_give_the_same(tmp_path):
    onnx.save(NETWORK, tmp_path / "whole.onnx")
    before = NETWORK.SerializeToString()
    onnx.save(
        onnx.load_from_string(before),
        tmp_path / "parts.onnx",
        save_as_external_data=True,
        size_threshold=0,
    )
    for form in (NETWORK, before, str(tmp_path / "whole.onnx"), tmp_path / "parts.onnx"):
        model = load(form)
        assert (model.input_names, model.output_names) == (["image"], ["logits"])
        assert_close(model.run({"image": IMAGES}), in_onnxruntime(NETWORK, [IMAGES]))
    assert NETWORK.SerializeToString() == before


def test_a_loaded_model_needs_its_file_no_more(tmp_path):
    onnx.save(NETWORK, path := tmp_path / "model.onnx")
    model = load(path)
    path.write_bytes(b"")
    assert_close(model.run([IMAGES]), in_onnxruntime(NETWORK, [IMAGES]))


def test_sizes_change_from_run_to_run():
    shapes = [(1, 8, 8), (3, 30, 17), (1, 8, 8), (2, 2, 2)]
    model = agreeing(NETWORK, *([normal(n, 3, h, w)] for n, h, w in shapes))
    assert model.run([normal(0, 3, 8, 8)])[0].shape == (0, 10)


def test_the_program_runs_in_an_executor_and_is_saved(exe, tmp_path):
    model = load(NETWORK)
    expected = model.run([IMAGES])
    assert_close(exe.run(model.program, {"image": IMAGES}, ["logits"]), expected)
    fluid.io.save_inference_model(
        tmp_path, ["image"], [model.variable("logits")], exe, model.program
    )
    with fluid.scope_guard(fluid.core.Scope()):
        program, _, results = fluid.io.load_inference_model(tmp_path, exe)
        assert_close(exe.run(program, {"image": IMAGES}, results), expected)
    with pytest.raises(InvalidValueError, match="nothing"):
        model.variable("nothing")


def test_two_models_with_the_same_names_keep_their_own_weights(exe):
    protos = [residual_network() for _ in range(4)]
    models = [load(proto, trainable=index > 1) for index, proto in enumerate(protos)]
    programs = [model.program.clone(for_test=True) for model in models]
    for proto, program in zip(protos, programs):
        assert_close(
            exe.run(program, {"image": IMAGES}, ["logits"]), in_onnxruntime(proto, [IMAGES])
        )


@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize(("inputs", "outputs"), [(203, 42_001), (70_001, 131)])
def test_a_large_matrix_is_whole_after_its_pages_were_given_back(inputs, outputs, transposed):
    random = np.random.default_rng(0)
    x, w = (
        np.float32(random.integers(1, 8, shape, np.int8))
        for shape in ((2, inputs), (inputs, outputs))
    )
    stored = w.T.copy() if transposed else w
    graph = f"(float[2,{inputs}] x) => (float[] y) {{ y = Gemm <transB = {transposed}> (x, w) }}"
    model = load(parse(graph, w=stored))
    np.testing.assert_array_equal(model.run([x])[0], x @ w)
    name = model.variable("w").name
    np.testing.assert_array_equal(np.array(model.scope.find_var(name).get_tensor()), stored)


def test_a_feed_overrides_an_initializer_that_is_an_input():
    model = load(
        parse("(float[2] x, float[2] w) => (float[2] y) { y = Mul (x, w) }", w=np.float32([2, 3]))
    )
    x = np.float32([1, 10])
    assert model.input_names == ["x"]
    assert model.run({"x": x, "w": x})[0].tolist() == [1, 100]
    assert model.run([x])[0].tolist() == [2, 30]


def test_results_are_the_caller_s_own():
    model = load(
        parse(
            "(float[2] x) => (float[2] x, float[2] w, float[2] y) { y = Neg (w) }",
            w=np.float32([2, 3]),
        )
    )
    x = np.float32([1, 10])
    for _ in range(2):
        results = model.run([x])
        assert [each.tolist() for each in results] == [[1, 10], [2, 3], [-2, -3]]
        for each in results:
            each[...] = 0


def test_a_model_whose_ranks_vary_runs_but_has_no_one_program():
    proto = parse("(float[A,B] x) => (float[] y) { y = Squeeze (x) }")
    model = agreeing(proto, [normal(1, 3)], [normal(2, 3)], [normal(1, 1)])
    with pytest.raises(StateError, match="shapes="):
        model.variable("y")
    assert load(proto, shapes={"x": [1, 3]}).variable("y").shape == (3,)


def test_threads_share_a_model_from_its_first_run():
    inputs = [normal(1 + i % 3, 3, 16, 12 + i % 2) for i in range(48)]
    expected = [in_onnxruntime(NETWORK, [each]) for each in inputs]
    for _ in range(3):
        with ThreadPoolExecutor(6) as pool:
            assert_close(list(pool.map(load(NETWORK).run, inputs)), expected)


def test_the_standard_backend():
    expected = in_onnxruntime(NETWORK, [IMAGES])
    assert_close(backend.run_model(NETWORK, [IMAGES]), expected)
    assert_close(backend.prepare(NETWORK, "CPU").run({"image": IMAGES})["logits"], expected[0])
    node = onnx.helper.make_node("Softmax", ["x"], ["y"])
    assert backend.run_node(node, [IMAGES])[0].sum() == pytest.approx(2 * 3 * 12)
    assert backend.run_node(node, [IMAGES], opset_version=11)[0].sum() == pytest.approx(2)
    assert backend.supports_device("CPU") and not backend.supports_device("TPU")
