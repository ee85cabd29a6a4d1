"""What check_output takes, and what it refuses."""

import dataclasses

import ml_dtypes
import numpy as np
import pytest

from oarlock import CPUPlace, MKLDNNPlace
from oarlock.testing import _inference, convert_float_to_uint16
from op_support.harness import case

X = np.linspace(-1, 2, 12, dtype=np.float32).reshape(3, 4)
RELU = np.maximum(X, 0)


def copy_of(x, expected):
    return case("assign", {"X": x}, {"Out": expected})


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


def test_a_failure_names_op_place_kernel_output_index_and_values():
    with pytest.raises(AssertionError) as raised:
        case("relu", {"X": X}, {"Out": changed(RELU, (2, 3), 2.5)}).check_output()
    for part in (
        "relu in float32 on CPUPlace",
        "[relu/",
        "Out",
        "1 of 12",
        "[2, 3], is 2.0, expected 2.5",
    ):
        assert part in str(raised.value)


@pytest.mark.parametrize(
    ("x", "expected", "message"),
    [
        (np.ones((3, 4)), np.ones(4), "shape"),
        (np.ones((1, 4)), np.ones(4), "shape"),
        (np.ones((3, 4)), np.float64(1), "shape"),
        (np.ones((0, 4)), np.ones((4, 0)), "shape"),
        (np.array([1000001]), np.array([1000009]), "differs"),
        (np.array([2**62]), np.array([2**62 + 1]), "differs"),
        (np.int32([1000001]), np.array([1000009.0]), "differs"),
        (np.array([1e-7]), np.array([2e-7]), "differs"),
        (np.array([np.nan]), np.array([np.nan]), "differs"),
        (np.array([np.inf]), np.array([-np.inf]), "differs"),
        (np.array([1.0, 1]), np.array([np.inf, 1]), "differs"),
        (np.array([1 + 1j]), np.array([1 - 1j]), "differs"),
        (np.float16([1]), np.float16([1.01]), "differs"),
        (X.astype(np.float64), X, "dtype float64, expected float32"),
        (X, X.astype(np.float16), "dtype float32, expected float16"),
        (np.array([1]), np.int32([1]), "dtype int64, expected int32"),
        (np.float32([1]), np.array([True]), "dtype float32, expected bool"),
        ((X, [[1, 2]]), (X, [[2, 1]]), "sequence lengths"),
        (X, (X, [[2, 1]]), "sequence lengths"),
    ],
)
def test_a_wrong_output_is_refused(x, expected, message):
    with pytest.raises(AssertionError, match=message):
        copy_of(x, expected).check_output()


def test_an_output_narrower_than_its_input_is_refused():
    x = X.astype(np.float64)
    with pytest.raises(AssertionError, match="dtype float32, expected float64"):
        case("cast", {"X": x}, {"Out": x}, {"out_dtype": 5}).check_output()


def test_dtypes_that_numpy_chose_are_no_fault():
    case("shape", {"Input": X}, {"Out": np.array([3, 4])}).check_output()
    case("increment", {"X": np.float16([1])}, {"Out": np.array([2])}).check_output()
    case("exp", {"X": X}, {"Out": np.exp(X.astype(np.float64))}).check_output()
    half = X.astype(np.float16)
    case("exp", {"X": half}, {"Out": np.exp(half.astype(np.float32))}).check_output()
    case("mean", {"X": X}, {"Out": X.mean()}).check_output()


@pytest.mark.parametrize(
    ("x", "expected", "options"),
    [
        (X, X + 0.01, {"atol": 0.02}),
        (X, X * 1.01, {"rtol": 0.02}),
        (np.uint8([3]), np.uint8([4]), {"atol": 1}),
        (np.array([np.nan]), np.array([np.nan]), {"equal_nan": True}),
    ],
)
def test_the_caller_can_allow_more(x, expected, options):
    copy_of(x, expected).check_output(**options)
    with pytest.raises(AssertionError, match="differs"):
        copy_of(x, expected).check_output()


def test_skipping_every_output_fails():
    outputs = {"Out": X.T, "XShape": np.zeros(1)}
    test = case("transpose2", {"X": X}, outputs, {"axis": [1, 0]})
    test.check_output(no_check_set=["XShape"])
    with pytest.raises(AssertionError, match="XShape"):
        test.check_output()
    with pytest.raises(AssertionError, match="no output is left"):
        test.check_output(no_check_set=["XShape", "Out"])


def test_uint16_is_bfloat16():
    test = case("relu", {"X": convert_float_to_uint16(X)}, {"Out": convert_float_to_uint16(RELU)})
    test.check_output()
    assert np.array(test.calc_output(CPUPlace())[0]).dtype == ml_dtypes.bfloat16


def test_any_strides_and_byte_order():
    copy_of(X.astype(">f4").T[::-1], X.T[::-1]).check_output()


def test_list_slots_with_lod():
    parts = [("left", (X[:, :1], [[1, 2]])), ("right", (X[:, 1:], [[1, 2]]))]
    attrs = {"sections": [1, 3], "axis": 1}
    case("split", {"X": (X, [[1, 2]])}, {"Out": parts}, attrs).check_output()
    parts[1] = ("right", X[:, :3])
    with pytest.raises(AssertionError, match="output right differs"):
        case("split", {"X": (X, [[1, 2]])}, {"Out": parts}, attrs).check_output()


@pytest.mark.parametrize(
    ("op", "inputs", "error", "message"),
    [
        ("reluu", {"X": X}, ValueError, "'relu'"),
        ("relu", {}, ValueError, "relu: input X is missing"),
        ("sum", {"X": X}, TypeError, "sum: input X must be a list"),
        ("relu", {"X": [("a", X), ("b", X)]}, ValueError, "takes one variable, but got 2"),
        ("relu", {"X": (X, [[3]], 1)}, ValueError, "tuple of 3"),
        ("relu", {"X": "text"}, TypeError, "must hold numbers"),
    ],
)
def test_a_malformed_case_is_explained(op, inputs, error, message):
    with pytest.raises(error, match=message):
        case(op, inputs, {"Out": X}).check_output()


def test_an_undeclared_slot_warns():
    with pytest.warns(UserWarning, match="relu has no output 'Y'"):
        case("relu", {"X": X}, {"Out": RELU, "Y": X}).check_output()


@pytest.mark.parametrize("misdeclared", [X[:2], X.astype(np.float64)])
def test_inference_that_disagrees_with_the_run_is_refused(monkeypatch, misdeclared):
    build = _inference.CaseProgram

    def build_from_another_input(real):
        inputs = (dataclasses.replace(real.inputs[0], array=misdeclared),)
        return build(dataclasses.replace(real, inputs=inputs))

    monkeypatch.setattr(_inference, "CaseProgram", build_from_another_input)
    with pytest.raises(AssertionError, match="InferShape said"):
        case("relu", {"X": X}, {"Out": RELU}).check_output()


def test_an_attribute_that_a_tensor_overrides_may_be_untrue():
    inputs = {"X": X, "Shape": np.int32([2, 6])}
    case("reshape2", inputs, {"Out": X.reshape(2, 6)}, {"shape": [4, 3]}).check_output()


def test_the_place_picks_the_kernel():
    def places_of(test):
        return {kernel.place for kernel in test.forward_kernels()}

    test = case("matmul", {"X": X, "Y": X.T}, {"Out": X @ X.T})
    test.check_output_with_place(CPUPlace())
    assert places_of(test) == {"cpu"}
    test.check_output_with_place(MKLDNNPlace())
    assert places_of(test) == {"mkldnn"}
    test.check_output()
    assert places_of(test) == {"cpu", "mkldnn"}
    test._cpu_only = True
    test.check_output()
    assert places_of(test) == {"cpu"}
    test.attrs = {"use_mkldnn": True}
    test.check_output_with_place(CPUPlace())
    assert places_of(test) == {"mkldnn"}


def test_a_custom_checker_gets_the_shortest_output_first():
    seen = []
    outputs = {"Out": [("long", X), ("short", X)]}
    case("split", {"X": X}, outputs, {"sections": [2, 1]}).check_output_customized(seen.append)
    np.testing.assert_array_equal(np.concatenate(seen[0]), X[[2, 0, 1]])
