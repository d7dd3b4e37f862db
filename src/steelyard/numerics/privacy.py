"""What keeps a single row out of a saved model: a floor on counts, and rounding of the rest."""

from collections.abc import Callable

import numpy as np

from steelyard.numerics.arrays import Floats

#: A model holds no level, combination or number that fewer rows than this have.
FEWEST_ROWS = 5

Rounding = Callable[[Floats], Floats]


def coarsened(quantiles: Floats, ordered: Floats, rounding: Rounding = np.round) -> Floats:
    """Quantiles or ends of a column, each rounded about as widely as its neighbours lie.

    `ordered` has the column's finite values, sorted. A value that enough rows share stays.
    """
    if not len(ordered):
        return quantiles
    first = np.searchsorted(ordered, quantiles)
    after = np.searchsorted(ordered, quantiles, side="right")
    below = ordered[np.maximum(first - FEWEST_ROWS, 0)]
    above = ordered[np.minimum(after + FEWEST_ROWS, len(ordered)) - 1]
    half_width = np.where(above > below, above / 2 - below / 2, np.abs(below) / 2)
    stays = (after - first >= FEWEST_ROWS) | ~np.isfinite(quantiles)
    # Steps go by the mean size, so that a change of units changes nothing.
    largest = np.abs(ordered[[0, -1]]).max()
    unit = 1.0 if hardly_varies(ordered) else np.abs(ordered / largest).mean() * largest
    return np.where(stays, quantiles, _rounded(quantiles, half_width, rounding, unit))


def hardly_varies(ordered: Floats) -> bool:
    """Whether so few rows differ from the median that a mean would give their values away."""
    return bool(np.count_nonzero(ordered != ordered[len(ordered) // 2]) < FEWEST_ROWS)


def coarse_median(values: Floats) -> float:
    """Of the finite values; 0 if there are none."""
    ordered = np.sort(values[np.isfinite(values)])
    return float(coarsened(ordered[[len(ordered) // 2]], ordered)[0]) if len(ordered) else 0.0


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


def _rounded(
    values: Floats, widths: Floats, rounding: Rounding = np.round, unit: float = 1.0
) -> Floats:
    """To a multiple of the largest step within each width that is `unit` times a power of two."""
    with np.errstate(all="ignore"):
        steps = np.ldexp(0.5, np.frexp(widths / unit)[1]) * unit
        rounded = rounding(values / steps) * steps
    return np.where(np.isfinite(rounded) & (widths > 0), rounded, values)
