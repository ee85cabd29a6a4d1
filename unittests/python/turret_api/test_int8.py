import numpy as np
import pytest

from network_references import positive, signed
from oarlock.turret import DataType, Int8Calibrator
from oarlock.turret import layers as L
from oarlock.turret._entropy import Histogram
from turret_support import build, dims, loaded, run, stored

X = positive(64, 16, 8, 8)
FILTERS, STATISTICS, WEIGHTS = signed(2, 16, 16, 3, 3) / 6, positive(2, 16), signed(10, 1024) / 16


def block(x):
    y = L.relu(L.batch_normalization(L.convolution_2d(x, FILTERS[0], padding=1), *STATISTICS / 9))
    return L.fully_connected(L.relu(L.sum(L.convolution_2d(y, FILTERS[1], padding=1), x)), WEIGHTS)


def calibrated(make, fed, samples, batch_size=8):
    return build(make, fed, DataType.INT8, calibrator=Int8Calibrator(samples, batch_size))


def test_products_run_on_integers_and_stay_close():
    engine = calibrated(block, [X], X)
    (want,), (got,) = run(build(block, [X]), [X]), run(engine, [X])
    assert 1e-4 < np.linalg.norm(got - want) / np.linalg.norm(want) < 0.04
    assert sum("integer_product" in use.name for use in engine.last_kernels()) == 3
    assert np.array_equal(run(loaded(stored(engine)), [X])[0], got)
    assert len(stored(engine)) < len(stored(build(block, [X]))) / 2


@pytest.mark.parametrize(
    "make",
    [
        L.tanh,
        lambda x: L.sum(L.convolution_2d(x.network.add_constant(X[0]), FILTERS[0], padding=1), x),
        lambda x: L.fully_connected(L.reshape(x, dims(1, 16, 8, 8)), WEIGHTS),
    ],
    ids=["no product", "of a constant", "leading dimensions"],
)
def test_unusual_networks_stay_close(make):
    (want,), (got,) = run(build(make, [X]), [X]), run(calibrated(make, [X], X), [X])
    assert np.linalg.norm(got - want) < 0.04 * np.linalg.norm(want)


def test_samples_are_read_once_and_a_last_part_is_dropped():
    def samples():
        reused = {"x0": np.zeros((1, 1, 1), "f"), "x1": np.zeros((1, 1, 1), "f")}
        for value in (-4, 1, 2, 3, 1000):
            reused["x0"][:] = value
            yield reused

    fed = [np.float32([-9, -3, 0, 2, 9]).reshape(5, 1, 1, 1)] * 2
    engine = calibrated(lambda x, _: L.convolution_2d(x, np.ones((1, 1, 1, 1))), fed, samples(), 2)
    assert np.allclose(run(engine, fed)[0].ravel(), [-4, -3, 0, 2, 4], atol=0.04)


def failing():
    yield X[0]
    raise ZeroDivisionError("the user's own")


@pytest.mark.parametrize(
    ("samples", "error", "message"),
    [
        ([np.zeros(3)], TypeError, "'x0' must be float32, but got float64"),
        ([X[0, 0]], ValueError, r"shape \(16, 8, 8\), but got \(8, 8\)"),
        ([{"other": X[0]}], ValueError, "'x0'.*'other'"),
        (X[:7], RuntimeError, "whole batch"),
        (X * np.inf, ValueError, "finite"),
        (failing(), ZeroDivisionError, "the user's own"),
    ],
)
def test_bad_samples_are_refused(samples, error, message):
    with pytest.raises(error, match=message):
        calibrated(block, [X], samples)


def test_a_calibrator_and_names_for_several_inputs_are_needed():
    with pytest.raises(RuntimeError, match="int8_calibrator"):
        build(block, [X], DataType.INT8)
    with pytest.raises(ValueError, match="expected a dict"):
        calibrated(L.sum, [X, X], X)


def threshold_of(*batches):
    histogram = Histogram()
    for batch in batches:
        histogram.add(batch)
    return histogram.threshold(128)


@pytest.mark.parametrize("seed", range(3))
def test_calibration_cuts_off_outliers_alone(seed):
    random = np.random.default_rng(seed)
    usual = random.normal(size=200_000)
    assert 3 < threshold_of(usual, np.array([60.0])) < 15
    assert threshold_of(usual[:99] / 100, usual) > 3
    assert threshold_of(random.uniform(0.5, 1, 10_000)) > 0.98
    assert threshold_of(np.full(9, 3.0)) == 3
    assert threshold_of(np.zeros(9)) == 0
