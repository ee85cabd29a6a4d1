"""check_grad refuses planted faults, and passes the right gradients that are hard to judge."""

from contextlib import nullcontext

import numpy as np
import pytest

from oarlock import CPUPlace, MKLDNNPlace, register_op
from oarlock.testing import _gradients
from oarlock.testing._run import Run
from op_support.harness import case

DTYPES = ["float64", "float32", "float16", "bfloat16"]


def normal(*shape, dtype="float32"):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


def unary(op, x, **attrs):
    # Output gradients are sized from the real output, so a placeholder serves.
    return case(op, {"X": x}, {"Out": np.zeros(1)}, attrs)


@pytest.fixture
def plant(monkeypatch):
    """Makes every op's backward pass see `before(Out@GRAD)` and give `after(X@GRAD)`."""
    backward = Run.backward

    def planted(after=lambda gradient: gradient, before=lambda gradient: gradient):
        def faulty(run, seeds, unwanted):
            gradients = backward(run, {name: before(s) for name, s in seeds.items()}, unwanted)
            return {name: after(gradient) for name, gradient in gradients.items()}

        monkeypatch.setattr(Run, "backward", faulty)
        # A Program would not have the fault, and that difference is not what these tests are of.
        monkeypatch.setattr(_gradients, "check_plan_gradients", lambda *arguments: None)

    return planted


def scaled(factor):
    return lambda gradient: (gradient.astype(np.float64) * factor).astype(gradient.dtype)


FAULTS = {
    "zero": {"after": scaled(0)},
    "sign": {"after": scaled(-1)},
    "tenth_too_large": {"after": scaled(1.1)},
    "nan": {"after": scaled(np.nan)},
    "transposed": {"after": lambda gradient: gradient.T},
    "reads_first_element": {"before": lambda seed: np.full_like(seed, seed.flat[0])},
    "drops_the_sign": {"before": np.abs},
}
OPS = {
    "tanh": {},
    "softmax": {},
    "transpose": {"axis": [1, 0]},
    "relu": {},
    "reduce_mean": {"dim": [1]},
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(plant, fault, op, dtype):
    plant(**FAULTS[fault])
    with pytest.raises(AssertionError, match="the gradient of X is wrong"):
        unary(op, normal(32, 32, dtype=dtype), **OPS[op]).check_grad(["X"], "Out")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("op", OPS)
def test_the_right_gradient_passes_on_many_seeds(op, dtype):
    test = unary(op, normal(9, 9, dtype=dtype), **OPS[op])
    for test.gradient_seed in range(10):
        test.check_grad(["X"], "Out")


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("fault", [0, -1, 1.02])
@pytest.mark.parametrize(("size", "scale"), [(1, 1e-9), (1e-9, 1), (1e9, 1), (1, 1e9)])
def test_no_scale_hides_a_fault(plant, size, scale, fault, dtype):
    test = unary("scale", size * normal(50, dtype=dtype), scale=scale)
    test.check_grad(["X"], "Out")
    plant(scaled(fault))
    with pytest.raises(AssertionError, match="is wrong"):
        test.check_grad(["X"], "Out")


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_one_wrong_element_among_many_is_named(plant, dtype):
    factors = np.ones((300, 300))
    factors[123, 45] = 1.02
    plant(scaled(factors))
    message = (
        r"tanh in float.. on CPUPlace.*tanh_grad/.*X is wrong in 1 of 90000 .* at \[123, 45\], is "
    )
    with pytest.raises(AssertionError, match=message):
        unary("tanh", normal(300, 300, dtype=dtype) / 2).check_grad(["X"], "Out")


def test_max_relative_error_judges_single_elements(plant):
    plant(scaled(1.02))
    unary("exp", normal(20)).check_grad(["X"], "Out", max_relative_error=0.03)
    with pytest.raises(AssertionError, match="is wrong"):
        unary("exp", normal(20)).check_grad(["X"], "Out", max_relative_error=0.01)


@pytest.mark.parametrize("change", [np.ravel, np.float64])
def test_a_gradient_must_be_like_its_input(plant, change):
    plant(change)
    with pytest.raises(AssertionError, match=r"expected float32 \[2, 3\]"):
        unary("exp", normal(2, 3)).check_grad(["X"], "Out")


def test_a_kink_allows_only_what_lies_between_its_slopes(plant):
    test = unary("relu", np.zeros(9, np.float32))
    test.check_grad(["X"], "Out")
    plant(lambda gradient: gradient + 2)
    with pytest.raises(AssertionError, match=r"expected \S+ to \S+"):
        test.check_grad(["X"], "Out")


def test_a_zero_gradient_has_a_floor_but_no_more(plant):
    test = unary("softmax", normal(9, 1))
    test.check_grad(["X"], "Out")
    plant(lambda gradient: gradient + 1e-4)
    with pytest.raises(AssertionError, match="is wrong"):
        test.check_grad(["X"], "Out")


def test_a_gradient_that_nearly_cancels_passes():
    # Two elements normalize to -1 and 1, whatever they are.
    test = case(
        "layer_norm", {"X": np.float32([[0, 1]] * 50) + normal(50, 2) / 4}, {"Y": np.zeros(1)}
    )
    for test.gradient_seed in range(10):
        test.check_grad(["X"], "Y")


def test_user_defined_grads_belong_to_the_mean():
    x = normal(32, 32)
    test, right = unary("tanh", x), (1 - np.tanh(x) ** 2) / x.size
    test.check_grad(["X"], "Out", user_defined_grads=[right])
    for wrong in (0 * right, -right, right.T):
        with pytest.raises(AssertionError, match="is wrong"):
            test.check_grad(["X"], "Out", user_defined_grads=[wrong])
    with pytest.raises(AssertionError, match="shape"):
        test.check_grad(["X"], "Out", user_defined_grads=[right[0]])


def test_user_defined_grad_outputs_replace_the_random_ones():
    x, arriving = normal(3, 4), np.arange(12.0).reshape(3, 4)
    test = unary("square", x)
    test.check_grad(["X"], "Out", user_defined_grad_outputs=[arriving])
    test.check_grad(["X"], "Out", None, 0.005, False, 0.005, [2 * x * arriving], [arriving])
    with pytest.raises(AssertionError, match="is wrong"):
        test.check_grad(["X"], "Out", None, 0.005, False, 0.005, [2 * x / 12], [arriving])


def test_an_unseeded_op_cannot_pass():
    with pytest.raises(AssertionError, match="two runs"):
        unary("dropout", normal(200)).check_grad(["X"], "Out")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([], "Out"), ValueError, "needs inputs and outputs"),
        ((["Z"], "Out"), ValueError, "among .'W', 'Ids'., but got 'Z'"),
        ((["W"], "Y"), ValueError, "but got 'Y'"),
        ((["W"], "Out", {"W"}), ValueError, "both checked and in no_grad_set"),
        ((["Ids"], "Out"), AssertionError, "Ids .int64. carries no gradient"),
        ((["W"], "Out", None, 0.005, False, 0.005, []), ValueError, "an array for each"),
    ],
)
def test_a_check_that_means_nothing_is_refused(arguments, error, message):
    test = case("lookup_table_v2", {"W": normal(3, 2), "Ids": np.array([1])}, {"Out": np.zeros(1)})
    with pytest.raises(error, match=message):
        test.check_grad(*arguments)


def test_the_place_and_no_grad_set_pick_the_backward_kernels():
    inputs = {"Input": normal(2, 3, 5, 5), "Filter": normal(4, 3, 2, 2)}
    test = case("conv2d", inputs, {"Output": np.zeros(1)})
    for place, name in ((CPUPlace(), "cpu"), (MKLDNNPlace(), "mkldnn")):
        test.check_grad_with_place(place, {"Filter"}, "Output", no_grad_set={"Input"})
        ran = {kernel.name.partition("/")[0]: kernel.place for kernel in test.backward_kernels()}
        assert ran["prim.conv_filter"] == name
        assert "prim.conv_transpose" not in ran


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_large_right_gradient_costs_a_few_runs(monkeypatch, dtype):
    runs, forward = [], Run.forward
    monkeypatch.setattr(Run, "forward", lambda run: runs.append(forward(run)))
    unary("tanh", normal(150, 150, dtype=dtype)).check_grad_with_place(CPUPlace(), ["X"], "Out")
    assert len(runs) < 20


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_large_elements_do_not_hide_a_fault_in_small_ones(plant, dtype):
    x = np.linspace(-8, 10, 50).astype(dtype)
    unary("exp", x).check_grad(["X"], "Out")
    plant(scaled(x > -5))
    with pytest.raises(AssertionError, match="is wrong in 9 of 50"):
        unary("exp", x).check_grad(["X"], "Out")


@pytest.mark.parametrize("result", ["float32", "input"])
@pytest.mark.parametrize("factor", [1, 1.02, 0])
def test_an_op_that_computes_in_float32_alone(result, factor):
    def forward(inputs, attrs):
        out = np.tanh(inputs["X"].astype(np.float32))
        return {"Out": out.astype(inputs["X"].dtype) if result == "input" else out}

    def backward(inputs, outputs, output_grads, attrs):
        return {"X": factor * output_grads["Out"] * (1 - outputs["Out"] ** 2)}

    op = f"test.tanh_as_{result}_by_{int(100 * factor)}"
    register_op(op, ["X"], ["Out"], forward, backward)
    test = unary(op, normal(11, 17))
    with nullcontext() if factor == 1 else pytest.raises(AssertionError, match="is wrong"):
        test.check_grad(["X"], "Out")


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16"])
def test_user_defined_grads_may_be_nothing_but_rounding(dtype):
    x = normal(10, 10, dtype=dtype)
    out = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    seed = np.full_like(x, 0.01)
    given = out * (seed - (seed * out).sum(1, keepdims=True))
    unary("softmax", x).check_grad(["X"], "Out", user_defined_grads=[given])
    with pytest.raises(AssertionError, match="is wrong"):
        unary("softmax", x).check_grad(["X"], "Out", user_defined_grads=[given + 1e-4])
