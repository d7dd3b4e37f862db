"""Costs and rates for slices of the rows: the levels of a column, or periods."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steelyard.decisions.policy import Policy
from steelyard.evaluation.bootstrap import BootstrapSums, Estimate, interval
from steelyard.evaluation.rows import LabelledRows, paid
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.shares import share_interval

#: A smaller level is lucky too often to be the one that the others are measured against.
FEWEST_TO_BE_FAVOURED = 30
_BUCKETS = 251
_DAY = 86_400


class _Sums(NamedTuple):
    """What is added up for each part, in each bucket of units."""

    weight: Floats
    weight_squared: Floats
    cost: Floats
    baseline: Floats
    flagged: Floats
    adverse: Floats
    risk: Floats
    positives: Floats
    positives_squared: Floats
    true_positives: Floats


@dataclass(frozen=True, eq=False)
class Slice:
    """One part of the rows. A rate is None where there are no rows for it to be a share of.

    Attributes
    ----------
    savings : against what the baseline of all rows pays on these.
    observed, predicted : the share of rows that is positive, and its mean probability.
    adverse : the share that gets any decision but the one that suits the negative class.
    decided : the rows that get each decision.
    champion_costs : the cost per row of each rival.
    """

    rows: float
    cost: Estimate
    baseline_cost: float
    savings: Estimate | None
    flagged: Estimate
    recall: Estimate | None
    false_positive_rate: Estimate | None
    observed: Estimate
    predicted: float
    adverse: Estimate
    decided: Floats
    champion_costs: dict[str, float]


@dataclass(frozen=True, eq=False)
class Breakdown:
    """The slices of one column, by level. `is_feature` says whether the model reads it."""

    levels: dict[str, Slice]
    is_feature: bool
    chosen_reference: str | None = None

    @property
    def reference(self) -> str:
        """The level to compare with: by default, that with the lowest rate of adverse decisions."""
        if self.chosen_reference in self.levels:
            return str(self.chosen_reference)
        large = [name for name, x in self.levels.items() if x.rows >= FEWEST_TO_BE_FAVOURED]
        return min(large or self.levels, key=lambda name: self.levels[name].adverse.value)

    def adverse_ratio(self, level: str) -> Estimate | None:
        """Its rate of adverse decisions over the reference level's."""
        return self._ratio(level, *(self.levels[x].adverse for x in (level, self.reference)))

    def impact_ratio(self, level: str) -> Estimate | None:
        """The adverse impact ratio of the four-fifths rule: the same for the other decisions."""
        rates = (self.levels[x].adverse for x in (level, self.reference))
        return self._ratio(level, *(Estimate(1 - x.value, 1 - x.high, 1 - x.low) for x in rates))

    def _ratio(self, level: str, own: Estimate, other: Estimate) -> Estimate | None:
        if level == self.reference:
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
        self._names, self._policy = names, policy
        self._sums = BootstrapSums(len(_Sums._fields), len(names), _BUCKETS)
        self._decided = np.zeros((len(names), len(policy.pricing.costs.decisions)))
        self._rivals: dict[str, Floats] = {}
        self._least_cost = 0.0  # An audit's estimate for a small slice can fall below the possible.

    def add(
        self, rows: LabelledRows, baseline: Floats, parts: Ints, rivals: Mapping[str, Ints]
    ) -> None:
        """`parts` has each row's position among the names, and `rivals` their decisions."""
        policy, weights, prices = self._policy, rows.counted, rows.prices()
        flagged, positives = rows.decided != policy.default, rows.positives(policy.negative)
        columns = _Sums(
            weights,
            weights**2,
            paid(prices, rows.decided),
            baseline,
            weights * flagged,
            weights * (rows.decided != policy.pricing.default),
            weights * rows.risks(policy.negative),
            positives,
            weights * np.abs(positives),
            positives * flagged,
        )
        self._sums.add(np.column_stack(columns), rows.groups, parts=parts)
        self._least_cost = min(self._least_cost, rows.cells.min())
        np.add.at(self._decided, (parts, rows.decided), weights)
        for role, theirs in rivals.items():
            costs = np.bincount(parts, paid(prices, theirs), len(self._names))
            self._rivals[role] = self._rivals.get(role, 0.0) + costs.astype(np.float64)

    def slices(self) -> dict[str, Slice]:
        """Those that have rows."""
        names = enumerate(self._names)
        return {name: self._slice(at) for at, name in names if self._decided[at].any()}

    def _slice(self, at: int) -> Slice:
        sums, resampled = _Sums(*self._sums.by_unit(at).T), _Sums(*self._sums.resampled(at).T)
        rows, cost, baseline = (float(x.sum()) for x in (sums.weight, sums.cost, sums.baseline))
        weights, costs, baselines = resampled.weight, resampled.cost, resampled.baseline
        savings = None
        if baseline:
            spread = interval((baselines - costs) / np.abs(baselines))
            savings = Estimate((baseline - cost) / abs(baseline), *spread)
        everyone, positives = (
            (sums.weight, sums.weight_squared),
            (sums.positives, sums.positives_squared),
        )
        negatives = sums.weight - sums.positives, sums.weight_squared - sums.positives_squared
        return Slice(
            rows,
            Estimate(
                *(max(x, self._least_cost) for x in (cost / rows, *interval(costs / weights)))
            ),
            baseline / rows,
            savings,
            _rate(sums.flagged, *everyone),
            _rate(sums.true_positives, *positives) if sums.positives.sum() > 0 else None,
            _rate(sums.flagged - sums.true_positives, *negatives)
            if negatives[0].sum() > 1e-9 * rows
            else None,
            _rate(sums.positives, *everyone),
            float(sums.risk.sum()) / rows,
            _rate(sums.adverse, *everyone),
            self._decided[at],
            {role: float(total[at]) / rows for role, total in self._rivals.items()},
        )


def _rate(hits: Floats, weights: Floats, squares: Floats) -> Estimate:
    """From sums by bucket. Rows that move together count as fewer than they are."""
    total = weights.sum()
    rate, rows = float(np.clip(hits.sum() / total, 0, 1)), total**2 / max(squares.sum(), 1e-9)
    variance = np.square(hits - rate * weights).sum() / total**2
    if variance > 0 and 0 < rate < 1:
        rows = min(rows, rate * (1 - rate) / variance)
    return Estimate(rate, *share_interval(rate, rows))


@dataclass(frozen=True, eq=False)
class Workload:
    """For each of the `days` that had rows, how many got each decision."""

    days: np.ndarray
    decided: Floats


class DaySums:
    def __init__(self, n_decisions: int) -> None:
        self._width, self._by_day = n_decisions, dict[int, Floats]()

    def add(self, rows: LabelledRows, times: Floats) -> None:
        known = ~np.isnan(times)
        days, places = np.unique((times[known] // _DAY).astype(np.intp), return_inverse=True)
        sums = np.zeros((len(days), self._width))
        np.add.at(sums, (places, rows.decided[known]), rows.weights[known])
        for day, own in zip(days.tolist(), sums, strict=True):
            self._by_day[day] = self._by_day.get(day, 0) + own

    def workload(self) -> Workload | None:
        if not (days := sorted(self._by_day)):
            return None
        return Workload(np.array(days, "datetime64[D]"), np.array([self._by_day[x] for x in days]))
