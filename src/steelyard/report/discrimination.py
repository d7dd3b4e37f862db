"""How well the score tells the sought rows from the others, whatever the costs."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from steelyard.decisions.assessment import interval
from steelyard.decisions.results import Evidence
from steelyard.decisions.slices import Estimate
from steelyard.numerics.arrays import Floats
from steelyard.numerics.shares import share_interval

MEASURES = ("auc", "gini", "ks", "average_precision")
_RESAMPLES = 300
_TOP_SHARES = (0.01, 0.02, 0.05)
_FEWEST_IN_A_TOP_BAND = 20


@dataclass(frozen=True)
class Band:
    """Rows with neighbouring scores. `top` and `found` count from the highest score to its end."""

    lowest: float
    highest: float
    rows: float
    sought: float
    predicted: float
    observed: Estimate
    top: float
    found: float
    lift: float


class Scores:
    """Labelled rows from the highest score down. Equal scores are one step."""

    def __init__(self, evidence: Evidence, usual: int) -> None:
        falling, self._steps = np.unique(-evidence.risks(usual), return_inverse=True)
        self._risks, self._weights = -falling, evidence.weights
        self._sought = evidence.codes != usual
        self._units = np.unique(evidence.groups, return_inverse=True)[1]

    def measures(self) -> dict[str, Estimate]:
        """Each of `MEASURES`, with an interval from resampling units; none for rows of one kind."""
        if self._sought.all() or not self._sought.any():
            return {}
        # Steps with no sought row between them are one: no measure can tell them apart.
        has_sought = np.bincount(self._steps, self._sought) > 0
        runs = np.cumsum(has_sought | np.r_[True, has_sought[:-1]]) - 1
        places, size = 2 * runs[self._steps] + self._sought, 2 * (runs[-1] + 1)

        def under(weights: Floats) -> list[float]:
            return _measures(*np.bincount(places, weights, size).reshape(-1, 2).T)

        rng, n_units = np.random.default_rng(0), self._units.max() + 1
        draws = (rng.standard_exponential(n_units)[self._units] for _ in range(_RESAMPLES))
        resampled = np.array([under(self._weights * draw) for draw in draws])
        return {
            name: Estimate(value, min(value, low), max(value, high))
            for name, value, (low, high) in zip(
                MEASURES, under(self._weights), map(interval, resampled.T), strict=True
            )
        }

    def bands(self) -> list[Band]:
        """Tenths of the rows, with the top one cut finer, since a rare class gathers there."""
        weights = self._weights
        rows, sought, squares = (
            np.bincount(self._steps, x) for x in (weights, weights * self._sought, weights**2)
        )
        reached, total = np.cumsum(rows), rows.sum()
        finer = [x for x in _TOP_SHARES if x * len(weights) >= _FEWEST_IN_A_TOP_BAND]
        shares = np.r_[finer, np.arange(1, 10) / 10]
        ends = np.unique(np.r_[0, np.searchsorted(reached, shares * total - 1e-9) + 1, len(rows)])
        bands, all_sought = [], sought.sum() or 1
        for start, stop in pairwise(ends):
            own = slice(start, stop)
            size, hits = rows[own].sum(), sought[own].sum()
            rate = min(1.0, hits / size)
            bands.append(
                Band(
                    self._risks[stop - 1],
                    self._risks[start],
                    size,
                    hits,
                    float(rows[own] @ self._risks[own] / size),
                    Estimate(rate, *share_interval(rate, size**2 / squares[own].sum())),
                    reached[stop - 1] / total,
                    sought[:stop].sum() / all_sought,
                    rate * total / all_sought,
                )
            )
        return bands


def _measures(others: Floats, sought: Floats) -> list[float]:
    found, alarms = np.cumsum(sought), np.cumsum(others)
    recall, false_rate = found / found[-1], alarms / alarms[-1]
    auc = float(others @ (found - sought / 2) / (found[-1] * alarms[-1]))
    precision = float(sought @ (found / (found + alarms)) / found[-1])
    return [auc, 2 * auc - 1, float(np.abs(recall - false_rate).max()), precision]
