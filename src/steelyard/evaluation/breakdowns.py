"""Costs and rates for slices of the rows: the levels of a column, or periods."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from steelyard.decisions.policy import Policy
from steelyard.evaluation.bootstrap import BootstrapSums, Estimate, interval
from steelyard.evaluation.rows import LabelledRows, Outcomes
from steelyard.numerics.arrays import Floats, Ints

#: A smaller level is lucky too often to be the one that the others are measured against.
FEWEST_TO_COMPARE = 30
_BUCKETS = 251
_DAY = 86_400


class _Sums(NamedTuple):
    """What is added up for each part, in each bucket of units."""

    weight: Floats
    cost: Floats
    baseline: Floats
    flagged: Floats
    adverse: Floats
    risk: Floats
    positives: Floats
    true_positives: Floats
    weight_squared: Floats
    positives_squared: Floats

    def rates(self) -> dict[str, tuple[Floats, Floats, Floats]]:
        """For each rate of a `Slice`: its rows, those that it is a share of, and their squares."""
        everyone = self.weight, self.weight_squared
        negatives = self.weight - self.positives, self.weight_squared - self.positives_squared
        return {
            "flagged": (self.flagged, *everyone),
            "adverse": (self.adverse, *everyone),
            "observed": (self.positives, *everyone),
            "recall": (self.true_positives, self.positives, self.positives_squared),
            "false_positive_rate": (self.flagged - self.true_positives, *negatives),
        }


@dataclass(frozen=True, eq=False)
class Slice:
    """One part of the rows. A rate is None where there are no rows for it to be a share of.

    Attributes
    ----------
    savings : against what the baseline of all rows pays on these.
    observed, predicted : the share of rows that is positive, and its mean probability.
    adverse : the share that gets any decision but the one that suits the negative class.
    decided : the rows that get each decision.
    champion_costs : the cost per row of each champion, by its role.
    """

    rows: float
    cost: Estimate
    baseline_cost: float
    savings: Estimate | None
    predicted: float
    decided: Floats
    champion_costs: dict[str, float]
    flagged: Estimate
    adverse: Estimate
    observed: Estimate
    recall: Estimate | None = None
    false_positive_rate: Estimate | None = None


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
        large = [name for name, x in self.levels.items() if x.rows >= FEWEST_TO_COMPARE]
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
        self._champions: dict[str, Floats] = defaultdict(lambda: np.zeros(len(names)))
        self._least_cost = 0.0  # An audit's estimate for a small slice can fall below the possible.

    def add(
        self, rows: LabelledRows, baseline: Floats, parts: Ints, champions: Mapping[str, Ints]
    ) -> None:
        """`parts` has each row's position among the names, and `champions` their decisions."""
        policy, decided = self._policy, rows.decided
        flagged, risks = decided != policy.default, rows.risks(policy.negative)

        def columns(of: Outcomes) -> _Sums:
            return _Sums(
                weight=of.weights,
                cost=of.cost_of(decided),
                baseline=np.einsum("...d,...d", of.prices, baseline),
                flagged=of.weights * flagged,
                adverse=of.weights * (decided != policy.pricing.default),
                risk=of.weights * risks,
                positives=of.positives,
                true_positives=of.positives * flagged,
                weight_squared=of.weights**2,
                positives_squared=of.weights * np.abs(of.positives),
            )

        self._sums.add_outcomes(rows, policy.negative, columns, parts=parts)
        self._least_cost = min(self._least_cost, rows.cells.min())
        np.add.at(self._decided, (parts, decided), rows.counted)
        for role, theirs in champions.items():
            np.add.at(self._champions[role], parts, rows.outcomes(policy.negative).cost_of(theirs))

    def slices(self) -> dict[str, Slice]:
        """Those that have rows."""
        names = enumerate(self._names)
        return {name: self._slice(at) for at, name in names if self._decided[at].any()}

    def _slice(self, at: int) -> Slice:
        sums, resampled = _Sums(*self._sums.by_unit(at).T), _Sums(*self._sums.resampled(at).T)
        rows, cost, baseline = (float(x.sum()) for x in (sums.weight, sums.cost, sums.baseline))
        savings = None
        if baseline:
            spread = interval((resampled.baseline - resampled.cost) / np.abs(resampled.baseline))
            savings = Estimate((baseline - cost) / abs(baseline), *spread)
        costs = cost / rows, *interval(resampled.cost / resampled.weight)
        rates = {name: _rate(*x) for name, x in sums.rates().items() if x[1].sum() > 1e-9 * rows}
        if self._sums.has_unseen(at):  # The few audited rows are less sure than their weight says.
            for name in rates.keys() - {"flagged", "adverse"}:  # Those need no label.
                (value, low, high), (hits, totals, _) = rates[name], resampled.rates()[name]
                least, most = interval(np.clip(hits / np.maximum(totals, 1e-9 * rows), 0, 1))
                rates[name] = Estimate(value, min(low, least), max(high, most))
        return Slice(
            rows,
            Estimate(*(max(x, self._least_cost) for x in costs)),
            baseline / rows,
            savings,
            float(sums.risk.sum()) / rows,
            self._decided[at],
            {role: float(total[at]) / rows for role, total in self._champions.items()},
            **rates,
        )


def _rate(hits: Floats, weights: Floats, squares: Floats) -> Estimate:
    """From sums by bucket. Rows that move together count as fewer than they are."""
    total = weights.sum()
    rate, rows = float(np.clip(hits.sum() / total, 0, 1)), total**2 / max(squares.sum(), 1e-9)
    variance = np.square(hits - rate * weights).sum() / total**2
    if variance > 0 and 0 < rate < 1:
        rows = min(rows, rate * (1 - rate) / variance)
    return Estimate.of_share(rate, rows)


def daily_workload(batches: Iterable[LabelledRows], decisions: Sequence[Any]) -> pd.DataFrame:
    """For each date that had rows, how many got each decision. Some rows must have local times."""
    timed = ((x.weights, [x.local // _DAY, x.decided]) for x in batches if x.local is not None)
    sums = pd.concat(pd.Series(weights).groupby(keys).sum() for weights, keys in timed)
    table = sums.groupby(level=[0, 1]).sum().unstack().reindex(columns=range(len(decisions)))
    dates = table.index.to_numpy(np.int64).astype("M8[D]").astype(str)
    return pd.DataFrame(table.fillna(0).to_numpy(), dates, list(map(str, decisions)))
