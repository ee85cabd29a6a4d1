import numpy as np
import pytest

from oarlock import fluid
from oarlock.fluid import layers

X = np.array([[1, 2.5, -3]], "float32")


def fed():
    x = fluid.data("x", [-1, 3], "float32")
    x.stop_gradient = False
    return x


def result(shape=(-1, 3), dtype="float32"):
    return fluid.default_main_program().current_block().create_var(shape=shape, dtype=dtype)


def test_print_runs_though_nothing_reads_it_and_it_repeats_another(exe, capfd):
    x = fed()
    for _ in range(2):
        layers.Print(x, message="seen", summarize=2, print_tensor_layout=False)
    exe.run(feed={"x": X})
    assert capfd.readouterr().out == 2 * (
        "Variable: x\n  - message: seen\n  - lod: []\n  - shape: [1, 3]\n"
        "  - dtype: float32\n  - data: [1 2.5]\n"
    )


def test_print_stops_after_first_n(exe, capfd):
    out = layers.Print(fed(), first_n=2)
    for rows in range(1, 5):
        exe.run(feed={"x": X.repeat(rows, 0)}, fetch_list=[out])
    assert capfd.readouterr().out.count("data:") == 2


@pytest.mark.parametrize(("phase", "values", "gradients"), [("forward", 1, 0), ("backward", 0, 1)])
def test_print_phases(exe, capfd, phase, values, gradients):
    x = fed()
    (gradient,) = fluid.gradients(layers.Print(x, print_phase=phase) * 4, x)
    assert exe.run(feed={"x": X}, fetch_list=[gradient])[0].tolist() == [[4, 4, 4]]
    text = capfd.readouterr().out
    assert (text.count("[1 2.5 -3]"), text.count("[4 4 4]")) == (values, gradients)


def test_print_keeps_the_digits_of_integers(exe, capfd):
    layers.Print(fluid.data("x", [1], "int64"))
    exe.run(feed={"x": np.array([2**62 + 1])})
    assert f"[{2**62 + 1}]" in capfd.readouterr().out


def test_py_func_and_its_gradient(exe):
    def backward(y, unused, y_grad, unused_grad):
        assert unused_grad is None
        return np.array(y_grad) * (1 - np.array(y) ** 2)

    x = fed()
    y, _ = layers.py_func(lambda x: (np.tanh(x), x), x, [result(), result()], backward, x)
    (gradient,) = fluid.gradients(y * 2, x)
    values = exe.run(feed={"x": X}, fetch_list=[y, gradient])
    np.testing.assert_allclose(values, [np.tanh(X), 2 / np.cosh(X) ** 2], 1e-4)


def test_py_func_without_outputs_runs_every_time_on_a_copy(exe):
    seen = []

    def note(x):
        seen.append(np.array(x).tolist())
        x.set(X * 0)

    x = fed()
    layers.py_func(note, x, None)
    total = layers.reduce_sum(x)
    assert [exe.run(feed={"x": X}, fetch_list=[total])[0][0] for _ in range(2)] == [0.5, 0.5]
    assert seen == 2 * [X.tolist()]


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: np.zeros((1, 4)), ValueError, r"as float32\[1, 3\], but got float64\[1, 4\]"),
        (lambda x: (x, x), ValueError, "must return 1 values"),
        (lambda x: [][0], IndexError, "its func raised IndexError"),
    ],
)
def test_py_func_names_a_fault(exe, function, error, message):
    layers.py_func(function, fed(), result())
    with pytest.raises(error, match=f"py_func.*{message}"):
        exe.run(feed={"x": X})


def test_py_func_of_another_process(exe):
    block = fluid.default_main_program().global_block()
    block.append_op("py_func", {"X": [fed()]}, {}, {"forward_callable_id": -5})
    with pytest.raises(RuntimeError, match="in this process"):
        exe.run(feed={"x": X})


def test_py_func_without_a_backward_function(exe):
    x = fed()
    gradients = fluid.gradients(layers.py_func(lambda x: x, x, result()), x)
    with pytest.raises(RuntimeError, match="no backward_func"):
        exe.run(feed={"x": X}, fetch_list=gradients)
