import math

import numpy as np

from oarlock import CPUPlace
from oarlock.testing import OpTest

COUNT = 40_001
# The Kolmogorov-Smirnov distance that a right sampler exceeds once in a million seeds.
MOST_DISTANCE = 2.7 / math.sqrt(COUNT)
normal_cdf = np.vectorize(lambda z: math.erfc(-z / math.sqrt(2)) / 2)


class Sampler:
    dtype, code = np.float32, 5

    def setUp(self):
        self.attrs = {"shape": [COUNT], "seed": 7, "dtype": self.code, **self.parameters}
        self.outputs = {"Out": np.zeros(COUNT)}

    def draw(self, **attrs):
        self.attrs |= attrs
        return np.array(self.calc_output(CPUPlace())[0])

    def test_distribution(self):
        def check(outputs):
            (drawn,) = outputs
            self.assertEqual((drawn.shape, drawn.dtype), ((COUNT,), self.dtype))
            shares = self.cdf(np.sort(drawn).astype(np.float64))
            self.assertTrue(shares[0] >= 0 and shares[-1] <= 1)
            self.assertLess(np.abs(shares - np.linspace(0, 1, COUNT)).max(), MOST_DISTANCE)
            self.assertLess(abs(np.corrcoef(drawn[1:], drawn[:-1])[0, 1]), 5 / math.sqrt(COUNT))

        self.check_output_customized(check)

    def test_seeds(self):
        np.testing.assert_array_equal(self.draw(), self.draw())
        self.assertFalse(np.array_equal(self.draw(), self.draw(seed=8)))
        self.assertFalse(np.array_equal(self.draw(seed=0), self.draw(seed=0)))

    def test_shape_tensor(self):
        self.inputs = {"ShapeTensor": np.array([3, 0, 2])}
        self.assertEqual(self.draw().shape, (3, 0, 2))


class TestUniform(Sampler, OpTest):
    op_type = "uniform_random"
    parameters = {"min": -3.0, "max": 5.0}

    def cdf(self, x):
        return (x + 3) / 8

    def test_diagonal(self):
        drawn = self.draw(shape=[4, 4], diag_num=3, diag_step=4, diag_val=9.0)
        np.testing.assert_array_equal(drawn == 9, np.diag([True, True, True, False]))


class TestGaussian(Sampler, OpTest):
    op_type = "gaussian_random"
    parameters = {"mean": 1.0, "std": 2.0}

    def cdf(self, x):
        return normal_cdf((x - 1) / 2)


class TestTruncatedGaussian(TestGaussian):
    op_type = "truncated_gaussian_random"

    def cdf(self, x):
        return (super().cdf(x) - normal_cdf(-2)) / (normal_cdf(2) - normal_cdf(-2))


class TestUniformFloat64(TestUniform):
    dtype, code = np.float64, 6


class TestGaussianFloat64(TestGaussian):
    dtype, code = np.float64, 6


class TestGaussianFloat16(TestGaussian):
    dtype, code = np.float16, 4


class TestDropout(OpTest):
    op_type = "dropout"
    implementation, factor = "downgrade_in_infer", 1

    def setUp(self):
        x = np.random.uniform(1, 2, COUNT).astype(np.float32)
        self.inputs, self.outputs = {"X": x}, {"Out": x, "Mask": x}
        self.attrs = {"dropout_prob": 0.2, "fix_seed": True, "seed": 3}
        self.attrs["dropout_implementation"] = self.implementation

    def mask(self):
        return np.array(self.calc_output(CPUPlace())[1])

    def test_output(self):
        mask = self.mask()
        self.assertLess(abs(mask.mean() - 0.8), MOST_DISTANCE)
        self.outputs = {"Out": self.inputs["X"] * mask * self.factor, "Mask": mask}
        self.check_output()

    def test_gradient(self):
        self.check_grad(["X"], "Out")

    def test_seeds(self):
        self.attrs["fix_seed"] = False
        self.assertFalse(np.array_equal(self.mask(), self.mask()))
        self.inputs["Seed"] = np.int32([5])
        np.testing.assert_array_equal(self.mask(), self.mask())


class TestDropoutUpscaled(TestDropout):
    implementation, factor = "upscale_in_train", 1.25
