import ctypes
import gc
import io
import os

import numpy as np
import pytest

import oarlock
from network_references import signed
from oarlock import turret
from oarlock.turret import layers as L
from turret_support import assert_all_close, build, dims, loaded, run, stored

X, Y = signed(3, 2, 4), signed(3, 2, 4)
events = []


@pytest.fixture
def place():
    """test_plugin.py runs this file again, with the example's device loaded."""
    return (
        oarlock.CustomPlace("example", 0) if "example" in os.getenv("OARLOCK_PLUGINS", "") else None
    )


class Mixer(turret.PluginBase):
    """Gives x + factor * y, and the sums of x * y's rows."""

    def __init__(self, factor=2):
        self.factor = factor

    def __reduce__(self):
        return unpickled, (vars(self),)

    @classmethod
    def module_name(cls):
        return "tests.mixer"

    def get_num_outputs(self):
        return 2

    def get_output_dimensions(self, in_dims):
        return [in_dims[0], in_dims[0][:1]]

    def configure(self, in_dims, out_dims, max_batch_size):
        self.shape = in_dims[0].shape
        events.append(("configure", in_dims, out_dims, max_batch_size))

    def get_workspace_size(self, max_batch_size):
        return 4 * max_batch_size * int(np.prod(self.shape))

    def initialize(self):
        events.append("initialize")

    def terminate(self):
        events.append("terminate")

    def enqueue(self, batch_size, inputs, outputs, workspace, stream):
        assert all(type(each) is np.intp for each in (*inputs, *outputs, workspace))
        events.append(("enqueue", batch_size, stream))
        shape = (batch_size, *self.shape)
        x, y, mixed, products = (
            turret.as_array(a, shape) for a in (*inputs, outputs[0], workspace)
        )
        mixed[:], products[:] = x + self.factor * y, x * y
        turret.as_array(outputs[1], shape[:2])[:] = products.sum(2)


def unpickled(state):
    events.append("unpickled")
    plugin = Mixer()
    vars(plugin).update(state)
    return plugin


@turret.auto_register
class Callback(turret.PluginBase):
    """It has so many outputs like its input."""

    def __init__(self, count=1, enqueue=None):
        self.count, self.call = count, enqueue

    @classmethod
    def module_name(cls):
        return "tests.callback"

    def get_num_outputs(self):
        return self.count

    def get_output_dimensions(self, in_dims):
        return in_dims[:1]

    def enqueue(self, batch_size, inputs, outputs, workspace, stream):
        self.call(batch_size, *inputs, *outputs)

    def serialize(self, stream):
        stream.write(b"own bytes")

    @classmethod
    def deserialize(cls, stream):
        assert stream.read() == b"own bytes"
        return cls(1, copy_bytes)


def copy_bytes(batch_size, source, target):
    ctypes.memmove(int(target), int(source), batch_size * X[0].nbytes)


def mixer_factory():
    factory = turret.PluginFactory()
    factory.register_plugin(Mixer)
    return factory


def test_the_protocol_s_order():
    class Stream:
        def synchronize(self):
            events.append("synchronize")

    gc.collect()
    events.clear()
    engine, stream = build(lambda *x: L.plugin(x, Mixer()), [X, Y]), Stream()
    assert engine.workspace_size == 5 * X[0].nbytes
    with turret.ExecutionContext(engine) as context:
        buffer = context.create_buffer()
        buffer.put("x0", X)
        context.enqueue(buffer, stream)
    del engine
    configured = ("configure", [dims(2, 4)] * 2, [dims(2, 4), dims(2)], 5)
    ran = ["synchronize", ("enqueue", 3, stream), "synchronize"]
    assert events == [configured, "initialize", *ran, "terminate"]


@pytest.mark.parametrize("shared", [[], [1], [0, 1]])
def test_values_pass_between_layers_and_plug_ins(shared, place):
    def make(x, y):
        early, late = L.tanh(x), L.exp(y)
        first, sums = L.plugin([L.neg(early), y], Mixer())
        second, _ = L.plugin([first, x.network.add_constant(X[0])], Mixer(3))
        third, _ = L.plugin([second, second], Mixer(-2))
        return [L.sum(third, early, late), sums, first, early, y]

    x, y = (np.broadcast_to(v[:1], v.shape) if i in shared else v for i, v in enumerate((X, Y)))
    first = 2 * y - np.tanh(x)
    want = [
        np.tanh(x) + np.exp(y) - first - 3 * X[0],
        -np.sum(np.tanh(x) * y, 2),
        first,
        np.tanh(x),
        y,
    ]
    engine = build(make, [X, Y], shared=shared, place=place)
    assert_all_close(run(engine, [X, Y]), want)
    for other in (place, None):
        assert_all_close(run(loaded(stored(engine), mixer_factory(), other), [X, Y]), want)


def test_a_plug_in_without_outputs_runs(place):
    seen = []

    def make(x):
        watch = Callback(0, lambda n, at: seen.append(np.array(turret.as_tensor(at, [n, 2, 4]))))
        assert L.plugin(L.neg(x), watch) is None
        return L.abs(x)

    assert_all_close(run(build(make, [X], place=place), [X]) + seen, [np.abs(X), -X])


def test_what_is_written_to_an_address_is_read_in_each_run():
    def make(x, y):
        return L.matrix_multiply(x, False, L.plugin(y, Callback(1, copy_bytes)), True)

    context = turret.ExecutionContext(loaded(stored(build(make, [X, Y])), turret.PluginFactory()))
    buffer = context.create_buffer()
    buffer.put("x0", X)
    for y in (Y, -Y):
        ctypes.memmove(int(buffer.get_device_memory("x1")), y.ctypes.data, y.nbytes)
        context.execute(buffer)
        assert_all_close([buffer.get("y0")], X @ y.swapaxes(1, 2))


def test_nothing_is_unpickled_unless_its_class_is_registered():
    content = stored(build(lambda *x: L.plugin(x, Mixer()), [X, Y]))
    events.clear()
    with pytest.raises(RuntimeError, match="plugin_factory"):
        loaded(content)
    with pytest.raises(ValueError, match=r"registered plug-in.*'tests\.mixer'"):
        loaded(content, turret.PluginFactory())
    with pytest.raises(ValueError, match="header"):
        mixer_factory().create(io.BytesIO(b"no zero byte"))
    assert "unpickled" not in events
    factory = mixer_factory()
    loaded(content, factory)
    assert "unpickled" in events
    assert [each.factor for each in factory.created] == [2]


@pytest.mark.parametrize(
    ("enqueue", "error", "message"),
    [
        (lambda n, x, y: 1 / 0, ZeroDivisionError, "zero"),
        (lambda n, x, y: turret.as_array(y, [6, 2, 4]), ValueError, "within 160 bytes"),
        (lambda n, x, y: turret.as_array(y + 2, [1]), ValueError, "aligned"),
        (lambda n, x, y: turret.as_array(8, [1]), ValueError, "engine's memory"),
    ],
)
def test_errors_in_a_plug_in_reach_the_caller(enqueue, error, message, place):
    with pytest.raises(error, match=message):
        run(build(lambda x: L.plugin(x, Callback(1, enqueue)), [X], place=place), [X])


def test_bad_plug_ins_are_refused():
    with pytest.raises(RuntimeError, match=r"Callback.*dimensions for 2 outputs"):
        build(lambda x: L.plugin(x, Callback(2)), [X])
    with pytest.raises(RuntimeError, match="INT32"):
        build(lambda x: L.plugin(x, Callback()), [np.int32(X)])
    with pytest.raises(TypeError, match="PluginBase"):
        build(lambda x: L.plugin(x, Callback), [X])
