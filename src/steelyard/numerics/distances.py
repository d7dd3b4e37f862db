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


def cluster_means(X: np.ndarray, labels: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The mean of each cluster's rows. An empty cluster keeps its centre."""
    shape, counts = (len(centres), len(X)), np.bincount(labels, minlength=len(centres))[:, None]
    if len(centres) * X.size < 2**18:  # Making a sparse matrix would take longer.
        members = (np.arange(len(centres))[:, None] == labels).astype(np.float64)
    else:
        members = sparse.csc_array((np.ones(len(X)), labels, np.arange(len(X) + 1)), shape)
    return np.divide(members @ X, counts, out=centres.astype(np.float64), where=counts > 0)


def lloyd(
    X: np.ndarray, centres: np.ndarray, most_steps: int, settled: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Steps of k-means until at most the share `settled` of the rows change their cluster.

    The result is the centres, and the labels of which they are the means.
    """
    labels = np.full(len(X), -1)
    for _ in range(most_steps):
        before, labels = labels, nearest_centre(X, centres)
        centres = cluster_means(X, labels, centres)
        if np.count_nonzero(labels != before) <= settled * len(X):
            break
    return centres, labels


def squared_distances(X: Any, centre: np.ndarray) -> np.ndarray:
    if sparse.issparse(X):
        return np.maximum(squared_norms(X) - 2 * (X @ centre) + np.sum(centre**2), 0.0)
    return squared_norms(X - centre)
