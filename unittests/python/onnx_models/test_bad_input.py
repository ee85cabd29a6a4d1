import numpy as np
import onnx
import pytest

from oarlock.errors import InvalidTypeError, InvalidValueError, UnimplementedError
from oarlock.onnx import load
from onnx_support import assert_close, ints, normal, one_node, parse, residual_network

X, IMAGE = normal(2, 3), normal(1, 2, 5, 5)
ADD = "(float[N,3] x) => (float[N,3] y) { y = Add (x, w) }"


def test_all_unsupported_ops_are_listed_with_their_opsets():
    graph = """(float[2] x, bool c) => (float[2] y) {
        a = Levitate (x)
        b = Gelu (a)
        y = If (c) <then_branch = t () => (float[2] p) { p = local.Hover (b) },
                    else_branch = e () => (float[2] q) { q = Relu (b) }>
    }"""
    with pytest.raises(UnimplementedError) as raised:
        load(parse(graph, 17))
    for named in ("Levitate (opset 17", "Gelu (opset 17", "Hover (opset 1"):
        assert named in str(raised.value)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("[first] a = Add (x, y)  [second] y = Relu (a)", "cycle.*(first|second)"),
        ("[lost] y = Add (x, nowhere)", "lost.*nowhere"),
        ("[first] y = Relu (x)  [second] y = Neg (x)", "'y'"),
        ("a = Relu (x)", "'y'"),
        ("[lone] y = Add (x)", "lone.*'A', 'B'.*'x'"),
    ],
)
def test_a_graph_that_does_not_hold_together(nodes, message):
    with pytest.raises(InvalidValueError, match=message):
        load(parse(f"(float[2] x) => (float[2] y) {{ {nodes} }}"))


def test_a_newer_ir_version_is_warned_of():
    model = parse(ADD, w=X[0])
    model.ir_version = onnx.IR_VERSION + 1
    with pytest.warns(UserWarning, match=f"ir_version {model.ir_version}.*knows {onnx.IR_VERSION}"):
        assert_close(load(model).run([X]), [X + X[0]])


def test_a_function_that_calls_itself():
    function = (
        '<domain: "local", opset_import: ["local" : 1]> Again (a) => (b) { b = local.Again (a) }'
    )
    with pytest.raises(InvalidValueError, match="Again"):
        load(parse("(float[2] x) => (float[2] y) { y = local.Again (x) }", 18, function))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (one_node("MaxPool", 18, [IMAGE]), "kernel_shape"),
        (one_node("Pad", 1, [X]), "paddings"),
        (one_node("Pad", 2, [X], pads=[1, 1, 1, 1, 1, 1]), "4.*1, 1, 1, 1, 1, 1|4.*6"),
        (one_node("Pad", 18, [X], [ints(1, 1)]), "4"),
        (one_node("Pad", 18, [X], [ints(0, 0, 0, 0)], mode="mirror"), "mirror"),
        (one_node("Conv", 18, [IMAGE], [normal(4, 2, 3, 3)], pads=[1, 1]), "pads must be 4"),
        (one_node("Conv", 18, [IMAGE], [normal(4, 3, 3, 3)]), "channels"),
        (one_node("Conv", 18, [IMAGE], [normal(4, 2, 3, 3)], strides=[0, 1]), "stride"),
        (one_node("Softmax", 18, [X], axis=2), "axis"),
        (one_node("Softmax", 18, [X], axis="last"), "axis"),
        (one_node("Softmax", 18, [X], axes=1), "axes"),
        (one_node("Transpose", 18, [X], perm=[0, 0]), "0, 0"),
        (one_node("Reshape", 18, [X], [ints(4, -1)]), "4, -1"),
        (one_node("Add", 18, [X, normal(4)]), "2, 3.*4"),
        (one_node("Add", 18, [X, ints(1)]), "int64"),
    ],
    ids=lambda each: each.graph.name if isinstance(each, onnx.ModelProto) else "",
)
def test_a_bad_node_is_named(model, message):
    with pytest.raises(
        (InvalidValueError, InvalidTypeError), match=f"(?s)(?=.*'only').*({message})"
    ):
        load(model)


def test_a_node_that_fails_in_a_run_is_named():
    model = load(one_node("Gather", 18, [X, ints(0)], free=True))
    with pytest.raises((InvalidValueError, IndexError), match=r"(?s)(?=.*'only').*-7"):
        model.run([X, ints(-7)])
    assert_close(model.run([X, ints(-1)]), [X[1:]])


@pytest.mark.parametrize("field", ["raw_data", "float_data"])
@pytest.mark.parametrize("count", [0, 2, 4])
def test_a_tensor_with_too_little_or_too_much_data(field, count):
    model = parse(ADD)
    data = bytes(4 * count) if field == "raw_data" else [0.0] * count
    model.graph.initializer.append(
        onnx.TensorProto(name="w", dims=[3], data_type=1, **{field: data})
    )
    for form in (model, model.SerializeToString()):
        with pytest.raises(InvalidValueError, match="'w'"):
            load(form)


def with_external(folder, **entries):
    model = parse(ADD)
    tensor = model.graph.initializer.add(name="w", dims=[3], data_type=1, data_location=1)
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_external_data_stays_in_the_model_s_folder(tmp_path):
    (outside := tmp_path / "outside.bin").write_bytes(bytes(12))
    (folder := tmp_path / "model").mkdir()
    (folder / "link.bin").symlink_to(outside)
    for location in ("../outside.bin", outside, "link.bin"):
        with pytest.raises(InvalidValueError, match=r"'w'.*folder"):
            load(with_external(folder, location=location))


@pytest.mark.parametrize(
    "entries",
    [
        {"offset": 8},
        {"length": 8},
        {"offset": -4},
        {"offset": "x"},
        {"location": "absent"},
        {"location": "."},
    ],
)
def test_external_data_that_is_not_there(tmp_path, entries):
    (tmp_path / "w.bin").write_bytes(bytes(16))
    with pytest.raises((InvalidValueError, OSError), match=r"model\.onnx.*'w'"):
        load(with_external(tmp_path, **{"location": "w.bin"} | entries))


def test_external_data_needs_a_path(tmp_path):
    with pytest.raises(InvalidValueError, match="'w'"):
        load(with_external(tmp_path, location="w.bin").read_bytes())


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ([normal(2, 4)], r"'x' must be float32\[N, 3\].*\[2, 4\]"),
        ([normal(3)], r"'x' must be float32\[N, 3\].*\[3\]"),
        ([X.astype(np.float64)], "'x'.*float64"),
        ([[["a", "b", "c"]]], "'x'"),
        ([None], "'x'"),
        ([X, X], r"\['x'\].*2"),
        ({"z": X}, r"\['x'\].*\['z'\]"),
        ("x", "dict or a list"),
    ],
)
def test_a_bad_feed_is_named(feeds, message):
    with pytest.raises((InvalidValueError, InvalidTypeError), match=message):
        load(parse(ADD, w=normal(3))).run(feeds)


def test_an_inaccurate_output_shape_is_no_error():
    model = load(parse("(float[2,3] x) => (float[7] y) { y = Neg (x) }"))
    assert_close(model.run([X]), [-X])


@pytest.mark.filterwarnings("ignore:the model has ir_version")
def test_a_damaged_file_is_refused_or_runs(tmp_path):
    whole, path = residual_network().SerializeToString(), tmp_path / "damaged.onnx"
    for size in (0, 1, 40, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(InvalidValueError, match=r"damaged\.onnx"):
            load(path)
    random, outcomes = np.random.default_rng(0), set()
    # The nodes come first in the file, and the inputs last.
    for at in random.integers(-120, 700, 400):
        damaged = bytearray(whole)
        damaged[at] ^= 1 << random.integers(8)
        path.write_bytes(damaged)
        try:
            load(path).run([normal(1, 3, 8, 8)])
            outcomes.add("ran")
        except (InvalidValueError, InvalidTypeError, UnimplementedError) as error:
            outcomes.add("refused" if "damaged.onnx" in str(error) else str(error))
    assert outcomes == {"ran", "refused"}
