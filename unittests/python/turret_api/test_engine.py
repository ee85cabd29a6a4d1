import hashlib
import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import oarlock
from network_references import signed
from oarlock import turret
from oarlock.turret import DataType, Dimension, Dimensions, DimensionType, Severity
from oarlock.turret import layers as L
from oarlock.turret.foundational import Weights
from oarlock.turret.testing import execute_inference
from turret_support import QUIET, assert_all_close, build, dims, loaded, run, stored

X = signed(3, 2, 4)


@pytest.fixture
def engine():
    return build(lambda x, index: [L.sum(x, x), L.gather(x, index, 0)], [X, np.zeros((3, 1), "i")])


@pytest.fixture
def context(engine):
    return turret.ExecutionContext(engine)


def test_value_types():
    assert [(int(each), each.size) for each in DataType] == [(0, 4), (1, 2), (2, 1), (3, 4)]
    assert (str(DataType(1)), repr(DataType.FLOAT)) == ("HALF", "<DataType.FLOAT: 0>")
    assert Severity.ERROR < Severity.WARNING <= Severity(2)
    shape = Dimensions.NCHW(2, 3, 4, 5)
    assert (shape.shape, shape.size, shape[:0].size, str(shape[1])) == (
        (2, 3, 4, 5),
        120,
        1,
        "(3, CHANNEL)",
    )
    assert shape[1:] == Dimensions.CHW(3, 4, 5) != dims(3, 4, 5)
    assert pickle.loads(pickle.dumps([shape, shape[0]])) == [
        shape,
        Dimension(2, DimensionType.INDEX),
    ]
    assert_array_equal(Weights(X.T, DataType.HALF).values, np.float16(X.T).ravel(), strict=True)
    assert [Weights(X, t).type for t in (None, np.int8)] == [DataType.FLOAT, DataType.INT8]
    for item in (3, [3, DimensionType.INDEX], (3, 0), (3.0, DimensionType.INDEX)):
        with pytest.raises(TypeError):
            Dimensions([item])


def test_the_console_logger_has_a_threshold(capsys):
    for severity in Severity:
        turret.loggers.ConsoleLogger(Severity.ERROR).log(severity, "text")
    assert capsys.readouterr().err == "[INTERNAL_ERROR] text\n[ERROR] text\n"


def test_an_engine_tells_its_bindings(engine):
    for each in (engine, loaded(stored(engine))):
        assert (each.max_batch_size, each.nlayers, each.workspace_size) == (5, 2, 0)
        assert [(b.name, b.index, b.is_input) for b in each.bindings][1:3] == [
            ("x1", 1, True),
            ("y0", 2, False),
        ]
        assert (each.bindings["x1"].type, each.bindings[3].dimensions) == (
            DataType.INT32,
            dims(1, 4),
        )
        with pytest.raises(KeyError, match="'z'"):
            each.bindings["z"]


def test_bad_networks_are_refused():
    builder, other = (turret.InferenceEngineBuilder(QUIET) for _ in range(2))
    network = builder.create_network()
    x = network.add_input("x", DataType.FLOAT, dims(2))
    for act, error, message in [
        (lambda: turret.InferenceEngineBuilder(print), TypeError, "Logger"),
        (
            lambda: turret.InferenceEngineBuilder(QUIET, oarlock.CustomPlace("no", 0)),
            oarlock.Error,
            "no",
        ),
        (lambda: setattr(builder, "max_batch_size", 0), ValueError, "1 or more"),
        (lambda: network.add_input("x", DataType.FLOAT, dims(2)), RuntimeError, "name of its own"),
        (lambda: network.add_input("y", DataType.FLOAT, dims(0)), RuntimeError, "1 or more"),
        (lambda: network.add_input("y", DataType.INT8, dims(1)), RuntimeError, "FLOAT, HALF or"),
        (lambda: network.add_constant(X, dims(24)), ValueError, r"\[24\], but got \[3, 2, 4\]"),
        (lambda: network.mark_output("x", L.neg(x)), ValueError, "name of its own"),
        (lambda: other.create_network().mark_output("y", x), ValueError, "another's"),
        (lambda: other.build(network), ValueError, "another's"),
        (lambda: builder.build(network), RuntimeError, "mark_output"),
    ]:
        with pytest.raises(error, match=message):
            act()


def test_the_last_put_sets_the_batch_and_swap_feeds_back(context):
    buffer = context.create_buffer()
    assert buffer.get("y0").shape == (0, 2, 4)
    with pytest.raises(RuntimeError, match="no batch yet"):
        context.execute(buffer)
    buffer.put("x0", X[:, ::-1])
    buffer.put("x1", np.int32([[1], [0]]))
    for _ in range(3):
        assert context.enqueue(buffer, None)
        buffer.swap("x0", "y0")
    assert_array_equal(buffer.get("x0"), 8 * X[:2, ::-1])
    assert_array_equal(buffer.get("y1"), 4 * X[[[0], [1]], [[0], [1]]])
    assert_array_equal(turret.as_array(buffer.get_device_memory("x1"), [2], np.int32), [1, 0])


def test_another_dtype_is_converted_or_refused(context):
    buffer = context.create_buffer()
    buffer.put("x0", X.astype(">f8"))
    assert_array_equal(buffer.get("x0"), X, strict=True)
    buffer.put("x1", [[1.0], [-2.0]])
    assert_array_equal(buffer.get("x1"), np.int32([[1], [-2]]), strict=True)
    for name, batch in [
        ("x1", [[0.5]]),
        ("x1", [[2**31]]),
        ("x0", X * np.float64(1e60)),
        ("x0", X + 0j),
    ]:
        with pytest.raises(TypeError, match=name):
            buffer.put(name, batch)
    assert buffer.batch_size == 2


def test_bad_buffers_are_refused(context):
    buffer = context.create_buffer()
    for act, message in [
        (lambda: buffer.put("x0", signed(6, 2, 4)), r"up to 5 samples.*\[6, 2, 4\]"),
        (lambda: buffer.put("x0", signed(1, 8)), r"\[2, 4\], but got the shape \[1, 8\]"),
        (lambda: setattr(buffer, "batch_size", 6), "5 or less"),
        (lambda: buffer.swap("x0", "y1"), r"FLOAT\[2, 4\].*FLOAT\[1, 4\]"),
        (lambda: turret.ExecutionContext(build(L.neg, [X])).execute(buffer), "a buffer for"),
    ]:
        with pytest.raises(ValueError, match=message):
            act()
    with context:
        buffer.batch_size = 0
        assert context.execute(buffer)
    with pytest.raises(RuntimeError, match="closed"):
        context.execute(buffer)


def test_threads_share_an_engine():
    weights, batches = signed(5, 8), [signed(1 + n % 5, 2, 4, 1) for n in range(40)]
    engine = build(lambda x: L.fully_connected(x, weights), [signed(3, 2, 4, 1)])
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda x: run(engine, [x])[0][..., 0, 0], batches)
    assert_all_close(list(results), [x.reshape(-1, 8) @ weights.T for x in batches])


def test_execute_inference():
    def make(network):
        x = network.add_input("input", DataType.FLOAT, dims(2, 4))
        network.mark_output("output", L.neg(x))
        assert (x.is_network_input, x.is_network_output) == (True, False)

    assert_array_equal(execute_inference({"input": X}, make), -X)


def test_a_half_network_rounds_its_weights():
    weights, x = signed(5, 8), np.float16(X[..., None])
    engine = build(lambda x: [L.fully_connected(x, weights), x], [x], DataType.HALF)
    y, same = run(loaded(stored(engine)), [x])
    assert_all_close(
        [y[..., 0, 0]], np.float32(x).reshape(3, 8) @ np.float32(np.float16(weights)).T, 1e-6
    )
    assert_array_equal(same, x, strict=True)
    with pytest.raises(ValueError, match="weights must fit HALF"):
        build(lambda x: L.fully_connected(x, weights * 1e6), [x], DataType.HALF)


def test_any_damage_is_refused(engine):
    content = stored(engine)
    for at in [*range(60), *range(60, len(content), 17)]:
        for damaged in (content[:at], content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :]):
            with pytest.raises(RuntimeError, match="cannot load the stream"):
                loaded(damaged)
    with pytest.raises(RuntimeError, match="checksum"):
        loaded(content + b"\0")
    with pytest.raises(RuntimeError, match="format version 1, but got 2"):
        loaded(content[:8] + b"\2" + content[9:])
    with pytest.raises(TypeError, match="binary stream"):
        turret.InferenceRuntime(QUIET).deserialize_engine(io.StringIO())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"slots"', b'"slats"'),
        (b'"INT32"', b'"INT33"'),
        (b"[2, 3]", b"[2, 9]"),
        (b'size": 5', b'size": 0'),
    ],
)
def test_a_wrong_description_is_refused_in_spite_of_its_checksum(engine, old, new):
    content = stored(engine)
    body = content[44:].replace(old, new)
    with pytest.raises(RuntimeError, match="damaged"):
        loaded(content[:12] + hashlib.sha256(body).digest() + body)


@pytest.mark.parametrize(
    ("width", "error", "message"),
    [(2**24, MemoryError, "cannot allocate"), (2**40, ValueError, r"may multiply to 2\^56")],
)
def test_a_buffer_that_is_too_large_is_refused(width, error, message):
    with pytest.raises(error, match=message):
        run(build(lambda x: L.pad(x, width), [X]), [X])
