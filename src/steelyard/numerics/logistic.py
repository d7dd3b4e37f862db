"""Logistic regression by damped Newton steps.

A model with few parameters solves for each step exactly. A larger one finds it by preconditioned
conjugate gradients, which need only products with the Hessian. Under an L1 penalty, or with
fixed signs, it is found by coordinate descent.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpotrf, dpotrs

from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.compiled import compiled
from steelyard.numerics.softmax_loss import (
    Iterate,
    SoftmaxLoss,
    importance_sample,
    inner,
    working_type,
)
from steelyard.numerics.threads import serial_blas, thread_map

# A Hessian costs a pass over the rows for every ten parameters: too dear on a large table.
_MOST_EXACT_PARAMETERS, _MOST_EXACT_IF_LARGE, _FEWEST_LARGE_CELLS = 128, 40, 2**19
_MOST_SKETCHED_CELLS = 2**23
_MOST_CONJUGATE_STEPS = 200
_MOST_HALVINGS = 60
_FEWEST_LONG_ROWS = 5000
_MOST_SWEEPS, _RELAXATION = 1000, 1.4
_DIAGONAL_SHARE = 0.01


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
    l1: float = 0.0,
    signs: Ints | None = None,
    fit_intercept: bool = True,
    tol: float = 1e-8,
    max_iter: int = 100,
    start: LogisticFit | None = None,
) -> LogisticFit:
    """Minimise `sum(weights * log loss) + alpha / 2 * |coef|^2 + l1 * |coef|`, dense or CSR.

    With `signs`, `signs * coef` stays at 0 or more. The last step is the first that promises less
    than `tol` of the loss. `start` is a fit to similar rows or under another penalty. A class
    without rows gets a vanishing probability.
    """
    if not weights.all():
        kept = np.flatnonzero(weights)
        X, codes, weights = X[kept], codes[kept], weights[kept]
    n_features, used = X.shape[1], None
    signs = np.zeros(n_features, np.intp) if signs is None else signs
    if sparse.issparse(X) and X.nnz < 4 * n_features * n_classes and not start:
        # Hashed features leave most columns empty, and each step would pass over them all.
        is_used = np.zeros(n_features, bool)
        is_used[X.indices] = True
        if 0 < np.count_nonzero(is_used) < 0.75 * n_features:
            used = np.flatnonzero(is_used)
            X, signs = X[:, used], signs[used]
    with serial_blas:
        dtype = working_type(X, weights, alpha + l1, tol)
        model = n_classes, alpha, l1, signs, fit_intercept, dtype
        objective = SoftmaxLoss(X, codes, weights, *model)
        class_weights = np.bincount(codes, weights, n_classes)
        parameters, prior_loss = _prior_model(class_weights, objective.shape, fit_intercept)
        if objective.is_sparse:
            parameters = np.asfortranarray(parameters)
        if start is None and (pilot := _pilot_rows(codes, weights, n_classes, X.shape[1])):
            rows, pilot_weights = pilot
            pilot_objective = SoftmaxLoss(X[rows], codes[rows], pilot_weights, *model)
            start = _descend(pilot_objective, pilot_objective.at(parameters), 1.0, 1e-3, 12)
        point = objective.at(_centred(start, objective)) if start else None
        if point and point.loss < prior_loss:
            fit = _descend(objective, point, 1e-4, tol, max_iter)
        else:
            fit = _descend(objective, objective.at(parameters), 1.0, tol, max_iter)
    if used is None:
        return fit
    coef = np.zeros((len(fit.coef), n_features), order="F")
    coef[:, used] = fit.coef
    return replace(fit, coef=coef)


def _descend(
    objective: SoftmaxLoss, point: Iterate, progress: float, tol: float, max_iter: int
) -> LogisticFit:
    """Take Newton steps. `progress` is the share of the loss that a step is expected to gain."""
    n_iter, converged, drifting = 0, False, False
    parameters, loss = point.parameters, point.loss
    negligible = 1e-10 * objective.weights.min()  # Ends a descent in which the loss tends to 0.
    is_long, is_rounded = objective.n_rows >= _FEWEST_LONG_ROWS, objective.dtype == np.float32
    is_large = is_rounded and objective.n_rows * parameters.size > _FEWEST_LARGE_CELLS
    most_exact = _MOST_EXACT_IF_LARGE if is_large and is_long else _MOST_EXACT_PARAMETERS
    steps: _ExactSteps | _ConjugateSteps | _CoordinateSteps
    if objective.l1[0] or objective.signs.any():
        steps = _CoordinateSteps(objective, tol / 1000)
    elif parameters.size <= most_exact:
        steps = _ExactSteps(objective)
    else:
        steps = _ConjugateSteps(objective, tol / (10 if is_rounded else 1000))
    last_progress = 1.0
    while n_iter < max_iter and not converged:
        n_iter += 1
        # Far from the minimum, a cautious and rough step serves best; both fade as it nears.
        softened = objective.softened(point, min(0.2, 10 * progress))
        # Curvature is dear on a large table, and changes little while the steps shrink fast.
        settled = progress < min(steps.settled_below, last_progress * steps.shrinking)
        if n_iter == 1 or not (settled and (is_long or is_rounded)):
            steps.measure(softened)
        step = steps.solve(softened, min(0.3, progress**0.25))
        l1_change = objective.l1_penalty(parameters + step) - objective.l1_penalty(parameters)
        gain = max(-(inner(point.gradient, step) + l1_change) / 2, 0.0)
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
    coef = parameters[:, :n_features].copy("K")
    intercept = parameters[:, n_features:].sum(axis=1) - coef @ objective.centre
    if len(intercept) > 1:
        intercept -= intercept.mean()
    separated = bool(drifting and not (objective.l2[0] or objective.l1[0]))
    return LogisticFit(coef, intercept, float(loss), n_iter, bool(converged), separated)


def _damped(
    objective: SoftmaxLoss, point: Iterate, step: np.ndarray, gain: float
) -> Iterate | None:
    """Halve the step until the loss falls by a fair part of what was promised."""
    for halvings in range(_MOST_HALVINGS):
        length = 0.5**halvings
        trial = objective.at(point.parameters + length * step, point)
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
        hessian = self.objective.hessian(point)
        if self.objective.l2[0] > 1e-8 * hessian.trace() or self.objective.dtype == np.float32:
            self.divide = _cholesky_solver(hessian, self.objective.dtype)
            return
        # Directions without curvature (collinear columns) are left alone, whatever the units.
        correlation, units = _unit_diagonal(hessian)
        values, vectors = np.linalg.eigh(correlation)
        curved = values > 1e-14 * values[-1]
        whitening = vectors[:, curved] * units[:, None] / np.sqrt(values[curved])
        self.divide = lambda gradient: whitening @ (gradient @ whitening)

    def solve(self, point: Iterate, accuracy: float) -> np.ndarray:
        step = -self.divide(point.gradient.ravel())
        return _without_shift(step.reshape(point.gradient.shape))


class _ConjugateSteps:
    # An old preconditioner costs some time, but no accuracy.
    settled_below, shrinking = 0.1, 0.3

    def __init__(self, objective: SoftmaxLoss, tol: float) -> None:
        self.objective = objective
        self.tol = tol
        self.sketch_size = 16  # In rows for each column.
        # The diagonal serves until it has taken as many passes as the sketches would cost.
        self.passes_before_sketching = _sketching_cost(objective)

    def measure(self, point: Iterate) -> None:
        self.is_sketched = self.passes_before_sketching <= 0
        if self.is_sketched:
            self.precondition = _sketched_inverse(self.objective, point, self.sketch_size)
        else:
            self.precondition = _diagonal_inverse(self.objective, point)

    def solve(self, point: Iterate, accuracy: float) -> np.ndarray:
        if self.passes_before_sketching <= 0 and not self.is_sketched:
            self.measure(point)
        precondition, times = self.precondition, self.objective.hessian_operator(point)
        residual = _without_shift(-point.gradient).astype(self.objective.dtype)
        step, direction = np.zeros_like(residual), _without_shift(precondition(residual))
        size = first_size = inner(residual, direction)
        for count in range(_MOST_CONJUGATE_STEPS):
            bent = times(direction)
            self.passes_before_sketching -= 1
            curvature = inner(direction, bent)
            if not curvature > 1e-14 * size > 0:
                break
            step += size / curvature * direction
            bent *= size / curvature
            residual -= bent if self.objective.l2[0] else _without_shift(bent)
            guess = _without_shift(precondition(residual))
            size, last_size = inner(residual, guess), size
            # The next Newton step forgets these directions, so a slow search had best go further.
            wanted = accuracy**2 * first_size / (1 + count / 2)
            if size <= max(wanted, min(self.tol * point.loss, first_size / 10)):
                break
            direction *= size / last_size
            direction += guess
            if count == 15 and self.is_sketched:  # Later steps deserve a better sketch.
                self.sketch_size = min(4 * self.sketch_size, 512)
        return step.astype(np.float64)


class _CoordinateSteps:
    """Proximal Newton steps, as in glmnet, over the coefficients that are or would leave 0."""

    settled_below = shrinking = 0.0

    def __init__(self, objective: SoftmaxLoss, tol: float) -> None:
        self.objective = objective
        self.tol = tol

    def measure(self, point: Iterate) -> None:
        self.diagonal = self.objective.data_diagonal(point) + self.objective.l2

    def solve(self, point: Iterate, accuracy: float) -> np.ndarray:
        objective = self.objective
        may_move = (point.parameters != 0) | (np.abs(point.gradient) > objective.l1)
        chosen = scores, columns = np.nonzero(may_move & (self.diagonal > 1e-300))
        values = point.parameters[chosen]
        proba, factors = (np.hstack(parts) for parts in objective.hessian_factors(point))
        _coordinate_descent(
            *objective.columns,
            factors,
            proba if len(proba) > 1 else None,
            scores.copy(),
            columns.copy(),
            values,
            point.gradient[chosen],
            self.diagonal[chosen],
            objective.l2,
            objective.l1,
            objective.signs,
            accuracy**2 / 10,
            self.tol * point.loss,
        )
        step = np.zeros_like(point.parameters)
        step[chosen] = values - point.parameters[chosen]
        return step


@compiled(fastmath=True)
def _coordinate_descent(
    starts: Ints,
    rows: np.ndarray | None,
    cells: np.ndarray,
    factors: np.ndarray,
    proba: np.ndarray | None,
    scores: Ints,
    columns: Ints,
    values: Floats,
    gradient: Floats,
    diagonal: Floats,
    l2: Floats,
    l1: Floats,
    signs: Ints,
    share: float,
    enough: float,
) -> None:
    """Minimise the loss's quadratic model plus the L1 penalty over `values`, in place.

    It stops when a sweep gains less than `share` of what all have gained, or than `enough`.
    """
    first = values.copy()
    # How each score has moved in each row, times its factor; and with many classes, the mean of
    # those moves under the row's probabilities.
    pulls, means = np.zeros_like(factors), np.zeros_like(factors[0])
    total, state, order = 0.0, 1, np.arange(len(values))
    for sweep in range(_MOST_SWEEPS):
        gained, relaxation = 0.0, _RELAXATION if sweep else 1.0
        for k in range(len(order)):
            if sweep % 16 == 0:  # In their own order, correlated columns converge far later.
                state = state * 48_271 % 2_147_483_647
                other = k + state % (len(order) - k)
                order[k], order[other] = order[other], order[k]
            at = order[k]
            if values[at] == 0 and sweep % 4:
                continue
            column, score = columns[at], scores[at]
            start, factor, pull = starts[column], factors[score], pulls[score]
            own = cells[start : starts[column + 1]]
            bent = cells.dtype.type(0)
            for i in range(len(own)):
                row = np.uint64(i if rows is None else rows[np.uint64(start + i)])
                net = pull[row] if proba is None else pull[row] - factor[row] * means[row]
                bent += own[i] * net
            slope = gradient[at] + bent + l2[column] * (values[at] - first[at])
            length = relaxation / diagonal[at]
            free, shrink = values[at] - length * slope, length * l1[column]
            moved = free - min(max(free, -shrink), shrink) if signs[column] * free >= 0 else 0.0
            if moved != values[at]:
                gained += diagonal[at] * (moved - values[at]) ** 2
                amount = cells.dtype.type(moved - values[at])
                values[at] = moved
                for i in range(len(own)):
                    row = np.uint64(i if rows is None else rows[np.uint64(start + i)])
                    pull[row] += amount * own[i] * factor[row]
                    if proba is not None:
                        means[row] += amount * own[i] * proba[score, row]
        total += gained
        if sweep % 4 == 0 and gained <= max(share * total, enough):
            break


def _sketching_cost(objective: SoftmaxLoss) -> float:
    """Roughly, in passes over the rows, beyond the few that sketches are sure to save."""
    n_scores, width = objective.shape
    if n_scores * width**2 > _MOST_SKETCHED_CELLS or width > min(objective.n_rows, 1500):
        return np.inf
    if not objective.l2[0]:  # Collinear columns then leave directions without any curvature.
        return 0.0
    products = min(n_scores, 4) * min(objective.n_rows, 16 * width) * width**2
    return products / (objective.n_cells * (150 if objective.is_sparse else 25)) - 8


def _diagonal_inverse(objective: SoftmaxLoss, point: Iterate) -> Callable[[np.ndarray], np.ndarray]:
    # Where most directions have only the penalty's curvature, the whole diagonal would scatter
    # those equal eigenvalues, which one iteration can otherwise remove together.
    diagonal = objective.data_diagonal(point)
    is_wide = objective.n_rows < 4 * objective.shape[1]
    if is_wide or np.mean(diagonal > objective.l2) < 0.5:
        diagonal *= _DIAGONAL_SHARE
    diagonal += objective.l2
    least = np.sqrt(np.finfo(objective.dtype).tiny)
    inverse = np.divide(1, diagonal, out=np.zeros_like(diagonal), where=diagonal > least)
    inverse = inverse.astype(objective.dtype)
    return lambda residual: inverse * residual


def _sketched_inverse(
    objective: SoftmaxLoss, point: Iterate, rows_per_column: int
) -> Callable[[np.ndarray], np.ndarray]:
    """By a matrix for each class, made from a sample of the rows."""
    width = objective.shape[1]
    sketches = objective.sketched_hessians(point, rows_per_column * max(width, 128))
    solvers = thread_map(lambda matrix: _cholesky_solver(matrix, objective.dtype), sketches)
    return lambda residual: np.array(
        [solve(part) for solve, part in zip(solvers, residual, strict=True)], objective.dtype
    )


def _cholesky_solver(matrix: np.ndarray, dtype: type) -> Callable[[np.ndarray], np.ndarray]:
    """Divides by a positive semi-definite matrix, plus the least ridge that outweighs rounding."""
    correlation, units = _unit_diagonal(matrix)
    ridge = 1e-6 if dtype == np.float32 else 1e-13 * len(matrix)
    while True:
        np.fill_diagonal(correlation, 1 + ridge)
        factor, failed = dpotrf(correlation.T, clean=False)
        if not failed or ridge > 1:
            return lambda vector: units * dpotrs(factor, units * vector)[0]
        ridge *= 10


def _unit_diagonal(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    root = np.sqrt(matrix.diagonal())
    units = np.divide(1, root, out=np.zeros_like(root), where=root > 1e-150)
    return matrix * units * units[:, None], units


def _without_shift(parameters: np.ndarray) -> np.ndarray:
    """Adding one vector to every class changes no probability, so that part is removed in place."""
    if len(parameters) > 1:
        parameters -= np.full(len(parameters), 1 / len(parameters), parameters.dtype) @ parameters
    return parameters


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
