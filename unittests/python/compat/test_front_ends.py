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


def test_ngraph_and_turret_come_with_their_submodules_and_helpers(python, write):
    write(
        "test_both.py",
        """
        import ngraph as ng
        import turret
        import turret.layers as L
        from ngraph.impl.op import Quantize
        from ngraph.runtime import BackendMode
        from ngraph.utils.types import get_dtype
        from test.ngraph.util import run_op_node
        from tests.test_ngraph.util import get_runtime
        from turret.layers.builtin import PoolingType
        from turret.layers.lstm import LSTMParameterSet
        from turret.plugin.auto_register import auto_register
        from util import execute_inference

        import oarlock

        def test_they_are_oarlock_s():
            assert (ng, turret) == (oarlock.ngraph, oarlock.turret)
            assert callable(ng.runtime) and callable(L.lstm)

        def test_ngraph(_ndarray_1x1x4x4):
            assert run_op_node([_ndarray_1x1x4x4], ng.max) == [26]

        def test_turret(_ndarray_1x1x4x4):
            def make(network):
                x = network.add_input("x", turret.DataType.FLOAT, turret.Dimensions.CHW(1, 4, 4))
                network.mark_output("output", L.max_pooling_2d(x, 4))

            assert execute_inference({"x": _ndarray_1x1x4x4}, make) == 26
        """,
    )
    assert "3 passed" in python(*PYTEST, "test_both.py")
