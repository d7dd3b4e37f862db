"""Distances of rows from centres."""

from typing import Any

import numpy as np
from scipy import sparse

from steelyard.numerics.kernels import Kernel, KernelPoints, squared_norms
from steelyard.numerics.threads import run_blocks, serial_blas


def nearest_centre(X: np.ndarray, centres: np.ndarray) -> np.ndarray:
    origin = np.median(centres, axis=0)  # One far centre would drag a mean away from all rows.
    centres = centres - origin
    halves = squared_norms(centres) / 2

    def assign(start: int, stop: int) -> np.ndarray:
        return ((X[start:stop] - origin) @ centres.T - halves).argmax(axis=1)

    return np.concatenate(run_blocks(assign, len(X), 1024))


def squared_distances(X: Any, centre: np.ndarray) -> np.ndarray:
    if sparse.issparse(X):
        return np.maximum(squared_norms(X) - 2 * (X @ centre) + np.sum(centre**2), 0.0)
    return squared_norms(X - centre)


def squared_distances_from_mean(X: Any, weights: np.ndarray) -> np.ndarray:
    """From the weighted mean of a matrix's rows, or of `KernelPoints` in their kernel's space."""
    shares = weights / weights.sum()
    if not isinstance(X, KernelPoints):
        return squared_distances(X, X.T @ shares)
    pull = X.times(X, shares)
    return np.maximum(X.diagonal() - 2 * pull + np.sum(shares * pull), 0.0)


def kernel_variance(kernel: Kernel, X: Any, rows: np.ndarray) -> float:
    """Roughly, the rows' typical squared distance from their mean in the kernel's space."""
    rows = rows[:: 1 + len(rows) // 200]
    if kernel.form == "precomputed":
        sample = kernel.points(X)[0][rows]
    else:
        sample = X[rows] if kernel.form == "linear" else kernel.points(X[rows])[0]
    with serial_blas:
        squares = squared_distances_from_mean(sample, np.ones(len(rows)))
    # Rows that are all alike leave only rounding, which is no scale to measure a gap by.
    rounding = 1e-9 * np.abs(sample.diagonal()).max() if isinstance(sample, KernelPoints) else 0.0
    return float(max(np.median(squares), rounding)) or 1.0
