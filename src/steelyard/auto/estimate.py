"""The estimated cost: held-out rows, decided as new rows will be."""

from dataclasses import replace

import numpy as np

from steelyard.auto.rows import Rows
from steelyard.decisions.assessment import Assessment
from steelyard.decisions.policy import Policy
from steelyard.decisions.pricing import read_cost_columns, take_cells
from steelyard.decisions.results import Scored
from steelyard.errors import held_warnings, warn
from steelyard.estimator.base import Training
from steelyard.evaluation.rows import LabelledRows
from steelyard.evaluation.totals import CostTotals
from steelyard.numerics.arrays import Floats, Ints


def score_held_out(
    training: Training, rows: Rows, proba: Floats, local: Floats | None
) -> tuple[Ints, Scored]:
    """The given rows that have held-out probabilities, from those of the prepared rows."""
    given = np.flatnonzero(training.weights)
    given = given[~np.isnan(proba[rows.places[given], 0])]
    return given, Scored(
        probabilities=proba[rows.places[given]],
        cells=take_cells(training.offered, given),
        times=None if local is None else local[given],
        weights=training.weights[given],
    )


def estimate_cost(
    policy: Policy, training: Training, given: Ints, scored: Scored
) -> tuple[Policy, LabelledRows, Assessment]:
    """The policy with its thresholds, the held-out rows as it decides them, and what that costs."""
    total = float(training.weights.sum())
    amounts = read_cost_columns(policy.pricing.costs, training.table)
    policy = policy.with_thresholds(scored, {name: x[given] for name, x in amounts.items()}, total)
    for limit in policy.limits:
        if not (limit.is_share or limit.period) and 0 < limit.amount < total:
            warn(
                f"A capacity of {limit.amount:,.0f} limits one call. To estimate the cost, "
                f"it was spread over all {total:,.0f} training rows, where it amounts to "
                f"{100 * limit.amount / total:.2g}%. If that is not what you meant, give a share."
            )
    held = policy.for_part(scored.row_weights.sum())
    made = held.decide(scored)
    rows = LabelledRows.of(
        scored,
        codes=training.codes[given],
        decided=made.codes,
        gains=made.gain,
        novel=made.novel,
        groups=training.groups[given],
        rows=given,
        instants=None if training.times is None else training.times[given],
    )
    return policy, rows, CostTotals(held, [rows]).assessment(stretches=2)


def estimate_returning(
    policy: Policy, training: Training, rows: Rows, proba: Floats, local: Floats | None
) -> tuple[LabelledRows, Assessment]:
    """For the rows whose ids return, which are those that have probabilities."""
    with held_warnings():  # The main estimate has given them.
        return estimate_cost(policy, training, *score_held_out(training, rows, proba, local))[1:]


def widen_for_seasonality(estimate: Assessment, training: Training, given: Ints) -> Assessment:
    """Widen the cost's interval if the rows that were never judged had another level of trouble.

    Neighbouring periods are alike, so their spread misses slow changes such as seasons. The early
    rows against the judged ones are one look at those, and get as much say as the periods.
    """
    cost, (low, high) = estimate.cost_per_row, estimate.cost_interval
    weights, judged = training.weights, np.zeros(len(training.codes), dtype=bool)
    judged[given] = True
    cells = np.broadcast_to(training.offered, (len(judged), *training.offered.shape[1:]))
    unaided = cells[np.arange(len(judged)), training.codes, estimate.default]
    means, noise = [], 0.0
    for rows in (judged, ~judged):
        shares = weights[rows] / weights[rows].sum()
        means.append(shares @ unaided[rows])
        noise += np.square(shares * (unaided[rows] - means[-1])).sum()
    if min(cost, low, *means) < 0 or not means[0]:  # With gains, cost is not in proportion.
        return estimate
    seen = (np.diff(means)[0] ** 2 - noise) * (cost / means[0]) ** 2
    extra = max(0.0, seen * 1.96**2 - ((high - low) / 2) ** 2) / 2
    below, above = np.sqrt(np.square([cost - low, high - cost]) + extra).tolist()
    return replace(estimate, cost_interval=(max(0.0, cost - below), cost + above))


def estimate_in_order(policy: Policy, rows: LabelledRows) -> Assessment | None:
    """Under limits, what the same rows cost if each is decided as it comes."""
    if not policy.limits:
        return None
    if rows.times is not None:
        rows = rows.take(rows.times.argsort(kind="stable"))
    held = replace(policy.for_part(rows.weights.sum()), stored_cuts=policy.thresholds)
    rows = replace(rows, decided=held.online_allocator().take(rows))
    return CostTotals(held, [rows]).assessment(stretches=2)
