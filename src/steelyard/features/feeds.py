"""Signs that a column's feed has died: one value in every row, or one level in far too many."""

import numpy as np
import scipy
from scipy.special import gammaln

from steelyard._support.amounts import grouped_number
from steelyard.features.kinds import Column
from steelyard.numerics.arrays import Floats

#: The commonest levels are counted one by one, and the rest together.
WATCHED_LEVELS = 40
_FAR = 0.3
_FEWEST_ROWS = 20


def usual_shares(column: Column, values: Floats, weights: Floats) -> Floats:
    """The share of each watched level, or first that of a number's commonest value.

    All are NaN for a column that training had in long runs, such as the month: a batch of new rows
    lies within one run as a matter of course.
    """
    shares, known = np.full(WATCHED_LEVELS + 1, np.nan), ~np.isnan(values)
    values, weights = values[known], weights[known]
    if len(values) < 2 or not weights.any() or not (column.levels or column.is_amount):
        return shares
    each = np.bincount(np.unique(values, return_inverse=True)[1], weights) / weights.sum()
    if np.mean(values[1:] == values[:-1]) > max(0.9, np.square(each).sum() + _FAR):
        return shares
    if column.levels:
        return _level_counts(values, weights) / weights.sum()
    shares[0] = each.max()
    return shares


class FeedWatch:
    """What new rows have held in one column, in constant memory."""

    def __init__(self, column: Column, shares: Floats) -> None:
        self._column, self._shares = column, shares
        self._counts = np.zeros(WATCHED_LEVELS + 1)
        self._rows, self._least, self._most = 0, np.inf, -np.inf

    def add(self, values: Floats) -> None:
        """The cells that are filled in. NaN is a level that training never saw."""
        self._rows += len(values)
        values = np.nan_to_num(values, nan=-1.0, posinf=np.inf, neginf=-np.inf)
        self._least = values.min(initial=self._least)
        self._most = values.max(initial=self._most)
        if self._column.levels:
            self._counts += _level_counts(values[values >= 0], None)

    def merge(self, other: "FeedWatch") -> None:
        self._rows += other._rows
        self._counts += other._counts
        self._least, self._most = min(self._least, other._least), max(self._most, other._most)

    def change(self, trained: float, chance: float) -> str | None:
        """The rest of a sentence on the column, given the number of training rows."""
        if self._rows < _FEWEST_ROWS or np.isnan(self._shares[0]):
            return None
        levels, advice = self._column.levels, "Check the export, or refit on recent rows."
        if self._least == self._most and (self._least >= 0 or not levels):
            usual = self._shares[min(int(self._least), WATCHED_LEVELS) if levels else 0]
            if beyond_chance(1.0, self._rows, usual, trained, chance):
                value = repr(levels[int(self._least)]) if levels else grouped_number(self._least)
                return f"has become one constant: it is {value} wherever it is filled in. {advice}"
        if not levels:
            return None
        now, then = self._counts / self._rows, self._shares
        # A level that has taken over, or else one that has all but gone.
        for level in (int((now - then).argmax()), int((now - then).argmin())):
            sides = (now[level], self._rows), (then[level], trained)
            high, low = sorted(sides, reverse=True)
            far = high[0] - low[0] > _FAR or (high[0] > _FAR / 2 and high[0] > 10 * low[0])
            if far and beyond_chance(*high, *low, chance / WATCHED_LEVELS):
                name = repr(levels[level]) if level < WATCHED_LEVELS else "one of its rare levels"
                return (
                    f"is {name} in {now[level]:.0%} of the rows, against {then[level]:.0%} in "
                    f"training. {advice}"
                )
        return None


def _level_counts(codes: Floats, weights: Floats | None) -> Floats:
    watched = np.minimum(codes, WATCHED_LEVELS).astype(np.intp)
    return np.bincount(watched, weights, WATCHED_LEVELS + 1).astype(np.float64)


def beyond_chance(high: float, rows: float, low: float, other_rows: float, chance: float) -> bool:
    """Fisher's exact test that the share `high` of some rows exceeds the share `low` of others."""
    rows, other_rows = round(rows), round(other_rows)
    hits, other_hits = round(high * rows), round(low * other_rows)
    everyone, all_hits = rows + other_rows, hits + other_hits
    # The tail's first term settles most small batches, which then need not load `scipy.stats`.
    first = _log_ways(rows, hits) + _log_ways(other_rows, other_hits)
    if np.exp(first - _log_ways(everyone, all_hits)) >= chance:
        return False
    return bool(scipy.stats.hypergeom.sf(hits - 1, everyone, all_hits, rows) < chance)


def _log_ways(count: int, chosen: int) -> float:
    return float(gammaln(count + 1) - gammaln(chosen + 1) - gammaln(count - chosen + 1))
