"""The little that a model keeps of its held-out rows, to find thresholds under other terms."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from steelyard._support.state import require, require_array
from steelyard.decisions.allocation import by_gain
from steelyard.decisions.limits import PERIODS, Limit, period_numbers
from steelyard.decisions.pricing import Pricing
from steelyard.decisions.results import Scored
from steelyard.numerics.arrays import Flags, Floats
from steelyard.numerics.privacy import coarsened

_MOST_POINTS = 4000
_MOST_PROBABILITIES = 100_000
_STEPS_IN_A_DOUBLING = 128


@dataclass(frozen=True, eq=False)
class Sketch:
    """Weighted points that stand for all training rows. They hold no features and no labels.

    `amounts` has the cost columns, rounded to a hundredth and further where rows are few.
    `period_rows` has the rows in a typical hour, day, week and month, if they had dates.
    """

    probabilities: Floats
    outside: Flags | None
    weights: Floats
    amounts: dict[str, Floats]
    period_rows: dict[str, float]

    @classmethod
    def of(
        cls, scored: Scored, gains: Floats, amounts: Mapping[str, Floats], total: float
    ) -> "Sketch":
        """One point for each run of rows by gain. Runs are shortest at the top, near thresholds."""
        order, n_classes = by_gain(gains), scored.probabilities.shape[1]
        most = min(_MOST_POINTS, _MOST_PROBABILITIES // n_classes)
        starts = np.arange(len(order))
        if len(order) > most:
            starts = np.unique(np.geomspace(1, len(order), most).astype(np.intp)) - 1
        kept = order[starts]
        points = scored.take(kept)
        rounded = {name: _rounded(values[kept], values) for name, values in amounts.items()}
        weights, times = scored.row_weights, scored.times
        totals = np.add.reduceat(weights[order], starts) * (total / weights.sum())
        sizes = {} if times is None else {x: _typical_rows(times, weights, x) for x in PERIODS}
        return cls(points.probabilities, points.outside, totals, rounded, sizes)

    def room(self, limit: Limit) -> float:
        """How much of the points' weight a limit has room for, on average."""
        total = float(self.weights.sum())
        if limit.is_share or limit.period is None:
            return float(limit.room(total))
        return limit.amount * total / self.period_rows.get(limit.period, total)

    def scored(self, pricing: Pricing) -> Scored | None:
        """The points under these costs; None if those read a column that the fit's did not."""
        if not set(pricing.costs.columns) <= set(self.amounts):
            return None
        cells = pricing.cells_of({name: self.amounts[name] for name in pricing.costs.columns})
        return Scored(
            probabilities=self.probabilities,
            cells=cells,
            outside=self.outside,
            weights=self.weights,
        )

    def _check_state(self) -> None:
        require_array(self.weights, "a sketch's weights")
        size = len(self.weights)
        require_array(self.probabilities, "a sketch's probabilities", shape=(size, None))
        require(
            size and np.isfinite(self.weights).all() and np.isfinite(self.probabilities).all(),
            "a sketch has finite points",
        )
        require(all(rows > 0 for rows in self.period_rows.values()), "a period has rows")
        for values in self.amounts.values():
            require_array(values, "a sketch's amounts", shape=(size,))
        if self.outside is not None:
            require_array(self.outside, "a sketch's novel points", kind="b", shape=(size,))


def _typical_rows(times: Floats, weights: Floats, period: str) -> float:
    """The size of a typical row's period, which a part of one at either end hardly moves."""
    sizes = np.bincount(np.unique(period_numbers(times, period), return_inverse=True)[1], weights)
    return float(np.average(sizes, weights=sizes))


def _rounded(values: Floats, column: Floats) -> Floats:
    fraction, exponent = np.frexp(coarsened(values, np.sort(column[np.isfinite(column)])))
    return np.ldexp(np.round(fraction * _STEPS_IN_A_DOUBLING) / _STEPS_IN_A_DOUBLING, exponent)
