import inspect
import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import oarlock
from fluid_support import op_types, random, start, value_of
from oarlock import fluid, ops
from oarlock.fluid import layers
from oarlock.fluid.op import Operator


def assert_mentions(caught, *parts):
    assert isinstance(caught.value, oarlock.Error)
    for part in parts:
        assert part in str(caught.value)


def next_line():
    return f"{__file__}:{inspect.stack()[1].lineno + 1}: "


BAD_OPS = {
    "type": (ValueError, "conv2D", {"Input": "image"}, {}, ["'conv2D'", "Did you mean 'conv2d'"]),
    "slot": (ValueError, "mul", {"X": "matrix"}, {}, ["op 'mul'", "input Y is missing"]),
    "list": (
        ValueError,
        "relu",
        {"X": ["matrix", "image"]},
        {},
        ["op 'relu'", "input X takes one"],
    ),
    "rank": (
        ValueError,
        "pool2d",
        {"X": "matrix"},
        {"pooling_type": "max", "ksize": [2, 2]},
        ["op 'pool2d'", "input X must have rank 4", "float32[2, 3]"],
    ),
    "dtype": (
        TypeError,
        "tanh",
        {"X": "ids"},
        {},
        ["op 'tanh'", "input X", "float32", "int64[2, 1]"],
    ),
    "attribute": (
        TypeError,
        "scale",
        {"X": "matrix"},
        {"scale": "two"},
        ["op 'scale'", "attribute scale must be float", "'two'"],
    ),
    "required attribute": (
        ValueError,
        "transpose",
        {"X": "matrix"},
        {},
        ["op 'transpose'", "axis"],
    ),
    "shapes": (
        ValueError,
        "mul",
        {"X": "matrix", "Y": "matrix"},
        {},
        ["op 'mul'", "X", "Y", "[2, 3]"],
    ),
}
VALUES = {"matrix": random(2, 3), "image": random(1, 1, 4, 4), "ids": np.zeros((2, 1), "int64")}


@pytest.mark.parametrize("case", BAD_OPS)
def test_a_bad_op_in_a_program(exe, case):
    kind, op_type, inputs, attrs, parts = BAD_OPS[case]
    block = fluid.default_main_program().global_block()
    for name, value in VALUES.items():
        fluid.data(name, value.shape, value.dtype)
    with pytest.raises(kind) as caught:
        line = next_line()
        block.append_op(op_type, inputs, {"Out": "out"}, attrs)
    assert_mentions(caught, *parts, line + "block.append_op(")
    assert op_types() == [] and not block.has_var("out")


@pytest.mark.parametrize("case", BAD_OPS)
def test_a_bad_op_leaves_the_scope_usable(case):
    kind, op_type, inputs, attrs, parts = BAD_OPS[case]
    scope, place = fluid.Scope(), fluid.CPUPlace()
    for name, value in {**VALUES, "out": np.ones(1)}.items():
        scope.var(name).get_tensor().set(value, place)
    with pytest.raises(kind) as caught:
        Operator(op_type, **inputs, Out="out", **attrs).run(scope, place)
    assert_mentions(caught, *parts)
    assert_array_equal(scope.var("out").get_tensor(), [1])
    Operator("scale", X="matrix", Out="out", scale=2).run(scope, place)
    assert_array_equal(scope.var("out").get_tensor(), VALUES["matrix"] * 2)


@pytest.mark.parametrize(
    "value",
    [1.5, True, "3", [1, "a"], [[1, 2]], [None], {1: 2}, object(), np.ones((2, 2), int), 2**70, 1j],
)
@pytest.mark.parametrize("attribute", ["num", "sections"])
def test_attributes_of_the_wrong_type(attribute, value):
    with pytest.raises(TypeError) as caught:
        ops.split(X=np.zeros(6), **{attribute: value})
    assert_mentions(caught, "op 'split'", f"attribute {attribute} must be int", repr(value)[:5])


def test_a_layer_blames_the_line_that_called_it(exe):
    x, y = fluid.data("x", [None, 3]), fluid.data("y", [4, 5])
    with pytest.raises(ValueError) as caught:
        line = next_line()
        layers.matmul(x, y)
    assert_mentions(caught, "op 'matmul'", "[-1, 3]", "[4, 5]", line + "layers.matmul(x, y)")


class TestWhileRunning:
    @pytest.fixture(autouse=True)
    def model(self, exe):
        self.exe = exe
        x = layers.data("x", [3])
        label = fluid.data("label", [None, 1], "int64")
        self.fc_line = next_line()
        scores = layers.fc(x, 4, act="softmax")
        self.loss_line = next_line()
        self.loss = layers.mean(layers.cross_entropy(scores, label))
        fluid.optimizer.Adam(0.1).minimize(self.loss)
        self.feed = {"x": random(2, 3), "label": np.array([[0], [3]])}

    def state(self):
        return {name: value_of(name).tolist() for name in fluid.global_scope().local_var_names()}

    def fails(self, kind, feed, *parts):
        before = self.state()
        with pytest.raises(kind) as caught:
            self.exe.run(feed=feed, fetch_list=[self.loss])
        assert_mentions(caught, *parts)
        assert self.state() == before
        if not before:
            start(self.exe)
        first, second = (self.exe.run(feed=self.feed, fetch_list=[self.loss])[0] for _ in range(2))
        assert second < first

    def test_uninitialized_parameter(self):
        self.fails(
            RuntimeError, self.feed, "op 'mul'", "input Y is 'fc_0.w_0'", "startup", self.fc_line
        )

    def test_missing_feed(self):
        start(self.exe)
        feed = {"x": self.feed["x"]}
        self.fails(
            RuntimeError, feed, "op 'cross_entropy2'", "Label is 'label'", "not fed", self.loss_line
        )

    def test_unchecked_feed_of_the_wrong_shape(self):
        start(self.exe)
        self.fails(
            ValueError,
            {**self.feed, "x": random(2, 5)},
            "op 'mul'",
            "[2, 5]",
            "[3, 4]",
            self.fc_line,
        )

    def test_unchecked_feed_of_the_wrong_dtype(self):
        start(self.exe)
        self.fails(
            TypeError, {**self.feed, "x": np.zeros((2, 3))}, "op 'mul'", "float64", self.fc_line
        )

    @pytest.mark.parametrize("label", [np.zeros((2, 1), "int32"), np.zeros(2, "int64")])
    def test_checked_feed(self, label):
        start(self.exe)
        given = f"{label.dtype}{list(label.shape)}"
        self.fails(ValueError, {**self.feed, "label": label}, "feed 'label'", "int64[-1, 1]", given)

    @pytest.mark.parametrize(
        "value", [None, "text", np.array(["a"]), [[1.0], [1.0, 2.0]], fluid.LoDTensor()]
    )
    def test_feed_that_is_no_tensor(self, value):
        start(self.exe)
        self.fails(oarlock.Error, {**self.feed, "x": value}, "'x'")

    def test_label_out_of_range(self):
        start(self.exe)
        feed = {**self.feed, "label": np.array([[0], [17]])}
        self.fails(oarlock.Error, feed, "op 'cross_entropy2'", "17", self.loss_line)

    def test_unknown_fetch(self):
        with pytest.raises(ValueError, match=r"'fc_0.tmp'.*Did you mean 'fc_0.tmp_0'"):
            self.exe.run(feed=self.feed, fetch_list=["fc_0.tmp"])

    def test_unknown_feed_warns(self):
        start(self.exe)
        with pytest.warns(UserWarning, match="'lable'.*Did you mean 'label'"):
            self.exe.run(feed={**self.feed, "lable": np.zeros(1)})


def test_an_unknown_attribute_warns_once_at_the_user_s_line():
    with pytest.warns(UserWarning, match="no attribute 'alpah'.*Did you mean 'alpha'") as caught:
        operator = Operator("leaky_relu", X="x", Out="x", alpah=object(), use_cudnn=True)
        scope = fluid.Scope()
        scope.var("x").get_tensor().set([-100.0])
        operator.run(scope, fluid.CPUPlace())
    assert [warning.filename for warning in caught] == [__file__]
    assert_array_equal(scope.var("x").get_tensor(), [-2])


def test_a_warning_may_be_an_error(exe):
    x = fluid.data("x", [1])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(UserWarning, match="'colour'"):
            x.block.append_op("relu", {"X": x}, {"Out": "y"}, {"colour": 1})
        with pytest.raises(UserWarning, match="'z'"):
            exe.run(feed={"z": np.zeros(1)})
    assert op_types() == []
    assert exe.run(feed={"x": [2]}, fetch_list=[x + 1]) == [3]


@pytest.mark.parametrize(
    ("kind", "call"),
    [
        (MemoryError, lambda: ops.fill_constant(shape=[2**58])),
        (IndexError, lambda: fluid.Program().block(2)),
        (NotImplementedError, lambda: fluid.layers.assign(np.array([1j]))),
    ],
)
def test_errors_are_built_ins_too_and_cross_processes(exe, kind, call):
    with pytest.raises(kind) as caught:
        call()
    copy = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(copy, kind) and isinstance(copy, fluid.core.EnforceNotMet)
    assert str(copy) == str(caught.value)


@pytest.mark.parametrize("lengths", [[[2, 9]], [[1, 1]]])
@pytest.mark.parametrize("op_type", ["sequence_pool", "add_position_encoding"])
def test_a_lod_that_does_not_cover_the_rows(op_type, lengths):
    x = fluid.LoDTensor()
    x.set(random(5, 2))
    x.set_recursive_sequence_lengths(lengths)
    with pytest.raises(ValueError, match=f"op '{op_type}'.*5 rows"):
        getattr(ops, op_type)(X=x)


@pytest.mark.parametrize("rows", [[0], [0, 1, 2], [0, 4], [-1, 0]])
@pytest.mark.parametrize("op_type", ["sgd", "sum"])
def test_selected_rows_that_do_not_fit(op_type, rows):
    scope = fluid.Scope()
    scope.var("w").get_tensor().set(np.zeros((4, 3)))
    scope.var("rate").get_tensor().set([1.0])
    sparse = scope.var("grad").get_selected_rows()
    sparse.set_height(4)
    sparse.set_rows(rows)
    sparse.get_tensor().set(np.ones((2, 3)))
    slots = {"X": ["w", "grad"], "Out": "w"}
    if op_type == "sgd":
        slots = {"Param": "w", "Grad": "grad", "LearningRate": "rate", "ParamOut": "w"}
    with pytest.raises(oarlock.Error, match=f"op '{op_type}'.*row"):
        Operator(op_type, **slots).run(scope, fluid.CPUPlace())
    assert_array_equal(scope.var("w").get_tensor(), 0)
