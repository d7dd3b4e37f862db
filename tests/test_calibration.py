import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax

from steelyard.calibration import Calibrator, correct_priors, log_scores
from steelyard.numerics.pooling import fit_pool


def draw(logits, rng):
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def test_two_classes_agree_with_platts_method():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=300)
    y = (rng.random(300) < expit(2 * scores - 2)).astype(int)
    target = np.where(y, (y.sum() + 1) / (y.sum() + 2), 1 / ((1 - y).sum() + 2))

    def loss(ab):
        z = ab[0] * scores + ab[1]
        return np.sum(np.logaddexp(0, z) - target * z)

    a, b = minimize(loss, [0, 0]).x
    got = Calibrator.fit(scores, y).probabilities(scores)[:, 1]
    assert got == pytest.approx(expit(a * scores + b), abs=1e-4)


def test_many_classes_recover_a_known_distortion():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(20_000, 4)) + [2, 0, 0, -2]
    distorted = 3 * logits + [0, 4, -1, 2]
    got = Calibrator.fit(distorted, draw(logits, rng)).probabilities(distorted)
    assert np.abs(got - softmax(logits, axis=1)).mean() < 0.005


def test_separable_scores_stay_short_of_certainty_and_inverted_ones_give_the_prior():
    y = np.repeat([0, 1], [90, 10])
    assert 0.8 < Calibrator.fit(y * 1.0, y).probabilities([1.0])[0, 1] < 0.95
    assert Calibrator.fit(-y * 1.0, y).probabilities([-1.0, 0])[:, 1] == pytest.approx(
        0.1, abs=0.01
    )


def test_votes_of_zero_do_not_flatten_the_rest():
    rng = np.random.default_rng(0)
    truth = expit(2 * rng.normal(size=20_000) - 3)
    votes = rng.binomial(50, truth) / 50
    scores = log_scores(np.c_[1 - votes, votes])
    got = Calibrator.fit(scores, (rng.random(20_000) < truth).astype(int)).probabilities(scores)
    assert np.abs(got[:, 1] - truth).mean() < 0.035


@pytest.mark.parametrize("seed", range(4))
def test_the_pool_agrees_with_a_general_optimiser(seed):
    rng = np.random.default_rng(seed)
    scores, weights = rng.normal(size=(400, 3, 3)), rng.uniform(0.5, 2, 400)
    codes = draw(scores @ [1.5, 0.5, -1.0], rng)
    totals = np.bincount(codes, weights)
    one_row = (totals / np.bincount(codes)).min()
    soft = (one_row / (totals + 2 * one_row))[codes, None]
    target = np.where(np.eye(3)[codes], 1 - soft, soft / 2)

    def loss(x):
        return (
            -weights @ (target * log_softmax(scores @ x[:3] + x[3:], axis=1)).sum(1) + x[:3] @ x[:3]
        )

    best = minimize(loss, np.zeros(6), bounds=[(0, None)] * 3 + [(None, None)] * 3).x
    slopes, intercepts = fit_pool(scores, codes, weights, 2 * np.eye(3))
    assert slopes[2] == 0
    assert np.r_[slopes, intercepts] == pytest.approx(
        np.r_[best[:3], best[3:] - best[3:].mean()], abs=1e-3
    )


def test_prior_correction_multiplies_the_odds():
    moved = correct_priors([[0.3, 0.7]], trained=[0.5, 0.5], real=[95, 5])[0]
    assert moved[1] / moved[0] == pytest.approx(7 / 3 * 5 / 95)
    assert correct_priors(moved, [95, 5], [1, 1]) == pytest.approx([0.3, 0.7])
