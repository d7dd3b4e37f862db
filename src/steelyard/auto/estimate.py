"""The estimated cost: held-out rows, decided as new rows will be."""

from dataclasses import replace

import numpy as np

from steelyard.decisions.assessment import Assessment
from steelyard.decisions.policy import Policy
from steelyard.decisions.pricing import costs_of_truth, read_cost_columns
from steelyard.decisions.results import Scored
from steelyard.errors import warn
from steelyard.estimator.base import Training
from steelyard.evaluation.rows import LabelledRows
from steelyard.evaluation.totals import CostTotals
from steelyard.features.kinds import Date, Number
from steelyard.features.time_column import local_times
from steelyard.numerics.arrays import Floats


def training_rows(training: Training, policy: Policy, time: Date | Number | None) -> LabelledRows:
    """The rows as they were given, which have no probabilities yet."""
    amounts = list(read_cost_columns(policy.pricing.costs, training.table).values())
    return LabelledRows.of(
        Scored(probabilities=np.empty((len(training.codes), 0)), cells=training.offered),
        weights=training.weights,
        times=local_times(training.table, time, policy.has_periods),
        codes=training.codes,
        groups=training.groups,
        instants=training.times,
        amounts=np.column_stack(amounts) if amounts else None,
    )


def held_out_rows(given: LabelledRows, proba: Floats) -> LabelledRows:
    """Those that have weight and held-out probabilities, which are NaN for the others."""
    at = np.flatnonzero((given.weights > 0) & ~np.isnan(proba[:, 0]))
    return replace(given.take(at), probabilities=proba[at], rows=at, seen=len(at))


def with_thresholds(policy: Policy, rows: LabelledRows, total: float) -> Policy:
    columns = () if rows.amounts is None else rows.amounts.T
    amounts = dict(zip(policy.pricing.costs.columns, columns, strict=True))
    return policy.with_thresholds(rows, amounts, total)


def estimate_cost(
    policy: Policy, held: LabelledRows, given: LabelledRows
) -> tuple[Policy, LabelledRows, Assessment]:
    """The policy with its thresholds, the held-out rows as it decides them, and what that costs."""
    total = float(given.weights.sum())
    policy = with_thresholds(policy, held, total)
    for limit in policy.limits:
        if not (limit.is_share or limit.period) and 0 < limit.amount < total:
            warn(
                f"A capacity of {limit.amount:,.0f} limits one call. To estimate the cost, "
                f"it was spread over all {total:,.0f} training rows, where it amounts to "
                f"{100 * limit.amount / total:.2g}%. If that is not what you meant, give a share."
            )
    scaled = policy.for_part(held.weights.sum())
    expected = scaled.expected(held)
    held = replace(held, decided=scaled.choose(held), gains=expected.gains, novel=expected.novel)
    return policy, held, assess_held_out(policy, held)


def assess_held_out(policy: Policy, held: LabelledRows) -> Assessment:
    """The intervals are for a later span of time, which has periods of its own."""
    return CostTotals(policy.for_part(held.weights.sum()), [held]).assessment(spans=2)


def widen_for_seasonality(
    estimate: Assessment, held: LabelledRows, given: LabelledRows
) -> Assessment:
    """Widen the cost's interval if the rows that were never held out cost more, or less.

    Neighbouring periods are alike, so their spread misses slow changes such as seasons. The early
    rows against the held-out ones are one sample of those, and weigh as much as the periods.
    """
    cost, (low, high) = estimate.cost_per_row, estimate.cost_interval
    weights, is_held = given.counted, np.isin(np.arange(len(given)), held.rows)
    at_default = costs_of_truth(given.cells, given.codes)[:, estimate.default]
    means, noise = [], 0.0
    for rows in (is_held, ~is_held):
        shares = weights[rows] / weights[rows].sum()
        means.append(float(shares @ at_default[rows]))
        noise += np.square(shares * (at_default[rows] - means[-1])).sum()
    if min(cost, low, *means) < 0 or not means[0]:  # With gains, cost is not in proportion.
        return estimate
    variance = (np.diff(means)[0] ** 2 - noise) * (cost / means[0]) ** 2
    extra = max(0.0, variance * 1.96**2 - ((high - low) / 2) ** 2) / 2
    below, above = np.sqrt(np.square([cost - low, high - cost]) + extra).tolist()
    return replace(estimate, cost_interval=(max(0.0, cost - below), cost + above))


def estimate_in_order(policy: Policy, rows: LabelledRows) -> Assessment | None:
    """Under limits, what the same rows cost if each is decided as it comes."""
    if not policy.limits:
        return None
    if rows.times is not None:
        rows = rows.take(rows.times.argsort(kind="stable"))
    held = replace(policy.for_part(rows.weights.sum()), stored_cuts=policy.thresholds)
    rows = replace(rows, decided=held.choose_in_order(rows))
    return assess_held_out(held, rows)
