"""What decisions cost on labelled rows, against the cheapest policy that needs no model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from steelyard._support.state import require, require_array
from steelyard.decisions.baselines import blind_mixes, mix_in_words
from steelyard.decisions.limits import Load
from steelyard.decisions.periods import PeriodSums, period_swings, persistence
from steelyard.decisions.policy import Policy
from steelyard.decisions.pricing import costs_of_truth
from steelyard.decisions.results import Scored
from steelyard.numerics.arrays import Codes, Floats

# Beyond this many, units are pooled for resampling, which bounds memory and changes no variance.
BUCKETS = 4093
_RESAMPLES = 1000


@dataclass(frozen=True, eq=False)
class Assessment:
    """The cost of decisions, the baseline's, and the saving with its 95% interval.

    Attributes
    ----------
    labels, decisions : the classes and what can be decided, in the order of the matrices.
    default : the position of the decision that does not count as a flag.
    usual : the position of the class that is not sought: the one that the default is for.
    fitting : for each class, the position of the decision that is right for it.
    counts, costs : (actual, decided) rows, by weight, and their total cost.
    baseline : the cheapest policy without a model, in words.
    cost_interval, savings_interval : 95% intervals of `cost_per_row` and of `savings`.
    period_spread : the standard deviation that the spread between periods gives each of those two.
    """

    labels: tuple[Any, ...]
    decisions: tuple[Any, ...]
    default: int
    usual: int
    fitting: tuple[int, ...]
    counts: Floats
    costs: Floats
    baseline: str
    baseline_cost_per_row: float
    cost_interval: tuple[float, float]
    savings_interval: tuple[float, float] | None
    period_spread: tuple[float, float] = (0.0, 0.0)

    @property
    def rows(self) -> float:
        return float(self.counts.sum())

    @property
    def cost_per_row(self) -> float:
        return float(self.costs.sum()) / self.rows

    @property
    def saving_per_row(self) -> float:
        saving = self.baseline_cost_per_row - self.cost_per_row
        return 0.0 if abs(saving) < 1e-9 * abs(self.cost_per_row) else saving

    @property
    def savings(self) -> float | None:
        """The saving as a share of the baseline's absolute cost; None if that is 0."""
        baseline = abs(self.baseline_cost_per_row)
        return self.saving_per_row / baseline if baseline else None

    @property
    def flagged_share(self) -> float:
        return 1 - float(self.counts[:, self.default].sum()) / self.rows

    @property
    def right(self) -> Floats:
        """For each class, the rows that got the decision that is right for it."""
        return self.counts[np.arange(len(self.labels)), self.fitting]

    def _check_state(self) -> None:
        shape = len(self.labels), len(self.decisions)
        require_array(self.counts, "an assessment's counts", shape=shape)
        require_array(self.costs, "an assessment's costs", shape=shape)
        require(
            all(at in range(shape[1]) for at in (self.default, *self.fitting))
            and len(self.fitting) == shape[0]
            and self.usual in range(shape[0])
            and self.rows > 0,
            "an assessment covers some rows",
        )
        require_array(np.array(self.period_spread), "the spread between periods", shape=(2,))


@dataclass(frozen=True)
class Period:
    """What the rows from one time to another cost."""

    first: float
    last: float
    cost_per_row: float
    savings: float | None
    rows: float


class Tally:
    """Adds up batches of decided, labelled rows in constant memory; `totals` are by class."""

    def __init__(self, policy: Policy, totals: Any) -> None:
        self._policy, self._load, costs = policy, Load(policy.limits), policy.pricing.costs
        self._counts, self._costs = np.zeros((2, len(costs.labels), len(costs.decisions)))
        # For each bucket: weight, the decisions' cost, that of those by stake, each constant's.
        self._sums = np.zeros((BUCKETS, 3 + len(costs.decisions)))
        self._by_time = PeriodSums(self._sums.shape[1])
        self._rows_seen = 0
        self._priors = totals / totals.sum()
        # What a team with no model does under a capacity: it flags where most is at stake.
        self._has_stakes = bool(policy.limits and policy.pricing.costs.columns)
        self._by_stake = policy.queue(strict=True)

    def _unscored(self, scored: Scored) -> Scored:
        guesses = np.broadcast_to(self._priors, (len(scored), len(self._priors)))
        return replace(scored, probabilities=guesses, outside=None)

    def preview(self, scored: Scored) -> None:
        """Under a capacity, every batch comes here before the first is added."""
        if self._has_stakes:
            self._by_stake.add(self._unscored(scored))

    def add(
        self,
        scored: Scored,
        codes: Codes,
        decided: Codes,
        units: Codes | None = None,
        times: Floats | None = None,
    ) -> Floats:
        """Add rows. Those with one number in `units` (a group, copies) are resampled together.

        Gives what was added for each, from which `baseline_costs` can later be found.
        """
        rows = np.arange(len(codes))
        weights = scored.row_weights
        buckets = ((rows + self._rows_seen if units is None else units) % BUCKETS).astype(np.intp)
        self._rows_seen += len(codes)
        self._load.add(weights, scored.times)
        by_stake = self._by_stake.take(self._unscored(scored)) if self._has_stakes else decided
        prices = costs_of_truth(scored.cells, codes) * weights[:, None]
        paid = prices[rows, decided]
        columns = np.array([weights, paid, prices[rows, by_stake], *prices.T])
        if times is not None:
            self._by_time.add(times, columns.T)
        for column, values in enumerate(columns):
            self._sums[:, column] += np.bincount(buckets, values, BUCKETS)
        np.add.at(self._counts, (codes, decided), weights)
        np.add.at(self._costs, (codes, decided), paid)
        return columns.T

    def baseline_costs(self, added: Floats) -> Floats:
        """What the policy that is the baseline for all rows pays on each of these."""
        return self._baselines(added)[:, _cheapest(self._baselines(self._sums).sum(axis=0))]

    def assessment(self, stretches: int = 1) -> Assessment:
        """The intervals allow for the spread between the periods of this many such stretches."""
        sums = self._sums[self._sums[:, 0] > 0]
        policy, mixes = self._policy, self._mixes()
        total, totals = sums[:, 0].sum(), self._baselines(sums).sum(axis=0)
        best = _cheapest(totals)

        figures, swings = self._figures(resample_sums(sums)), np.zeros((2, _RESAMPLES))
        repeats = float(stretches)
        if len(periods := self._by_time.periods()[2]):
            by_periods = self._figures(resample_sums(periods, seed=1))
            pairs = zip(figures, by_periods, strict=True)
            swings = np.array([period_swings(*pair, len(periods)) for pair in pairs])
            if stretches > 1 and (swings.std(axis=1) > 2 * figures.std(axis=1)).any():
                at_stake = self._baselines(periods)[:, 0] / periods[:, 0]
                repeats = min(stretches * persistence(at_stake), len(periods) + 1.0)
        cost, savings = figures + np.sqrt(repeats) * swings
        if (self._costs >= 0).all():  # Nothing costs less than nothing.
            cost, savings = np.maximum(cost, 0), np.minimum(savings, 1)
        return Assessment(
            policy.pricing.costs.labels,
            policy.pricing.costs.decisions,
            policy.default,
            policy.usual,
            policy.pricing.fitting,
            self._counts.copy(),
            self._costs.copy(),
            mix_in_words(policy, mixes[best]) if best < len(mixes) else self._by_stake_in_words(),
            float(totals[best] / total),
            interval(cost),
            interval(savings.round(12) + 0.0) if totals[best] else None,
            (float(swings[0].std()), float(swings[1].std())),
        )

    def periods(self) -> list[Period]:
        """A few periods of about equally many rows; none if the rows came without times."""
        first, last, sums = self._by_time.periods()
        costs, savings = self._figures(sums).tolist()
        known = [
            x if cost else None
            for x, cost in zip(savings, self._baselines(sums).min(axis=1), strict=True)
        ]
        return list(map(Period, first.tolist(), last.tolist(), costs, known, sums[:, 0].tolist()))

    def _mixes(self) -> Floats:
        return blind_mixes(self._policy, self._sums[:, 3:].sum(axis=0), self._load.shares())

    def _baselines(self, sums: Floats) -> Floats:
        """For each row of sums, the cost of each policy that needs no model."""
        policies = sums[:, 3:] @ self._mixes().T
        return np.column_stack([policies, sums[:, 2]]) if self._has_stakes else policies

    def _figures(self, sums: Floats) -> Floats:
        """For each row of sums, the cost per row and the saving."""
        baseline = self._baselines(sums).min(axis=1)
        scale = np.where(baseline != 0, np.abs(baseline), np.abs(baseline).max(initial=0) or 1)
        return np.array([sums[:, 1] / sums[:, 0], (baseline - sums[:, 1]) / scale])

    def _by_stake_in_words(self) -> str:
        (first, *others), (share, *_) = self._policy.limits, self._load.shares()
        bound = f"up to {share:.1%} of them"
        if others or first.action is not None or first.period:
            bound = f"within {' and '.join(map(str, self._policy.limits))}"
        return f"flagging the rows with the most at stake, {bound}"


def _cheapest(totals: Floats) -> int:
    """Of totals that differ only by rounding, the first."""
    return int(np.argmax(totals <= totals.min() + 1e-12 * abs(totals.min())))


def resample_sums(sums: Floats, seed: int = 0) -> Floats:
    """Column totals of (units, columns) under seeded Bayesian bootstrap weights (Rubin 1981)."""
    draws = np.random.default_rng(seed).standard_exponential((_RESAMPLES, len(sums)))
    return np.einsum("ru,uc->rc", draws, sums)


def unit_sums(values: Floats, units: Codes) -> Floats:
    """(rows, columns) summed by unit, ready for `resample_sums`."""
    buckets = np.unique(units % BUCKETS, return_inverse=True)[1]
    return np.column_stack([np.bincount(buckets, column) for column in values.T])


def interval(resampled: Floats) -> tuple[float, float]:
    low, high = np.quantile(resampled, [0.025, 0.975])
    return float(low), float(high)


def assess(
    policy: Policy,
    scored: Scored,
    codes: Codes,
    decided: Codes,
    units: Codes | None = None,
    times: Floats | None = None,
) -> Assessment:
    """Assess rows that are all in memory. Only their costs and weights are read.

    With `times`, the intervals foretell a later stretch, which has periods of its own.
    """
    tally = Tally(policy, np.bincount(codes, scored.weights, scored.cells.shape[1]))
    tally.preview(scored)
    tally.add(scored, codes, decided, units, times)
    return tally.assessment(stretches=2)
