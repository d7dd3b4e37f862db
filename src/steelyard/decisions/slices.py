"""Costs and rates for parts of the rows: the levels of a column, or periods."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steelyard.decisions.assessment import interval, resample_sums
from steelyard.decisions.judged import Judged
from steelyard.decisions.policy import Policy
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.shares import share_interval

#: A smaller level is lucky too often to be the one that the others are measured against.
FEWEST_TO_BE_FAVOURED = 30
_BUCKETS = 251


class Estimate(NamedTuple):
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float


class _Sums(NamedTuple):
    """What is added up for each part, in each bucket of units."""

    weight: Floats
    weight_squared: Floats
    cost: Floats
    baseline: Floats
    flagged: Floats
    adverse: Floats
    risk: Floats
    sought: Floats
    sought_squared: Floats
    caught: Floats


@dataclass(frozen=True, eq=False)
class Slice:
    """One part of the rows. A rate is None where there are no rows for it to be a share of.

    Attributes
    ----------
    savings : against what the baseline of all rows pays on these.
    observed, predicted : the share of rows outside the usual class, and its mean probability.
    adverse : the share that gets any decision but the one that suits the negative class.
    decided : the rows that get each decision.
    rival_costs : the cost per row of each rival.
    """

    rows: float
    cost: Estimate
    baseline_cost: float
    savings: Estimate | None
    flagged: Estimate
    caught: Estimate | None
    false_alarms: Estimate | None
    observed: Estimate
    predicted: float
    adverse: Estimate
    decided: Floats
    rival_costs: dict[str, float]


@dataclass(frozen=True, eq=False)
class Breakdown:
    """The slices of one column, by level. `is_feature` says whether the model reads it."""

    levels: dict[str, Slice]
    is_feature: bool

    @property
    def favoured(self) -> str:
        """The level with the lowest rate of adverse decisions."""
        large = [name for name, x in self.levels.items() if x.rows >= FEWEST_TO_BE_FAVOURED]
        return min(large or self.levels, key=lambda name: self.levels[name].adverse.value)

    def adverse_ratio(self, level: str) -> Estimate | None:
        """Its rate of adverse decisions over the most favoured level's."""
        return self._ratio(level, *(self.levels[x].adverse for x in (level, self.favoured)))

    def favourable_ratio(self, level: str) -> Estimate | None:
        """The same for the other decisions, which is the ratio of the four-fifths rule."""
        rates = (self.levels[x].adverse for x in (level, self.favoured))
        return self._ratio(level, *(Estimate(1 - x.value, 1 - x.high, 1 - x.low) for x in rates))

    def _ratio(self, level: str, own: Estimate, other: Estimate) -> Estimate | None:
        if level == self.favoured:
            return Estimate(1.0, 1.0, 1.0)
        if other.value <= 0:
            return None
        # From the two rates' own intervals, by the MOVER method (Donner and Zou 2012).
        product = own.value * other.value
        below, above = own.low * (2 * own.value - own.low), own.high * (2 * own.value - own.high)
        most, least = (x * (2 * other.value - x) for x in (other.high, other.low))
        low = below / (product + np.sqrt(max(product**2 - below * most, 0))) if product else 0.0
        high = (product + np.sqrt(max(product**2 - above * least, 0))) / least
        return Estimate(own.value / other.value, float(low), float(high))


class SliceSums:
    """Adds up batches by part, in memory that does not grow with the rows."""

    def __init__(self, policy: Policy, names: Sequence[str]) -> None:
        self._names, self._default, self._benign = names, policy.default, policy.pricing.default
        self._sums = np.zeros((len(_Sums._fields), len(names) * _BUCKETS))
        self._decided = np.zeros((len(names), len(policy.pricing.costs.decisions)))
        self._rivals: dict[str, Floats] = {}

    def add(self, rows: Judged, parts: Ints, rivals: Mapping[str, Ints]) -> None:
        """`parts` has each row's position among the names, and `rivals` their decisions."""
        weights, flagged = rows.weights, rows.decided != self._default
        columns = _Sums(
            weights,
            weights**2,
            rows.cost_of(rows.decided),
            rows.baseline,
            weights * flagged,
            weights * (rows.decided != self._benign),
            weights * rows.risk,
            weights * rows.sought,
            weights**2 * rows.sought,
            weights * (rows.sought & flagged),
        )
        places = parts * _BUCKETS + (rows.units % _BUCKETS).astype(np.intp)
        for sums, values in zip(self._sums, columns, strict=True):
            sums += np.bincount(places, values, len(sums))
        np.add.at(self._decided, (parts, rows.decided), weights)
        for role, theirs in rivals.items():
            paid = np.bincount(parts, rows.cost_of(theirs), len(self._names))
            self._rivals[role] = self._rivals.get(role, 0.0) + paid.astype(np.float64)

    def slices(self) -> dict[str, Slice]:
        """Those that have rows."""
        by_part = self._sums.reshape(len(self._sums), -1, _BUCKETS).swapaxes(0, 1)
        return {
            name: self._slice(at, _Sums(*sums[:, sums[0] > 0]))
            for at, (name, sums) in enumerate(zip(self._names, by_part, strict=True))
            if sums[0].any()
        }

    def _slice(self, at: int, sums: _Sums) -> Slice:
        rows, cost, baseline = (float(x.sum()) for x in (sums.weight, sums.cost, sums.baseline))
        weights, costs, baselines = resample_sums(
            np.column_stack([sums.weight, sums.cost, sums.baseline])
        ).T
        savings = None
        if baseline:
            spread = interval((baselines - costs) / np.abs(baselines))
            savings = Estimate((baseline - cost) / abs(baseline), *spread)
        everyone, sought = (sums.weight, sums.weight_squared), (sums.sought, sums.sought_squared)
        usual = sums.weight - sums.sought, sums.weight_squared - sums.sought_squared
        return Slice(
            rows,
            Estimate(cost / rows, *interval(costs / weights)),
            baseline / rows,
            savings,
            _rate(sums.flagged, *everyone),
            _rate(sums.caught, *sought) if sums.sought.any() else None,
            _rate(sums.flagged - sums.caught, *usual) if usual[0].sum() > 1e-9 * rows else None,
            _rate(sums.sought, *everyone),
            float(sums.risk.sum()) / rows,
            _rate(sums.adverse, *everyone),
            self._decided[at],
            {role: float(paid[at]) / rows for role, paid in self._rivals.items()},
        )


def _rate(hits: Floats, weights: Floats, squares: Floats) -> Estimate:
    """From sums by bucket. Rows that move together count as fewer than they are."""
    total = weights.sum()
    rate, rows = float(np.clip(hits.sum() / total, 0, 1)), total**2 / squares.sum()
    variance = np.square(hits - rate * weights).sum() / total**2
    if variance > 0 and 0 < rate < 1:
        rows = min(rows, rate * (1 - rate) / variance)
    return Estimate(rate, *share_interval(rate, rows))
