"""The log-linear pool: class logits as a non-negative mix of scores, plus an intercept.

With one score it is Platt or temperature scaling; with several it is a blend on log loss.
"""

from collections.abc import Callable

import numpy as np
import scipy
from scipy.linalg import solve_triangular
from scipy.special import log_softmax

from steelyard.numerics.arrays import Codes, Floats
from steelyard.numerics.threads import serial_blas

_BLOCK_CELLS = 2**16


def softmax(logits: Floats) -> Floats:
    """(rows, classes) probabilities, from a column of logits a class or a vector of log odds."""
    if logits.ndim == 2 and logits.shape[1] != 2:
        odds = np.array(logits.T, order="C")  # NumPy reduces long rows far faster than short ones.
        odds -= odds.max(axis=0)
        np.exp(odds, out=odds)
        return np.divide(odds.T, odds.sum(axis=0)[:, None], order="C")
    log_odds = logits if logits.ndim == 1 else logits[:, 1] - logits[:, 0]
    odds = np.exp(np.minimum(log_odds, 700.0))
    proba = np.empty((len(odds), 2))
    np.divide(1.0, 1.0 + odds, out=proba[:, 0])
    np.divide(odds, 1.0 + odds, out=proba[:, 1])
    return proba


def row_losses(logits: Floats, codes: Codes) -> Floats:
    """Each row's log loss, for logits with the classes on the second axis."""
    return np.asarray(-log_softmax(logits, axis=1)[np.arange(len(codes)), codes])


def fit_pool(
    scores: Floats,
    codes: Codes,
    weights: Floats,
    penalty: Floats | None = None,
    centre: Floats | None = None,
) -> tuple[Floats, Floats]:
    """Slopes (>= 0) and class intercepts for scores of shape (rows, classes, members).

    Minimises weighted log loss plus (a - centre)' penalty (a - centre) / 2 over the slopes a, by
    Newton steps. Targets are softened by one row a class (Platt 1999), so that separable scores
    give finite slopes.
    """
    _, n_classes, n_members = scores.shape
    codes, weights = codes.astype(np.int64), weights.astype(np.float64)
    totals = np.bincount(codes, weights, n_classes)
    counts = np.bincount(codes[weights > 0], minlength=n_classes)
    one_row = (totals[counts > 0] / counts[counts > 0]).min()
    softening = one_row / (totals + 2 * one_row)

    size = n_members + n_classes
    origin = np.zeros(size)
    origin[:n_members] = 0.0 if centre is None else centre
    origin[n_members:] = np.log((totals + 0.5 * one_row) / totals.sum())
    # A faint ridge fixes what the loss leaves free: equal scores, or a shift of all intercepts.
    ridge = 1e-6 * one_row * np.eye(size)
    ridge[:n_members, :n_members] += 0.0 if penalty is None else penalty
    lower = np.r_[np.zeros(n_members), np.full(n_classes, -np.inf)]

    with serial_blas:
        derivatives = _log_loss(scores, codes, weights, softening)

        def objective(point: Floats) -> tuple[float, Floats, Floats]:
            loss, gradient, hessian = derivatives(point)
            away = point - origin
            return loss + float(away @ ridge @ away) / 2, gradient + ridge @ away, hessian + ridge

        point = np.r_[np.zeros(n_members), origin[n_members:]]
        loss, gradient, hessian = objective(point)
        for _ in range(100):
            damped = hessian + 1e-10 * np.diag(np.diag(hessian))
            step = _bounded_step(damped, gradient, lower - point)
            if -gradient @ step <= 1e-9 * max(loss, one_row):
                break
            trial = objective(point + step)
            while trial[0] > loss and np.abs(step).max() > 1e-12:
                step /= 2
                trial = objective(point + step)
            point = np.maximum(point + step, lower)
            loss, gradient, hessian = trial
    return point[:n_members], point[n_members:] - point[n_members:].mean()


def _bounded_step(hessian: Floats, gradient: Floats, least: Floats) -> Floats:
    """The best step on a quadratic that goes nowhere below `least`."""
    step = -np.linalg.solve(hessian, gradient)
    if (step >= least).all():
        return np.asarray(step, dtype=np.float64)
    root = np.linalg.cholesky(hessian)
    target = -solve_triangular(root, gradient, lower=True)
    return np.asarray(scipy.optimize.lsq_linear(root.T, target, (least, np.inf), method="bvls").x)


def _log_loss(
    scores: Floats, codes: Codes, weights: Floats, softening: Floats
) -> Callable[[Floats], tuple[float, Floats, Floats]]:
    """The loss, gradient and Hessian as a function of the slopes, then the intercepts."""
    n_rows, n_classes, n_members = scores.shape
    # Rows come last, where NumPy is quick. Taking off the own class's score changes no probability.
    own = scores[np.arange(n_rows), codes].T[:, None]
    scores = np.subtract(scores.T, own, dtype=np.float64, order="C")
    is_own, soft = np.arange(n_classes)[:, None] == codes, softening[codes]
    targets = np.where(is_own, 1 - soft, soft / (n_classes - 1)) * weights
    linear = np.r_[scores.reshape(n_members, -1) @ targets.ravel(), targets.sum(axis=1)]
    step = max(256, _BLOCK_CELLS // (n_classes * n_members))
    blocks = [
        (np.ascontiguousarray(scores[..., start : start + step]), weights[start : start + step])
        for start in range(0, n_rows, step)
    ]
    slopes, intercepts = slice(n_members), slice(n_members, None)

    def derivatives(point: Floats) -> tuple[float, Floats, Floats]:
        loss, gradient, hessian = -linear @ point, -linear, np.zeros((len(point), len(point)))
        for block, weight in blocks:
            logits = (point[slopes] @ block.reshape(n_members, -1)).reshape(n_classes, -1)
            logits += point[intercepts, None]
            top = logits.max(axis=0)
            proba = np.exp(logits - top)
            totals = proba.sum(axis=0)
            proba /= totals
            mass, means = proba * weight, np.einsum("mkn,kn->mn", block, proba)
            centred = block - means[:, None]
            spread, centred = centred * mass, centred.reshape(n_members, -1)
            loss += weight @ (top + np.log(totals))
            gradient[slopes] += means @ weight
            gradient[intercepts] += mass.sum(axis=1)
            hessian[slopes, slopes] += spread.reshape(n_members, -1) @ centred.T
            hessian[slopes, intercepts] += spread.sum(axis=2)
            hessian[intercepts, intercepts] += np.diag(mass.sum(axis=1)) - mass @ proba.T
        hessian[intercepts, slopes] = hessian[slopes, intercepts].T
        return float(loss), gradient, hessian

    return derivatives
