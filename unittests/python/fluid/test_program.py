import gc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fluid_support import op_types, parameter, random, start, value_of
from oarlock import fluid
from oarlock.fluid import core, layers


def classifier():
    x = fluid.data("x", [None, 4])
    out = layers.dropout(layers.batch_norm(layers.fc(x, 3)), 0.25)
    fluid.optimizer.Adam(0.1).minimize(layers.mean(layers.square(out)))
    return out


def test_data_shapes(exe):
    assert layers.data("a", [3]).shape == (-1, 3)
    assert layers.data("b", [3], append_batch_size=False).shape == (3,)
    assert layers.data("c", [3, None]).shape == (3, -1)
    d = fluid.data("d", [None, 2], np.int32, lod_level=1)
    assert (d.shape, d.dtype, d.lod_level, d.stop_gradient) == (
        (-1, 2),
        core.VarDesc.VarType.INT32,
        1,
        True,
    )
    with pytest.raises(ValueError, match=r"'d'.*already declared"):
        fluid.data("d", [None, 3], "int32")
    for shape, dtype in [(3, "int8"), ([1.5], "int8"), ([1], "float7"), ([1], 7)]:
        with pytest.raises(TypeError):
            fluid.data("e", shape, dtype)


def test_names(exe):
    out = classifier()
    block = out.block
    assert out.name == "dropout_0.tmp_0"
    assert {p.name: p.trainable for p in block.all_parameters()} == {
        "fc_0.w_0": True,
        "fc_0.b_0": True,
        "batch_norm_0.w_0": True,
        "batch_norm_0.b_0": True,
        "batch_norm_0.w_1": False,
        "batch_norm_0.w_2": False,
    }
    suffixes = ["@GRAD", "_moment1_0", "_moment2_0", "_beta1_pow_acc_0", "_beta2_pow_acc_0"]
    assert {"learning_rate_0", *("fc_0.w_0" + suffix for suffix in suffixes)} <= set(block.vars)
    assert layers.fc(out, 2, name="head").name == "head.tmp_1"
    with fluid.unique_name.guard("net/"):
        assert fluid.unique_name.generate("fc") == "net/fc_0"
    assert fluid.unique_name.generate("fc") == "fc_1"


def test_fresh_counters_share_parameters_but_not_results(exe):
    x = fluid.data("x", [1, 2])
    outs = []
    for given in (x, x * 2):
        with fluid.unique_name.guard():
            outs.append(layers.fc(given, 3))
    start(exe)
    first, second = exe.run(feed={"x": random(1, 2)}, fetch_list=outs)
    assert_allclose(second, first * 2, 1e-6)
    assert first.any()


def test_guards_restore_after_an_error(exe):
    main, startup, scope = (
        fluid.default_main_program(),
        fluid.default_startup_program(),
        fluid.global_scope(),
    )
    with (
        pytest.raises(KeyError),
        fluid.program_guard(fluid.Program()),
        fluid.scope_guard(fluid.Scope()),
    ):
        assert fluid.default_main_program() is not main
        assert fluid.default_startup_program() is startup
        raise KeyError
    with (
        pytest.raises(TypeError, match="expected a Program"),
        fluid.program_guard(fluid.Program(), 3),
    ):
        pass
    assert fluid.default_main_program() is main and fluid.global_scope() is scope


def test_clone_for_test(exe):
    out = classifier()
    test = fluid.default_main_program().clone(for_test=True)
    assert op_types(test) == ["mul", "elementwise_add", "batch_norm", "dropout", "square", "mean"]
    assert not any(op.all_attrs().get("is_test") for op in out.block.ops)
    start(exe)
    x = random(5, 4)
    exe.run(feed={"x": x})
    state = {p.name: value_of(p) for p in test.all_parameters()}
    w, b, scale, shift, mean, variance = state.values()
    expected = ((x @ w + b - mean) / np.sqrt(variance + 1e-5) * scale + shift) * 0.75
    assert_allclose(exe.run(test, {"x": x}, [out])[0], expected, atol=1e-5)
    assert all((value_of(name) == value).all() for name, value in state.items())


def test_clone_keeps_how_parameters_train(exe):
    attr = fluid.ParamAttr("w", learning_rate=0.5, regularizer=fluid.regularizer.L2Decay(1))
    layers.create_parameter([1], "float32", attr=attr)
    (copy,) = fluid.default_main_program().clone().all_parameters()
    assert copy.regularizer is attr.regularizer and copy.optimize_attr == {"learning_rate": 0.5}


def test_a_parsed_program_trains_the_same(exe):
    originals = fluid.default_startup_program(), fluid.default_main_program()
    for program in originals:
        program.random_seed = 5
    out = classifier()
    copies = [fluid.Program.parse_from_string(p.serialize_to_string()) for p in originals]
    assert str(copies[1]) == str(originals[1])

    def train(startup, main):
        scope = fluid.Scope()
        exe.run(startup, scope=scope)
        return [exe.run(main, {"x": random(5, 4)}, [out], scope=scope)[0] for _ in range(3)]

    assert_array_equal(train(*copies), train(*originals))


def test_a_program_cut_short_is_refused(exe):
    classifier()
    serialized = fluid.default_main_program().serialize_to_string()
    for size in range(0, len(serialized) - 20, 97):
        with pytest.raises(ValueError, match="cut short"):
            fluid.Program.parse_from_string(serialized[:size])


def test_descriptions_outlive_their_program():
    program = fluid.Program()
    with fluid.program_guard(program):
        var = layers.relu(fluid.data("x", [2])).desc
    block, op = program.desc.block(0), program.global_block().ops[0].desc
    del program
    gc.collect()
    assert (var.shape(), op.type(), block.op_size()) == ([2], "relu", 1)


def test_gradient_ops_by_hand(exe):
    block = fluid.default_main_program().global_block()
    x, y = (block.create_var(name=name, dtype="float32", shape=[2, 3]) for name in "xy")
    out = block.create_var(name="out", dtype="float32")
    block.create_var(name="out@GRAD", dtype="float32", shape=[2, 3])
    op = block.append_op(type="elementwise_mul", inputs={"X": x, "Y": [y]}, outputs={"Out": out})
    assert out.shape == (2, 3)

    (gradient,), names = core.get_grad_op_desc(op.desc, {"y@GRAD"}, [])
    assert names == {"x@GRAD": "x"}
    block.desc.append_op().copy_from(gradient)
    for name in gradient.output_arg_names():
        block.desc.var(name.encode())
    gradient.infer_var_type(block.desc)
    gradient.infer_shape(block.desc)
    block.desc.find_var(b"x@GRAD").set_dtype(core.VarDesc.VarType.FP32)
    block.program._sync_with_cpp()

    assert block.var("x@GRAD").shape == (2, 3)
    feed = {name: random(2, 3, seed=i) for i, name in enumerate(["x", "y", "out@GRAD"])}
    assert_array_equal(exe.run(feed=feed, fetch_list=["x@GRAD"])[0], feed["y"] * feed["out@GRAD"])


class TestBackward:
    def test_contributions_add_up_and_blocked_ones_stop(self, exe):
        a, b, c, d = (parameter(name, np.array([3.0])) for name in "abcd")
        b.stop_gradient = True
        loss = a * a + a * b + c + d
        pairs = fluid.append_backward(loss, no_grad_set={c})
        assert [(p.name, g.name) for p, g in pairs] == [("a", "a@GRAD"), ("d", "d@GRAD")]
        start(exe)
        assert exe.run(fetch_list=["a@GRAD"]) == [9]

    def test_gradients_of_inputs_with_given_weights(self, exe):
        x, unused, weights = (fluid.data(name, [3], "float64") for name in ("x", "u", "w"))
        dx, du = fluid.gradients([x * x, x * 5], [x, unused], [weights, None])
        assert du is None
        assert_array_equal(
            exe.run(feed={"x": [1, 2, 3], "w": [1, 0, 2]}, fetch_list=dx)[0], [7, 5, 17]
        )

    def test_second_derivative(self, exe):
        x = fluid.data("x", [4], "float64")
        (first,) = fluid.gradients(x * layers.square(x), x)
        (second,) = fluid.gradients(first, x)
        value = random(4, dtype="float64")
        assert_allclose(exe.run(feed={"x": value}, fetch_list=[second])[0], 6 * value)

    def test_bad_losses(self, exe):
        with pytest.raises(ValueError, match="one element"):
            fluid.append_backward(layers.fc(fluid.data("x", [None, 2]), 1))
        with pytest.raises(TypeError, match=r"floating-point.*int64"):
            fluid.append_backward(layers.zeros([1], "int64"))


class TestExecutor:
    def test_feeds_and_fetches_are_private(self, exe):
        x = fluid.data("x", [2])
        total = layers.create_global_var([2], 0, "float32", persistable=True)
        layers.assign(total + x, total)
        start(exe)
        value = np.ones(2, "float32")
        fetched = exe.run(feed={"x": value}, fetch_list=[x, total, total])
        fetched[0][:] = fetched[1][:] = 9
        exe.run(feed={x: value})
        assert_array_equal([value, fetched[2], value_of(total) / 2], 1)

    def test_python_numbers_take_the_declared_dtype(self, exe):
        rate, count = fluid.data("rate", [1]), fluid.data("count", [None], "uint8")
        fetched = exe.run(feed={"rate": 0.5, "count": (1, 2)}, fetch_list=[rate, count])
        assert [(v.dtype, v.tolist()) for v in fetched] == [("float32", [0.5]), ("uint8", [1, 2])]
        for value in ([1.5], [300], [-1], ["1"]):
            with pytest.raises(ValueError, match="'count' cannot become uint8"):
                exe.run(feed={"count": value})

    def test_a_lod_is_fetched_as_a_tensor(self, exe):
        out = layers.fc(layers.data("x", [2], lod_level=1), 3, act="relu")
        start(exe)
        feed = {"x": fluid.create_lod_tensor(random(3, 2), [[1, 2]], exe.place)}
        assert exe.run(feed=feed, fetch_list=[out], return_numpy=False)[0].lod() == [[0, 1, 3]]
        with pytest.raises(RuntimeError, match="return_numpy=False"):
            exe.run(feed=feed, fetch_list=[out])
        feed["x"].set_lod([[0, 7]])
        with pytest.raises(ValueError, match=r"feed 'x'.*\[\[7\]\]"):
            exe.run(feed=feed, fetch_list=[out])

    def test_a_seeded_program_repeats_its_runs_in_a_fresh_scope(self, exe):
        fluid.default_main_program().random_seed = 9
        masks = [layers.dropout(layers.ones([64], "float32"), 0.5) for _ in range(2)]

        def runs(scope):
            return [m.tobytes() for _ in range(2) for m in exe.run(fetch_list=masks, scope=scope)]

        first = runs(fluid.Scope())
        assert first == runs(fluid.Scope()) and len(set(first)) == 4

    def test_what_is_not_implemented_raises(self, exe):
        with pytest.raises(NotImplementedError, match="use_prune"):
            exe.run(use_prune=True)
        with pytest.raises(TypeError, match="dict"):
            exe.run(feed=[3])
