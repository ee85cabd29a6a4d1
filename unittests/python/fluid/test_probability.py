import numpy as np
from numpy.testing import assert_allclose

from oarlock import fluid
from oarlock.fluid import layers

GRID = np.linspace(-20, 20, 40001, dtype="float32")[:, None]


def integral(values):
    return values.sum(0, dtype=float) / 1000


def test_normal_agrees_with_the_integrals_of_its_density(exe):
    p, q, x = layers.Normal([0.5, -1], 2.0), layers.Normal(0.0, 1.5), layers.assign(GRID)
    fetches = [p.log_prob(x), q.log_prob(x), p.entropy(), p.kl_divergence(q), p.sample([9000])]
    log_p, log_q, entropy, divergence, draws = exe.run(fetch_list=fetches)
    assert_allclose(integral(np.exp(log_p)), 1, 1e-4)
    assert_allclose(entropy, integral(-np.exp(log_p) * log_p), 1e-4)
    assert_allclose(divergence, integral(np.exp(log_p) * (log_p - log_q)), 1e-4)
    assert_allclose([draws.mean(0), draws.std(0)], [[0.5, -1], [2, 2]], atol=0.1)


def test_uniform_takes_a_batch_of_unknown_size(exe):
    p = layers.Uniform(fluid.data("low", [None]), 5.0)
    fetches = [p.log_prob(layers.assign(np.float32([2]))), p.sample([500])]
    log_p, draws = exe.run(feed={"low": [1, 3]}, fetch_list=fetches)
    assert_allclose(np.exp(log_p), [0.25, 0])
    assert_allclose([draws.min(0), draws.max(0)], [[1, 3], [5, 5]], atol=0.1)


def test_categorical(exe):
    p, q = (layers.Categorical(layers.assign(np.log(odds))) for odds in ([1.0, 1], [1.0, 3]))
    found = exe.run(fetch_list=[p.entropy(), p.kl_divergence(q)])
    assert_allclose(found, np.log([[2], [2 / 3**0.5]]))


def test_the_diagonal_holds_variances(exe):
    p, q = (
        layers.MultivariateNormalDiag(layers.assign(np.array(mean)), layers.assign(np.diag(spread)))
        for mean, spread in (([0.0, 0], [4.0, 1]), ([0.0, 1], [1.0, 1]))
    )
    found = exe.run(fetch_list=[p.entropy(), p.kl_divergence(q)])
    assert_allclose(found, [[1 + np.log(4 * np.pi)], [2 - np.log(2)]])
