"""What keeps a single row out of a saved model: a floor on counts, and rounding of the rest."""

import numpy as np

from steelyard.numerics.arrays import Floats

#: A model holds no level, combination or number that fewer rows than this have.
FEWEST_ROWS = 5


def coarsened(marks: Floats, ordered: Floats) -> Floats:
    """Quantiles or ends of a column, each rounded about as widely as its neighbours lie.

    `ordered` has the column's finite values, sorted. A value that enough rows share stays.
    """
    if not len(ordered):
        return marks
    first, after = np.searchsorted(ordered, marks), np.searchsorted(ordered, marks, side="right")
    below = ordered[np.maximum(first - FEWEST_ROWS, 0)]
    above = ordered[np.minimum(after + FEWEST_ROWS, len(ordered)) - 1]
    half_width = np.where(above > below, above / 2 - below / 2, np.abs(below) / 2)
    stays = (after - first >= FEWEST_ROWS) | ~np.isfinite(marks)
    return np.where(stays, marks, _rounded(marks, half_width))


def between_rows(thresholds: Floats, distinct: Floats) -> Floats:
    """Round thresholds that divide these ascending values as before.

    A midpoint would give either neighbour away to whoever knows the other.
    """
    inside = (thresholds >= distinct[0]) & (thresholds < distinct[-1])
    after = np.searchsorted(distinct, thresholds[inside], side="right")
    low, high = distinct[after - 1], distinct[after]
    margin = high / 8 - low / 8
    rounded = _rounded(thresholds[inside].clip(low + margin, high - margin), margin)
    moved = thresholds.copy()
    moved[inside] = np.where((low <= rounded) & (rounded < high), rounded, thresholds[inside])
    return moved


def _rounded(values: Floats, widths: Floats) -> Floats:
    """To a multiple of the largest power of two within each width."""
    steps = np.ldexp(0.5, np.frexp(widths)[1])
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = np.round(values / steps) * steps
    return np.where(np.isfinite(rounded) & (widths > 0), rounded, values)
