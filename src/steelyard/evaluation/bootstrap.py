"""Confidence intervals from sums: the Bayesian bootstrap of units, and of whole periods."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from steelyard.evaluation.rows import LabelledRows, Outcomes
from steelyard.numerics.arrays import Floats, Ints

_RESAMPLES = 1000
# Beyond this many, units are pooled for resampling, which bounds memory and changes no variance.
_BUCKETS = 4093
_MOST_PERIODS = 8
_FEWEST_PERIODS = 3
_MOST_SLOTS = 512
_DAY = 86_400.0


class Estimate(NamedTuple):
    """A figure with its 95% confidence interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of_share(cls, share: float, rows: float) -> "Estimate":
        """With Wilson's interval, which stays sound at a share of 0 or 1."""
        shrinkage = scipy.special.ndtri(0.975) ** 2 / rows
        middle = (share + shrinkage / 2) / (1 + shrinkage)
        half = np.sqrt(shrinkage * (share * (1 - share) + shrinkage / 4)) / (1 + shrinkage)
        low, high = np.clip([middle - half, middle + half], [0, share], [share, 1]).tolist()
        return cls(share, low, high)


class BootstrapSums:
    """Adds up columns of values by unit and by time, in memory that does not grow with the rows.

    The first column is each row's weight. Each of `n_parts`, such as levels, is resampled apart.
    """

    def __init__(self, width: int, n_parts: int = 1, buckets: int = _BUCKETS) -> None:
        self._sums, self.by_time = np.zeros((width, n_parts, buckets)), PeriodSums(width)
        self._unseen = np.zeros((n_parts, 2, 1 + width))

    def add(
        self, values: Floats, units: Ints, times: Floats | None = None, parts: Ints | int = 0
    ) -> None:
        """Rows with one number in `units`, such as a group or copies, are resampled together."""
        _, n_parts, buckets = self._sums.shape
        places = parts * buckets + (units % buckets).astype(np.intp)
        for sums, column in zip(self._sums, values.T, strict=True):
            sums += np.bincount(places, column, n_parts * buckets).reshape(sums.shape)
        if times is not None:
            self.by_time.add(times, values)

    def add_outcomes(
        self,
        rows: LabelledRows,
        negative: int,
        columns: Callable[[Outcomes], Sequence[Floats]],
        times: Floats | None = None,
        parts: Ints | int = 0,
    ) -> None:
        """Add columns that are linear in the rows' outcomes. The second is the one that matters.

        A small audit often holds no rare outcome at all, and resampling cannot draw what is not
        there. So half of the resamples get a typical one, as in the mid-p gamma interval of a
        weighted count (Fay and Kim 2017).
        """
        self.add(np.column_stack(columns(rows.outcomes(negative))), rows.groups, times, parts)
        for side, (outcomes, unseen) in enumerate(rows.unseen_outcomes(negative)):
            at = np.flatnonzero(unseen)
            changes = np.column_stack([np.ones(len(rows)), *columns(outcomes)])[at]
            # An outcome that leaves the second column as it is still moves the others.
            importances = unseen[at] * (np.abs(changes[:, 2]) + 1e-100)
            places = np.broadcast_to(parts, len(rows))[at]
            np.add.at(self._unseen[:, side], places, importances[:, None] * changes)

    def has_unseen(self, part: int) -> bool:
        """Whether some of its labels stand for rows that have none."""
        return bool(self._unseen[part].any())

    def by_unit(self, part: int = 0) -> Floats:
        """(units that have weight, columns)."""
        sums = self._sums[:, part].T
        return np.asarray(sums[sums[:, 0] > 0])

    def resampled(self, part: int = 0) -> Floats:
        """(resamples, columns) totals."""
        unseen = self._unseen[part, self._unseen[part, :, 0] > 0]
        typical = unseen[:, 1:] / unseen[:, :1]
        rng, shape = np.random.default_rng(2), (_RESAMPLES, len(typical))
        found = rng.standard_exponential(shape) * (rng.random(shape) < 0.5)
        return _resample(self.by_unit(part), seed=0) + found @ typical

    def resampled_periods(self) -> tuple[Floats, Floats]:
        """The sums of a few periods, none if the rows had no times, and totals from resampling."""
        periods = self.by_time.periods()[2]
        return periods, _resample(periods, seed=1)


def _resample(sums: Floats, seed: int) -> Floats:
    """Column totals of (units, columns) under seeded Bayesian bootstrap weights (Rubin 1981)."""
    draws = np.random.default_rng(seed).standard_exponential((_RESAMPLES, len(sums)))
    return np.einsum("ru,uc->rc", draws, sums)


def interval(resampled: Floats) -> tuple[float, float]:
    low, high = np.quantile(resampled, [0.025, 0.975])
    return float(low), float(high)


class PeriodSums:
    """Adds up values by time in constant memory, with the same result for any order of batches.

    Slots are a day times a power of two, and are doubled whenever there are too many.
    """

    def __init__(self, width: int) -> None:
        self._length = _DAY * 2.0**-40
        self._first, self._last, self._sums = np.empty(0), np.empty(0), np.empty((0, width))

    def add(self, times: Floats, values: Floats) -> None:
        """The first column of `values` is each row's weight. A row with no time is passed over."""
        known = np.isfinite(times)
        self._first, self._last = np.r_[self._first, times[known]], np.r_[self._last, times[known]]
        self._sums = np.vstack([self._sums, values[known]])
        slots = np.unique(self._first // self._length)
        while len(slots) > _MOST_SLOTS:
            self._length *= 2
            slots = np.unique(slots // 2)
        self._first, self._last, self._sums = self._merged(self._first // self._length)

    def periods(self) -> tuple[Floats, Floats, Floats]:
        """The first and last time and the sums of a few periods of about equal weight."""
        weights = self._sums[:, 0]
        if not weights.any():
            return self._merged(weights)
        days = self._first // _DAY
        # Whole days make better periods, where there are enough of them.
        keys = days if len(np.unique(days)) >= 2 * _MOST_PERIODS else self._first
        slots = np.unique(keys, return_inverse=True)[1]
        totals = np.bincount(slots, weights)
        middles = (np.cumsum(totals) - totals / 2) / totals.sum()
        return self._merged((middles * _MOST_PERIODS // 1)[slots])

    def _merged(self, keys: Floats) -> tuple[Floats, Floats, Floats]:
        distinct, slots = np.unique(keys, return_inverse=True)
        first, last = np.full(len(distinct), np.inf), np.full(len(distinct), -np.inf)
        np.minimum.at(first, slots, self._first)
        np.maximum.at(last, slots, self._last)
        sums = [np.bincount(slots, column, len(distinct)) for column in self._sums.T]
        return first, last, np.column_stack(sums)


def period_deviations(by_rows: Floats, by_periods: Floats, n_periods: int) -> Floats:
    """How a resampled figure moves with the periods, beyond what sampling its rows explains.

    `by_periods` comes from resampling whole periods. So few of them understate the variance and
    leave it uncertain, which the factors of the bootstrap and of Student's t make up for.
    """
    if n_periods < _FEWEST_PERIODS or not by_periods.var():
        return np.zeros(len(by_periods))
    excess = max(0.0, by_periods.var() * (n_periods + 1) / (n_periods - 1) - by_rows.var())
    scale = np.sqrt(excess / by_periods.var()) * scipy.stats.t.ppf(0.975, n_periods - 1) / 1.96
    return np.asarray(scale * (by_periods - by_periods.mean()))


def variance_inflation(series: Floats) -> float:
    """How many times the variance of a mean is raised because one period resembles the next.

    A short series understates its autocorrelation r by about (1 + 4r) / n (Marriott and Pope 1954).
    No proof is asked, since so few periods could seldom prove a season.
    """
    centred, count = series - series.mean(), len(series)
    if count <= 4 or (lagged := centred[1:] @ centred[:-1]) <= 0:
        return 1.0
    correlation = min(0.9, float(count * lagged / (centred @ centred) + 1) / (count - 4))
    return (1 + correlation) / (1 - correlation)
