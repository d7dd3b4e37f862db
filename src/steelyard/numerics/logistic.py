"""Logistic regression by damped Newton steps.

A model with few parameters solves for each step exactly. A larger one finds it by preconditioned
conjugate gradients, which need only products with the Hessian.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit

from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.pooling import bounded_step
from steelyard.numerics.softmax_loss import Iterate, SoftmaxLoss, importance_sample
from steelyard.numerics.threads import serial_blas, thread_map

_MOST_EXACT_PARAMETERS = 128
_MOST_SKETCHED_CELLS = 2**23
_MOST_CONJUGATE_STEPS = 200
_MOST_HALVINGS = 60
_FEWEST_ROWS_TO_REUSE = 5000


@dataclass(frozen=True)
class LogisticFit:
    """`coef` is (1, features) for two classes, else (classes, features) with columns summing to 0.

    `separated` says that the loss has no minimum, because a plane splits off some of the rows.
    """

    coef: np.ndarray
    intercept: np.ndarray
    loss: float
    n_iter: int
    converged: bool
    separated: bool


def fit_logistic(
    X: Any,
    codes: np.ndarray,
    weights: np.ndarray,
    n_classes: int,
    *,
    alpha: float = 1.0,
    fit_intercept: bool = True,
    tol: float = 1e-8,
    max_iter: int = 100,
    start: LogisticFit | None = None,
) -> LogisticFit:
    """Minimise `sum(weights * log loss) + alpha / 2 * |coef|^2` over dense or CSR rows.

    The last step is the first that promises less than `tol` of the loss. `start` is a fit to
    similar rows or under another penalty. A class without rows gets a vanishing probability.
    """
    if not weights.all():
        kept = np.flatnonzero(weights)
        X, codes, weights = X[kept], codes[kept], weights[kept]
    with serial_blas:
        objective = SoftmaxLoss(X, codes, weights, n_classes, alpha, fit_intercept)
        class_weights = np.bincount(codes, weights, n_classes)
        parameters, prior_loss = _prior_model(class_weights, objective.shape, fit_intercept)
        if start is None and (pilot := _pilot_rows(codes, weights, n_classes, X.shape[1])):
            rows, pilot_weights = pilot
            pilot_objective = SoftmaxLoss(
                X[rows], codes[rows], pilot_weights, n_classes, alpha, fit_intercept
            )
            start = _descend(pilot_objective, pilot_objective.at(parameters), 1.0, 1e-3, 12)
        if start and (point := objective.at(_centred(start, objective))).loss < prior_loss:
            return _descend(objective, point, 1e-4, tol, max_iter)
        return _descend(objective, objective.at(parameters), 1.0, tol, max_iter)


def _descend(
    objective: SoftmaxLoss, point: Iterate, progress: float, tol: float, max_iter: int
) -> LogisticFit:
    """Take Newton steps. `progress` is the share of the loss that a step is expected to gain."""
    n_iter, converged, drifting = 0, False, False
    parameters, loss = point.parameters, point.loss
    negligible = 1e-10 * objective.least_weight  # Ends a descent in which the loss tends to 0.
    is_small = parameters.size <= _MOST_EXACT_PARAMETERS
    steps = _ExactSteps(objective) if is_small else _ConjugateSteps(objective, tol / 1000)
    last_progress = 1.0
    while n_iter < max_iter and not converged:
        n_iter += 1
        # Far from the minimum, a cautious and rough step serves best; both fade as it nears.
        softened = objective.softened(point, min(0.2, 10 * progress))
        # Curvature is dear on a long table, and changes little while the steps shrink fast.
        settled = progress < min(steps.settled_below, last_progress * steps.shrinking)
        if n_iter == 1 or objective.n_rows < _FEWEST_ROWS_TO_REUSE or not settled:
            steps.measure(softened)
        step = steps.solve(softened, min(0.3, progress**0.25))
        gain = max(-np.vdot(point.gradient, step) / 2, 0.0)
        last_progress = progress if n_iter > 1 else 1.0
        progress = gain / max(point.loss, 1e-300)
        if progress <= tol or gain <= negligible:
            # Rows far out on their own side promise little, yet hold every step back.
            drifting = tol < 1e-4 and objective.typical_change(point, step) > 0.3
            if not drifting:
                parameters, loss, converged = point.parameters + step, point.loss - gain, True
                break
            converged = gain <= negligible or progress <= 1e-13
        better = _damped(objective, point, step, gain)
        if better is None:
            converged = converged or progress <= max(tol, 1e-10)
            break
        point, parameters, loss = better, better.parameters, better.loss
    n_features = len(objective.centre)
    coef = np.ascontiguousarray(parameters[:, :n_features])
    intercept = parameters[:, n_features:].sum(axis=1) - coef @ objective.centre
    separated = bool(drifting and not objective.penalty.any())
    return LogisticFit(coef, intercept, float(loss), n_iter, bool(converged), separated)


def _damped(
    objective: SoftmaxLoss, point: Iterate, step: np.ndarray, gain: float
) -> Iterate | None:
    """Halve the step until the loss falls by a fair part of what was promised."""
    for length in 0.5 ** np.arange(_MOST_HALVINGS):
        trial = objective.at(point.parameters + length * step)
        if trial.loss < point.loss - 0.1 * length * gain:
            return trial
        if length * gain < 1e-15 * point.loss:
            break
    return None


class _ExactSteps:
    settled_below, shrinking = 0.01, 0.02

    def __init__(self, objective: SoftmaxLoss) -> None:
        self.objective = objective

    def measure(self, point: Iterate) -> None:
        # Directions without curvature (collinear columns) are left alone, whatever the units.
        correlation, units = _unit_diagonal(self.objective.hessian(point))
        values, vectors = np.linalg.eigh(correlation)
        curved = values > 1e-14 * values[-1]
        self.whitening = vectors[:, curved] * units[:, None] / np.sqrt(values[curved])

    def solve(self, point: Iterate, accuracy: float) -> np.ndarray:
        step = -self.whitening @ (point.gradient.ravel() @ self.whitening)
        return _without_shift(step.reshape(point.gradient.shape))


class _ConjugateSteps:
    # An old preconditioner costs some time, but no accuracy.
    settled_below, shrinking = 0.1, 0.3

    def __init__(self, objective: SoftmaxLoss, tol: float) -> None:
        self.objective = objective
        self.tol = tol
        self.sketch_rows_per_column = 8

    def measure(self, point: Iterate) -> None:
        self.precondition = _preconditioner(self.objective, point, self.sketch_rows_per_column)

    def solve(self, point: Iterate, accuracy: float) -> np.ndarray:
        precondition = self.precondition
        residual = -_without_shift(point.gradient)
        step, direction = np.zeros_like(residual), _without_shift(precondition(residual))
        size = first_size = np.vdot(residual, direction)
        for count in range(_MOST_CONJUGATE_STEPS):
            bent = _without_shift(self.objective.hessian_times(point, direction))
            curvature = np.vdot(direction, bent)
            if not curvature > 1e-14 * size > 0:
                break
            step += size / curvature * direction
            residual -= size / curvature * bent
            guess = _without_shift(precondition(residual))
            size, last_size = np.vdot(residual, guess), size
            if size <= max(accuracy**2 * first_size, min(self.tol * point.loss, first_size / 10)):
                break
            direction = guess + size / last_size * direction
            if count == 15:  # Slow progress: later steps deserve a better preconditioner.
                self.sketch_rows_per_column = min(4 * self.sketch_rows_per_column, 512)
        return step


def _preconditioner(
    objective: SoftmaxLoss, point: Iterate, rows_per_column: int
) -> Callable[[np.ndarray], np.ndarray]:
    """A cheap inverse of the Hessian: one matrix per class, or its diagonal if those are large."""
    n_scores, width = objective.shape
    if n_scores * width**2 > _MOST_SKETCHED_CELLS or width > min(objective.n_rows, 1500):
        diagonal = objective.hessian_diagonal(point)
        inverse = np.divide(1, diagonal, out=np.zeros_like(diagonal), where=diagonal > 1e-300)
        return lambda residual: inverse * residual

    def factorise(matrix: np.ndarray) -> tuple[Any, np.ndarray]:
        correlation, units = _unit_diagonal(matrix)
        np.fill_diagonal(correlation, 1 + 1e-13 * width)
        return cho_factor(correlation, check_finite=False), units

    factors = thread_map(
        factorise, objective.sketched_hessians(point, rows_per_column * max(width, 128))
    )
    return lambda residual: np.array(
        [
            units * cho_solve(factor, units * part, check_finite=False)
            for (factor, units), part in zip(factors, residual, strict=True)
        ]
    )


def _unit_diagonal(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    root = np.sqrt(matrix.diagonal())
    units = np.divide(1, root, out=np.zeros_like(root), where=root > 1e-150)
    return matrix * units * units[:, None], units


def _without_shift(parameters: np.ndarray) -> np.ndarray:
    """Adding one vector to every class changes no probability, so that part is held at 0."""
    return parameters - parameters.mean(axis=0) if len(parameters) > 1 else parameters


def _prior_model(
    class_weights: np.ndarray, shape: tuple[int, int], fit_intercept: bool
) -> tuple[np.ndarray, float]:
    """The best parameters that ignore the features, and their loss."""
    shares = class_weights if fit_intercept else np.ones_like(class_weights)
    logs = np.log(np.maximum(shares / shares.sum(), 1e-15))
    parameters = np.zeros(shape)
    parameters[:, -1] = logs[1] - logs[0] if shape[0] == 1 else logs - logs.mean()
    return parameters * fit_intercept, float(-class_weights @ logs)


def _centred(start: LogisticFit, objective: SoftmaxLoss) -> np.ndarray:
    intercept = start.intercept + start.coef @ objective.centre
    return np.column_stack([start.coef, intercept])[:, : objective.shape[1]]


def _pilot_rows(
    codes: np.ndarray, weights: np.ndarray, n_classes: int, n_features: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """A reweighted sample of each class, on which the first, long steps come cheaply."""
    per_class = max(2000, 50 * n_features, len(codes) // (8 * n_classes))
    if 4 * np.minimum(np.bincount(codes), per_class).sum() > len(codes):
        return None
    picks = [importance_sample(weights * (codes == code), per_class) for code in range(n_classes)]
    rows, chance = (np.concatenate(part) for part in zip(*picks, strict=True))
    return rows, weights[rows] / chance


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
