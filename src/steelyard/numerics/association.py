"""How surely each column, taken alone, is related to the class."""

import numpy as np
from scipy.special import chdtrc, xlogy

from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.compiled import compiled

_BINS = 6
_SAMPLED_ROWS = 128


def association(X: Floats, codes: Ints, n_classes: int) -> tuple[Floats, Floats]:
    """Each column's p-value, and a strength that still orders those whose p-values vanish.

    One test is on the counts in a few bins, with one for missing values, and finds any shape. The
    other is on the classes' mean bins, and finds a fainter trend.
    """
    sample = np.sort(X[np.linspace(0, len(X) - 1, _SAMPLED_ROWS).astype(np.intp)], axis=0)
    n_known = np.count_nonzero(sample == sample, axis=0)
    places = np.arange(1, _BINS)[:, None] * n_known // _BINS
    edges = np.take_along_axis(sample, places, axis=0)
    # The first edge lies just under a value, so that a column which is mostly its largest is split.
    edges[0] = np.nextafter(edges[0], -np.inf)
    counts = _count(np.ascontiguousarray(X), edges.T.copy(), codes.astype(np.int64), n_classes)

    by_class, by_bin = counts.sum(axis=2), counts.sum(axis=0)
    other_classes = np.count_nonzero(by_class[:, 0]) - 1
    shape = 2 * (
        xlogy(counts, counts).sum(axis=(0, 2))
        - xlogy(by_class, by_class).sum(axis=0)
        - xlogy(by_bin, by_bin).sum(axis=1)
        + xlogy(len(X), len(X))
    )
    freedom = np.maximum(1, other_classes * (np.count_nonzero(by_bin, axis=1) - 1))

    ranks = (by_bin.cumsum(axis=1) - by_bin / 2) / len(X) - 0.5
    between = ((counts * ranks).sum(axis=2) ** 2 / np.maximum(by_class, 1)).sum(axis=0)
    trend = between / np.maximum((by_bin * ranks**2).sum(axis=1) / len(X), 1e-12)
    p_values = np.minimum(chdtrc(freedom, np.maximum(shape, 0)), chdtrc(other_classes, trend))
    return np.minimum(1.0, 2 * p_values), shape


@compiled
def _count(X: Floats, edges: Floats, codes: Ints, n_classes: int) -> Floats:
    """(classes, columns, bins and one for missing values) counts of rows."""
    counts = np.zeros((n_classes, X.shape[1], _BINS + 1))
    for row in range(len(X)):
        for column in range(X.shape[1]):
            value, at = X[row, column], 0
            for edge in range(_BINS - 1):
                at += value > edges[column, edge]
            counts[codes[row], column, at if value == value else _BINS] += 1
    return counts
