"""Values that lie far apart from the rest of their column, such as 99999 for "unknown"."""

import numpy as np

from steelyard.numerics.arrays import Floats
from steelyard.numerics.privacy import FEWEST_ROWS
from steelyard.numerics.threads import run_blocks

LARGEST_NUMBER = 1e150  # Its square is still finite.
#: Values are extreme beyond a leap of this many times the distance from the column's middle.
LEAP = 8.0
#: Beyond such a leap, one value among a few hundred outweighs all the others in a sum of squares.
RULING_LEAP = 30.0
_SENTINEL_LEAP, _SENTINEL_SHARE, _MOST_SENTINELS = 2.0, 0.005, 3
_FEWEST_DISTINCT = 20  # Among fewer values, a few wide steps are no sign of a sentinel.
_SAMPLE = 256


def inlier_range(ordered: Floats, leap: float = LEAP) -> tuple[float, float]:
    """The least and the greatest of a column's sorted, finite values that are not extreme.

    Each distinct value counts once, so one is found however many rows hold it. A long tail has
    no leap, and only three values, or a tenth of them, can be extreme: more are a second group.
    A sentinel, which many rows repeat, such as -999 among scores, needs a far smaller leap.
    """
    starts = np.flatnonzero(np.append(True, ordered[1:] > ordered[:-1]))
    distinct, count = ordered[starts], len(starts)
    distances = np.abs(distinct / 2 - distinct[count // 2] / 2)
    fewest = max(count // 2 + 1, count - max(3, count // 10))
    outer = np.sort(distances)[fewest - 1 :]
    needed = np.full(len(outer) - 1, leap)
    if leap <= LEAP and count >= _FEWEST_DISTINCT:
        farthest = np.argpartition(distances, range(count - _MOST_SENTINELS, count))[::-1]
        sizes = np.diff(starts, append=len(ordered))[farthest[:_MOST_SENTINELS]]
        n_sentinels = np.cumprod(sizes >= max(FEWEST_ROWS, _SENTINEL_SHARE * len(ordered))).sum()
        needed[len(needed) - n_sentinels :] = _SENTINEL_LEAP
    leaps = np.flatnonzero(outer[1:] / needed > outer[:-1])
    inliers = distinct[distances <= outer[leaps[0]]] if len(leaps) else distinct
    return float(inliers[0]), float(inliers[-1])


def sentinel_values(ordered: Floats) -> dict[float, float]:
    """The extreme values that many rows repeat, each with its share of the rows."""
    if len(np.unique(ordered)) < _FEWEST_DISTINCT:
        return {}
    low, high = inlier_range(ordered)
    values, sizes = np.unique(ordered[(ordered < low) | (ordered > high)], return_counts=True)
    repeated = sizes >= max(FEWEST_ROWS, _SENTINEL_SHARE * len(ordered))
    return dict(zip(values[repeated].tolist(), sizes[repeated] / len(ordered), strict=True))


def column_ranges(X: Floats, leap: float = LEAP) -> tuple[Floats, Floats]:
    """Two (2, columns) arrays: the least and greatest values, and those that are not extreme."""
    width = X.shape[1]
    fold = max(1, 1024 // width)

    def ends(start: int, stop: int) -> Floats:
        # NumPy reduces a few long rows far faster than many short ones.
        rows = X[start:stop].reshape(-1, width * (1 if (stop - start) % fold else fold))
        return np.vstack([rows.min(axis=0), rows.max(axis=0)]).reshape(-1, width)

    found = np.vstack(run_blocks(ends, len(X), 128 * fold))
    whole = np.array([found.min(axis=0), found.max(axis=0)])
    # A sample, with each column's ends, clears most columns and spares sorting them.
    sample = np.sort(np.vstack([X[:: 1 + len(X) // _SAMPLE], whole]), axis=0)
    first, middle, last = sample[np.array([1, 2, 3]) * len(sample) // 4]
    bulk = np.minimum(middle - first, last - middle)
    inliers = whole.copy()
    is_suspect = np.abs(whole - middle).max(axis=0) > leap * bulk
    if is_suspect.any():  # Neither of two values is extreme.
        is_suspect &= ((sample > whole[0]) & (sample < whole[1])).any(axis=0)
    for column in np.flatnonzero(is_suspect):
        if inlier_range(sample[:, column], leap) != tuple(whole[:, column]):
            inliers[:, column] = inlier_range(np.sort(X[:, column]), leap)
    return whole, inliers
