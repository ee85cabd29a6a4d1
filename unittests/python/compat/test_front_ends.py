PYTEST = ("-m", "pytest", "-p", "oarlock.compat", "-q")


def test_files_of_halide_and_ngraph_find_their_modules(python, write):
    write(
        "test_both.py",
        """
        import numpy as np
        from model import Model
        from tests import xfail_issue_1234
        from tests.runtime import get_runtime
        from tests.test_onnx.utils import get_node_model, import_onnx_model

        X = np.float32([1, -2])

        @xfail_issue_1234
        def test_ngraph():
            function = import_onnx_model(get_node_model("Neg", X))
            assert get_runtime().computation(function)(X)[0].tolist() == [-1, 2]

        def test_halide():
            proto = get_node_model("Abs", X)
            proto.graph.output[0].type.tensor_type.shape.dim.add(dim_value=2)
            model = Model()
            model.BuildFromOnnxModel(proto)
            assert model.run([X])[0].tolist() == [1, 2]
        """,
    )
    assert "2 passed" in python(*PYTEST, "test_both.py")


def test_a_user_s_own_module_of_such_a_name_wins(python, write):
    write("model.py", "OWNER = 'the user'")
    write("train.py", "import model; print(model.OWNER)")
    assert "the user" in python("-m", "oarlock", "compat", "train.py")
