"""The value difference metric (Stanfill and Waltz, 1986), over columns of category codes."""

import numpy as np
from scipy.spatial.distance import cdist


def class_shares(
    levels: np.ndarray, codes: np.ndarray, n_classes: int, n_levels: int = 0
) -> np.ndarray:
    """(levels, classes): each class's share of the rows at each level of one column."""
    n_levels = max(n_levels, int(levels.max()) + 1)
    flat = np.bincount(levels * np.intp(n_classes) + codes, minlength=n_levels * n_classes)
    counts = flat.reshape(n_levels, n_classes)
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


def value_differences(first: np.ndarray, second: np.ndarray, k: float, r: float) -> np.ndarray:
    """The distances between two sets of rows, each given as (columns, rows, classes) shares."""
    total = np.zeros((first.shape[1], second.shape[1]))
    for these, those in zip(first, second, strict=True):
        distinct, places = np.unique(these, axis=0, return_inverse=True)
        total += (cdist(distinct, those, "minkowski", p=k) ** r)[places.ravel()]
    return total
