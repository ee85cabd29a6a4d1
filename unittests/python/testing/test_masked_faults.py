"""Faults that something larger beside them might hide."""

import numpy as np
import pytest

import oarlock
from op_support.harness import case

X = np.random.default_rng(0).uniform(-10, 10, (20, 30)).astype("float32")


def test_large_outputs_do_not_hide_wrong_small_ones():
    oarlock.register_op(
        "test.exp_without_tail",
        ["X"],
        ["Out"],
        lambda i, attrs: {"Out": np.where(i["X"] < -5, 0, np.exp(i["X"]))},
    )
    with pytest.raises(AssertionError, match="output Out differs"):
        case("test.exp_without_tail", {"X": X}, {"Out": np.exp(X)}).check_output()


def test_a_small_output_of_large_terms_may_round_as_they_do():
    x, y = (
        100 * np.random.default_rng(seed).standard_normal((300, 300), "float32") for seed in (1, 2)
    )
    case("matmul_v2", {"X": x, "Y": y}, {"Out": x.astype("float64") @ y}).check_output()


def test_one_outputs_gradient_does_not_hide_anothers():
    oarlock.register_op(
        "test.forgets_an_output",
        ["X"],
        ["A", "B"],
        lambda i, attrs: {"A": 10 * i["X"], "B": 0.01 * np.sin(i["X"])},
        lambda i, o, grads, attrs: {"X": 10 * grads["A"]},
    )
    with pytest.raises(AssertionError, match="gradient of X is wrong"):
        case("test.forgets_an_output", {"X": X}, {}).check_grad(["X"], ["A", "B"])


def test_a_clipped_gradient_is_caught():
    oarlock.register_op(
        "test.clips_its_gradient",
        ["X"],
        ["Out"],
        lambda i, attrs: {"Out": i["X"]},
        lambda i, o, grads, attrs: {"X": np.clip(grads["Out"], -1, 1)},
    )
    with pytest.raises(AssertionError, match="gradient of X is wrong"):
        case("test.clips_its_gradient", {"X": X}, {}).check_grad(["X"], "Out")
