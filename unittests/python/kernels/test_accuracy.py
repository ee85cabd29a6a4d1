"""float32 activations and softmax against float64, over the whole range and on each target."""

import numpy as np
import pytest

from oarlock import CPUPlace, MKLDNNPlace, _core
from oarlock.fluid import core
from oarlock.fluid.op import Operator
from op_support.activations import ACTIVATIONS, OTHER_ATTRIBUTES, log_softmax, softmax

# Apart, since one extreme value sends a whole tensor from oneDNN to the CPU's kernel.
MAGNITUDES = [
    np.geomspace(1e-37, 1, 2001),
    np.linspace(0, 25, 4001),
    np.linspace(25, 110, 2001),
    np.geomspace(110, 1e11, 501),
    np.geomspace(1e11, 3e38, 501),
    np.array([np.inf, np.nan]),
]
RANGES = [(sign * part).astype(np.float32) for part in MAGNITUDES for sign in (1, -1)]
# Their result is a difference that passes through zero, so only its absolute error is small.
CANCELLING = {"hard_sigmoid", "hard_swish", "log_softmax"}
# In their tails the argument of exp is rounded first, and exp magnifies that.
LONG_TAILED = {"gelu", "swish", "softplus"}
# oneDNN forms exp(x) - 1 and 1 + erf(x) as they are written.
CANCELLING_IN_ONEDNN = {"elu", "gelu"}
CALLS = [(op, {}) for op in ACTIVATIONS] + list(OTHER_ATTRIBUTES.items())


@pytest.fixture(params=[*_core.vector_targets(), "mkldnn"])
def place(request):
    if request.param == "mkldnn":
        yield MKLDNNPlace()
        return
    _core.select_vector_target(request.param)
    yield CPUPlace()
    _core.select_vector_target("")


def absolute_error(op, place):
    if isinstance(place, MKLDNNPlace):
        # It also flushes to zero a little sooner.
        return 5e-6 if op in CANCELLING | CANCELLING_IN_ONEDNN else 1e-35
    return 1e-6 if op in CANCELLING else 1e-36


def run(op, place, inputs, output, attrs):
    scope = core.Scope()
    for slot, array in inputs.items():
        scope.var(slot).get_tensor().set(array, place)
    Operator(op, **{slot: slot for slot in [*inputs, output]}, **attrs).run(scope, place)
    return np.array(scope.var(output).get_tensor())


@pytest.mark.parametrize(("op", "attrs"), CALLS, ids=[op for op, _ in CALLS])
def test_activation(op, attrs, place):
    for x in RANGES:
        with np.errstate(all="ignore"):
            expected = ACTIVATIONS[op](x.astype(np.float64), **attrs).astype(np.float32)
        np.testing.assert_allclose(
            run(op, place, {"X": x}, "Out", attrs),
            expected,
            rtol=4e-5 if op in LONG_TAILED else 1e-6,
            atol=absolute_error(op, place),
        )


@pytest.mark.parametrize(("op", "attrs"), CALLS, ids=[op for op, _ in CALLS])
def test_activation_gradient(op, attrs, place):
    """The operators' tests hold the float64 kernels, which use no vectors, to differences."""
    for x in RANGES:
        inputs = {
            "X": x,
            "Out": run(op, place, {"X": x}, "Out", attrs),
            "Out@GRAD": np.full_like(x, 2),
        }
        takes = Operator.get_op_input_names(f"{op}_grad")
        inputs = {slot: inputs[slot] for slot in takes if slot in inputs}
        wide = {slot: array.astype(np.float64) for slot, array in inputs.items()}
        with np.errstate(over="ignore"):
            expected = run(f"{op}_grad", CPUPlace(), wide, "X@GRAD", attrs).astype(np.float32)
        actual = run(f"{op}_grad", place, inputs, "X@GRAD", attrs)
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("spread", [1, 30, 1e4, 1e30])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(("op", "reference"), [("softmax", softmax), ("log_softmax", log_softmax)])
def test_softmax(op, reference, axis, spread, place):
    random = np.random.default_rng(0)
    for classes in (1, 2, 7, 16, 17, 5003):
        x = (spread * random.standard_normal((19, classes))).astype(np.float32)
        x = x if axis else x.T.copy()
        np.testing.assert_allclose(
            run(op, place, {"X": x}, "Out", {"axis": axis}),
            reference(x.astype(np.float64), axis),
            rtol=1e-5,
            atol=absolute_error(op, place),
        )
