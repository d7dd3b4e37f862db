"""Norms of the rows of a matrix, dense or sparse, and their distances from centres."""

from typing import Any

import numpy as np
from scipy import sparse

from steelyard.numerics.threads import run_blocks


def dense(X: Any) -> np.ndarray:
    return X.toarray() if sparse.issparse(X) else X


def is_very_sparse(X: Any) -> bool:
    """Whether a matrix is so wide and empty that sparse products beat dense ones."""
    return sparse.issparse(X) and X.shape[1] > 128 and X.nnz < 0.1 * X.shape[0] * X.shape[1]


def squared_norms(X: Any) -> np.ndarray:
    if not sparse.issparse(X):
        return np.einsum("ij,ij->i", X, X)
    if X.format != "csr" or not X.has_canonical_format:  # A cell may be stored as several parts.
        return np.asarray(X.multiply(X).sum(axis=1)).ravel()
    norms, filled = np.zeros(X.shape[0]), np.flatnonzero(np.diff(X.indptr))
    norms[filled] = np.add.reduceat(np.square(X.data[: X.nnz]), X.indptr[filled])
    return norms


def nearest_centre(X: np.ndarray, centres: np.ndarray) -> np.ndarray:
    # A median, as one far centre would drag a mean away from all rows.
    origin = np.sort(centres, axis=0)[len(centres) // 2]
    centres = centres - origin
    levels = squared_norms(centres) / 2 + centres @ origin

    def assign(start: int, stop: int) -> np.ndarray:
        return (X[start:stop] @ centres.T - levels).argmax(axis=1)

    return np.concatenate(run_blocks(assign, len(X), max(1024, 2**16 // len(centres))))


def squared_distances(X: Any, centre: np.ndarray) -> np.ndarray:
    if sparse.issparse(X):
        return np.maximum(squared_norms(X) - 2 * (X @ centre) + np.sum(centre**2), 0.0)
    return squared_norms(X - centre)
