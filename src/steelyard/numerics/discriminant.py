"""Fisher's linear discriminant: scatter matrices, their shrinkage, and the best directions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import iadd
from typing import Literal

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve

from steelyard.numerics.threads import run_blocks, serial_blas

Shrinkage = float | Literal["auto"] | None


@dataclass(frozen=True)
class Scatter:
    """All that the discriminant needs of the rows. `within` and `between` are weighted sums."""

    class_weights: np.ndarray
    mean: np.ndarray
    offsets: np.ndarray  # Class means, less the mean of all rows.
    within: np.ndarray
    between: np.ndarray
    n_rows: float


@dataclass(frozen=True)
class Discriminant:
    """`X @ coef.T + intercept` are log probabilities, one per class, up to a shift per row.

    The columns of `scalings` are the directions, best first, of unit variance within classes.
    """

    coef: np.ndarray
    intercept: np.ndarray
    scalings: np.ndarray
    eigenvalues: np.ndarray
    shrinkage: float


def measure_scatter(
    X: np.ndarray, codes: np.ndarray, weights: np.ndarray, n_classes: int
) -> Scatter:
    """Sum the scatter of dense rows about their class means, a block at a time."""
    n_rows, n_features = X.shape
    class_weights = np.bincount(codes, weights, n_classes)
    # Measuring from a row of the class keeps a column that is constant in it at exactly 0.
    origins = X[[np.argmax(weights * (codes == code)) for code in range(n_classes)]].astype(float)
    roots = np.sqrt(weights)

    def block(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        rows = origins[codes[start:stop]]
        np.subtract(X[start:stop], rows, out=rows)
        rows *= roots[start:stop, None]
        members = roots[start:stop], codes[start:stop], np.arange(stop - start + 1)
        return sparse.csc_array(members, (n_classes, stop - start)) @ rows, rows.T @ rows

    with serial_blas:
        parts = run_blocks(block, n_rows, max(4 * n_features, 2**17 // n_features))
        sums, within = (reduce(iadd, each) for each in zip(*parts, strict=True))
        shifts = sums / np.maximum(class_weights, 1e-300)[:, None]
        within -= sums.T @ shifts
        origin = origins[class_weights.argmax()]
        means = origins - origin + shifts
        mean = class_weights @ means / class_weights.sum()
        offsets = (means - mean) * (class_weights > 0)[:, None]
        between = (offsets.T * class_weights) @ offsets
    # Weights count as copies, but small ones do not make the rows fewer.
    count = max(class_weights.sum(), np.count_nonzero(weights))
    return Scatter(class_weights, origin + mean, offsets, within, between, float(count))


def fit_discriminant(
    scatter: Scatter, shrinkage: Shrinkage = None, priors: np.ndarray | None = None
) -> Discriminant:
    """Solve `between @ w = eigenvalue * within @ w`, with `within` shrunk towards its diagonal.

    A `shrinkage` of None or 0 shrinks only where the plain problem has no answer.
    """
    total = scatter.class_weights.sum()
    shares = scatter.class_weights / total
    # The floor lets a column that is constant within each class, yet tells them apart, count.
    variances = np.maximum(scatter.within.diagonal(), 1e-12 * scatter.between.diagonal()) / total
    units = np.divide(1, np.sqrt(variances), out=np.zeros_like(variances), where=variances > 0)
    correlation = scatter.within * (units / total)
    correlation *= units[:, None]
    offsets = scatter.offsets * units
    with serial_blas:
        solve, amount = _solver(correlation, offsets, shrinkage, scatter.n_rows)
        coef = solve(offsets.T).T
        # The directions lie in the span of the class means, so this problem is classes wide.
        roots = np.sqrt(shares)[:, None]
        values, vectors = np.linalg.eigh((roots * offsets) @ (roots * coef).T)
        n_directions = min(len(shares) - 1, len(units))
        values, vectors = values[::-1][:n_directions], vectors[:, ::-1][:, :n_directions]
        values = np.where(values > 1e-15 * values[0], values, 0.0)
        scalings = (roots * coef).T @ vectors / np.sqrt(np.where(values > 0, values, np.inf))
        scalings *= np.where(offsets[-1] @ scalings < 0, -1.0, 1.0)
        priors = shares if priors is None else priors * (shares > 0)
        log_priors = np.log(np.maximum(priors, 1e-300))
        intercept = log_priors - (coef * offsets).sum(axis=1) / 2 - (coef * units) @ scatter.mean
    return Discriminant(coef * units, intercept, scalings * units[:, None], values, amount)


def _solver(
    correlation: np.ndarray, offsets: np.ndarray, shrinkage: Shrinkage, n_rows: float
) -> tuple[Callable[[np.ndarray], np.ndarray], float]:
    """What divides by the shrunk correlations, which it may overwrite, and the shrinkage used."""
    if not shrinkage and np.count_nonzero(correlation.diagonal()) < n_rows:
        values, vectors = np.linalg.eigh(correlation)
        varies = values > 1e-12 * max(values[-1], 1.0)
        # Redundant columns lose nothing by a pseudo-inverse. Where the class means differ along
        # a direction in which no class varies, it would discard the best direction there is.
        if np.linalg.norm(offsets @ vectors[:, ~varies]) <= 1e-5 * np.linalg.norm(offsets):
            whitening = vectors[:, varies] / np.sqrt(values[varies])
            return lambda right: whitening @ (whitening.T @ right), 0.0
    if not shrinkage or shrinkage == "auto":
        shrinkage = _oracle_shrinkage(correlation, n_rows)
    amount = max(float(shrinkage), 1e-10)
    correlation *= 1 - amount
    correlation.flat[:: len(correlation) + 1] += amount
    factor = cho_factor(correlation.T, overwrite_a=True, check_finite=False)
    return lambda right: cho_solve(factor, right, check_finite=False), amount


def _oracle_shrinkage(correlation: np.ndarray, n_rows: float) -> float:
    """The oracle approximating shrinkage of Chen, Wiesel, Eldar and Hero."""
    trace, squares = correlation.trace(), np.vdot(correlation, correlation)
    spread = squares - trace**2 / max(np.count_nonzero(correlation.diagonal()), 1)
    return min(1.0, (squares + trace**2) / ((n_rows + 1) * spread)) if spread > 0 else 1.0
