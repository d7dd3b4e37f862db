"""Values that lie far apart from the rest of their column, such as 99999 for "unknown"."""

import numpy as np

from steelyard.numerics.arrays import Floats

LARGEST_NUMBER = 1e150  # Its square is still finite.
#: Values are extreme beyond a leap of this many times the distance from the column's middle.
LEAP = 8.0
#: Beyond such a leap, one value among a few hundred outweighs all the others in a sum of squares.
RULING_LEAP = 30.0
_SAMPLE = 512


def usual_range(ordered: Floats, leap: float = LEAP) -> tuple[float, float]:
    """The least and the greatest of a column's sorted, finite values that are not extreme.

    Each distinct value counts once, so a code is found however many rows hold it. A long tail has
    no leap, and only three values, or a tenth of them, can be extreme: more are a second group.
    """
    distinct = ordered[np.append(True, ordered[1:] > ordered[:-1])]
    count = len(distinct)
    distances = np.abs(distinct / 2 - distinct[count // 2] / 2)
    fewest = max(count // 2 + 1, count - max(3, count // 10))
    outer = np.sort(distances)[fewest - 1 :]
    leaps = np.flatnonzero(outer[1:] / leap > outer[:-1])
    usual = distinct[distances <= outer[leaps[0]]] if len(leaps) else distinct
    return float(usual[0]), float(usual[-1])


def column_ranges(X: Floats, leap: float = LEAP) -> tuple[Floats, Floats]:
    """Two (2, columns) arrays: the least and greatest values, and those that are not extreme."""
    # NumPy reduces a few long rows far faster than many short ones.
    folded, fold = len(X) // _SAMPLE * _SAMPLE, max(1, _SAMPLE >> X.shape[1].bit_length())
    parts = [part for part in (X[:folded].reshape(-1, fold * X.shape[1]), X[folded:]) if part.size]
    ends = [end(part, axis=0).reshape(-1, X.shape[1]) for part in parts for end in (np.min, np.max)]
    # A sample, with each column's ends, clears most columns and spares sorting them.
    outline = np.sort(np.vstack(ends), axis=0)[[0, -1]]
    sample = np.sort(np.vstack([X[:: 1 + len(X) // _SAMPLE], outline]), axis=0)
    first, middle, last = sample[np.array([1, 2, 3]) * len(sample) // 4]
    bulk = np.minimum(middle - first, last - middle)
    usual = outline.copy()
    for column in np.flatnonzero(np.abs(outline - middle).max(axis=0) > leap * bulk):
        if usual_range(sample[:, column], leap) != tuple(outline[:, column]):
            usual[:, column] = usual_range(np.sort(X[:, column]), leap)
    return outline, usual
