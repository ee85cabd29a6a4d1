import math

import numpy as np

from oarlock import CPUPlace
from oarlock.testing import OpTest
from op_support.arguments import refusals

COUNT = 20_000
# The Kolmogorov-Smirnov distance that a right sampler exceeds once in a million seeds.
MOST_DISTANCE = 2.7 / math.sqrt(COUNT)
WEIGHTS = np.tile([0.2, 0, 0.5, 0.3], (COUNT, 1))


class Distribution:
    """`shares` tells how much of `statistic` lies at or below each of some points."""

    given, parameters, shape = {}, {}, (COUNT,)

    def setUp(self):
        self.inputs, self.attrs = self.given, {"seed": 7, **self.parameters}
        self.outputs = {"Out": np.zeros(self.shape)}

    def draw(self, seed=7):
        self.attrs["seed"] = seed
        return np.array(self.calc_output(CPUPlace())[0])

    def statistic(self, drawn):
        return drawn

    def test_distribution(self):
        drawn = self.draw()
        self.assertEqual(drawn.shape, self.shape)
        values = self.statistic(drawn)
        for point, share in self.shares.items():
            slack = 0 if share in (0, 1) else MOST_DISTANCE
            self.assertLessEqual(abs((values <= point).mean() - share), slack, point)

    def test_seeds(self):
        np.testing.assert_array_equal(self.draw(), self.draw())
        self.assertFalse(np.array_equal(self.draw(), self.draw(8)))
        self.assertFalse(np.array_equal(self.draw(0), self.draw(0)))


class TestRandint(Distribution, OpTest):
    op_type = "randint"
    parameters = {"shape": [COUNT], "low": -2, "high": 3, "dtype": 2}
    shares = {-3: 0, -2: 0.2, 0: 0.6, 1: 0.8, 2: 1}


class TestWidestRandint(TestRandint):
    parameters = {"shape": [COUNT], "low": -(2**63), "high": 2**63 - 1}
    shares = {-(2**62): 0.25, 0: 0.5}

    def test_low_bits(self):
        self.assertLess(abs((self.draw() % 2).mean() - 0.5), MOST_DISTANCE)


class TestRandperm(Distribution, OpTest):
    op_type = "randperm"
    parameters = {"n": COUNT}
    # The distance between neighbours has a triangular density.
    shares = {-COUNT // 2: 0.125, 0: 0.5, COUNT // 2: 0.875}

    def statistic(self, drawn):
        np.testing.assert_array_equal(np.sort(drawn), np.arange(COUNT))
        return np.diff(drawn)


class TestBernoulli(Distribution, OpTest):
    op_type = "bernoulli"
    given = {"X": np.full(COUNT, 0.3, np.float32)}
    shares = {-0.1: 0, 0: 0.7, 0.9: 0.7, 1: 1}

    def test_ends(self):
        self.inputs = {"X": np.array([0, 1, -0.1, 1.1, np.nan])}
        np.testing.assert_array_equal(self.draw(), [0, 1, np.nan, np.nan, np.nan])


class TestExponential(Distribution, OpTest):
    op_type = "exponential"
    given, parameters = {"X": np.zeros(COUNT)}, {"lambda": 2.0}
    shares = {x: 1 - math.exp(-2 * x) for x in (0, 0.1, 0.5, 1.5)}


def poisson_shares(rate, *points):
    masses = [math.exp(k * math.log(rate) - rate - math.lgamma(k + 1)) for k in range(200)]
    return {point: sum(masses[: point + 1]) for point in points}


class TestPoisson(Distribution, OpTest):
    op_type = "poisson"
    given = {"X": np.full(COUNT, 2.5)}
    shares = poisson_shares(2.5, -1, 0, 2, 4)

    def test_ends(self):
        self.inputs = {"X": np.array([0, np.inf, np.nan, 1e30])}
        np.testing.assert_allclose(self.draw(), self.inputs["X"])


class TestFastPoisson(TestPoisson):
    given = {"X": np.full(COUNT, 80, np.float32)}
    shares = poisson_shares(80, 70, 80, 90)


class TestDirichlet(Distribution, OpTest):
    op_type = "dirichlet"
    given, shape = {"Alpha": np.tile([0.5, 0.25, 0.75], (COUNT, 1))}, (COUNT, 3)
    # The first share is Beta(0.5, 1).
    shares = {x: math.sqrt(x) for x in (0.01, 0.2, 0.7, 1)}

    def statistic(self, drawn):
        np.testing.assert_allclose(drawn.sum(1), 1)
        return drawn[:, 0]


class TestSamplingId(Distribution, OpTest):
    op_type = "sampling_id"
    given = {"X": WEIGHTS}
    shares = {-1: 0, 0: 0.2, 1: 0.2, 2: 0.7, 3: 1}


class TestMultinomial(TestSamplingId):
    op_type = "multinomial"
    given, parameters = {"X": 3 * WEIGHTS[0]}, {"num_samples": COUNT, "replacement": True}


class TestMultinomialWithoutReplacement(TestMultinomial):
    given, parameters, shape = {"X": WEIGHTS}, {"num_samples": 3}, (COUNT, 3)

    def statistic(self, drawn):
        self.assertTrue((np.sort(drawn) == [0, 2, 3]).all())
        return drawn[:, 0]


class TestUniformInplace(Distribution, OpTest):
    op_type = "uniform_random_inplace"
    given = {"X": np.zeros(COUNT)}
    shares = {-1.001: 0, -0.5: 0.25, 0.5: 0.75, 1: 1}


class TestUniformBatchSizeLike(TestUniformInplace):
    op_type = "uniform_random_batch_size_like"
    given, parameters, shape = {"Input": WEIGHTS}, {"shape": [-1, 2]}, (COUNT, 2)


class TestGaussianBatchSizeLike(TestUniformBatchSizeLike):
    op_type = "gaussian_random_batch_size_like"
    shares = {z: math.erfc(-z / math.sqrt(2)) / 2 for z in (-1.5, 0, 0.5)}


test_bad_input = refusals(
    ("randint", "low must be below high", {"shape": [1], "low": 1, "high": 1}),
    ("randint", "within int32", {"shape": [1], "low": 0, "high": 2**40, "dtype": 2}),
    ("exponential", "lambda must be positive", {"X": np.ones(1), "lambda": 0.0}),
    ("poisson", "must not be negative", {"X": -np.ones(1)}),
    ("dirichlet", "must be positive", {"Alpha": np.zeros(2)}),
    ("multinomial", "not negative", {"X": np.array([1, np.nan])}),
    ("multinomial", "4 or more positive", {"X": WEIGHTS[0], "num_samples": 4}),
)
