import numpy as np
from scipy.special import log_softmax

from steelyard.auto.search.learners.models import Network
from steelyard.numerics.network import network_scores, train_network


def test_the_first_step_goes_down_the_numerical_gradient():
    rng = np.random.default_rng(0)
    X, codes, weights = rng.normal(size=(32, 3)), rng.integers(3, size=32), rng.uniform(1, 2, 32)

    def after_one_step(rate):
        options = {
            "stops": [1],
            "batch": 32,
            "seed": 0,
            "width": 4,
            "rate": rate,
            "decay": 0.0,
            "noise": 0.0,
        }
        return [a.astype(float) for a in next(train_network(X, codes, weights, 3, **options))]

    def loss(layers):
        return -weights @ log_softmax(network_scores(layers, X), axis=1)[np.arange(32), codes]

    start, checked = after_one_step(0.0), 0
    for before, after in zip(start, after_one_step(1e-3), strict=True):
        for at in np.ndindex(before.shape):
            before[at] -= 1e-7
            lower = loss(start)
            before[at] += 1e-7
            slope = (loss(start) - lower) / 1e-7
            if abs(slope) > 1e-2:  # Adam's first step is the rate, against the gradient's sign.
                np.testing.assert_allclose(
                    after[at] - before[at], -1e-3 * np.sign(slope), rtol=0.05
                )
                checked += 1
    assert checked > 20


def test_it_learns_what_no_line_can():
    X = np.random.default_rng(0).normal(size=(600, 2))
    codes = (X[:, 0] * X[:, 1] > 0).astype(int)
    (layers,) = train_network(X, codes, np.ones(600), 2, stops=[500], batch=32, seed=0)
    layers = [layer.astype(float) for layer in layers]
    assert np.mean(network_scores(layers, X).argmax(axis=1) == codes) > 0.95


def test_single_precision_is_close_and_does_not_depend_on_the_batch():
    rng = np.random.default_rng(0)
    shapes = [(37, 50), (50,), (50, 64), (64,), (64, 3), (3,)]
    layers = tuple((rng.normal(size=shape) / 5).astype(np.float32) for shape in shapes)
    network, X = Network(layers), rng.normal(size=(23, 37))
    scores = network.scores(X)
    np.testing.assert_allclose(scores, network_scores(layers, X), atol=5e-6)
    for start, stop in [(0, 0), (0, 1), (5, 6), (3, 10), (21, 23)]:
        np.testing.assert_array_equal(network.scores(X[start:stop]), scores[start:stop])
