"""From the scores of members trained on other class shares to the real population."""

from collections.abc import Iterable

import numpy as np
from scipy.optimize import minimize

from steelyard.calibration import Calibrator, correct_priors, log_scores

_FEWEST_ROWS_OF_A_CLASS = 5
_LEAST_SLOPE = 1e-3


def enough_to_calibrate(codes: np.ndarray, counts: np.ndarray) -> bool:
    """Whether these rows hold a few of every class that the training rows count."""
    found = np.bincount(codes, minlength=len(counts))
    return bool((found[counts > 0] >= _FEWEST_ROWS_OF_A_CLASS).all())


def restore_shares(codes: np.ndarray, weights: np.ndarray, real: np.ndarray) -> np.ndarray:
    """Weights with which a sample's classes weigh what the real ones do."""
    totals = np.bincount(codes, weights, len(real))
    return weights * (real / np.where(totals > 0, totals, 1.0)).take(codes)


def prior_shift(trained: np.ndarray, real: np.ndarray) -> Calibrator:
    """Multiply each class's probability by its real weight over its weight in training."""
    factors = np.divide(real, trained, out=np.zeros(len(real)), where=trained > 0)
    return Calibrator(1.0, log_scores(factors / factors.max()))


def measured_shift(scores: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Calibrator:
    """The shift at which the probabilities average to what the targets do, class by class.

    These are training rows, which flatter the scores. So they may tone them down, but never
    sharpen them.
    """
    weights = weights / weights.sum()
    shares = weights @ targets
    # A row for each class: NumPy reduces across long rows far sooner than along short ones.
    scores = np.ascontiguousarray((scores - scores.mean(axis=1, keepdims=True)).T)
    wanted = np.r_[np.vdot(scores * weights, targets.T), shares]

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        logits = point[0] * scores + point[1:, None]
        top = logits.max(axis=0)
        odds = np.exp(np.subtract(logits, top, out=logits), out=logits)
        totals = odds.sum(axis=0)
        odds *= weights / totals
        expected = np.r_[np.vdot(odds, scores), odds.sum(axis=1)]
        return weights @ (top + np.log(totals)) - point @ wanted, expected - wanted

    point = minimize(
        loss,
        np.r_[1.0, log_scores(shares)],
        jac=True,
        method="L-BFGS-B",
        bounds=[(_LEAST_SLOPE, 1.0), *[(None, None)] * len(shares)],
        options={"gtol": 1e-3 * shares[shares > 0].min(), "ftol": 0.0},
    ).x
    return Calibrator(float(point[0]), point[1:])


def shift_after_copying(
    scores: np.ndarray,
    members_shares: Iterable[np.ndarray],
    weights: np.ndarray,
    trained: np.ndarray,
    real: np.ndarray,
    copied: float,
) -> Calibrator:
    """The known shift, for samples in which a share of the added rows are copies.

    Copies act as weights, which move each member's probabilities and leave a pure leaf alone. So
    their part of the shift is made member by member, and only the rest on the members' mean.
    """
    total = sum(correct_priors(shares, trained, real) for shares in members_shares)
    by_member = measured_shift(scores, total / np.sum(total, axis=1, keepdims=True), weights)
    on_mean = prior_shift(trained, real)
    return Calibrator(
        copied * by_member.slope + 1 - copied,
        copied * by_member.intercepts + (1 - copied) * on_mean.intercepts,
    )
