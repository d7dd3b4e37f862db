"""The total cost of decisions, beside the baseline's: the cheapest policy that needs no model."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from steelyard.decisions.allocation import BatchAllocator
from steelyard.decisions.assessment import Assessment
from steelyard.decisions.limits import Load
from steelyard.decisions.policy import Policy
from steelyard.decisions.results import Scored
from steelyard.evaluation.bootstrap import (
    BootstrapSums,
    interval,
    period_deviations,
    variance_inflation,
)
from steelyard.evaluation.rows import LabelledRows, Outcomes
from steelyard.numerics.allotment import mixture
from steelyard.numerics.arrays import Codes, Floats, Ints


@dataclass(frozen=True)
class Period:
    """What the rows from one time to another cost."""

    first: float
    last: float
    cost_per_row: float
    savings: float | None
    rows: float


class CostTotals:
    """Adds up batches of decided rows in constant memory. They may be read several times."""

    def __init__(self, policy: Policy, batches: Iterable[LabelledRows]) -> None:
        self.policy, self.batches, costs = policy, batches, policy.pricing.costs
        # What a team with no model does under a capacity: it flags where most is at stake.
        self._has_stakes = bool(policy.limits and costs.columns)
        self._confusion = np.zeros((2, len(costs.labels), len(costs.decisions)))
        self._has_gains = False
        self._sums, load = BootstrapSums(3 + len(costs.decisions)), Load(policy.limits)
        for rows, staked in self._with_decisions_by_stake():
            columns = partial(_columns, rows.decided, staked)
            self._sums.add_outcomes(rows, policy.negative, columns, rows.instants)
            self._confusion += rows.confusion()
            self._has_gains |= bool((rows.cells < 0).any())
            load.add(rows.weights, rows.times)
        self._totals, self._shares = self._sums.by_unit().sum(axis=0), load.shares()
        self._mixes = _random_policies(policy, self._totals[3:], self._shares)
        (costs_of_each,) = self._baselines(self._totals[None])
        least = costs_of_each.min()  # Of costs that differ only by rounding, the first wins.
        self._baseline = int(np.argmax(costs_of_each <= least + 1e-12 * abs(least)))
        self._baseline_cost = float(costs_of_each[self._baseline] / self._totals[0])

    def _with_decisions_by_stake(self) -> Iterator[tuple[LabelledRows, Ints]]:
        by_stake = BatchAllocator(self.policy.without_model, strict=True)
        if self._has_stakes:
            totals = np.sum([rows.class_weights().sum(axis=0) for rows in self.batches], 0).clip(0)
            for rows in self.batches:
                by_stake.add(_unscored(rows, totals))
        for rows in self.batches:
            staked = by_stake.take(_unscored(rows, totals)) if self._has_stakes else rows.decided
            yield rows, staked

    def with_baseline(self) -> Iterator[tuple[LabelledRows, Floats]]:
        """Each batch, and the (rows or 1, decisions) chances with which the baseline decides it."""
        for rows, staked in self._with_decisions_by_stake():
            if self._baseline < len(self._mixes):
                yield rows, self._mixes[[self._baseline]]
            else:
                yield rows, np.eye(self._mixes.shape[1])[staked]

    def assessment(self, spans: int = 1) -> Assessment:
        """The intervals allow for the spread between the periods of so many time spans like this
        one: 1 for a confidence interval, 2 for a prediction interval of a later span, or 0."""
        figures = self._figures(self._sums.resampled())
        periods, resampled = self._sums.resampled_periods()
        deviations, repeats = np.zeros_like(figures), float(spans)
        if len(periods):
            pairs = zip(figures, self._figures(resampled), strict=True)
            deviations = np.array([period_deviations(*pair, len(periods)) for pair in pairs])
            if spans > 1 and (deviations.std(axis=1) > 2 * figures.std(axis=1)).any():
                at_stake = self._baselines(periods)[:, 0] / periods[:, 0]
                repeats = min(spans * variance_inflation(at_stake), len(periods) + 1.0)
        cost, savings = figures + np.sqrt(repeats) * deviations
        policy, (counts, costs) = self.policy, self._clipped_confusion()
        if (costs >= 0).all():  # Nothing costs less than nothing.
            cost, savings = np.maximum(cost, 0), np.minimum(savings, 1)
        return Assessment(
            policy.pricing.costs.labels,
            policy.pricing.costs.decisions,
            policy.default,
            policy.negative,
            policy.pricing.right_decisions,
            counts,
            costs,
            self._baseline_in_words(),
            self._baseline_cost,
            interval(cost),
            interval(savings.round(12) + 0.0) if self._baseline_cost else None,
            (float(deviations[0].std()), float(deviations[1].std())),
        )

    def periods(self) -> list[Period]:
        """A few periods of about equally many rows; none if the rows came without times."""
        first, last, sums = self._sums.by_time.periods()
        first, last, sums = (x[sums[:, 0] > 0] for x in (first, last, sums))  # Some have no label.
        costs, savings = self._figures(sums).tolist()
        has_baseline = self._baselines(sums).min(axis=1) != 0
        known = [x if has else None for x, has in zip(savings, has_baseline, strict=True)]
        return list(map(Period, first.tolist(), last.tolist(), costs, known, sums[:, 0].tolist()))

    def _clipped_confusion(self) -> tuple[Floats, Floats]:
        """An estimate from a small audit can give a cell a negative count, or a negative cost."""
        counts, costs = self._confusion
        if (counts < 0).any():
            kept = counts.clip(0)
            counts = kept * counts.sum(axis=0) / np.maximum(kept.sum(axis=0), 1e-300)
        return counts, costs if self._has_gains else costs.clip(0)

    def _baselines(self, sums: Floats) -> Floats:
        """For each row of sums, the cost of each policy that needs no model."""
        policies = sums[:, 3:] @ self._mixes.T
        return np.column_stack([policies, sums[:, 2]]) if self._has_stakes else policies

    def _figures(self, sums: Floats) -> Floats:
        """For each row of sums, the cost per row and the saving."""
        baseline = self._baselines(sums).min(axis=1)
        scale = np.where(baseline != 0, np.abs(baseline), np.abs(baseline).max(initial=0) or 1)
        return np.array([sums[:, 1] / sums[:, 0], (baseline - sums[:, 1]) / scale])

    def _baseline_in_words(self) -> str:
        if self._baseline < len(self._mixes):
            return _mix_in_words(self.policy, self._mixes[self._baseline])
        first, *others = limits = self.policy.limits
        bound = f"up to {self._shares[0]:.1%} of them"
        if others or first.action is not None or first.period:
            bound = f"within {' and '.join(map(str, limits))}"
        return f"flagging the rows with the most at stake, {bound}"


def assess(policy: Policy, scored: Scored, codes: Codes, decided: Codes) -> Assessment:
    """Of independent rows that are all in memory. Only their costs and weights are read."""
    return CostTotals(policy, [LabelledRows.of(scored, codes=codes, decided=decided)]).assessment()


def _columns(decided: Ints, staked: Ints, outcomes: Outcomes) -> list[Floats]:
    """For each row: its weight, and the cost of its decision, of that by stake, and of each."""
    return [outcomes.weights, *map(outcomes.cost_of, (decided, staked)), outcomes.prices]


def _unscored(rows: Scored, class_totals: Floats) -> Scored:
    guesses = np.broadcast_to(class_totals / class_totals.sum(), (len(rows), len(class_totals)))
    return replace(rows, probabilities=guesses, outside=None)


def _random_policies(policy: Policy, totals: Floats, shares: list[float]) -> Floats:
    """(policies, decided) shares of random decisions within the limits; first the default.

    `totals` is what each decision would cost on all rows, and `shares` the room under each limit.
    """
    groups, each = policy.quota_groups, np.eye(len(totals))
    mixes = list(each[groups.free])
    if not policy.limits:
        return np.array(mixes)
    (fallback,), (best,), (gains,) = groups.offers(totals[None])
    for members, covered in zip(groups.members, groups.covers.T, strict=True):
        share = np.array(shares)[covered].min()
        mixes += [share * each[at] + (1 - share) * each[fallback] for at in members]
    if (gains > 0).sum() > 1:
        parts = mixture(gains, groups.covers, np.array(shares))
        mixes.append(parts @ each[best] + (1 - parts.sum()) * each[fallback])
    return np.array(mixes)


def _mix_in_words(policy: Policy, mix: Floats) -> str:
    names = policy.pricing.costs.decisions
    if mix.max() > 1 - 1e-12:
        return f"deciding {names[int(mix.argmax())]!r} for every row"
    used, free = np.flatnonzero(mix > 1e-12), policy.quota_groups.free
    parts = [f"{names[at]!r} for a random {mix[at]:.1%}" for at in used if at not in free]
    rest = [f", and {names[at]!r} for the rest" for at in used if at in free[1:]]
    return f"deciding {' and '.join(parts)} of the rows{''.join(rest)}"
