"""The log-linear pool: class logits as a non-negative mix of scores, plus an intercept.

With one score it is Platt or temperature scaling; with several it is a blend on log loss.
"""

import numpy as np
import scipy
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from scipy.special import log_softmax

from steelyard.numerics.arrays import Floats
from steelyard.numerics.compiled import compiled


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


def row_losses(logits: Floats, codes: NDArray[np.integer]) -> Floats:
    """Each row's log loss, for logits with the classes on the second axis."""
    return np.asarray(-log_softmax(logits, axis=1)[np.arange(len(codes)), codes])


def fit_pool(
    scores: Floats,
    codes: NDArray[np.integer],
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
    scores = np.ascontiguousarray(scores, dtype=np.float64)
    codes, weights = codes.astype(np.int64), weights.astype(np.float64)
    totals = np.bincount(codes, weights, n_classes)
    counts = np.bincount(codes[weights > 0], minlength=n_classes)
    one_row = (totals[counts > 0] / counts[counts > 0]).min()
    softening = one_row / (totals + 2 * one_row)

    size = n_members + n_classes
    origin = np.zeros(size)
    origin[:n_members] = 0.0 if centre is None else centre
    origin[n_members:] = np.log((totals + 0.5 * one_row) / totals.sum())
    # A faint pull fixes what the loss leaves free: equal scores, or a shift of all intercepts.
    pull = 1e-6 * one_row * np.eye(size)
    pull[:n_members, :n_members] += 0.0 if penalty is None else penalty
    lower = np.r_[np.zeros(n_members), np.full(n_classes, -np.inf)]

    def objective(point: Floats) -> tuple[float, Floats, Floats]:
        loss, gradient, hessian = _derivatives(scores, codes, weights, softening, point)
        away = point - origin
        return loss + away @ pull @ away / 2, gradient + pull @ away, hessian + pull

    point = np.r_[np.zeros(n_members), origin[n_members:]]
    loss, gradient, hessian = objective(point)
    for _ in range(100):
        step = bounded_step(hessian + 1e-10 * np.diag(np.diag(hessian)), gradient, lower - point)
        if -gradient @ step <= 1e-9 * max(loss, one_row):
            break
        while (trial := objective(point + step))[0] > loss and np.abs(step).max() > 1e-12:
            step /= 2
        point = np.maximum(point + step, lower)
        loss, gradient, hessian = trial
    return point[:n_members], point[n_members:] - point[n_members:].mean()


def bounded_step(hessian: Floats, gradient: Floats, least: Floats) -> Floats:
    """The best step on a quadratic that goes nowhere below `least`."""
    step = -np.linalg.solve(hessian, gradient)
    if (step >= least).all():
        return np.asarray(step, dtype=np.float64)
    root = np.linalg.cholesky(hessian)
    target = -solve_triangular(root, gradient, lower=True)
    return np.asarray(scipy.optimize.lsq_linear(root.T, target, (least, np.inf), method="bvls").x)


@compiled
def _derivatives(
    scores: Floats, codes: NDArray[np.int64], weights: Floats, softening: Floats, point: Floats
) -> tuple[float, Floats, Floats]:
    n_rows, n_classes, n_members = scores.shape
    size = n_members + n_classes
    loss, gradient, hessian = 0.0, np.zeros(size), np.zeros((size, size))
    logits, proba, mean = np.zeros(n_classes), np.zeros(n_classes), np.zeros(n_members)
    rooted = np.empty((n_rows, n_classes))
    for row in range(n_rows):
        weight, code = weights[row], codes[row]
        top = -np.inf
        for k in range(n_classes):
            logits[k] = point[n_members + k]
            for m in range(n_members):
                logits[k] += point[m] * scores[row, k, m]
            top = max(top, logits[k])
        total = 0.0
        for k in range(n_classes):
            proba[k] = np.exp(logits[k] - top)
            total += proba[k]
        log_total = top + np.log(total)
        root = np.sqrt(weight)
        for k in range(n_classes):
            proba[k] /= total
            rooted[row, k] = root * proba[k]
        for m in range(n_members):
            mean[m] = 0.0
            for k in range(n_classes):
                mean[m] += proba[k] * scores[row, k, m]
        for k in range(n_classes):
            p = proba[k]
            target = 1 - softening[code] if k == code else softening[code] / (n_classes - 1)
            loss += weight * target * (log_total - logits[k])
            gradient[n_members + k] += weight * (p - target)
            hessian[n_members + k, n_members + k] += weight * p
            for m in range(n_members):
                spread = weight * p * (scores[row, k, m] - mean[m])
                gradient[m] += weight * (p - target) * scores[row, k, m]
                hessian[m, n_members + k] += spread
                hessian[n_members + k, m] += spread
                for other in range(n_members):
                    hessian[m, other] += spread * (scores[row, k, other] - mean[other])
    # The one term that grows with the square of the classes is left to BLAS.
    products = np.dot(rooted.T, rooted)
    for k in range(n_classes):
        for other in range(n_classes):
            hessian[n_members + k, n_members + other] -= products[k, other]
    return loss, gradient, hessian
