"""Stacking: which candidates are blended, and with what weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from steelyard.auto.rows import Rows
from steelyard.auto.search.blend import calibrated_logits
from steelyard.auto.search.cross_fitting import PRICE_OF_A_MICROSECOND, Candidate
from steelyard.calibration import Calibrator
from steelyard.numerics.arrays import Flags, Floats, Ints
from steelyard.numerics.pooling import fit_pool, row_losses

_RIDGE = 50.0
_LEAST_SHARE = 0.02
# A member may take its share of this time on a row. To take more, it must show a gain.
_MICROSECONDS_TO_SHARE = 15.0
_DEVIATIONS_OF_NOISE = 2.0
_FEWEST_IN_A_PERIOD, _RIDGE_OF_A_PERIOD = 10, 25.0


@dataclass(frozen=True, eq=False)
class Stack:
    """For each candidate a calibrator, a weight, and how many final models it has time for."""

    candidates: Sequence[Candidate]
    calibrators: list[Calibrator]
    weights: Floats
    intercepts: Floats
    n_models: Ints

    def logits(self, rows: Ints) -> Floats:
        return _logits(self.candidates, self.calibrators, rows) @ self.weights + self.intercepts


def fit_stack(candidates: Sequence[Candidate], validation: Rows, known: Ints, scale: int) -> Stack:
    """Calibrate and weigh on the `known` rows. `scale` multiplies the time that members share."""
    sample = validation.take(known)
    calibrators = [
        Calibrator.fit(c.scores[known], sample.codes, sample.weights) for c in candidates
    ]
    useful = np.array([calibrator.slope > 0 for calibrator in calibrators])
    weights = np.zeros(len(candidates))
    if not useful.any():
        prior = log_prior(validation, known)
        return Stack(candidates, calibrators, weights, prior, weights.astype(np.intp))
    logits = _logits(candidates, calibrators, known)
    weights[useful], intercepts = _fit_weights(logits[:, :, useful], sample)

    # The share of the weight that pays for one model of each.
    time_shares = np.array([c.microseconds for c in candidates]) / (scale * _MICROSECONDS_TO_SHARE)
    kept = _worth_keeping(logits, weights, intercepts, time_shares, sample)
    if kept.any() and weights[~kept].any():
        weights[:] = 0
        weights[kept], intercepts = _fit_weights(logits[:, :, kept], sample)
    paid_for = weights / np.maximum(time_shares * weights.sum(), 1e-9)
    n_models = np.clip(paid_for.round(), weights > 0, [c.member.refits for c in candidates])
    return Stack(candidates, calibrators, weights, intercepts, n_models.astype(np.intp))


def averaged_over_periods(stack: Stack, validation: Rows, known: Ints) -> Stack:
    """With the mean of the calibrations that suit each out-of-time period, if those differ.

    In one calibration for all, a period with many rare rows outvotes the others, and the slope
    also has to explain how the periods' class shares differ.
    """
    periods = [np.intersect1d(held, known, assume_unique=True) for _, held in validation.splits]
    samples = [(own, validation.take(own)) for own in periods if len(own)]
    fewest = min(rows.class_counts.min() for _, rows in samples)
    if fewest < _FEWEST_IN_A_PERIOD or not stack.weights.any():
        return stack
    fits, gain = [], 0.0
    for own, rows in samples:
        logits, ridge = stack.logits(own), np.full((1, 1), _RIDGE_OF_A_PERIOD * rows.one_row)
        slope, shifts = fit_pool(logits[:, :, None], rows.codes, rows.weights, ridge, np.ones(1))
        gains = row_losses(logits, rows.codes) - row_losses(slope * logits + shifts, rows.codes)
        gain += float(rows.weights @ gains) / rows.one_row
        fits.append(np.r_[slope, shifts])
    if gain <= (len(fits) - 1) * validation.n_classes:  # By Akaike's criterion, they are alike.
        return stack
    slope, *mean_shifts = np.mean(fits, axis=0)
    intercepts = slope * stack.intercepts + mean_shifts
    return replace(stack, weights=slope * stack.weights, intercepts=intercepts)


def _fit_weights(logits: Floats, rows: Rows) -> tuple[Floats, Floats]:
    """Each member's weight and each class's intercept, from (rows, classes, members) logits.

    A few rare rows cannot tell eight members apart, so the weights are shrunk toward a guess: equal
    for members with the same loss, and a third as much for each tenth more.
    """
    losses = rows.weights @ row_losses(logits, rows.codes)
    guess = softmax(-10 * np.log(losses + 1e-9))
    ridge = _RIDGE * rows.one_row * (np.eye(len(guess)) - 1 / len(guess))
    return fit_pool(logits, rows.codes, rows.weights, ridge, guess)


def _worth_keeping(
    logits: Floats, weights: Floats, intercepts: Floats, time_shares: Floats, rows: Rows
) -> Flags:
    """Not those of almost no weight, nor those too slow for theirs that show no clear gain."""
    total = weights.sum()
    kept = weights > _LEAST_SHARE * total

    def losses(members: Flags) -> Floats:
        shares = weights * members / weights[members].sum()
        return rows.weights * row_losses(logits @ (total * shares) + intercepts, rows.codes)

    for member in sorted(np.flatnonzero(kept), key=lambda at: -time_shares[at] / weights[at]):
        others = kept & (np.arange(len(kept)) != member)
        if others.any() and weights[member] < time_shares[member] * weights[kept].sum():
            with_it = losses(kept)
            gains = losses(others) - with_it
            microseconds = _MICROSECONDS_TO_SHARE * time_shares[member]
            price = PRICE_OF_A_MICROSECOND * microseconds * with_it.sum()
            kept[member] = gains.sum() > max(price, _DEVIATIONS_OF_NOISE * np.linalg.norm(gains))
    return kept


def _logits(candidates: Sequence[Candidate], calibrators: list[Calibrator], rows: Ints) -> Floats:
    scores = (candidate.scores[rows] for candidate in candidates)
    return np.stack(list(map(calibrated_logits, calibrators, scores)), axis=2)


def log_prior(rows: Rows, known: Ints) -> Floats:
    totals = np.bincount(rows.codes[known], rows.weights[known], rows.n_classes)
    return np.log(np.maximum(totals, 0.1 * rows.weights[rows.weights > 0].min()) / totals.sum())
