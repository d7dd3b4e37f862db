"""Distances of rows from a centre."""

from typing import Any

import numpy as np
from scipy import sparse

from steelyard.numerics.kernels import Points, squared_norms


def squared_distances(X: Any, centre: np.ndarray) -> np.ndarray:
    if sparse.issparse(X):
        return np.maximum(squared_norms(X) - 2 * (X @ centre) + np.sum(centre**2), 0.0)
    return squared_norms(X - centre)


def squared_distances_from_mean(X: Any, weights: np.ndarray) -> np.ndarray:
    """From the weighted mean of a matrix's rows, or of `Points` in their kernel's space."""
    shares = weights / weights.sum()
    if not isinstance(X, Points):
        return squared_distances(X, X.T @ shares)
    pull = X.times(X, shares)
    return np.maximum(X.diagonal() - 2 * pull + np.sum(shares * pull), 0.0)
