"""Logistic regression for two classes, in which some coefficients must keep a given sign."""

import numpy as np
from scipy.special import expit

from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.pooling import bounded_step


def fit_signed_logistic(
    X: Floats,
    codes: Ints,
    weights: Floats,
    signs: Ints,
    *,
    alpha: float,
    tol: float = 1e-8,
    start: Floats | None = None,
) -> Floats:
    """The coefficients, then the intercept, by Newton steps that stay within the bounds.

    Minimises `sum(weights * log loss) + alpha / 2 * |coef|^2` subject to `signs * coef >= 0`.
    """
    turns = np.r_[np.where(signs < 0, -1.0, 1.0), 1.0]
    X = np.column_stack([X, np.ones(len(X))]) * turns
    lower = np.r_[np.where(signs, 0.0, -np.inf), -np.inf]
    penalty = np.r_[np.full(len(signs), alpha), 1e-9]

    def loss_at(point: Floats) -> float:
        logits = X @ point
        return float(weights @ (np.logaddexp(0, logits) - codes * logits) + penalty @ point**2 / 2)

    point = np.zeros(len(turns)) if start is None else start * turns
    loss = loss_at(point)
    for _ in range(100):
        proba = expit(X @ point)
        gradient = (weights * (proba - codes)) @ X + penalty * point
        curved = X * np.sqrt(weights * proba * (1 - proba))[:, None]
        step = bounded_step(curved.T @ curved + np.diag(penalty), gradient, lower - point)
        promised = -gradient @ step
        while (trial := loss_at(point + step)) > loss and np.abs(step).max() > 1e-12:
            step /= 2
        point, loss = np.maximum(point + step, lower), trial
        if promised <= tol * loss:
            break
    return point * turns
